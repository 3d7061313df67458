package files

import (
	"syscall"

	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

type fileID struct{ device, inode uint64 }

// NetNSOf returns the namespace whose [Tree.NetNSFile] fd is a descriptor of, or else EINVAL.
// The Machine must be locked.
func (t *Tree) NetNSOf(fd int) (*machine.NetNS, error) {
	id, err := idOfDescriptor(fd)
	if err != nil {
		return nil, err
	}
	// The file of a deleted namespace is gone, and another file may have its inode.
	if ns := t.netNSFiles[id]; ns != nil {
		if now, err := idOfPath(t.NetNSFile(ns)); err == nil && now == id {
			return ns, nil
		}
	}
	return nil, syscall.EINVAL
}

// noteNetNSFile lets NetNSOf find a namespace, if that has a file.
func (t *Tree) noteNetNSFile(ns *machine.NetNS) {
	if id, err := idOfPath(t.NetNSFile(ns)); err == nil {
		t.netNSFiles[id] = ns
	}
}
