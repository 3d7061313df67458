package machine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

// New returns the host that a snapshot describes. It shares no memory with s. An error
// names the field at fault.
func New(s *inventory.Snapshot) (*Machine, error) {
	m := &Machine{Exclusive: s.Exclusive, listeners: make(map[*Listener]bool), changed: make(chan struct{})}
	m.processes, m.nodes, m.netdevNames = make(map[int][]*Holding), make(map[string]inventory.Node), make(map[netdevName]*Netdev)
	m.stale = nothingStale()
	m.stale.Bus = true
	m.initial = m.addNetNS(inventory.NetNS{})
	// Namespaces that have an inode come first, so that no other is given the same.
	for _, d := range s.Devices {
		if d.NetNS != nil && d.NetNS.Inode != 0 && m.findNetNS(d.NetNS) == nil {
			m.addNetNS(*d.NetNS)
		}
	}
	unnumbered := !slices.ContainsFunc(s.Devices, func(d inventory.Device) bool { return d.Index != 0 })
	for i, info := range s.Devices {
		if unnumbered {
			info.Index = uint32(i)
		}
		d, err := m.prepare(fmt.Sprintf("Devices[%d]", i), info)
		if err != nil {
			return nil, err
		}
		m.register(d)
	}
	// A hand-written snapshot may list a sub-device before its parent. Taking only parents
	// that have none themselves rules out a cycle.
	for _, d := range m.Devices {
		if parent := m.ByName(d.NetNS, d.Info.Parent); parent != nil && parent.Info.Parent == "" {
			d.parent = parent
		}
	}
	if err := m.loadHost(s); err != nil {
		return nil, err
	}
	m.numberNetdevs()
	for i, name := range s.Elsewhere {
		if err := m.addElsewhere(fmt.Sprintf("Elsewhere[%d]", i), name); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// addElsewhere adds a device that a snapshot lists in Elsewhere, so that only its uverbs
// node can be seen. Each gets a namespace of its own, since several can have the same name.
func (m *Machine) addElsewhere(path, name string) error {
	var c checker
	c.require(m.Exclusive, path, "no device is hidden unless Exclusive is true")
	c.name(path, name, maxName)
	c.require(m.hasIndexLeft(), path, "no index is left for it")
	if c.err != nil {
		return c.err
	}
	ns := m.addNetNS(inventory.NetNS{})
	ns.Hidden = true
	m.register(m.build(complete(inventory.Device{Index: uint32(m.nextIndex), Name: name, Nodes: []inventory.Node{m.freeUverbs()}}), ns))
	return nil
}

// prepare returns a device that is ready to be registered. With an error it has changed nothing.
func (m *Machine) prepare(path string, info inventory.Device) (*Device, error) {
	info = complete(info)
	if err := m.checkDevice(path, info); err != nil {
		return nil, err
	}
	ns := m.findNetNS(info.NetNS)
	if ns == nil {
		ns = m.addNetNS(*info.NetNS)
	}
	return m.build(info, ns), nil
}

// complete fills in the fields that every device needs and a hand-written snapshot may omit.
func complete(d inventory.Device) inventory.Device {
	d.Ports = slices.Clone(d.Ports)
	if len(d.Ports) == 0 && d.Err == nil {
		d.Ports = []inventory.Port{activePort(0)}
	}
	unnumbered := d.NodeType != rdmanl.NodeTypeSwitch && !slices.ContainsFunc(d.Ports, func(p inventory.Port) bool { return p.Number != 0 })
	for i := range d.Ports {
		p := &d.Ports[i]
		if unnumbered {
			p.Number = uint32(i + 1)
		}
		if p.Rate != nil {
			p.State = cmp.Or(p.State, rdmanl.PortStateActive)
		}
		if p.Subnet != nil {
			p.LinkLayer = cmp.Or(p.LinkLayer, inventory.LinkLayerInfiniBand)
		}
		if len(p.Counters)+len(p.StandardCounters)+len(d.Counters) == 0 {
			p.Counters = trafficCounters(p.Traffic)
		}
	}
	// Inventory would take several ports and no protocol for switchdev mode. That is right
	// only for a device from a real host, which can be told by its having a node type.
	if d.NodeType == 0 && d.Protocol == "" && d.Parent == "" && len(d.Ports) > 1 {
		d.Protocol = "roce"
		if d.Ports[0].LinkLayer == inventory.LinkLayerInfiniBand {
			d.Protocol = "ib"
		}
	}
	return d
}

func activePort(number uint32) inventory.Port {
	return inventory.Port{Number: number, State: rdmanl.PortStateActive, PhysState: rdmanl.PhysStateLinkUp}
}

// trafficCounters returns counters that give these totals, under EFA's names, or nil.
func trafficCounters(t inventory.Traffic) (counters map[string]uint64) {
	for name, total := range map[string]*uint64{"tx_bytes": t.TxBytes, "rx_bytes": t.RxBytes, "tx_pkts": t.TxPackets, "rx_pkts": t.RxPackets} {
		if total != nil {
			if counters == nil {
				counters = make(map[string]uint64)
			}
			counters[name] = *total
		}
	}
	return counters
}

// build makes a Device, and its netdevs, from a description that has been checked.
func (m *Machine) build(info inventory.Device, ns *NetNS) *Device {
	d := &Device{
		Info: info, NetNS: ns, machine: m, parent: m.ByName(ns, info.Parent),
		Objects: make(map[Kind][]Run), nextID: make(map[Kind]uint32), faults: make(map[faultKey]error),
	}
	d.Info.NetNS, d.Info.Ports, d.Info.Unread, d.Info.Err, d.Info.Nodes = nil, nil, nil, nil, nil
	d.Info.Counters, d.Info.Resources = maps.Clone(info.Counters), maps.Clone(info.Resources)
	for kind, r := range d.Info.Resources {
		d.Info.Resources[kind] = inventory.Resource{Used: r.Used, Limit: clonePointer(r.Limit)}
	}
	if d.Info.PCI = clonePCI(info.PCI); info.PCI != nil && info.PCI.PFNetdev != "" {
		d.pfNetdev = m.ensureNetdev(ns, info.PCI.PFNetdev, 0)
	}
	for _, node := range info.Nodes {
		if node.Kind == inventory.NodeRDMACM {
			m.RDMACM = &node
		} else {
			d.Info.Nodes = append(d.Info.Nodes, node)
		}
	}

	first, last := uint32(1), uint32(1)
	if info.NodeType == rdmanl.NodeTypeSwitch {
		first, last = 0, 0
	}
	read := make(map[uint32]inventory.Port)
	for _, p := range info.Ports {
		read[p.Number], last = p, max(last, p.Number)
	}
	for number := first; number <= last; number++ {
		p := read[number]
		p.Number = number
		d.Ports = append(d.Ports, m.buildPort(d, p))
	}
	d.addSnapshotObjects()
	d.reproduce(info)
	return d
}

func (m *Machine) buildPort(d *Device, info inventory.Port) *Port {
	p := &Port{HasCounters: len(info.Counters) > 0, GIDs: slices.Clone(info.GIDs), Optional: optionalCounters(d.Info.PCI, info.Counters), Info: inventory.Port{
		Number: info.Number, State: info.State, PhysState: info.PhysState, LinkLayer: info.LinkLayer,
		Rate: clonePointer(info.Rate), Width: info.Width, Speed: info.Speed, Subnet: clonePointer(info.Subnet),
		Counters: maps.Clone(info.Counters), StandardCounters: maps.Clone(info.StandardCounters), Represents: info.Represents,
		Capabilities: info.Capabilities, PKeys: slices.Clone(info.PKeys), GIDTable: clonePointer(info.GIDTable),
	}}
	for _, c := range info.QPCounters {
		c.QPType, c.QPs, c.Counters = clonePointer(c.QPType), slices.Clone(c.QPs), maps.Clone(c.Counters)
		p.Info.QPCounters = append(p.Info.QPCounters, c)
	}
	if info.Netdev != "" {
		p.Netdev = m.ensureNetdev(d.NetNS, info.Netdev, info.NetdevIndex)
		p.Netdev.describe(d, info)
		if d.IsIPoIB(p) {
			p.Netdev.ipoibOf = append(p.Netdev.ipoibOf, d)
		}
		m.touchNetdev(p.Netdev)
		if info.Bond != nil {
			m.addBond(p.Netdev, info.Bond)
		}
	}
	return p
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	v := *p
	return &v
}
