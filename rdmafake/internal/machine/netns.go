package machine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/rdmanl/rdmanl/inventory"
)

// A NetNS is a network namespace. Its fields never change.
type NetNS struct {
	// ID is 0 for the initial namespace. The ID of a deleted namespace is not reused.
	ID   int
	Info inventory.NetNS
	// Hidden is true for a namespace that a search of procfs cannot find. It holds a
	// device that a snapshot lists in Elsewhere.
	Hidden bool
}

// Cgroup returns the cgroup of a process in the namespace.
func (ns *NetNS) Cgroup() string {
	return cmp.Or(cgroupOf(inventory.Owner{PodUID: ns.Info.PodUID, ContainerID: ns.Info.ContainerID}), "/")
}

// initialInode is the inode number of the initial namespace. Later ones get greater numbers.
const initialInode = 4026531833

// Initial returns the host's own namespace. It needs no lock.
func (m *Machine) Initial() *NetNS { return m.initial }

// ByID returns the namespace with that ID, or nil.
func (m *Machine) ByID(id int) *NetNS {
	if i, found := slices.BinarySearchFunc(m.Namespaces, id, func(ns *NetNS, id int) int { return cmp.Compare(ns.ID, id) }); found {
		return m.Namespaces[i]
	}
	return nil
}

// findNetNS returns the namespace that info names, or nil. If info has no Inode, all
// its other fields must match. The zero value matches no namespace.
func (m *Machine) findNetNS(info *inventory.NetNS) *NetNS {
	if info == nil {
		return m.Initial()
	}
	if *info == (inventory.NetNS{}) {
		return nil
	}
	return find(m.Namespaces, func(ns *NetNS) bool {
		if info.Inode != 0 {
			return ns.Info.Inode == info.Inode && !ns.Hidden
		}
		numbered := *info
		numbered.Inode = ns.Info.Inode
		return !ns.Hidden && ns.Info == numbered
	})
}

// NetNS returns the namespace that info names, and makes it if there is none.
func (m *Machine) NetNS(info *inventory.NetNS) (*NetNS, error) {
	var c checker
	if c.netNS("NetNS", m, info); c.err != nil {
		return nil, c.err
	}
	if ns := m.findNetNS(info); ns != nil {
		return ns, nil
	}
	return m.addNetNS(*info), nil
}

func (m *Machine) addNetNS(info inventory.NetNS) *NetNS {
	for inode := initialInode + uint64(m.nextNetNS); info.Inode == 0; inode++ {
		if !slices.ContainsFunc(m.Namespaces, func(ns *NetNS) bool { return ns.Info.Inode == inode }) {
			info.Inode = inode
		}
	}
	ns := &NetNS{ID: m.nextNetNS, Info: info}
	m.nextNetNS++
	m.Namespaces = append(m.Namespaces, ns)
	m.touchNetNS(ns)
	return ns
}

// DeleteNetNS follows rdma_dev_exit_net: the namespace's devices return to the initial
// one, under another name if theirs is taken. So do the netdevs of cards.
func (m *Machine) DeleteNetNS(ns *NetNS) error {
	if ns == m.Initial() {
		return errors.New("the host's own namespace cannot be deleted")
	}
	for _, n := range slices.Clone(m.Netdevs) {
		if n.NetNS == ns {
			m.evictNetdev(n)
		}
	}
	for _, d := range m.Devices {
		if d.NetNS != ns {
			continue
		}
		taken := func(name string) bool { return m.ByName(m.Initial(), name) != nil }
		m.relocate(d, m.Initial(), freeName(d.Info.Name, "ibdev", d.Info.Index, taken))
	}
	m.Namespaces = slices.DeleteFunc(m.Namespaces, func(other *NetNS) bool { return other == ns })
	m.touchNetNS(ns)
	return nil
}

// freeName picks a name for a device or netdev that returns from a deleted namespace, as
// rdma_dev_pick_netns_name and default_device_exit_net do. It tries name, then prefix with
// index, and then prefix with each number from 0.
func freeName(name, prefix string, index uint32, taken func(string) bool) string {
	if taken(name) {
		name = fmt.Sprint(prefix, index)
	}
	for i := 0; taken(name); i++ {
		name = fmt.Sprint(prefix, i)
	}
	return name
}

// Move follows ib_device_set_netns_put. An empty name keeps the one that d has.
func (m *Machine) Move(d *Device, to *NetNS, name string) error {
	if name == "" {
		name = d.Info.Name
	}
	switch {
	case to == d.NetNS:
		return m.Rename(d, name)
	case !m.Exclusive, d.linkType() == "siw":
		return syscall.EOPNOTSUPP
	case m.ByName(to, name) != nil:
		return syscall.EEXIST
	case slices.ContainsFunc(m.Devices, func(sub *Device) bool { return sub.parent == d }):
		return ErrHung // disable_device waits for the reference that a sub-device holds.
	}
	m.relocate(d, to, name)
	return nil
}

// relocate puts d into another namespace. As in the kernel, that raises uevents but no event
// of RDMA netlink, and processes lose their objects, because uverbs disassociates them.
func (m *Machine) relocate(d *Device, to *NetNS, name string) {
	m.raiseUevent(d, "remove")
	d.NetNS, d.Info.Name = to, name
	m.raiseUevent(d, "add")
	for _, h := range slices.Clone(d.holdings) {
		if h.Owner.Kind == inventory.OwnerProcess {
			d.Release(h)
		}
	}
}

// SetExclusive follows rdma_compatdev_set.
func (m *Machine) SetExclusive(exclusive bool) error {
	if exclusive != m.Exclusive && len(m.Namespaces) > 1 {
		return syscall.EBUSY
	}
	m.Exclusive = exclusive
	return nil
}
