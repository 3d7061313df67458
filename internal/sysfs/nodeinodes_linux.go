package sysfs

import "golang.org/x/sys/unix"

// NodeInodes returns a text that changes whenever a uverbs, umad or issm node is added or removed,
// even if another takes its name. It holds the entries of their classes with the inode numbers,
// which kernfs gives out in rising order. It is "" without ib_uverbs, for a copy of a sysfs, and
// after a failure.
func (r Root) NodeInodes() string {
	verbs, err := inRoot(r, verbsClass, rawEntries)
	if verbs == nil || err != nil {
		return ""
	}
	mad, err := inRoot(r, madClass, rawEntries)
	if err != nil {
		return ""
	}
	return string(verbs) + string(mad)
}

// rawEntries returns what getdents gives for a directory, or nil unless that is in a real sysfs.
func rawEntries(parent *dir, path string) (entries []byte, _ error) {
	d, err := parent.open(path)
	if d == nil {
		return nil, err
	}
	defer d.close()
	var info unix.Statfs_t
	if err := unix.Fstatfs(d.fd, &info); err != nil || info.Type != unix.SYSFS_MAGIC {
		return nil, err
	}
	for {
		var buf [bufferSize]byte // A new one each time, since the kernel does not write the padding.
		n, err := retryEINTR(func() (int, error) { return unix.ReadDirent(d.fd, buf[:]) })
		if err != nil || n == 0 {
			return entries, err
		}
		entries = append(entries, buf[:n]...)
	}
}
