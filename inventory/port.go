package inventory

import (
	"cmp"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// A Port is one port of a [Device], whose comment says what a zero field means.
type Port struct {
	// Number counts from 1. A switch has the single port 0.
	Number uint32 `json:"number"`
	// State and PhysState are zero, which is no state, if they were not read or
	// the driver has none.
	State     rdmanl.PortState `json:"state,omitzero"`
	PhysState rdmanl.PhysState `json:"phys_state,omitzero"`
	// Unused is true for a port that a card in switchdev mode keeps for a function
	// that does not exist. It is down, has no netdev, and its counters are not read.
	// Another network namespace sees no netdevs, so there it is true for all of the
	// card's ports that are down. It is false on other cards, and without [PartLink].
	Unused bool `json:"unused,omitzero"`

	// LinkLayer is empty if the port has neither of the known ones, as on EFA.
	LinkLayer LinkLayer `json:"link_layer,omitzero"`
	// Rate is the link's speed in bits per second, or nil while the port is down. On Ethernet
	// it is ethtool's speed of the netdev or its bond, and the driver's own if that has none
	// or [PartNetdev] is hidden.
	Rate *uint64 `json:"rate_bits_per_second,omitzero"`
	// Width is the link's number of lanes, and Speed the name of each lane's speed, such as
	// "NDR". They are zero unless they add up to Rate. On Ethernet the kernel makes them up.
	Width int    `json:"width,omitzero"`
	Speed string `json:"speed,omitzero"`

	// Netdev and NetdevIndex identify the port's network interface; on
	// InfiniBand, where sysfs shows it, the IPoIB interface. They are zero if
	// there is none or it lives in another namespace.
	Netdev      string `json:"netdev,omitzero"`
	NetdevIndex uint32 `json:"netdev_index,omitzero"`

	// NetdevUp is the netdev's administrative state, or nil if there is none or it was not read.
	// If a card has one port for a whole bond, it is the bond's. An InfiniBand port works
	// whether or not its IPoIB interface is up.
	NetdevUp *bool `json:"netdev_up,omitzero"`
	// CarrierUps counts how often the Ethernet interface that Netdev names has gained its carrier.
	// Compare it only while NetdevIndex stays the same: a port on a bond can change members.
	CarrierUps uint32 `json:"carrier_ups,omitzero"`
	// PhysPortName is an Ethernet netdev's name for the card's connector, such as "p0", or for
	// the function that it represents. It is empty if the driver gives none.
	PhysPortName string `json:"phys_port_name,omitzero"`
	// MTU is the largest RDMA payload of a packet, in bytes: a power of two from 256 to 4096
	// that fits the MTU of the netdev or bond, on RoCE with 96 bytes of headers. rxe, irdma, erdma
	// and mana leave less room, so verbs can report twice as much. It is zero without an Ethernet
	// netdev, as on InfiniBand, where only a verbs context can tell.
	MTU int `json:"mtu,omitzero"`

	// Bond is nil unless the netdev is a bond, is stacked on one or is a member of one.
	Bond *Bond `json:"bond,omitzero"`
	// Uplink is true for a physical port of a card in switchdev mode. On that card's other
	// ports, Represents is the PCI address of the VF or the name of the sub-function that the
	// port stands for. It is empty if that function is not on this host.
	Uplink     bool   `json:"uplink,omitzero"`
	Represents string `json:"represents,omitzero"`

	// Subnet is nil unless the port is on an InfiniBand subnet.
	Subnet *Subnet `json:"subnet,omitzero"`

	// Capabilities is an InfiniBand port's capability mask, as ibstat shows it, and otherwise zero.
	Capabilities uint32 `json:"capability_mask,omitzero"`
	// PKeys holds the entries in use of an InfiniBand port's partition table, in index order. It is
	// empty, and not nil, for a table that was read and has none.
	PKeys []PKey `json:"pkeys,omitzero"`

	// GIDTable is nil unless the port has one and [PartGIDTable] was read.
	GIDTable *GIDTable `json:"gid_table,omitzero"`
	// GIDs holds the entries in use of the GID table, in index order. It is empty, and not
	// nil, for a table that was read and has none.
	GIDs []GID `json:"gids,omitzero"`

	// Traffic is drawn from the counters below, in the same units for every
	// driver. So that a sum over a host counts no byte twice, its fields are nil on
	// a port whose counters repeat another port's: on a sub-device, and on all ports
	// but one of mana or of a card in switchdev mode. Totals that a driver keeps only
	// for the whole device go to its port if it has just one.
	Traffic Traffic `json:"traffic,omitzero"`
	// Counters holds the driver's hardware counters under their kernel names,
	// without optional counters that are off. Nil if the driver has none. Some 200 counters
	// overflow a netlink reply. They then come from sysfs, which lacks the optional ones, and
	// without sysfs the error matches [syscall.EMSGSIZE].
	Counters map[string]uint64 `json:"counters,omitzero"`
	// StandardCounters holds the InfiniBand port counters as sysfs shows them:
	// port_xmit_data and port_rcv_data count four-byte words. In
	// switchdev mode they are the whole function's, and one port has them: the first uplink, if one is known.
	StandardCounters map[string]uint64 `json:"standard_counters,omitzero"`
	// NetdevCounters holds the ethtool counters of an Ethernet port's netdev, under
	// their driver's names.
	NetdevCounters map[string]uint64 `json:"netdev_counters,omitzero"`
	// QPCounters holds the counter sets that QPs are bound to, or is nil.
	QPCounters []QPCounter `json:"qp_counters,omitzero"`
}

// A LinkLayer is the kind of network that a port is attached to.
type LinkLayer string

// The link layers.
const (
	LinkLayerInfiniBand LinkLayer = "infiniband"
	LinkLayerEthernet   LinkLayer = "ethernet"
)

// A Subnet is a port's place in an InfiniBand subnet.
type Subnet struct {
	// Prefix is the upper half of the port's GIDs.
	Prefix rdmanl.GUID `json:"prefix"`
	// LID is the port's address and SMLID its subnet manager's. Neither means
	// anything until a subnet manager has set the port up.
	LID   uint32 `json:"lid"`
	SMLID uint32 `json:"sm_lid"`
	// LMC says that the port answers to 2^LMC addresses from LID on.
	LMC uint8 `json:"lmc"`
}

// readLink asks port by port, because nldev_port_get_dumpit ends its list at a port that
// fails, and reports no error.
func (r *deviceReader) readLink(port *Port) error {
	p, err := r.conn.Port(rdmanl.PortReq{DevIndex: r.listed.Index, PortIndex: port.Number})
	if err != nil {
		return err
	}
	port.State, port.PhysState = rdmanl.PortState(p.State), rdmanl.PhysState(p.PhysState)
	port.Unused, port.Netdev, port.NetdevIndex = isUnused(r.listed.Device, p), p.NdevName, p.NdevIndex
	// The device's protocol is that of its first port. Other ports can differ.
	protocol := ""
	if p.Index <= 1 {
		protocol = r.listed.Protocol
	}
	switch {
	case protocol == "ib", protocol == "opa", p.SubnetPrefix != 0, p.LID != 0:
		port.LinkLayer, port.Capabilities = LinkLayerInfiniBand, uint32(p.CapFlags)
		port.Subnet = &Subnet{Prefix: rdmanl.GUID(p.SubnetPrefix), LID: p.LID, SMLID: p.SMLID, LMC: p.LMC}
	case protocol != "":
		port.LinkLayer = LinkLayerEthernet
	}
	return nil
}

func (r *deviceReader) readRate(port *Port) error {
	dir, err := r.dir()
	if err != nil {
		if port.Unused {
			return nil // It has no rate, and a card has hundreds of such ports.
		}
		return err
	}
	linkLayer, layerErr := dir.LinkLayer(port.Number)
	switch linkLayer {
	case sysfs.InfiniBand:
		port.LinkLayer = LinkLayerInfiniBand
	case sysfs.Ethernet:
		port.LinkLayer = LinkLayerEthernet
	}
	if port.State <= rdmanl.PortStateDown {
		return layerErr
	}
	speed, err := r.netdevSpeed(dir, port)
	if err != nil {
		return err
	}
	rate, err := dir.Rate(port.Number)
	if speed != 0 && speed != rate.BitsPerSecond {
		rate = sysfs.Rate{BitsPerSecond: speed}
	}
	if rate.BitsPerSecond != 0 {
		port.Rate, port.Width, port.Speed = &rate.BitsPerSecond, rate.Width, rate.Speed
	}
	return cmp.Or(layerErr, err)
}

func (r *deviceReader) readIPoIB(port *Port) error {
	if port.Netdev != "" || !canHaveIPoIB(r.device, *port) {
		return nil
	}
	dir, err := r.dir()
	if err != nil {
		return err
	}
	found, err := r.listed.Sysfs.IPoIB(r.step, r.listed.Device, dir, port.Number)
	if found != nil {
		port.Netdev, port.NetdevIndex, port.NetdevUp = found.Name, found.Index, found.Up
	}
	return err
}

// canHaveIPoIB is false for a sub-device. It shares its parent's PCI function, but
// the interfaces there are the parent's.
func canHaveIPoIB(d Device, p Port) bool { return p.LinkLayer == LinkLayerInfiniBand && d.Parent == "" }

// IsRoCE reports whether p, one of d's Ports, runs RoCE. Protocol alone does not say, because an
// mlx4 card reports that of its first port.
func (d Device) IsRoCE(p Port) bool {
	return d.Protocol == "roce" && p.LinkLayer != LinkLayerInfiniBand || d.Protocol == "ib" && p.LinkLayer == LinkLayerEthernet
}
