//go:build linux

package kbuild

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/debian"
)

// ErrGone means that the archive no longer serves what a build for this kernel
// needs. A newer release of the kernel may do.
var ErrGone = errors.New("the kernel's packages are not available")

// buildTools are what the kernel's makefiles call besides the compiler.
var buildTools = []string{"base-files", "bash", "binutils", "coreutils", "dash", "diffutils", "findutils", "grep", "make", "mawk", "sed"}

// asGone makes an error of the archive match ErrGone.
func asGone(err error) error { return fmt.Errorf("%w: %w", ErrGone, err) }

// toolchain returns a root directory with the kernel's headers and the
// compiler that built it, which the host seldom has.
func (b Builder) toolchain() (string, error) {
	return b.Cache.Get(b.entry("toolchain"), func(root string) error {
		suites := []string{b.Kernel.Suite}
		if base, ok := strings.CutSuffix(b.Kernel.Suite, "-backports"); ok {
			suites = append(suites, base)
		}
		apt, err := debian.NewApt(b.Cache, root, suites...)
		if err != nil {
			return asGone(err)
		}
		defer apt.Close()
		headers, err := apt.Show("linux-headers-" + b.Kernel.Release + "=" + b.Kernel.Version)
		if err != nil {
			return asGone(err)
		}
		data, programs := splitDependencies(headers, b.Kernel.Release)
		if err := apt.UnpackWithDependencies(root, append(programs, buildTools...)...); err != nil {
			return err
		}
		if err := apt.Unpack(root, data...); err != nil {
			return err
		}
		return errors.Join(
			os.MkdirAll(filepath.Join(root, "module"), 0o755),
			os.Symlink("mawk", filepath.Join(root, "usr/bin/awk")), // normally made by mawk's install script
		)
	})
}

// splitDependencies sorts what the headers package needs into plain files and
// programs. It leaves out the kernel image, whose dependencies would add a
// whole bootable system.
func splitDependencies(headers debian.Package, release string) (data, programs []string) {
	data = []string{headers.Name + "=" + headers.Version}
	for _, name := range headers.Depends {
		switch {
		case strings.HasPrefix(name, "linux-headers-"), name == "linux-base-"+release:
			data = append(data, name+"="+headers.Version)
		case strings.HasPrefix(name, "linux-kbuild-"), strings.Contains(name, "gcc"):
			programs = append(programs, name)
		}
	}
	return data, programs
}

// entry names a cache entry that belongs to this kernel.
func (b Builder) entry(kind string, parts ...string) string {
	return kind + "-" + b.Kernel.Release + "-" + cache.Key(append(parts, b.Kernel.Version)...)
}
