package rdmanl

import "iter"

// An SRQ is a shared receive queue.
type SRQ struct {
	// ID identifies it on its device. Zero is a valid ID.
	ID uint32
	// Type is an [SRQType].
	Type uint8
	// PDN is the [PD.ID] of its protection domain.
	PDN uint32
	// CQN is the [CQ.ID] of its CQ, or nil for a basic SRQ, which has none.
	CQN *uint32
	// QPs holds the numbers of the QPs that share it, or nil.
	QPs []QPRange
	// PID is the ID of the thread that made the SRQ, and KernName the module
	// that owns it. See "Owners" in the package's documentation.
	PID      uint32
	KernName string
	// Driver holds the vendor's attributes, or nil.
	Driver []Driver
}

// SRQReq selects the SRQs of a device, or one of them.
type SRQReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// SRQN is the [SRQ.ID] for a single get. Lists ignore it.
	SRQN uint32
	// DriverDetails makes a list include the driver's private objects. No
	// kernel has any of this kind yet.
	DriverDetails bool
}

func (r SRQReq) selector() selector {
	return selector{dev: r.DevIndex, id: r.SRQN, details: r.DriverDetails}
}

var srqs = kind[SRQ]{
	layout: layout{noun: "SRQ", cmd: cmdResSRQGet, table: attrResSRQ, entry: attrResSRQEntry, id: attrResSRQN, unbounded: true},
	decode: decodeSRQ,
}

// SRQs returns the whole list of a device's SRQs, by ID.
// It needs Linux 5.13, and no privilege.
func (c *Conn) SRQs(req SRQReq) ([]SRQ, error) { return srqs.list(c, req.selector()) }

// SRQsSeq is [Conn.SRQs] as an iterator, in any order. An error comes last.
func (c *Conn) SRQsSeq(req SRQReq) iter.Seq2[SRQ, error] { return srqs.seq(c, req.selector()) }

// SRQ returns one SRQ. It needs Linux 5.13, and no privilege.
func (c *Conn) SRQ(req SRQReq) (SRQ, error) { return srqs.get(c, req.selector()) }

func decodeSRQ(d *decoder, b []byte) (v SRQ) {
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrResSRQN:
			v.ID = w.u32()
		case attrResType:
			v.Type = w.u8()
		case attrResPDN:
			v.PDN = w.u32()
		case attrResCQN:
			v.CQN = w.u32Ptr()
		case attrResQP:
			v.QPs = entries(w, attrResQPEntry, decodeQPRange)
		default:
			w.common(&v.PID, &v.KernName, &v.Driver)
		}
	}
	return v
}

// A QPRange is an inclusive range of QP numbers. A lone QP has Min equal to Max.
type QPRange struct {
	Min uint32
	Max uint32
}

func decodeQPRange(d *decoder, b []byte) (r QPRange) {
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrResLQPN:
			r.Min = w.u32()
			r.Max = r.Min
		case attrMinRange:
			r.Min = w.u32()
		case attrMaxRange:
			r.Max = w.u32()
		}
	}
	return r
}

// An SRQType names the values of [SRQ.Type].
type SRQType uint8

// The values of [SRQType].
const (
	SRQTypeBasic       SRQType = 0 // IB_SRQT_BASIC
	SRQTypeXRC         SRQType = 1 // IB_SRQT_XRC
	SRQTypeTagMatching SRQType = 2 // IB_SRQT_TM
)

var srqTypeNames = names[SRQType]{
	SRQTypeBasic:       "BASIC",
	SRQTypeXRC:         "XRC",
	SRQTypeTagMatching: "TM",
}

// String returns a name such as "TM", or the number if it has none.
func (v SRQType) String() string { return srqTypeNames.format(v) }

// MarshalText returns the same text as String.
func (v SRQType) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText accepts a name in either case, or a number.
func (v *SRQType) UnmarshalText(text []byte) error { return srqTypeNames.parse(v, text) }
