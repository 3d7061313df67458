package locate

import (
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/procfs"
)

// A placement is a Locator's cache of where the devices are, so that a call need not enter the
// namespaces that have none. It stores only paths and numbers, and keeps no namespace alive.
type placement struct {
	seqnum string // of the last uevent before the namespaces were found
	// nodes were read before then too. It is nil unless they stand for all devices.
	nodes      *hostNodes
	exclusive  bool
	namespaces []procfs.NetNamespace
	devices    map[string][]placedDevice // by name
	missed     []string                  // the names of the devices in namespaces that could not be found
	unnamed    bool                      // a namespace has no known pod or container
	tasks      taskWatch                 // kept up only if missed or unnamed is set
}

type placedDevice struct {
	index     uint32
	namespace procfs.NetNamespace
}

// isCurrent reports whether no device has come, moved or been renamed since p was made.
//
// That is so until the next uevent, because ib_register_device and rdma_dev_change_netns each raise
// one once netlink shows the device in its new namespace. After it, the nodes tell.
func (p *placement) isCurrent(l *lister) bool {
	return p != nil && p.exclusive == l.exclusive && (p.seqnum != "" && p.seqnum == l.seqnum || p.nodes != nil && p.nodes == l.hostNodes())
}

// placement returns what a discovery that has not failed has found.
func (d *discovery) placement() *placement {
	p := &placement{
		seqnum: d.seqnum, exclusive: d.exclusive, devices: make(map[string][]placedDevice, len(d.devices)),
		missed: d.missed, unnamed: d.unnamed, tasks: d.tasks,
	}
	if nodes := d.hostNodes(); nodes.standFor(d.devices) {
		p.nodes = nodes
	}
	namespaceOf := make(map[*NetNS]procfs.NetNamespace, len(d.occupied))
	for _, o := range d.occupied {
		p.namespaces, namespaceOf[o.netNS] = append(p.namespaces, o.found), o.found
	}
	for _, device := range d.devices {
		p.devices[device.Name] = append(p.devices[device.Name], placedDevice{device.Index, namespaceOf[device.NetNS]})
	}
	return p
}

// Wanted describes the devices that a call is about. The zero value means all.
type Wanted struct {
	// Name is that of the devices. If none has it, OnBus chooses them by their PCI address and
	// sub-function, unless it is nil.
	Name  string
	OnBus func(address, subFunction string) bool
}

// namesOf returns the names that the wanted devices have, or nil if p does not know them.
func (p *placement) namesOf(w Wanted) (names []string) {
	switch {
	case p.devices[w.Name] != nil:
		return []string{w.Name}
	case w.OnBus == nil || p.nodes == nil || slices.Contains(p.missed, w.Name):
		return nil
	}
	for _, f := range p.nodes.functions() {
		if w.OnBus(f.address, f.subFunction) && !slices.Contains(names, f.device) {
			names = append(names, f.device)
		}
	}
	return names
}

// addWanted adds only the wanted devices, from where a current placement has them. If anything is
// not as it was, it adds none and reports false. The whole list then finds out why.
func (l *lister) addWanted(p *placement) bool {
	d := discovery{lister: l, added: make(map[uint64]bool), only: make(map[uint64][]rdmanl.Device)}
	var namespaces []procfs.NetNamespace
	want := 0
	for _, name := range p.namesOf(l.options.Wanted) {
		if slices.Contains(p.missed, name) {
			return false
		}
		for _, device := range p.devices[name] {
			inode := device.namespace.Inode
			d.only[inode] = append(d.only[inode], rdmanl.Device{Index: device.index, Name: name})
			namespaces, want = append(namespaces, device.namespace), want+1
		}
	}
	d.addNamespaces(namespaces)
	named := d.nameContainers()
	if l.partial = want > 0 && len(l.devices) == want && d.err == nil && (named || p.isStillUnnamed(&d)); !l.partial {
		l.devices = nil
	}
	return l.partial
}

// isStillUnnamed reports whether no new process can name the namespaces that d has entered.
func (p *placement) isStillUnnamed(d *discovery) bool {
	const most = 500 // Only a whole list moves the watch on, so it has to be made now and then.
	tasks := p.tasks
	joined, mustScan := tasks.advance(d.locator.config.ProcRoot, most)
	return p.unnamed && !mustScan && !slices.ContainsFunc(joined, func(ns procfs.NetNamespace) bool { return d.added[ns.Inode] })
}
