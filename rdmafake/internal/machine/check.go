package machine

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file refuses descriptions that no host could give.

const (
	maxPorts = 4096  // far more than any device has
	maxHops  = 32    // far more than any path has
	maxVFs   = 65535 // the register has 16 bits
)

var (
	pciAddressPattern  = regexp.MustCompile(`^[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)
	subsystemPattern   = regexp.MustCompile(`^([0-9a-f]{4}:[0-9a-f]{4})?$`)
	hostBridgePattern  = regexp.MustCompile(`^pci[0-9a-f]{4,8}:[0-9a-f]{2}$`)
	pciIDPattern       = regexp.MustCompile(`^([0-9a-f]{4})?$`)
	subFunctionPattern = regexp.MustCompile(`^(\w{1,64}\.sf\.\d{1,10})?$`)
	nodePattern        = regexp.MustCompile(`^` + nodeDir + `(?:(uverbs|umad|issm)\d{1,10}|(rdma_cm))$`)
	speedPattern       = regexp.MustCompile(`^\w{0,16}$`)
)

// checkDevice checks a description that has been through complete, both by itself and against
// the Machine's other devices.
func (m *Machine) checkDevice(path string, d inventory.Device) error {
	var c checker
	c.netNS(path+".NetNS", m, d.NetNS)
	ns := m.findNetNS(d.NetNS) // nil for a new one, which is empty
	c.require(ns == m.Initial() || m.Exclusive, path+".NetNS", "every device is in the host's namespace unless Exclusive is true")
	_, taken := m.position(d.Index)
	c.require(!taken, path+".Index", "another device has index %d", d.Index)
	c.name(path+".Name", d.Name, maxName)
	c.require(m.ByName(ns, d.Name) == nil, path+".Name", "another device in its namespace is named %q", d.Name)
	c.require(IsFileName(d.Name) || !hasSysfsFields(d), path+".Name", "sysfs cannot show a device named %q, but it has fields from there", d.Name)
	c.require(slices.Contains([]string{"", "ib", "opa", "roce", "iw", "usnic"}, d.Protocol), path+".Protocol", "%q is not one of ib, opa, roce, iw and usnic", d.Protocol)
	c.text(path+".Firmware", d.Firmware, maxName)
	c.text(path+".Parent", d.Parent, maxName)
	c.require(d.Parent != d.Name, path+".Parent", "a device cannot be its own parent")
	c.text(path+".BoardID", d.BoardID, maxAttribute)
	c.text(path+".AdapterType", d.AdapterType, maxAttribute)
	c.text(path+".NodeDescription", d.NodeDescription, maxAttribute)
	c.require(subFunctionPattern.MatchString(d.SubFunction), path+".SubFunction", "%q is not a name like mlx5_core.sf.4", d.SubFunction)
	if d.PCI != nil {
		c.pci(path+".PCI", *d.PCI)
	}
	c.resources(path+".Resources", d.Resources)
	c.counters(path+".Counters", d.Counters)
	c.portNumbers(path, d)
	for i := range d.Nodes {
		c.node(fmt.Sprintf("%s.Nodes[%d]", path, i), m, d, i)
	}
	counterIDs := make(map[uint32]bool)
	for i, p := range d.Ports {
		path := fmt.Sprintf("%s.Ports[%d]", path, i)
		c.port(path, d.Protocol, p)
		c.require(p.Represents == "" || d.PCI != nil && d.SubFunction == "" && IsFileName(p.Represents), path+".Represents", "it needs a PCI function, and the address or name of another")
		c.netdev(path, m, ns, d.Ports[:i], p)
		for j, counter := range p.QPCounters {
			path := fmt.Sprintf("%s.QPCounters[%d]", path, j)
			c.require(slices.ContainsFunc(d.Ports, func(p inventory.Port) bool {
				return len(p.Counters) > 0 || d.UnreadOf(inventory.PartCounters, p.Number) != nil
			}), path, "only a device whose ports have Counters has QP counters")
			c.require(!counterIDs[counter.ID], path+".ID", "another QP counter has ID %d", counter.ID)
			counterIDs[counter.ID] = true
			c.qpCounter(path, counter)
		}
	}
	return c.err
}

func (c *checker) netNS(path string, m *Machine, info *inventory.NetNS) {
	if info == nil {
		return
	}
	c.container(path, info.PodUID, info.ContainerID)
	if ns := m.findNetNS(info); ns != nil && info.Inode != 0 {
		described := ns.Info
		described.Path = cmp.Or(described.Path, info.Path) // Without one, a snapshot shows the fake's own file.
		c.require(*info == described || *info == inventory.NetNS{Inode: info.Inode}, path, "the namespace with inode %d is already described as %+v", info.Inode, ns.Info)
	}
}

func (c *checker) pci(path string, f inventory.PCI) {
	c.require(pciAddressPattern.MatchString(f.Address), path+".Address", "%q is not an address like 0000:3b:00.0", f.Address)
	c.require(pciIDPattern.MatchString(f.VendorID), path+".VendorID", "%q is not four hexadecimal digits in lower case", f.VendorID)
	c.require(pciIDPattern.MatchString(f.DeviceID), path+".DeviceID", "%q is not four hexadecimal digits in lower case", f.DeviceID)
	if f.Driver != "" {
		c.fileName(path+".Driver", f.Driver)
	}
	c.require(f.NUMANode == nil || *f.NUMANode >= 0, path+".NUMANode", "it is negative (use nil for none)")
	if f.VF {
		c.require(pciAddressPattern.MatchString(f.PFAddress) && f.PFAddress != f.Address, path+".PFAddress", "a VF needs the address of its physical function")
		c.require(f.LinkSpeed|f.MaxLinkSpeed == 0 && f.LinkWidth|f.MaxLinkWidth == 0, path+".VF", "a VF has no PCIe link of its own")
	} else {
		c.require(f.PFAddress == "", path+".PFAddress", "only a VF has a physical function")
	}
	c.require(f.PFNetdev == "" || f.VF, path+".PFNetdev", "only a VF has a physical function")
	if f.PFNetdev != "" {
		c.netdevName(path+".PFNetdev", f.PFNetdev)
	}
	c.require(f.NumVFs >= 0 && f.NumVFs <= maxVFs && (f.NumVFs == 0 || !f.VF), path+".NumVFs", "this function cannot have %d VFs", f.NumVFs)
	c.require(f.TotalVFs >= 0 && f.TotalVFs <= maxVFs && (f.TotalVFs == 0 || !f.VF), path+".TotalVFs", "this function cannot have %d VFs", f.TotalVFs)
	if f.Path != nil {
		c.pciePath(path+".Path", *f.Path, cmp.Or(f.PFAddress, f.Address))
	}
	c.rate(path+".LinkSpeed", f.LinkSpeed)
	c.rate(path+".MaxLinkSpeed", f.MaxLinkSpeed)
	c.require(f.LinkWidth >= 0 && f.LinkWidth <= 32, path+".LinkWidth", "PCIe has no link of %d lanes", f.LinkWidth)
	c.require(f.MaxLinkWidth >= 0 && f.MaxLinkWidth <= 32, path+".MaxLinkWidth", "PCIe has no link of %d lanes", f.MaxLinkWidth)
}

func (c *checker) pciePath(path string, p inventory.PCIePath, end string) {
	c.require(hostBridgePattern.MatchString(p.Root), path+".Root", "%q is not a name like pci0000:3a", p.Root)
	c.require(len(p.Hops) > 0 && p.Hops[len(p.Hops)-1].Address == end, path+".Hops", "the last must be %s", end)
	c.require(len(p.Hops) <= maxHops, path+".Hops", "no path has %d", len(p.Hops))
	for i, h := range p.Hops[:min(len(p.Hops), maxHops)] {
		path := fmt.Sprintf("%s.Hops[%d]", path, i)
		c.pci(path, inventory.PCI{
			Address: h.Address, VendorID: h.VendorID, DeviceID: h.DeviceID,
			LinkSpeed: h.LinkSpeed, MaxLinkSpeed: h.MaxLinkSpeed, LinkWidth: h.LinkWidth, MaxLinkWidth: h.MaxLinkWidth,
		})
		c.require(subsystemPattern.MatchString(h.Subsystem), path+".Subsystem", "%q is not two IDs like 1000:a096", h.Subsystem)
		c.require(!slices.ContainsFunc(p.Hops[:i], func(other inventory.PCIeHop) bool { return other.Address == h.Address }), path+".Address", "an earlier hop is %s", h.Address)
	}
}

// rate checks a number that sysfs shows as a decimal fraction, in units of 10⁹. The limit
// keeps it small enough to be read back exactly.
func (c *checker) rate(path string, perSecond uint64) {
	c.require(perSecond <= 1e15, path, "%d a second is beyond any link", perSecond)
}

func (c *checker) resources(path string, resources map[string]inventory.Resource) {
	for _, kind := range slices.Sorted(maps.Keys(resources)) {
		path, r := fmt.Sprintf("%s[%q]", path, kind), resources[kind]
		c.name(path, kind, maxName)
		c.require(r.Limit == nil || *r.Limit > 0, path+".Limit", "it is zero (use nil for none)")
		c.require(r.Used <= idLimit-firstQPN || !slices.Contains(listedKinds, Kind(kind)), path+".Used", "%d objects would need IDs of more than 24 bits", r.Used)
	}
}

func (c *checker) node(path string, m *Machine, d inventory.Device, i int) {
	n := d.Nodes[i]
	match := nodePattern.FindStringSubmatch(n.Path)
	c.require(match != nil, path+".Path", "%q is not a path like %suverbs0", n.Path, nodeDir)
	c.require(match != nil && match[1]+match[2] == string(n.Kind), path+".Kind", "%q does not fit the path %s", n.Kind, n.Path)
	c.require(!m.hasNode(n.Path) && !slices.ContainsFunc(d.Nodes[:i], func(other inventory.Node) bool { return other.Path == n.Path }),
		path+".Path", "there is another node at %s", n.Path)
	c.require(n.Kind != inventory.NodeRDMACM || m.RDMACM == nil || *m.RDMACM == n, path, "all devices share rdma_cm, and another gives it other numbers")
	c.require(n.Port == 0 || n.Kind == inventory.NodeUMAD || n.Kind == inventory.NodeISSM, path+".Port", "only a umad or issm node has a port")
}

func (c *checker) portNumbers(path string, d inventory.Device) {
	previous := uint32(0)
	for i, p := range d.Ports {
		path := fmt.Sprintf("%s.Ports[%d].Number", path, i)
		if d.NodeType == rdmanl.NodeTypeSwitch {
			c.require(i == 0 && p.Number == 0, path, "a switch has only port 0")
			continue
		}
		c.require(p.Number > previous, path, "ports count up from 1, and %d is out of order", p.Number)
		c.require(p.Number == previous+1 || d.Err != nil, path, "port %d is missing, though Err is nil", previous+1)
		c.require(p.Number <= maxPorts, path, "no device has %d ports", p.Number)
		previous = p.Number
	}
}

func (c *checker) port(path, protocol string, p inventory.Port) {
	c.require(p.State <= rdmanl.PortStateActiveDefer, path+".State", "%v is not a state", p.State)
	isIB, isEthernet := p.LinkLayer == inventory.LinkLayerInfiniBand, p.LinkLayer == inventory.LinkLayerEthernet
	c.require(isIB || isEthernet || p.LinkLayer == "", path+".LinkLayer", "%q is neither infiniband nor ethernet", p.LinkLayer)
	c.require(p.Subnet == nil || isIB, path+".Subnet", "only an InfiniBand port has a subnet")
	if p.Number <= 1 && p.LinkLayer != "" && protocol != "" {
		c.require(isIB == (protocol == "ib" || protocol == "opa"), path+".LinkLayer", "%s does not fit the device's Protocol, %s", p.LinkLayer, protocol)
	}
	if p.Rate != nil {
		c.require(*p.Rate > 0, path+".Rate", "it is zero (use nil for none)")
		c.rate(path+".Rate", *p.Rate)
	}
	c.require(p.Width >= 0 && p.Width <= 255, path+".Width", "no link has %d lanes", p.Width)
	c.require(p.Width == 0 || p.Rate != nil, path+".Width", "it needs a Rate")
	c.require(speedPattern.MatchString(p.Speed), path+".Speed", "%q is not a name like NDR", p.Speed)
	c.require(p.Speed == "" || p.Width != 0, path+".Speed", "it needs a Width")
	c.require(slices.Contains([]int{0, 256, 512, 1024, 2048, 4096}, p.MTU), path+".MTU", "%d is not a power of two from 256 to 4096", p.MTU)
	c.err = cmp.Or(c.err, checkGIDs(path+".GIDs", p.GIDs))
	c.tables(path, p)
	c.counters(path+".Counters", p.Counters)
	c.counters(path+".StandardCounters", p.StandardCounters)
	c.require(len(p.NetdevCounters) == 0 || p.Netdev != "" && !isIB, path+".NetdevCounters", "only an Ethernet port with a Netdev has them")
}

// netdev compares a port's netdev with those of its namespace and of the earlier ports.
func (c *checker) netdev(path string, m *Machine, ns *NetNS, earlier []inventory.Port, p inventory.Port) {
	if p.Netdev == "" {
		c.require(p.NetdevIndex == 0, path+".NetdevIndex", "it needs a Netdev")
		c.require(p.Bond == nil && !p.Uplink && p.Represents == "", path+".Netdev", "Bond, Uplink and Represents need one")
		return
	}
	if p.Bond != nil {
		c.netdevName(path+".Bond.Name", p.Bond.Name)
		for i, member := range p.Bond.Members {
			path := fmt.Sprintf("%s.Bond.Members[%d].Name", path, i)
			c.netdevName(path, member.Name)
			c.require(member.Name != p.Bond.Name, path, "a bond cannot be its own member")
		}
	}
	c.netdevName(path+".Netdev", p.Netdev)
	agree := func(name string, index uint32) {
		if index != 0 && p.NetdevIndex != 0 && (name == p.Netdev) != (index == p.NetdevIndex) {
			c.require(false, path+".NetdevIndex", "%q cannot have index %d, since %q has index %d", p.Netdev, p.NetdevIndex, name, index)
		}
	}
	for _, n := range m.Netdevs {
		if n.NetNS == ns {
			agree(n.Name, n.Index)
		}
	}
	for _, other := range earlier {
		agree(other.Netdev, other.NetdevIndex)
	}
}

func (c *checker) qpCounter(path string, q inventory.QPCounter) {
	c.require(q.Auto || q.QPType == nil && q.ThreadID == 0, path+".Auto", "only an automatic counter has a QP type or a thread")
	for i, qpn := range q.QPs {
		c.require(qpn < idLimit, fmt.Sprintf("%s.QPs[%d]", path, i), "a QP's number has 24 bits")
	}
	c.counters(path+".Counters", q.Counters)
}

func checkGIDs(name string, gids []inventory.GID) error {
	const tableSize = 1024 // That of rxe, which has the largest.
	types := []inventory.GIDType{"", inventory.GIDTypeInfiniBand, inventory.GIDTypeRoCEv1, inventory.GIDTypeRoCEv2}
	var c checker
	for i, g := range gids {
		path := fmt.Sprintf("%s[%d]", name, i)
		c.require(g.Index >= 0 && g.Index < tableSize, path+".Index", "%d is outside any table", g.Index)
		c.require(!slices.ContainsFunc(gids[:i], func(other inventory.GID) bool { return other.Index == g.Index }), path+".Index", "another entry has index %d", g.Index)
		c.require(g.Addr.IsValid() && !g.Addr.IsUnspecified(), path+".Addr", "an entry needs an address")
		c.require(slices.Contains(types, g.Type), path+".Type", "%q is not a type of GID", g.Type)
		c.require(g.Usable <= inventory.Unusable, path+".Usable", "%d is not a Usability", g.Usable)
		if g.Netdev != "" {
			c.netdevName(path+".Netdev", g.Netdev)
		}
	}
	return c.err
}

// hasSysfsFields reports whether a device has anything that only sysfs gives.
func hasSysfsFields(d inventory.Device) bool {
	return d.PCI != nil || len(d.Nodes)+len(d.Counters) > 0 || d.BoardID+d.AdapterType+d.NodeDescription+d.SubFunction != "" ||
		slices.ContainsFunc(d.Ports, func(p inventory.Port) bool {
			return p.Rate != nil || p.GIDTable != nil || len(p.StandardCounters)+len(p.GIDs)+len(p.PKeys) > 0
		})
}
