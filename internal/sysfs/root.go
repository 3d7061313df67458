package sysfs

import (
	"cmp"
	"os"
	"strings"
	"syscall"
)

// A Root is the top of a sysfs.
type Root struct {
	path  string
	mount *os.File // nil unless the Root comes from Mount
}

// At returns the sysfs that is mounted at path.
func At(path string) Root { return Root{path: path} }

// Close releases a Root that comes from Mount. Directories that are open stay usable.
func (r Root) Close() error {
	if r.mount == nil {
		return nil
	}
	return r.mount.Close()
}

// inRoot calls read for a path that is relative to r. It passes read a directory, and a
// path from that directory to the same file.
func inRoot[T any](r Root, path string, read func(*dir, string) (T, error)) (value T, err error) {
	if r.mount == nil {
		return read(cwd, r.path+"/"+path)
	}
	// Control keeps the descriptor open meanwhile, since an abandoned read can outlive Close.
	raw, closed := r.mount.SyscallConn()
	if closed != nil || raw.Control(func(fd uintptr) { value, err = read(&dir{int(fd), r.path + "/"}, path) }) != nil {
		return value, os.ErrClosed
	}
	return value, err
}

// text is [dir.text] for a path that starts at r.
func (r Root) text(path string, none ...error) (string, error) {
	return inRoot(r, path, func(d *dir, path string) (string, error) { return d.text(path, none...) })
}

// HasRDMA reports whether r is a sysfs that has the class of RDMA devices.
func (r Root) HasRDMA() (bool, error) { return inRoot(r, "class/infiniband", (*dir).exists) }

// HasUverbs reports whether ib_uverbs is loaded.
func (r Root) HasUverbs() (bool, error) { return inRoot(r, verbsClass, (*dir).exists) }

// Is reports whether r is the same sysfs as one that comes from [At].
func (r Root) Is(other Root) bool {
	if r.mount == nil {
		return r.path == other.path
	}
	a, errA := r.mount.Stat()
	b, errB := os.Stat(other.path)
	return errA == nil && errB == nil && os.SameFile(a, b)
}

// An Interface is what sysfs says of a network interface.
type Interface struct {
	Name    string
	Index   uint32 // ifindex
	Address string // address
}

// Interfaces returns the network interfaces that r shows. It leaves out those without an address,
// such as the loopback, which look the same in every namespace.
func (r Root) Interfaces() ([]Interface, error) {
	return inRoot(r, "class/net", func(d *dir, path string) (all []Interface, _ error) {
		names, err := d.list(path)
		for _, name := range names {
			// The files of an interface that is being removed give EINVAL or ENODEV.
			address, addressErr := d.text(path+"/"+name+"/address", syscall.EINVAL, syscall.ENODEV)
			index, found, indexErr := d.number(path+"/"+name+"/ifindex", 32, syscall.EINVAL, syscall.ENODEV)
			if err = cmp.Or(err, addressErr, indexErr); found && strings.Trim(address, "0:") != "" {
				all = append(all, Interface{name, uint32(index), address})
			}
		}
		return all, err
	})
}

// UeventSeqnum returns the number of the last uevent, or "" if r does not show it or
// a sandbox forbids reading it. Every sysfs shows the same number.
func (r Root) UeventSeqnum() (string, error) {
	return r.text("kernel/uevent_seqnum", syscall.EACCES, syscall.EPERM)
}
