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
	// that owns it. Both can be zero: see "Owners" in the package's documentation.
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
