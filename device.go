package rdmanl

import (
	"errors"
	"os"
	"slices"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// A Device is an RDMA device: an adapter, one of its functions, or a software
// device such as rxe.
type Device struct {
	// Index identifies the device in requests. It survives a rename, and 0 is
	// a valid index.
	Index uint32
	// Name is the device's name, such as "mlx5_0".
	Name string
	// Ports is the number of ports, which are numbered from 1. A switch
	// reports 0, and has one port, numbered 0.
	Ports uint32
	// CapFlags holds the kernel's IB_DEVICE_* capability bits.
	CapFlags uint64
	// FWVersion is the firmware's version, or empty if there is none.
	FWVersion string
	// NodeGUID and SysImageGUID are in host byte order; see [GUID].
	NodeGUID     uint64
	SysImageGUID uint64
	// NodeType is a [NodeType].
	NodeType uint8
	// Dim reports whether new kernel CQs get dynamic interrupt moderation.
	Dim bool
	// Protocol is that of the first port: "ib", "opa", "iw", "roce", "usnic",
	// or empty for another.
	Protocol string
	// Type and ParentName are set on sub-devices only.
	Type       DevType
	ParentName string
	// NameAssignType says who chose the device's first name. It is zero
	// before Linux 6.12.
	NameAssignType NameAssignType
}

// DeviceReq selects a device.
type DeviceReq struct {
	// DevIndex is a [Device.Index]. Zero is the first device registered, here
	// and in every other request.
	DevIndex uint32
}

var devices = kind[Device]{
	layout: layout{noun: "device", cmd: cmdGet, id: attrDevIndex},
	decode: decodeDevice,
}

// Devices returns the devices that the Conn's namespace can see, by index. The
// list is whole, as the package's documentation defines that. It needs no
// privilege.
func (c *Conn) Devices() ([]Device, error) {
	var all []Device
	err := retryTornName(func() (err error) {
		all, err = devices.list(c, selector{})
		return err
	})
	return all, err
}

// Device returns one device. It needs no privilege.
func (c *Conn) Device(req DeviceReq) (Device, error) {
	return read(c, deviceRequest(req.DevIndex), decodeDevice)
}

// DeviceByName returns the device that has exactly this name in the Conn's
// namespace. If none has, the error matches [os.ErrNotExist]. The kernel cannot
// look up a name, so this costs as much as [Conn.Devices]. It needs no privilege.
//
// Names can be swapped at any time. Keep the [Device.Index] to go on addressing
// the same device.
func (c *Conn) DeviceByName(name string) (Device, error) {
	// An incomplete list can show that a device exists, but not that it does not.
	all, err := c.Devices()
	if i := slices.IndexFunc(all, func(d Device) bool { return d.Name == name }); i >= 0 {
		return all[i], nil
	}
	if err != nil {
		return Device{}, err
	}
	return Device{}, &Error{Op: "find device " + printable(name), cause: noDevice}
}

func deviceRequest(index uint32) *request {
	return &request{op: "get", cmd: cmdGet, attrs: onDevice(index)}
}

func decodeDevice(d *decoder, b []byte) (dev Device) {
	d.require(b, attrDevIndex)
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrDevIndex:
			dev.Index = w.u32()
		case attrDevName:
			dev.Name = w.string()
		case attrPortIndex:
			dev.Ports = w.u32()
		case attrCapFlags:
			dev.CapFlags = w.u64()
		case attrFWVersion:
			dev.FWVersion = w.string()
		case attrNodeGUID:
			dev.NodeGUID = w.u64()
		case attrSysImageGUID:
			dev.SysImageGUID = w.u64()
		case attrDevNodeType:
			dev.NodeType = w.u8()
		case attrDevDim:
			dev.Dim = w.bool()
		case attrDevProtocol:
			dev.Protocol = w.string()
		case attrDevType:
			dev.Type = DevType(w.u8())
		case attrParentName:
			dev.ParentName = w.string()
		case attrNameAssignType:
			dev.NameAssignType = NameAssignType(w.u8())
		}
	}
	return dev
}

// firstPort is 1, or 0 on a switch.
func (d *Device) firstPort() uint32 { return min(d.Ports, 1) }

func (d *Device) hasPort(port uint32) bool { return d.firstPort() <= port && port <= d.Ports }

func (d *Device) noSuchPort() cause {
	if d.firstPort() == d.Ports {
		return because(os.ErrNotExist, "no such port (%s has only port %d)", printable(d.Name), d.Ports)
	}
	return because(os.ErrNotExist, "no such port (%s has ports 1 to %d)", printable(d.Name), d.Ports)
}

// RenameReq is the argument of [Conn.Rename].
type RenameReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// DevName is the new name: 1 to 63 bytes, without "/" or NUL. As for any
	// device, "." and ".." are refused.
	DevName string
}

// Rename renames a device. If another device has the name, the error matches
// [os.ErrExist]. It needs CAP_NET_ADMIN.
func (c *Conn) Rename(req RenameReq) error {
	r := &request{op: "rename", cmd: cmdSet, attrs: onDevice(req.DevIndex), explain: causes{
		syscall.EEXIST: nameTaken(req.DevName),
	}.explain}
	if err := r.addName(attrDevName, renameRule, req.DevName); err != nil {
		return err
	}
	return c.write(r, nlsock.Ack)
}

