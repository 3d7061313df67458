//go:build linux

// Package kbuild builds modules for a stock kernel, into the cache.
package kbuild

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/debian"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/kernel"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/tool"
)

// A Builder builds modules for one kernel. Its methods return the .ko files.
type Builder struct {
	Cache  *cache.Cache
	Kernel kernel.Origin
}

// Module builds a source that has a Kbuild file or Makefile, and calls it name in
// messages. It builds again only if the source has changed.
func (b Builder) Module(name string, dir fs.FS) ([]string, error) {
	source, key, err := readSource(name, dir)
	if err != nil {
		return nil, err
	}
	return b.build(b.entry("module", key), name, source.write)
}

// SIW builds the soft iWARP driver, which Debian leaves out, from Debian's
// source of the kernel.
func (b Builder) SIW() ([]string, error) {
	return b.build(b.entry("siw"), "siw", b.fetchSIW, "CONFIG_RDMA_SIW=m")
}

func (b Builder) fetchSIW(dir string) error {
	apt, err := debian.NewApt(b.Cache, dir, b.Kernel.Suite)
	if err != nil {
		return asGone(err)
	}
	defer apt.Close()
	var major, minor int
	if _, err := fmt.Sscanf(b.Kernel.Release, "%d.%d", &major, &minor); err != nil {
		return fmt.Errorf("kernel release %q: %w", b.Kernel.Release, err)
	}
	name := fmt.Sprintf("linux-source-%d.%d", major, minor)
	// If this release's source is gone, use that of a later point release.
	wanted := name + "=" + b.Kernel.Version
	if _, err := apt.Show(wanted); err != nil {
		wanted = name
		if _, err := apt.Show(wanted); err != nil {
			return asGone(err)
		}
	}
	root := filepath.Join(dir, ".package")
	defer os.RemoveAll(root)
	if err := apt.Unpack(root, wanted); err != nil {
		return err
	}
	_, err = tool.Output(tool.Command("tar", "--extract", "--use-compress-program=xz -T0", "--no-same-owner",
		"--file", filepath.Join(root, "usr/src", name+".tar.xz"), "--directory", dir,
		"--strip-components=5", name+"/drivers/infiniband/sw/siw"))
	return err
}

// build runs make on what writeSource writes, and keeps only the modules.
func (b Builder) build(entry, what string, writeSource func(dir string) error, variables ...string) ([]string, error) {
	dir, err := b.Cache.Get(entry, func(dir string) error {
		if runtime.GOARCH != "amd64" {
			return errors.New("the compiler runs only on an amd64 host")
		}
		chroot, err := findChroot()
		if err != nil {
			return err
		}
		root, err := b.toolchain()
		if err != nil {
			return err
		}
		work := filepath.Join(dir, "work")
		defer os.RemoveAll(work)
		if err := writeSource(work); err != nil {
			return err
		}
		b.Cache.Logf("building %s for %s", what, b.Kernel.Release)
		cmd := chroot.makeCommand(root, work, append([]string{
			"-j", strconv.Itoa(runtime.NumCPU()), "-C", "/usr/src/linux-headers-" + b.Kernel.Release, "M=/module", "modules",
			"CONFIG_DEBUG_INFO_BTF_MODULES=", // slow, and only for BPF
		}, variables...)...)
		if _, err := tool.Output(cmd); err != nil {
			return fmt.Errorf("make, under %w", err)
		}
		return collect(work, dir)
	})
	if err != nil {
		return nil, fmt.Errorf("building %s for %s: %w", what, b.Kernel.Release, err)
	}
	names, err := fs.Glob(os.DirFS(dir), "*.ko")
	for i, name := range names {
		names[i] = filepath.Join(dir, name)
	}
	return names, err
}

// collect moves the modules under work into dir.
func collect(work, dir string) error {
	found := false
	err := filepath.WalkDir(work, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".ko" {
			return err
		}
		found = true
		return os.Rename(path, filepath.Join(dir, entry.Name()))
	})
	if err == nil && !found {
		return errors.New("make built no module: the Kbuild file needs a line like obj-m += NAME.o")
	}
	return err
}

// A source maps the names of a module's files to their contents.
type source map[string][]byte

func (s source) write(dir string) error {
	for name, data := range s {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o755)); err != nil {
			return err
		}
	}
	return nil
}

// readSource reads a module's source into memory, so that the build and its
// cache key cover the same content even if the files change meanwhile. It skips
// hidden files, Go files and the products of other builds.
func readSource(what string, dir fs.FS) (files source, key string, err error) {
	files = source{}
	var parts []string
	err = fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if hidden || entry.IsDir() || slices.Contains([]string{".o", ".ko", ".go"}, filepath.Ext(name)) {
			return nil
		}
		data, err := fs.ReadFile(dir, name)
		files[name] = data
		parts = append(parts, name, string(data))
		return err
	})
	if err != nil {
		return nil, "", fmt.Errorf("reading the module's source in %s: %w", what, err)
	}
	if files["Kbuild"] == nil && files["Makefile"] == nil {
		return nil, "", fmt.Errorf("%s has no Kbuild file or Makefile", what)
	}
	return files, cache.Key(parts...), nil
}
