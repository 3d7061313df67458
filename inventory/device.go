package inventory

import (
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// A Device is an RDMA device and all that was read about it.
type Device struct {
	// Index is the kernel's number for the device, which package rdmanl takes.
	// It survives a rename; a device that is deleted and added gets a new one.
	Index uint32 `json:"index"`
	Name  string `json:"name"`
	// NetNS is the network namespace that the device is in. It is nil for the host's
	// namespace, which is that of PID 1. Without [Config.AllNamespaces] it is always nil.
	NetNS *NetNS `json:"netns,omitzero"`

	// NodeType is zero only for a device that was gone before [Host.Watch] could
	// read it.
	NodeType rdmanl.NodeType `json:"node_type,omitzero"`
	// Protocol is that of the first port: "ib", "opa", "roce", "iw" or "usnic".
	// It is empty for others, such as EFA.
	Protocol string `json:"protocol,omitzero"`
	// Firmware is the firmware's version, empty for a software device.
	Firmware string `json:"firmware,omitzero"`
	// NodeGUID and SysImageGUID are zero while unassigned, as on a new VF.
	NodeGUID     rdmanl.GUID `json:"node_guid,omitzero"`
	SysImageGUID rdmanl.GUID `json:"sys_image_guid,omitzero"`
	// Parent names the device of which this is a sub-device, or is empty.
	Parent string `json:"parent,omitzero"`

	// BoardID and AdapterType are the card's model as ibstat shows it, such as
	// "MT_0000000838" and "MT4129". NodeDescription is the text by which the fabric
	// knows it. Each is empty without sysfs, or if the driver has none.
	BoardID         string `json:"board_id,omitzero"`
	AdapterType     string `json:"adapter_type,omitzero"`
	NodeDescription string `json:"node_description,omitzero"`
	// SubFunction names the sub-function that the device is on, such as
	// "mlx5_core.sf.4". It is empty for a device on the PCI function itself, and
	// without sysfs.
	SubFunction string `json:"sub_function,omitzero"`

	// PCI is nil for a software device, and without sysfs.
	PCI *PCI `json:"pci,omitzero"`
	// Nodes are the device nodes that the kernel offers for this device,
	// including rdma_cm, which all devices share. Nil without sysfs.
	Nodes []Node `json:"nodes,omitzero"`
	// Resources counts objects by the kernel's name for their kind: "ctx",
	// "pd", "cq", "qp", "mr", "srq", "cm_id" and any that it adds. QPs
	// include those of a driver's own types, such as EFA's SRD and mlx5's DC.
	Resources map[string]Resource `json:"resources,omitzero"`
	// Counters holds the hardware counters that the driver keeps for the whole
	// device, as EFA, cxgb4, mana, mlx4, and mlx5 in switchdev mode do. Nil if it has
	// none, without sysfs, and in a namespace that only shares the device.
	Counters map[string]uint64 `json:"counters,omitzero"`
	// Ports holds the ports in order. One is missing only if Err is set.
	Ports []Port `json:"ports,omitzero"`

	// Duration is how long reading the device took.
	Duration time.Duration `json:"-"`
	// Err is nil if the device was read whole. Otherwise the other fields hold
	// what could be read. It matches [os.ErrNotExist] if the device vanished,
	// [os.ErrDeadlineExceeded] if it hangs, and the context's error if that
	// ended first. Any other failure, of netlink or of a file in sysfs, matches its
	// errno. A feature that the driver lacks is absent, and no error.
	Err error `json:"-"`
}

// A Resource counts a device's objects of one kind.
type Resource struct {
	Used uint64 `json:"used"`
	// Limit is nil if there is none or the kernel does not say, as 6.12 and
	// earlier never do.
	Limit *uint64 `json:"limit,omitzero"`
}

// A Port is one port of a [Device].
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
	// card's ports that are down. It is false on other cards, and if [PartLink] is
	// omitted.
	Unused bool `json:"unused,omitzero"`

	// LinkLayer is empty if the port has neither of the known ones, as on EFA.
	LinkLayer LinkLayer `json:"link_layer,omitzero"`
	// Rate is the link's speed in bits per second. It is nil without sysfs, and
	// while the port is down, when the kernel shows a placeholder.
	Rate *uint64 `json:"rate_bits_per_second,omitzero"`
	// Width is the link's number of lanes, and Speed the name of each lane's speed,
	// such as "NDR". They are zero whenever Rate is nil. On Ethernet the kernel
	// makes them up to fit the rate.
	Width int    `json:"width,omitzero"`
	Speed string `json:"speed,omitzero"`

	// Netdev and NetdevIndex identify the port's network interface; on
	// InfiniBand, where sysfs shows it, the IPoIB interface. They are zero if
	// there is none or it lives in another namespace.
	Netdev      string `json:"netdev,omitzero"`
	NetdevIndex uint32 `json:"netdev_index,omitzero"`

	// Subnet is nil unless the port is on an InfiniBand subnet.
	Subnet *Subnet `json:"subnet,omitzero"`

	// Traffic is drawn from the counters below, in the same units for every
	// driver. So that a sum over a host counts no byte twice, its fields are nil on
	// a port whose counters repeat another port's: on a sub-device, and on all ports
	// but one of mana or of a card in switchdev mode.
	Traffic Traffic `json:"traffic,omitzero"`
	// Counters holds the driver's hardware counters under their kernel names,
	// without optional counters that are off. Nil if the driver has none.
	Counters map[string]uint64 `json:"counters,omitzero"`
	// StandardCounters holds the InfiniBand port counters as sysfs shows them:
	// port_xmit_data and port_rcv_data count four-byte words. Nil if the driver
	// has none, without sysfs, and in a namespace that only shares the device. In
	// switchdev mode they are the whole function's, and only one port has them.
	StandardCounters map[string]uint64 `json:"standard_counters,omitzero"`
	// NetdevCounters holds the ethtool counters of an Ethernet port's netdev, under
	// their driver's names. It is nil unless [Config.NetdevCounters] asks for them
	// and the netdev has some.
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

// A QPCounter is a set of counters that counts for some of a port's QPs.
type QPCounter struct {
	ID uint32 `json:"id"`
	// Auto is true if the kernel binds QPs to the set, false if a user did.
	Auto bool `json:"auto"`
	// QPType is nil unless the kernel binds by type.
	QPType *rdmanl.QPType `json:"qp_type,omitzero"`
	// ThreadID is zero unless the kernel binds by creator and that thread is
	// alive and visible.
	ThreadID uint32 `json:"thread_id,omitzero"`
	// QPs holds the numbers of the bound QPs.
	QPs      []uint32          `json:"qps,omitzero"`
	Counters map[string]uint64 `json:"counters,omitzero"`
}

// An identity tells whether two readings are of the same device. The index alone does
// not, because indices start again when ib_core is loaded again.
type identity struct {
	index uint32
	guid  rdmanl.GUID
}

func (d Device) identity() identity { return identity{d.Index, d.NodeGUID} }

func newDevice(d locate.Device) Device {
	return Device{
		Index:        d.Index,
		Name:         d.Name,
		NetNS:        newNetNS(d.NetNS),
		NodeType:     rdmanl.NodeType(d.NodeType),
		Protocol:     d.Protocol,
		Firmware:     d.FWVersion,
		NodeGUID:     rdmanl.GUID(d.NodeGUID),
		SysImageGUID: rdmanl.GUID(d.SysImageGUID),
		Parent:       d.ParentName,
	}
}

func newPort(d rdmanl.Device, p rdmanl.Port) Port {
	port := Port{
		Number:      p.Index,
		State:       rdmanl.PortState(p.State),
		PhysState:   rdmanl.PhysState(p.PhysState),
		Unused:      isUnused(d, p),
		Netdev:      p.NdevName,
		NetdevIndex: p.NdevIndex,
	}
	// The device's protocol is that of its first port. Other ports can differ.
	protocol := ""
	if p.Index <= 1 {
		protocol = d.Protocol
	}
	switch {
	case protocol == "ib", protocol == "opa", p.SubnetPrefix != 0, p.LID != 0:
		port.LinkLayer = LinkLayerInfiniBand
		port.Subnet = &Subnet{Prefix: rdmanl.GUID(p.SubnetPrefix), LID: p.LID, SMLID: p.SMLID, LMC: p.LMC}
	case protocol != "":
		port.LinkLayer = LinkLayerEthernet
	}
	return port
}

func newQPCounter(c rdmanl.QPCounter) QPCounter {
	return QPCounter{
		ID:       c.ID,
		Auto:     c.Mode == rdmanl.CounterModeAuto,
		QPType:   (*rdmanl.QPType)(c.QPType),
		ThreadID: c.PID,
		QPs:      c.QPs,
		Counters: byName(c.Counters),
	}
}

func byName(counters []rdmanl.Counter) map[string]uint64 {
	if len(counters) == 0 {
		return nil
	}
	values := make(map[string]uint64, len(counters))
	for _, c := range counters {
		values[c.Name] = c.Value
	}
	return values
}
