package rdmanl

import (
	"encoding/binary"
	"iter"
	"net/netip"
)

// A CMID is an endpoint of the RDMA connection manager, much like a socket.
type CMID struct {
	// Port is 0 until the endpoint is bound to one.
	Port uint32
	// ID identifies it on its device. Zero is a valid ID.
	ID uint32
	// PortSpace is a [PortSpace].
	PortSpace uint32
	// State is a [CMState].
	State uint8
	// QPN is its QP's number, and QPType a [QPType]. Both are nil until it has
	// a QP.
	QPN    *uint32
	QPType *uint8
	// Src and Dst are its IPv4 or IPv6 addresses, without a zone. One that is
	// not set, or is a native InfiniBand address, is the zero value.
	Src netip.AddrPort
	Dst netip.AddrPort
	// PID is the ID of the thread that made the CM ID, and KernName the module
	// that owns it. See "Owners" in the package's documentation.
	PID      uint32
	KernName string
	// Driver holds the vendor's attributes, or nil.
	Driver []Driver
}

// CMIDReq selects the CM IDs of a device, or one of them.
type CMIDReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// PortIndex filters a list by port, unless it is 0. A single get needs it.
	PortIndex uint32
	// CMIDN is the [CMID.ID] for a single get. Lists ignore it.
	CMIDN uint32
	// DriverDetails makes a list include the driver's private objects. No
	// kernel has any of this kind yet.
	DriverDetails bool
}

func (r CMIDReq) selector() selector {
	return selector{dev: r.DevIndex, port: r.PortIndex, id: r.CMIDN, details: r.DriverDetails}
}

var cmIDs = kind[CMID]{
	layout: layout{noun: "CM ID", cmd: cmdResCMIDGet, table: attrResCMID, entry: attrResCMIDEntry, id: attrResCMIDN, perPort: true},
	decode: decodeCMID,
}

// CMIDs returns the whole list of a device's CM IDs, by ID.
// It needs no privilege.
func (c *Conn) CMIDs(req CMIDReq) ([]CMID, error) { return cmIDs.list(c, req.selector()) }

// CMIDsSeq is [Conn.CMIDs] as an iterator, in any order. An error comes last.
func (c *Conn) CMIDsSeq(req CMIDReq) iter.Seq2[CMID, error] { return cmIDs.seq(c, req.selector()) }

// CMID returns one CM ID. It needs no privilege.
// One that has no port, such as a wildcard listener, is in the list, but cannot
// be fetched.
func (c *Conn) CMID(req CMIDReq) (CMID, error) { return cmIDs.get(c, req.selector()) }

func decodeCMID(d *decoder, b []byte) (v CMID) {
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrPortIndex:
			v.Port = w.u32()
		case attrResCMIDN:
			v.ID = w.u32()
		case attrResPS:
			v.PortSpace = w.u32()
		case attrResState:
			v.State = w.u8()
		case attrResLQPN:
			v.QPN = w.u32Ptr()
		case attrResType:
			v.QPType = w.u8Ptr()
		case attrResSrcAddr:
			v.Src = w.addrPort()
		case attrResDstAddr:
			v.Dst = w.addrPort()
		default:
			w.common(&v.PID, &v.KernName, &v.Driver)
		}
	}
	return v
}

// sockaddrLen is the size of struct sockaddr_storage.
const sockaddrLen = 128

func (w *walker) addrPort() netip.AddrPort {
	const familyInet, familyInet6 = 2, 10
	b := w.sized(sockaddrLen)
	port := binary.BigEndian.Uint16(b[2:])
	switch binary.NativeEndian.Uint16(b) {
	case familyInet:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(b[4:])), port)
	case familyInet6:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(b[8:])), port)
	}
	return netip.AddrPort{}
}

// A CMState names the values of [CMID.State].
type CMState uint8

// The values of [CMState].
const (
	CMStateIdle             CMState = 0  // RDMA_CM_IDLE
	CMStateAddrQuery        CMState = 1  // RDMA_CM_ADDR_QUERY
	CMStateAddrResolved     CMState = 2  // RDMA_CM_ADDR_RESOLVED
	CMStateRouteQuery       CMState = 3  // RDMA_CM_ROUTE_QUERY
	CMStateRouteResolved    CMState = 4  // RDMA_CM_ROUTE_RESOLVED
	CMStateConnect          CMState = 5  // RDMA_CM_CONNECT
	CMStateDisconnect       CMState = 6  // RDMA_CM_DISCONNECT
	CMStateAddrBound        CMState = 7  // RDMA_CM_ADDR_BOUND
	CMStateListen           CMState = 8  // RDMA_CM_LISTEN
	CMStateDeviceRemoval    CMState = 9  // RDMA_CM_DEVICE_REMOVAL
	CMStateDestroying       CMState = 10 // RDMA_CM_DESTROYING
	CMStateAddrInfoQuery    CMState = 11 // RDMA_CM_ADDRINFO_QUERY
	CMStateAddrInfoResolved CMState = 12 // RDMA_CM_ADDRINFO_RESOLVED
)

var cmStateNames = names[CMState]{
	CMStateIdle:             "IDLE",
	CMStateAddrQuery:        "ADDR_QUERY",
	CMStateAddrResolved:     "ADDR_RESOLVED",
	CMStateRouteQuery:       "ROUTE_QUERY",
	CMStateRouteResolved:    "ROUTE_RESOLVED",
	CMStateConnect:          "CONNECT",
	CMStateDisconnect:       "DISCONNECT",
	CMStateAddrBound:        "ADDR_BOUND",
	CMStateListen:           "LISTEN",
	CMStateDeviceRemoval:    "DEVICE_REMOVAL",
	CMStateDestroying:       "DESTROYING",
	CMStateAddrInfoQuery:    "ADDRINFO_QUERY",
	CMStateAddrInfoResolved: "ADDRINFO_RESOLVED",
}

// String returns a name such as "ADDR_RESOLVED", or the number if it has none.
func (v CMState) String() string { return cmStateNames.format(v) }

// MarshalText returns the same text as String.
func (v CMState) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText accepts a name in either case, or a number.
func (v *CMState) UnmarshalText(text []byte) error { return cmStateNames.parse(v, text) }

// A PortSpace names the values of [CMID.PortSpace].
type PortSpace uint32

// The values of [PortSpace].
const (
	PortSpaceIPoIB PortSpace = 0x0002 // RDMA_PS_IPOIB
	PortSpaceUDP   PortSpace = 0x0111 // RDMA_PS_UDP
	PortSpaceTCP   PortSpace = 0x0106 // RDMA_PS_TCP
	PortSpaceIB    PortSpace = 0x013f // RDMA_PS_IB
)

var portSpaceNames = names[PortSpace]{
	PortSpaceIPoIB: "IPoIB",
	PortSpaceUDP:   "UDP",
	PortSpaceTCP:   "TCP",
	PortSpaceIB:    "IB",
}

// String returns a name such as "TCP", or the number if it has none.
func (v PortSpace) String() string { return portSpaceNames.format(v) }

// MarshalText returns the same text as String.
func (v PortSpace) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText accepts a name in either case, or a number.
func (v *PortSpace) UnmarshalText(text []byte) error { return portSpaceNames.parse(v, text) }
