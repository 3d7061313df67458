//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/kbuild"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/kernel"
)

// prepareKernel downloads and builds what the options ask for.
func prepareKernel(c *cache.Cache, o *options, guest arch.Arch) (k *kernel.Kernel, modules *kernel.LoadList, err error) {
	var built []string
	if kernel.IsStock(o.kernel) {
		k, built, err = stockKernel(c, o, guest, o.refresh)
	} else {
		k, err = kernel.Supplied(o.kernel, o.moduleDir, guest) // -siw loads its own module
	}
	if err != nil {
		return nil, nil, err
	}
	if modules, err = k.NewLoadList(c); err != nil {
		return nil, nil, err
	}
	names := o.load
	if names == nil && k.ModuleDir != "" {
		// A user's kernel may lack some of the default modules. Only a missing
		// rxe is an error.
		for _, name := range defaultModules {
			if name == "rdma_rxe" || modules.Has(name) {
				names = append(names, name)
			}
		}
	}
	modules.Offer(built...)
	if o.siw {
		built = slices.Insert(built, 0, "siw")
	}
	for _, name := range slices.Concat(names, o.alsoLoad, built) {
		if err := modules.Add(name); err != nil {
			return nil, nil, err
		}
	}
	// Tests would skip in such a guest, and go test would still print ok.
	if len(o.load) > 0 && !modules.Loads("rdma_rxe") && !o.siw {
		c.Logf("-load replaces the default modules, so this guest has no rdma_rxe; -also-load adds to them")
	}
	return k, modules, nil
}

// stockKernel returns a kernel of Debian's and the modules built for it. The
// first build may come long after the download, when Debian has dropped that
// release's headers or source. It then moves on to the current release.
func stockKernel(c *cache.Cache, o *options, guest arch.Arch, refresh bool) (*kernel.Kernel, []string, error) {
	if guest != arch.AMD64 && (o.siw || o.cards || len(o.moduleSources) > 0) {
		return nil, nil, fmt.Errorf("modules are built only for amd64 guests, and this one is %s: "+
			"leave out -module, -siw and -cards, or build the program with GOARCH=amd64", guest)
	}
	k, err := kernel.Stock(c, o.kernel, guest, refresh)
	if err != nil {
		return nil, nil, err
	}
	built, err := buildModules(kbuild.Builder{Cache: c, Kernel: *k.Origin}, o)
	switch {
	case errors.Is(err, kbuild.ErrGone) && !refresh:
		c.Logf("cannot get the packages to build for %s; looking for a newer release", k.Origin.Release)
		return stockKernel(c, o, guest, true)
	case errors.Is(err, kbuild.ErrNeedsRoot):
		err = fmt.Errorf("%w. Run this once:\n  %s", err, sudoCommand(c, o))
	}
	return k, built, err
}

// buildModules returns the files of the modules that come from source.
func buildModules(builder kbuild.Builder, o *options) (files []string, err error) {
	if o.siw {
		if files, err = builder.SIW(); err != nil {
			return nil, err
		}
	}
	if o.cards {
		built, err := buildCards(builder)
		if err != nil {
			return nil, err
		}
		files = append(files, built...)
	}
	for _, dir := range o.moduleSources {
		built, err := builder.Module(dir, os.DirFS(dir))
		if err != nil {
			return nil, err
		}
		files = append(files, built...)
	}
	return files, nil
}

// sudoCommand returns the shell command with which root builds the modules
// into this user's cache.
func sudoCommand(c *cache.Cache, o *options) string {
	self, err := os.Executable()
	if err != nil {
		self = "rdmavm"
	}
	words := []string{"sudo", "env", "RDMAVM_CACHE=" + c.Dir, self, "-prepare", "-kernel", o.kernel}
	if os.Getenv("RDMAVM_MIRROR") != "" {
		words = slices.Insert(words, 1, "--preserve-env=RDMAVM_MIRROR")
	}
	if o.siw {
		words = append(words, "-siw")
	}
	if o.cards {
		words = append(words, "-cards")
	}
	cwd, _ := os.Getwd() // under go test this is the package's directory, not the user's
	for _, dir := range o.moduleSources {
		words = append(words, "-module", resolve(cwd, dir))
	}
	return shellJoin(words...)
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellJoin returns a line that a shell splits into the given words.
func shellJoin(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
