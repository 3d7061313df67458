package rdmanl

import (
	"cmp"
	"errors"
	"os"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// A Port is one port of a device.
type Port struct {
	// DevIndex and DevName identify the device.
	DevIndex uint32
	DevName  string
	// Index is the port's number, from 1; a switch has port 0.
	Index uint32
	// State is a [PortState].
	State uint8
	// PhysState is a [PhysState].
	PhysState uint8
	// NdevIndex and NdevName identify the port's netdev. They are zero if it
	// has none, or the netdev is in another network namespace.
	NdevIndex uint32
	NdevName  string

	// The remaining fields are zero except on InfiniBand and Omni-Path.

	// CapFlags holds CapabilityMask in its low 32 bits, and CapabilityMask2
	// above.
	CapFlags uint64
	// SubnetPrefix is in host byte order.
	SubnetPrefix uint64
	// LID is the port's local identifier, and SMLID the subnet manager's.
	LID   uint32
	SMLID uint32
	// LMC is the LID mask count.
	LMC uint8
}

// PortReq selects the ports of a device, or one of them.
type PortReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// PortIndex selects the port for [Conn.Port]. [Conn.Ports] ignores it.
	PortIndex uint32
}

// maxPorts bounds the ports asked for one by one, whatever a device claims.
const maxPorts = 4096

// Ports returns the ports of a device, in order. If the driver cannot report
// one, the others come with an error that matches [ErrIncomplete] and the
// driver's errno. It needs no privilege.
func (c *Conn) Ports(req PortReq) ([]Port, error) {
	r := &request{op: "list ports of", cmd: cmdPortGet, attrs: onDevice(req.DevIndex)}
	var ports []Port
	err := retryTornName(func() error {
		return c.retryIfAway(r, func() error {
			ports = nil
			return c.exchange(r, nlsock.Dump, func(d *decoder, b []byte) { ports = append(ports, decodePort(d, b)) })
		})
	})
	if err != nil {
		return nil, c.diagnose(r, err)
	}
	device, err := readBare(c, deviceRequest(req.DevIndex), decodeDevice)
	if err != nil {
		return nil, c.diagnose(r, err)
	}

	// The kernel ends the dump, and reports success, at a port that it cannot
	// query. Asked for that port alone, it gives the error.
	var incomplete error
	for index := device.firstPort() + uint32(len(ports)); index <= min(device.Ports, maxPorts); index++ {
		port, err := c.Port(PortReq{DevIndex: req.DevIndex, PortIndex: index})
		var failure *Error
		switch {
		case err == nil:
			ports = append(ports, port)
		case errors.As(err, &failure) && failure.Errno != 0 && !errors.Is(failure.cause.kind, os.ErrNotExist) &&
			c.pool.Interrupted(c.ctx) == nil:
			incomplete = cmp.Or[error](incomplete, &Error{Op: r.describe(), Errno: failure.Errno,
				cause: because(ErrIncomplete, "the driver cannot report port %d: %v", index, failure.Errno)})
		default:
			return nil, err
		}
	}
	return ports, incomplete
}

// Port returns one port. It needs no privilege.
func (c *Conn) Port(req PortReq) (Port, error) {
	return read(c, &request{op: "get", cmd: cmdPortGet, attrs: onPort(req.DevIndex, req.PortIndex)}, decodePort)
}

func decodePort(d *decoder, b []byte) (p Port) {
	d.require(b, attrPortIndex)
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrDevIndex:
			p.DevIndex = w.u32()
		case attrDevName:
			p.DevName = w.string()
		case attrPortIndex:
			p.Index = w.u32()
		case attrPortState:
			p.State = w.u8()
		case attrPortPhysState:
			p.PhysState = w.u8()
		case attrNdevIndex:
			p.NdevIndex = w.u32()
		case attrNdevName:
			p.NdevName = w.string()
		case attrCapFlags:
			p.CapFlags = w.u64()
		case attrSubnetPrefix:
			p.SubnetPrefix = w.u64()
		case attrLID:
			p.LID = w.u32()
		case attrSMLID:
			p.SMLID = w.u32()
		case attrLMC:
			p.LMC = w.u8()
		}
	}
	return p
}

// A PortState names the values of [Port.State]. Only an active port carries data.
type PortState uint8

// The values of [PortState].
const (
	PortStateNop         PortState = 0 // IB_PORT_NOP
	PortStateDown        PortState = 1 // IB_PORT_DOWN
	PortStateInit        PortState = 2 // IB_PORT_INIT
	PortStateArmed       PortState = 3 // IB_PORT_ARMED
	PortStateActive      PortState = 4 // IB_PORT_ACTIVE
	PortStateActiveDefer PortState = 5 // IB_PORT_ACTIVE_DEFER
)

var portStateNames = names[PortState]{
	PortStateNop:         "NOP",
	PortStateDown:        "DOWN",
	PortStateInit:        "INIT",
	PortStateArmed:       "ARMED",
	PortStateActive:      "ACTIVE",
	PortStateActiveDefer: "ACTIVE_DEFER",
}

// String returns a name such as "INIT", or the number if it has none.
func (v PortState) String() string { return portStateNames.format(v) }

// MarshalText returns the same text as String.
func (v PortState) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText accepts a name in either case, or a number.
func (v *PortState) UnmarshalText(text []byte) error { return portStateNames.parse(v, text) }

// A PhysState names the values of [Port.PhysState]. Zero means that the
// driver reports none.
type PhysState uint8

// The values of [PhysState].
const (
	PhysStateSleep             PhysState = 1 // IB_PORT_PHYS_STATE_SLEEP
	PhysStatePolling           PhysState = 2 // IB_PORT_PHYS_STATE_POLLING
	PhysStateDisabled          PhysState = 3 // IB_PORT_PHYS_STATE_DISABLED
	PhysStateTraining          PhysState = 4 // IB_PORT_PHYS_STATE_PORT_CONFIGURATION_TRAINING
	PhysStateLinkUp            PhysState = 5 // IB_PORT_PHYS_STATE_LINK_UP
	PhysStateLinkErrorRecovery PhysState = 6 // IB_PORT_PHYS_STATE_LINK_ERROR_RECOVERY
	PhysStatePhyTest           PhysState = 7 // IB_PORT_PHYS_STATE_PHY_TEST
)

var physStateNames = names[PhysState]{
	PhysStateSleep:             "SLEEP",
	PhysStatePolling:           "POLLING",
	PhysStateDisabled:          "DISABLED",
	PhysStateTraining:          "PORT_CONFIGURATION_TRAINING",
	PhysStateLinkUp:            "LINK_UP",
	PhysStateLinkErrorRecovery: "LINK_ERROR_RECOVER",
	PhysStatePhyTest:           "PHY_TEST",
}

// String returns a name such as "DISABLED", or the number if it has none.
func (v PhysState) String() string { return physStateNames.format(v) }

// MarshalText returns the same text as String.
func (v PhysState) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText accepts a name in either case, or a number.
func (v *PhysState) UnmarshalText(text []byte) error { return physStateNames.parse(v, text) }