func nameTaken(name string) cause {
	return because(os.ErrExist, "another device is named %q (choose another name)", name)
}

// SetDimReq is the argument of [Conn.SetDim].
type SetDimReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// DevDim turns moderation on; false turns it off.
	DevDim bool
}

// SetDim turns dynamic interrupt moderation on or off for the CQs that kernel
// modules create from now on. Any driver accepts it. It needs CAP_NET_ADMIN.
func (c *Conn) SetDim(req SetDimReq) error {
	return c.write(&request{
		op: "set interrupt moderation of", cmd: cmdSet,
		attrs: onDevice(req.DevIndex).bool(attrDevDim, req.DevDim),
	}, nlsock.Ack)
}

// NewDevReq is the argument of [Conn.NewDev].
type NewDevReq struct {
	// DevIndex selects the parent.
	DevIndex uint32
	// DevName names the sub-device: 1 to 15 bytes, without "/", "%" or NUL.
	DevName string
	// DevType is the kind of sub-device. Zero is not one.
	DevType DevType
}

// NewDev adds a sub-device. It needs CAP_NET_ADMIN, Linux 6.12, and a driver
// that has them: mlx5 on multi-plane InfiniBand.
func (c *Conn) NewDev(req NewDevReq) error {
	r := &request{
		op: "add sub-device " + printable(req.DevName) + " to", cmd: cmdNewDev,
		attrs: onDevice(req.DevIndex).u8(attrDevType, uint8(req.DevType)),
		explain: causes{
			syscall.EOPNOTSUPP: lacks("sub-devices of type " + req.DevType.String()),
			syscall.ENFILE:     nameTaken(req.DevName),
			syscall.EEXIST:     because(os.ErrExist, "the device already has a sub-device (delete that first)"),
		}.explain,
	}
	if err := r.addName(attrDevName, subDevNameRule, req.DevName); err != nil {
		return err
	}
	if req.DevType == 0 {
		return r.refuse("DevType is not set (use DevTypeSMI)")
	}
	return c.write(r, nlsock.Ack)
}

// DelDevReq is the argument of [Conn.DelDev].
type DelDevReq struct {
	// DevIndex selects the sub-device, not its parent.
	DevIndex uint32
}

// DelDev removes a sub-device. It needs CAP_NET_ADMIN and Linux 6.12.
func (c *Conn) DelDev(req DelDevReq) error {
	return c.write(&request{op: "delete", cmd: cmdDelDev, attrs: onDevice(req.DevIndex), explain: causes{
		syscall.EOPNOTSUPP: because(errors.ErrUnsupported, "it is not a sub-device (DelLink removes rxe and siw devices)"),
	}.explain}, nlsock.Ack)
}

// A NodeType names the values of [Device.NodeType].
type NodeType uint8

// The values of [NodeType].
const (
	NodeTypeCA          NodeType = 1 // RDMA_NODE_IB_CA
	NodeTypeSwitch      NodeType = 2 // RDMA_NODE_IB_SWITCH
	NodeTypeRouter      NodeType = 3 // RDMA_NODE_IB_ROUTER
	NodeTypeRNIC        NodeType = 4 // RDMA_NODE_RNIC
	NodeTypeUSNIC       NodeType = 5 // RDMA_NODE_USNIC
	NodeTypeUSNICUDP    NodeType = 6 // RDMA_NODE_USNIC_UDP
	NodeTypeUnspecified NodeType = 7 // RDMA_NODE_UNSPECIFIED
)

var nodeTypeNames = names[NodeType]{
	NodeTypeCA:          "ca",
	NodeTypeSwitch:      "switch",
	NodeTypeRouter:      "router",
	NodeTypeRNIC:        "rnic",
	NodeTypeUSNIC:       "usnic",
	NodeTypeUSNICUDP:    "usnic_udp",
	NodeTypeUnspecified: "unspecified",
}

// String returns a name such as "router", or the number if it has none.
func (v NodeType) String() string { return nodeTypeNames.format(v) }

// MarshalText returns the same text as String.
func (v NodeType) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText accepts a name in either case, or a number.
func (v *NodeType) UnmarshalText(text []byte) error { return nodeTypeNames.parse(v, text) }

// A DevType is a kind of sub-device. Zero is an ordinary device.
type DevType uint8

// The values of [DevType].
const (
	DevTypeSMI DevType = 1 // RDMA_DEVICE_TYPE_SMI
)

var devTypeNames = names[DevType]{
	DevTypeSMI: "SMI",
}

// String returns a name such as "SMI", or the number if it has none.
func (v DevType) String() string { return devTypeNames.format(v) }

// A NameAssignType says who chose a device's first name. Rename leaves it as it is.
type NameAssignType uint8

// The values of [NameAssignType].
const (
	NameAssignTypeUnknown NameAssignType = 0 // RDMA_NAME_ASSIGN_TYPE_UNKNOWN
	NameAssignTypeUser    NameAssignType = 1 // RDMA_NAME_ASSIGN_TYPE_USER
)

var nameAssignTypeNames = names[NameAssignType]{
	NameAssignTypeUnknown: "unknown",
	NameAssignTypeUser:    "user",
}

// String returns a name such as "user", or the number if it has none.
func (v NameAssignType) String() string { return nameAssignTypeNames.format(v) }
