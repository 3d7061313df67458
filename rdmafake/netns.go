package rdmafake

import (
	"errors"
	"fmt"
	"os"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
	"github.com/rdmanl/rdmanl/rdmafake/internal/nlserver"
)

// A NetNS is one of a Kernel's network namespaces. The zero value is not usable: get one from
// [Kernel.NetNS].
type NetNS struct {
	kernel *Kernel
	ns     *machine.NetNS
}

// NetNS returns the network namespace that info describes, and adds it if there is none.
// As in [inventory.Device], nil means the host's own. An existing namespace is found by its
// Inode or, if info's Inode is zero, by all the other fields being equal. A pointer to the
// zero value always adds a namespace.
//
// Devices can move between namespaces only in exclusive mode. Set Exclusive in the snapshot,
// or set the mode through a Conn before there is a second namespace.
func (k *Kernel) NetNS(info *inventory.NetNS) *NetNS {
	k.tb.Helper()
	n := &NetNS{kernel: k}
	if info == nil {
		n.ns = k.machine.Initial()
		return n
	}
	k.change(func(m *machine.Machine) (err error) {
		n.ns, err = m.NetNS(info)
		return err
	})
	return n
}

// mustExist fails the test if the namespace has been deleted.
func (n *NetNS) mustExist() {
	k := n.kernel
	k.tb.Helper()
	k.check(k.machine.Read(func() error {
		if k.machine.ByID(n.ns.ID) == nil {
			return errors.New("the network namespace has been deleted")
		}
		return nil
	}))
}

// Path returns the path of a file that stands for the namespace, as /run/netns/NAME does. The
// fake accepts any descriptor of that file as a descriptor of the namespace. Snapshots show
// this path too, unless the [inventory.NetNS] that described the namespace had a Path.
func (n *NetNS) Path() string {
	n.kernel.tb.Helper()
	tree, err := n.kernel.tree()
	n.kernel.check(err)
	return tree.NetNSFile(n.ns)
}

// FD opens [NetNS.Path] and returns a new descriptor, for [rdmanl.SetNetNSReq] or the NetNS of
// [Kernel.Config]. [Kernel.Close] closes it, and the caller must not.
func (n *NetNS) FD() int {
	n.kernel.tb.Helper()
	n.mustExist()
	file, err := os.Open(n.Path())
	n.kernel.check(err)
	n.kernel.closeLater(file)
	return int(file.Fd())
}

// Conn returns a new connection in the namespace. The caller need not close it.
func (n *NetNS) Conn() *rdmanl.Conn {
	n.kernel.tb.Helper()
	n.mustExist()
	c, err := hook.OpenConn(n.kernel.dialer(n.ns))
	n.kernel.check(err)
	return c.(*rdmanl.Conn)
}

// Device returns the device of that name that the namespace can see. It fails the test if
// there is none.
func (n *NetNS) Device(name string) *Device {
	k := n.kernel
	k.tb.Helper()
	d := &Device{kernel: k}
	k.check(k.machine.Read(func() error {
		if d.device = k.machine.ByName(n.ns, name); d.device != nil {
			return nil
		}
		var names []string
		for _, other := range k.machine.Visible(n.ns) {
			names = append(names, other.Info.Name)
		}
		return fmt.Errorf("no device is named %q; the namespace has %q", name, names)
	}))
	return d
}

// Delete deletes the namespace, as happens when a pod ends. Its devices return to the host's
// own namespace at once, whereas a real namespace would last until its sockets and
// descriptors were closed. FD and Conn then fail the test, and deleting it again does
// nothing. Deleting the host's own namespace fails the test.
func (n *NetNS) Delete() {
	n.kernel.tb.Helper()
	n.kernel.change(func(m *machine.Machine) error { return m.DeleteNetNS(n.ns) })
}

func (k *Kernel) dialer(ns *machine.NetNS) nlsock.Dialer {
	return nlserver.Dialer{Machine: k.machine, NetNS: ns, Resolve: k.resolve, Before: func(r hook.Request) error {
		if before := k.before.Load(); before != nil {
			return (*before)(r)
		}
		return nil
	}}
}

// resolve returns the namespace that a descriptor stands for.
func (k *Kernel) resolve(fd int) (found *machine.NetNS, _ error) {
	tree, err := k.tree()
	if err != nil {
		return nil, err
	}
	err = k.machine.Read(func() (err error) {
		if found, err = tree.NetNSOf(fd); err != nil {
			return &nlsock.NamespaceError{Err: err}
		}
		return nil
	})
	return found, err
}
