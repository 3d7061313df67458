package machine

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/inventory"
)

// A Netdev is a network interface.
type Netdev struct {
	Name     string
	Index    uint32
	NetNS    *NetNS
	Counters map[string]uint64
	// Bond is the bond that it is a member of, or nil.
	Bond *Netdev
	// Below is the bond that it is, or is stacked on, if a snapshot says so.
	Below *Netdev
	// Down is true for a member of a bond that has no link.
	Down bool
	// Details holds what inventory reads of it, but for its speed and bond. Settings is nil
	// unless a snapshot gives them.
	Details netdev.Details

	ipoibOf []*Device // those that have, or had, it as an IPoIB interface
}

// describe takes what a port of d says about its netdev.
func (n *Netdev) describe(d *Device, p inventory.Port) {
	if n.Counters == nil {
		n.Counters = maps.Clone(p.NetdevCounters)
	}
	details := &n.Details
	details.CarrierUps = max(details.CarrierUps, p.CarrierUps)
	details.PhysPortName, details.Uplink = cmp.Or(details.PhysPortName, p.PhysPortName), details.Uplink || p.Uplink
	if p.Represents != "" {
		// A sub-function passes for a VF here, since inventory only follows the link virtfnN.
		details.Representor = fmt.Sprint("pf", d.Info.PCI.Address[len(d.Info.PCI.Address)-1:], "vf", p.Number)
	}
	if details.Settings == nil && (p.NetdevUp != nil || p.MTU != 0) {
		details.Settings = &netdev.Settings{Up: p.NetdevUp == nil || *p.NetdevUp}
	}
	if mtu := uint32(p.MTU); mtu != 0 {
		if d.Info.Protocol != "iw" {
			mtu += 96 // for RoCE's headers
		}
		details.Settings.MTU = max(details.Settings.MTU, mtu)
	}
}

// gainCarrier does nothing to a netdev whose snapshot does not give its state.
func (n *Netdev) gainCarrier() {
	if n.Details.Settings != nil {
		n.Details.Settings.Up = true
		n.Details.CarrierUps++
	}
}

// IsIPoIB reports whether a port's netdev is an IPoIB interface, which only sysfs ties
// to the port.
func (d *Device) IsIPoIB(p *Port) bool {
	return p.Info.LinkLayer == inventory.LinkLayerInfiniBand && d.Info.PCI != nil && d.Info.Parent == "" && p.Info.Number > 0
}

// AttachedNetdev returns the netdev that netlink names for a port in a namespace, or nil.
func (d *Device) AttachedNetdev(p *Port, ns *NetNS) *Netdev {
	if p.Netdev == nil || p.Netdev.NetNS != ns || d.IsIPoIB(p) {
		return nil
	}
	return p.Netdev
}

type netdevName struct {
	ns   *NetNS
	name string
}

// NetdevByName returns nil if the namespace has no such netdev.
func (m *Machine) NetdevByName(ns *NetNS, name string) *Netdev {
	return m.netdevNames[netdevName{ns, name}]
}

// NetdevByIndex returns nil if the namespace has no such netdev.
func (m *Machine) NetdevByIndex(ns *NetNS, index uint32) *Netdev {
	return find(m.Netdevs, func(n *Netdev) bool { return n.NetNS == ns && n.Index == index })
}

// CardOf returns the card that a netdev belongs to, or nil.
func (m *Machine) CardOf(n *Netdev) *Device {
	return find(m.Devices, func(d *Device) bool { return d.linkType() == "" && d.isOn(n) })
}

func (d *Device) isOn(n *Netdev) bool {
	return slices.ContainsFunc(d.Ports, func(p *Port) bool { return p.Netdev == n })
}

// ensureNetdev returns the netdev of that name, and makes it if there is none. Its
// index can be left at 0, for numberNetdevs.
func (m *Machine) ensureNetdev(ns *NetNS, name string, index uint32) *Netdev {
	n := m.NetdevByName(ns, name)
	if n == nil {
		n = &Netdev{Name: name, NetNS: ns}
		m.Netdevs, m.unnumbered = append(m.Netdevs, n), append(m.unnumbered, n)
		m.netdevNames[netdevName{ns, name}] = n
	}
	n.Index = max(n.Index, index)
	return n
}

// numberNetdevs gives each netdev that has no index the lowest that is free.
func (m *Machine) numberNetdevs() {
	for _, n := range m.unnumbered {
		if n.Index == 0 {
			n.Index = m.freeNetdevIndex(n.NetNS)
		}
	}
	m.unnumbered = nil
}

func (m *Machine) freeNetdevIndex(ns *NetNS) uint32 {
	const first = 2 // 1 is the loopback's.
	taken := make([]bool, first+len(m.Netdevs))
	for _, n := range m.Netdevs {
		if n.NetNS == ns && uint64(n.Index) < uint64(len(taken)) {
			taken[n.Index] = true
		}
	}
	return uint32(first + slices.Index(taken[first:], false))
}

// AddNetdev adds a netdev to the initial namespace, as a bond if it has members. It
// makes the members that do not exist.
func (m *Machine) AddNetdev(name string, members []string) error {
	ns := m.Initial()
	var c checker
	c.netdevName("name", name)
	c.require(m.NetdevByName(ns, name) == nil, "name", "there is a netdev %q already", name)
	for i, member := range members {
		path := fmt.Sprintf("members[%d]", i)
		c.netdevName(path, member)
		c.require(member != name, path, "a bond cannot be its own member")
		n := m.NetdevByName(ns, member)
		c.require(n == nil || n.Bond == nil, path, "%q is in another bond", member)
		c.require(n == nil || find(m.Netdevs, func(other *Netdev) bool { return other.Bond == n }) == nil, path, "%q is a bond itself", member)
	}
	if c.err != nil {
		return c.err
	}
	bond := m.ensureNetdev(ns, name, 0)
	for _, member := range members {
		m.ensureNetdev(ns, member, 0).Bond = bond
	}
	m.numberNetdevs()
	return nil
}

