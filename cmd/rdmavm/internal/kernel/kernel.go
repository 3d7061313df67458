//go:build linux

// Package kernel finds a kernel for a guest, and the modules to load into it.
package kernel

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/debian"
)

// LatestSuite is the Debian suite whose kernel is called "latest".
const LatestSuite = "trixie-backports"

// suites says where each stock kernel is, in order of preference. Debian
// drops a backports suite early, so 6.12 falls back on the release that it was
// backported from.
var suites = map[string][]string{
	"5.10":       {"bullseye"},
	"6.1":        {"bookworm"},
	"6.12":       {"bookworm-backports", "trixie"},
	"latest":     {LatestSuite},
	"latest-16k": {LatestSuite},
}

// StockNames lists the stock kernels, for messages.
const StockNames = "5.10, 6.1, 6.12, latest, latest-16k"

// A Kernel is an image and its modules.
type Kernel struct {
	Image     string
	ModuleDir string  // empty if everything is built in
	Origin    *Origin // nil unless it is a stock kernel
}

// An Origin identifies a stock kernel in Debian's archive.
type Origin struct {
	Suite   string
	Release string // as uname -r prints it, which includes the architecture
	Version string // of its packages
}

// IsStock reports whether Stock knows the name.
func IsStock(name string) bool { return suites[name] != nil }

// Stock returns one of Debian's kernels, by its name and architecture.
// The first call pins the name to the current release. Later calls return that
// release without using the network, unless refresh is set.
func Stock(c *cache.Cache, name string, target arch.Arch, refresh bool) (*Kernel, error) {
	if strings.HasSuffix(name, "-16k") && target != arch.ARM64 {
		return nil, fmt.Errorf("kernel %s is only for arm64: set GOARCH=arm64, or use -kernel latest", name)
	}
	entry := "pin-" + name
	if target != arch.AMD64 { // Caches that hold amd64 alone keep their pins.
		entry += "-" + string(target)
	}
	pin, err := c.Store(entry, refresh, func(dir string) error {
		var errs []error
		for _, suite := range suites[name] {
			err := pinNewest(c, dir, name, suite, target)
			if err == nil || errors.Is(err, debian.ErrNoMirror) {
				return err
			}
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	})
	if err != nil {
		return nil, fmt.Errorf("getting kernel %s for %s: %w", name, target, err)
	}
	var origin Origin
	text, err := os.ReadFile(filepath.Join(pin, "origin.json"))
	if err == nil {
		err = json.Unmarshal(text, &origin)
	}
	dir := filepath.Join(c.Dir, origin.entry())
	k := &Kernel{Image: filepath.Join(dir, "vmlinuz"), ModuleDir: filepath.Join(dir, "modules"), Origin: &origin}
	if err == nil {
		_, err = os.Stat(k.Image)
	}
	if err != nil && !refresh {
		return Stock(c, name, target, true) // someone deleted part of the cache
	}
	return k, err
}

func (o Origin) entry() string { return "kernel-" + o.Release + "-" + cache.Key(o.Version) }

// pinNewest caches the suite's current kernel, and records in dir which it is.
// Point releases vanish from the archive, so it asks the metapackage.
func pinNewest(c *cache.Cache, dir, name, suite string, target arch.Arch) error {
	apt, err := debian.NewAptFor(target, c, dir, suite)
	if err != nil {
		return err
	}
	defer apt.Close()
	metapackage := "linux-image-" + string(target)
	name, largePages := strings.CutSuffix(name, "-16k")
	if largePages {
		metapackage += "-16k"
	}
	meta, err := apt.Show(metapackage)
	if err != nil {
		return err
	}
	origin := Origin{Suite: suite, Version: meta.Version}
	for _, dependency := range meta.Depends {
		if release, ok := strings.CutPrefix(dependency, "linux-image-"); ok {
			origin.Release = release
		}
	}
	if origin.Release == "" || name != "latest" && !strings.HasPrefix(origin.Release, name+".") {
		return fmt.Errorf("the kernel of Debian %s is %q, not %s", suite, origin.Release, name)
	}
	if _, err := c.Get(origin.entry(), func(dir string) error { return download(apt, dir, origin.Release) }); err != nil {
		return err
	}
	text, err := json.Marshal(origin)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "origin.json"), text, 0o644)
}

// download fills dir with vmlinuz and modules/.
func download(apt *debian.Apt, dir, release string) error {
	image, err := apt.Show("linux-image-" + release)
	if err != nil {
		return err
	}
	// Newer kernels are split into several packages, all named for the release.
	packages := []string{image.Name}
	for _, dependency := range image.Depends {
		if strings.HasSuffix(dependency, release) {
			packages = append(packages, dependency)
		}
	}
	root := filepath.Join(dir, "root")
	if err := apt.Unpack(root, packages...); err != nil {
		return err
	}
	move := func(to string, candidates ...string) (err error) {
		for _, from := range candidates {
			if err = os.Rename(filepath.Join(root, from), filepath.Join(dir, to)); err == nil {
				break
			}
		}
		return err
	}
	return errors.Join(
		move("vmlinuz", "usr/lib/modules/"+release+"/vmlinuz", "boot/vmlinuz-"+release),
		move("modules", "usr/lib/modules/"+release, "lib/modules/"+release),
		os.RemoveAll(root),
	)
}

// Supplied returns the user's own kernel for an architecture. The directory is
// the one installed as /lib/modules/RELEASE, or empty if the kernel needs no modules.
func Supplied(image, moduleDir string, target arch.Arch) (*Kernel, error) {
	info, err := os.Stat(image)
	if err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("kernel %q is not %s or a file", image, StockNames)
	}
	if a := imageArch(image); a != "" && a != target {
		return nil, fmt.Errorf("kernel %s is for %s, and the program needs one for %s: change -kernel or GOARCH", image, a, target)
	}
	k := new(Kernel)
	if k.Image, err = filepath.Abs(image); err != nil || moduleDir == "" {
		return k, err
	}
	if moduleDir, err = filepath.Abs(moduleDir); err != nil {
		return nil, err
	}
	k.ModuleDir, err = filepath.EvalSymlinks(moduleDir)
	return k, err
}
