package machine

import (
	"slices"
	"syscall"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

// linkType returns "rxe" or "siw" for a software device, and "" for a card. A snapshot
// does not name drivers, but only those two have neither a PCI function nor firmware.
// Both have one port.
func (d *Device) linkType() string {
	if d.Info.PCI != nil || d.Info.Firmware != "" || d.Info.Parent != "" || len(d.Ports) > 1 {
		return ""
	}
	return map[string]string{"roce": "rxe", "iw": "siw"}[d.Info.Protocol]
}

// rxeCounters are those of Linux 7.3, from rxe_hw_counters.c.
var rxeCounters = []string{
	"sent_pkts", "rcvd_pkts", "duplicate_request", "out_of_seq_request", "rcvd_rnr_err", "send_rnr_err",
	"rcvd_seq_err", "ack_deferred", "retry_exceeded_err", "retry_rnr_exceeded_err", "completer_retry_err",
	"send_err", "link_downed", "rdma_sends", "rdma_recvs", "sent_bytes", "rcvd_bytes",
}

// NewLink follows nldev_newlink, and the newlink of rxe and siw. Both make the device in
// the initial namespace.
func (m *Machine) NewLink(ns *NetNS, name, linkType, netdev string) error {
	n := m.NetdevByName(ns, netdev)
	switch {
	case n == nil:
		return syscall.ENODEV
	case linkType != "rxe" && linkType != "siw":
		return syscall.EINVAL
	case linkType == "siw" && m.isInfiniBand(n): // siw_dev_qualified
		return syscall.EINVAL
	case slices.ContainsFunc(m.Devices, func(d *Device) bool { return d.linkType() == linkType && d.isOn(n) }):
		return syscall.EEXIST
	case m.ByName(m.Initial(), name) != nil:
		return syscall.ENFILE
	case !m.hasIndexLeft():
		return syscall.EBUSY
	}
	// The drivers make the GUID from the netdev's MAC. The fake has no MACs, so this is the
	// GUID of a locally administered one that ends in the netdev's index.
	guid := rdmanl.GUID(0x000000fffe000000 | uint64(n.Index)&0xffffff)
	info := inventory.Device{
		Index: uint32(m.nextIndex), Name: name, NodeGUID: guid, SysImageGUID: guid, Resources: NoResources(),
		NodeType: rdmanl.NodeTypeRNIC, Protocol: "iw",
		Ports: []inventory.Port{{Number: 1, State: rdmanl.PortStateActive, PhysState: rdmanl.PhysStateLinkUp, LinkLayer: inventory.LinkLayerEthernet}},
	}
	if linkType == "rxe" {
		info.NodeType, info.Protocol, info.Ports[0].Counters = rdmanl.NodeTypeCA, "roce", Zeros(rxeCounters...)
	}
	d := m.build(info, m.Initial())
	d.NamedByUser, d.Ports[0].Netdev = true, n
	d.Info.Nodes = []inventory.Node{m.freeUverbs()}
	m.register(d)
	return nil
}

// isInfiniBand reports whether n is the netdev of an InfiniBand port.
func (m *Machine) isInfiniBand(n *Netdev) bool {
	card := m.CardOf(n)
	return card != nil && slices.ContainsFunc(card.Ports, func(p *Port) bool {
		return p.Netdev == n && p.Info.LinkLayer == inventory.LinkLayerInfiniBand
	})
}

// DelLink follows nldev_dellink.
func (m *Machine) DelLink(d *Device) error {
	if d.linkType() == "" {
		return syscall.EINVAL
	}
	m.Remove(d)
	return nil
}

// Zeros returns counters with the given names, all at zero.
func Zeros(names ...string) map[string]uint64 {
	counters := make(map[string]uint64, len(names))
	for _, name := range names {
		counters[name] = 0
	}
	return counters
}
