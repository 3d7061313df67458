package rdmanl

import "iter"

// A CQ is a completion queue.
type CQ struct {
	// ID identifies it on its device. Zero is a valid ID.
	ID uint32
	// CQE is the number of entries that it holds.
	CQE uint32
	// Users is the number of queues that report to it.
	Users uint64
	// Dim reports whether it has dynamic interrupt moderation.
	Dim bool
	// PollCtx is a [PollContext], or nil for a user's CQ.
	PollCtx *uint8
	// CtxN is the [Context.ID] of its context, or nil for a kernel CQ.
	CtxN *uint32
	// PID is the ID of the thread that made the CQ, and KernName the module
	// that owns it. See "Owners" in the package's documentation.
	PID      uint32
	KernName string
	// Driver holds the vendor's attributes, or nil.
	Driver []Driver
}

// CQReq selects the CQs of a device, or one of them.
type CQReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// CQN is the [CQ.ID] for a single get. Lists ignore it.
	CQN uint32
	// DriverDetails makes a list include the driver's private objects. No
	// kernel has any of this kind yet.
	DriverDetails bool
}

func (r CQReq) selector() selector {
	return selector{dev: r.DevIndex, id: r.CQN, details: r.DriverDetails}
}

var cqs = kind[CQ]{
	layout: layout{noun: "CQ", cmd: cmdResCQGet, table: attrResCQ, entry: attrResCQEntry, id: attrResCQN},
	decode: decodeCQ,
}

// CQs returns the whole list of a device's CQs, by ID.
// It needs no privilege.
func (c *Conn) CQs(req CQReq) ([]CQ, error) { return cqs.list(c, req.selector()) }

// CQsSeq is [Conn.CQs] as an iterator, in any order. An error comes last.
func (c *Conn) CQsSeq(req CQReq) iter.Seq2[CQ, error] { return cqs.seq(c, req.selector()) }

// CQ returns one CQ. It needs no privilege.
func (c *Conn) CQ(req CQReq) (CQ, error) { return cqs.get(c, req.selector()) }

func decodeCQ(d *decoder, b []byte) (v CQ) {
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrResCQN:
			v.ID = w.u32()
		case attrResCQE:
			v.CQE = w.u32()
		case attrResUseCount:
			v.Users = w.u64()
		case attrDevDim:
			v.Dim = w.bool()
		case attrResPollCtx:
			v.PollCtx = w.u8Ptr()
		case attrResCtxN:
			v.CtxN = w.u32Ptr()
		default:
			w.common(&v.PID, &v.KernName, &v.Driver)
		}
	}
	return v
}

// A PollContext names the values of [CQ.PollCtx]: where the kernel polls a CQ.
type PollContext uint8

// The values of [PollContext].
const (
	PollContextSoftIRQ          PollContext = 0 // IB_POLL_SOFTIRQ
	PollContextWorkqueue        PollContext = 1 // IB_POLL_WORKQUEUE
	PollContextUnboundWorkqueue PollContext = 2 // IB_POLL_UNBOUND_WORKQUEUE
	PollContextDirect           PollContext = 3 // IB_POLL_DIRECT
)

var pollContextNames = names[PollContext]{
	PollContextSoftIRQ:          "SOFTIRQ",
	PollContextWorkqueue:        "WORKQUEUE",
	PollContextUnboundWorkqueue: "UNBOUND_WORKQUEUE",
	PollContextDirect:           "DIRECT",
}

// String returns a name such as "UNBOUND_WORKQUEUE", or the number if it has none.
func (v PollContext) String() string { return pollContextNames.format(v) }

// MarshalText returns the same text as String.
func (v PollContext) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText accepts a name in either case, or a number.
func (v *PollContext) UnmarshalText(text []byte) error { return pollContextNames.parse(v, text) }
