//go:build linux

package kbuild

import (
	"errors"
	"os"
	"os/exec"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/tool"
)

// ErrNeedsRoot means that this user may not create the namespaces that a build
// runs in.
var ErrNeedsRoot = errors.New("building a module needs root here, because user namespaces are not allowed")

// The scripts run make in the toolchain $1, on the source in $2, with the
// remaining arguments.
const (
	scriptStart = `set -e
PATH=$PATH:/usr/sbin:/sbin
root=$1 source=$2
shift 2
`
	// The mounts vanish with the namespace.
	mountScript = scriptStart + `mount --rbind /proc "$root/proc"
mount --rbind /dev "$root/dev"
mount --bind "$source" "$root/module"
mount -t tmpfs tmpfs "$root/tmp"
exec chroot "$root" /usr/bin/env -i PATH=/usr/bin:/bin make "$@"`

	// Root in a container may chroot but not mount. It gets a private copy of the
	// toolchain, made of hard links, and the source is moved into that. Objtool
	// reads /proc/self/maps to find its stack, and a copy of the file will do.
	linkScript = scriptStart + `cp -al "$root" "$source.root"
root=$source.root
mknod -m 666 "$root/dev/null" c 1 3
mkdir "$root/proc/self"
cat /proc/self/maps > "$root/proc/self/maps"
mv -T "$source" "$root/module"
chroot "$root" /usr/bin/env -i PATH=/usr/bin:/bin make "$@"
mv "$root/module" "$source"
rm -rf "$root"`
)

// A chroot is the start of a command line that enters a toolchain.
type chroot []string

// findChroot chooses a way to enter a toolchain. Call it before the toolchain is
// downloaded, so that a user without privilege learns it at once.
func findChroot() (chroot, error) {
	root := os.Geteuid() == 0
	flags := "--mount"
	if !root {
		flags = "-rm" // also a user namespace, in which we are root
	}
	_, err := tool.Output(tool.Command("unshare", flags, "true"))
	switch {
	case err == nil:
		return chroot{"unshare", flags, "sh", "-c", mountScript, "sh"}, nil
	case root:
		return chroot{"sh", "-c", linkScript, "sh"}, nil
	}
	return nil, ErrNeedsRoot
}

func (c chroot) makeCommand(toolchain, source string, args ...string) *exec.Cmd {
	cmd := tool.Command(c[0], c[1:]...)
	cmd.Args = append(append(cmd.Args, toolchain, source), args...)
	return cmd
}