// removeNetdev removes a netdev and the software devices on it, unless a card still uses it.
func (m *Machine) removeNetdev(n *Netdev) {
	if m.CardOf(n) != nil {
		return
	}
	m.Netdevs = slices.DeleteFunc(m.Netdevs, func(other *Netdev) bool { return other == n })
	delete(m.netdevNames, netdevName{n.NetNS, n.Name})
	for _, d := range slices.Clone(m.Devices) {
		if d.isOn(n) {
			m.Remove(d)
		}
	}
}

// evictNetdev follows default_device_exit_net, for a namespace that is being deleted.
func (m *Machine) evictNetdev(n *Netdev) {
	if m.CardOf(n) == nil {
		m.removeNetdev(n)
		return
	}
	home := m.Initial()
	delete(m.netdevNames, netdevName{n.NetNS, n.Name})
	n.Name = freeName(n.Name, "dev", n.Index, func(name string) bool { return m.NetdevByName(home, name) != nil })
	if m.NetdevByIndex(home, n.Index) != nil {
		n.Index, m.unnumbered = 0, append(m.unnumbered, n)
	}
	n.NetNS, m.netdevNames[netdevName{home, n.Name}] = home, n
	m.touchNetdev(n)
	m.stale.Bus = true
	m.numberNetdevs()
}

// NetdevCounters returns a copy of a netdev's ethtool counters, or nil if it has none.
func (m *Machine) NetdevCounters(ns *NetNS, index uint32) map[string]uint64 {
	if n := m.NetdevByIndex(ns, index); n != nil && len(n.Counters) > 0 {
		return maps.Clone(n.Counters)
	}
	return nil
}

// NetdevAddrs returns the addresses of the GIDs that name a netdev, or nil if the
// namespace has no such netdev.
func (m *Machine) NetdevAddrs(ns *NetNS, name string) (addrs []netip.Addr) {
	if m.NetdevByName(ns, name) == nil {
		return nil
	}
	for _, d := range m.Visible(ns) {
		for _, p := range d.Ports {
			for _, g := range p.GIDs {
				if g.Netdev == name {
					addrs = append(addrs, g.Addr.Unmap())
				}
			}
		}
	}
	return addrs
}

// HasNetdevCounters reports whether any netdev has counters.
func (m *Machine) HasNetdevCounters() bool {
	return slices.ContainsFunc(m.Netdevs, func(n *Netdev) bool { return len(n.Counters) > 0 })
}

// Stack returns the stack of a netdev. The only masters are bonds, whose members are not
// bonds themselves.
func (m *Machine) Stack(ns *NetNS, name string) (stack netdev.Stack) {
	top := m.NetdevByName(ns, name)
	if top == nil {
		return stack
	}
	otherMembers := func(bond *Netdev) (links []netdev.Link) {
		for _, n := range m.Netdevs {
			if n.Bond == bond && n != top {
				links = append(links, netdev.LocalLink(n.Name, n.Index))
			}
		}
		return links
	}
	stack.Links = append([]netdev.Link{netdev.LocalLink(top.Name, top.Index)}, otherMembers(top)...)
	stack.Links[0].Secondary = top.Details.Representor != "" || strings.HasPrefix(top.Details.PhysPortName, "pf")
	card := m.CardOf(top)
	if card != nil {
		stack.Links[0].IPoIB = slices.ContainsFunc(card.Ports, func(p *Port) bool { return p.Netdev == top && card.IsIPoIB(p) })
	}
	if top.Bond != nil {
		bond := netdev.Bond{Link: netdev.LocalLink(top.Bond.Name, top.Bond.Index), Others: otherMembers(top.Bond)}
		if card != nil && card.Info.PCI != nil {
			bond.MemberBus = card.Info.PCI.Address
		}
		stack.Bonds = []netdev.Bond{bond}
	}
	return stack
}

// addBond makes the bond that a port's netdev n is, is stacked on or is a member of.
func (m *Machine) addBond(n *Netdev, info *inventory.Bond) {
	bond := m.ensureNetdev(n.NetNS, info.Name, 0)
	for _, member := range info.Members {
		netdev := m.ensureNetdev(n.NetNS, member.Name, 0)
		netdev.Bond, netdev.Down = bond, !member.Up
	}
	if n.Bond != bond {
		n.Below = bond
	}
}

// Details gives no speeds, so that inventory takes a port's rate from sysfs.
func (m *Machine) Details(ns *NetNS, index uint32) (d netdev.Details) {
	n := m.NetdevByIndex(ns, index)
	if n == nil {
		return d
	}
	d = n.Details
	d.Settings = clonePointer(d.Settings)
	bond := cmp.Or(n.Bond, n.Below, n)
	var members []netdev.Member
	for _, other := range m.Netdevs {
		if other.Bond == bond {
			members = append(members, netdev.Member{Name: other.Name, Up: !other.Down})
		}
	}
	if members != nil || n.Below != nil {
		slices.SortFunc(members, func(a, b netdev.Member) int { return cmp.Compare(a.Name, b.Name) })
		d.Bond = &netdev.BondDetails{Name: bond.Name, Members: members, Above: n.Bond != nil}
		if d.Settings != nil {
			d.Bond.Settings = *d.Settings // A snapshot has only those that decide.
		}
	}
	return d
}
