//go:build linux

package kbuild

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/rdmanl/rdmanl/internal/vm/cache"
	"github.com/rdmanl/rdmanl/internal/vm/debian"
	"github.com/rdmanl/rdmanl/internal/vm/tool"
)

// ErrNeedsRoot means that this user may not create the namespaces that a build
// runs in.
var ErrNeedsRoot = errors.New("building a module needs root here, because user namespaces are not allowed")

// buildTools are what the kernel's makefiles call besides the compiler.
var buildTools = []string{"base-files", "bash", "binutils", "coreutils", "dash", "diffutils", "findutils", "grep", "make", "mawk", "sed"}

// enterScript runs make in the toolchain $1, on the source in $2, with the
// remaining arguments. The mounts vanish with the namespace.
const enterScript = `set -e
PATH=$PATH:/usr/sbin:/sbin
root=$1 source=$2
shift 2
mount --rbind /proc "$root/proc"
mount --rbind /dev "$root/dev"
mount --bind "$source" "$root/module"
mount -t tmpfs tmpfs "$root/tmp"
exec chroot "$root" /usr/bin/env -i PATH=/usr/bin:/bin make "$@"`

// unshare returns a command that runs as root in a mount namespace of its own.
func unshare(args ...string) *exec.Cmd {
	flags := []string{"--mount"}
	if os.Geteuid() != 0 {
		flags = append(flags, "--map-root-user")
	}
	return tool.Command("unshare", append(flags, args...)...)
}

// checkPrivilege fails early where a build would fail after a long download.
func checkPrivilege() error {
	_, err := tool.Output(unshare("true"))
	switch {
	case err == nil:
		return nil
	case os.Geteuid() != 0 && !errors.Is(err, exec.ErrNotFound):
		return ErrNeedsRoot
	}
	return fmt.Errorf("building a module needs a mount namespace: %w", err)
}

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
			return err
		}
		defer apt.Close()
		headers, err := apt.Show("linux-headers-" + b.Kernel.Release + "=" + b.Kernel.Version)
		if err != nil {
			return fmt.Errorf("%w\nthe cached kernel has left the archive: add -refresh", err)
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
			os.Symlink("mawk", filepath.Join(root, "usr/bin/awk")), // a package script would
		)
	})
}

// splitDependencies sorts what the headers package needs into plain files and
// programs. It leaves out the kernel itself, and with it a bootable system.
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
