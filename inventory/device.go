package inventory

import (
	"cmp"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// A Device is an RDMA device and all that was read about it. A field is zero if the device
// has no such value, or its [Part] was not asked for. If Unread lists the part, its fields
// can be zero or incomplete.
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
	// knows it. Each is empty if the driver has none.
	BoardID         string `json:"board_id,omitzero"`
	AdapterType     string `json:"adapter_type,omitzero"`
	NodeDescription string `json:"node_description,omitzero"`
	// SubFunction names the sub-function that the device is on, such as
	// "mlx5_core.sf.4". It is empty for a device on the PCI function itself.
	SubFunction string `json:"sub_function,omitzero"`

	// PCI is nil for a software device.
	PCI *PCI `json:"pci,omitzero"`
	// Nodes are the device nodes that the kernel offers for this device,
	// including rdma_cm, which all devices share.
	Nodes []Node `json:"nodes,omitzero"`
	// Resources counts objects by the kernel's name for their kind: "ctx",
	// "pd", "cq", "qp", "mr", "srq", "cm_id" and any that it adds. QPs
	// include those of a driver's own types, such as EFA's SRD and mlx5's DC.
	Resources map[string]Resource `json:"resources,omitzero"`
	// Counters holds the hardware counters that the driver keeps for the whole
	// device, as EFA, cxgb4, mana, mlx4, and mlx5 in switchdev mode do.
	Counters map[string]uint64 `json:"counters,omitzero"`
	// Ports holds the ports in order. It is nil if Err says that the device gave no answer,
	// and if NodeType is zero.
	Ports []Port `json:"ports,omitzero"`

	// Unread lists what was asked for and not got, in the order of reading. It is nil if
	// everything was read, and in output saved by a release without this field.
	Unread []Unread `json:"unread,omitzero"`

	// Duration is how long reading the device took.
	Duration time.Duration `json:"-"`
	// Err is the worst of the device's failures, or nil. A hidden part is no failure.
	// [UnreadKind] says what it matches. A failure of netlink or of a file in sysfs
	// also matches its errno. A feature that the driver lacks is absent, and no error.
	Err error `json:"-"`
}

// A Resource counts a device's objects of one kind.
type Resource struct {
	Used uint64 `json:"used"`
	// Limit is nil if there is none or the kernel does not say, as 6.12 and
	// earlier never do.
	Limit *uint64 `json:"limit,omitzero"`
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

// newDeviceWithPorts is newDevice with ports that have only their numbers.
func newDeviceWithPorts(listed locate.Device) Device {
	d := newDevice(listed)
	for number := range listed.PortNumbers() {
		d.Ports = append(d.Ports, Port{Number: number})
	}
	return d
}

func (r *deviceReader) readCard() error {
	dir, err := r.dir()
	if err != nil {
		return err
	}
	card, err := dir.Card()
	r.device.BoardID, r.device.AdapterType, r.device.NodeDescription = card.BoardID, card.AdapterType, card.NodeDescription
	return cmp.Or(err, r.readPCIeLink(dir))
}

func (r *deviceReader) readResources() error {
	counts, err := r.conn.Resources(rdmanl.ResourcesReq{DevIndex: r.listed.Index, DriverDetails: true})
	if err != nil {
		return unlessUnsupported(err)
	}
	r.device.Resources = make(map[string]Resource, len(counts))
	for i, c := range counts {
		resource := Resource{Used: c.Curr}
		if c.Max != 0 {
			resource.Limit = &counts[i].Max
		}
		r.device.Resources[c.Name] = resource
	}
	return nil
}
