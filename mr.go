package rdmanl

import "iter"

// An MR is a memory region.
type MR struct {
	// ID identifies it on its device. Zero is a valid ID.
	ID uint32
	// Length is its size in bytes.
	Length uint64
	// RKey and LKey are its remote and local keys, or nil without
	// CAP_NET_ADMIN.
	RKey *uint32
	LKey *uint32
	// PDN is the [PD.ID] of its protection domain, or nil for a kernel MR.
	PDN *uint32
	// PID is the ID of the thread that made the MR, and KernName the module
	// that owns it. See "Owners" in the package's documentation.
	PID      uint32
	KernName string
	// Driver holds the vendor's attributes, or nil.
	Driver []Driver
}

// MRReq selects the MRs of a device, or one of them.
type MRReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// MRN is the [MR.ID] for a single get. Lists ignore it.
	MRN uint32
	// DriverDetails makes a list include the driver's private objects. No
	// kernel has any of this kind yet.
	DriverDetails bool
}

func (r MRReq) selector() selector {
	return selector{dev: r.DevIndex, id: r.MRN, details: r.DriverDetails}
}

var mrs = kind[MR]{
	layout: layout{noun: "MR", cmd: cmdResMRGet, table: attrResMR, entry: attrResMREntry, id: attrResMRN},
	decode: decodeMR,
}

// MRs returns the whole list of a device's MRs, by ID.
// Only the keys need CAP_NET_ADMIN.
func (c *Conn) MRs(req MRReq) ([]MR, error) { return mrs.list(c, req.selector()) }

// MRsSeq is [Conn.MRs] as an iterator, in any order. An error comes last.
func (c *Conn) MRsSeq(req MRReq) iter.Seq2[MR, error] { return mrs.seq(c, req.selector()) }

// MR returns one MR. Only the keys need CAP_NET_ADMIN.
func (c *Conn) MR(req MRReq) (MR, error) { return mrs.get(c, req.selector()) }

func decodeMR(d *decoder, b []byte) (v MR) {
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrResMRN:
			v.ID = w.u32()
		case attrResMRLen:
			v.Length = w.u64()
		case attrResRKey:
			v.RKey = w.u32Ptr()
		case attrResLKey:
			v.LKey = w.u32Ptr()
		case attrResPDN:
			v.PDN = w.u32Ptr()
		default:
			w.common(&v.PID, &v.KernName, &v.Driver)
		}
	}
	return v
}

// MRCounters holds the counters of one memory region.
type MRCounters struct {
	// ID is the [MR.ID].
	ID uint32
	// Counters is nil unless the driver counts for this MR, as mlx5 does for
	// those with on-demand paging.
	Counters []Counter
}

// MRCounterReq selects the MRs of a device, or one of them.
type MRCounterReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// MRN is the [MR.ID] for a single get. Lists ignore it.
	MRN uint32
	// DriverDetails has no effect: no MR is private to a driver.
	DriverDetails bool
}

var mrCounters = kind[MRCounters]{
	layout: layout{noun: "MR counter", cmd: cmdStatGet, statRes: attrResMR, table: attrResMR, entry: attrResMREntry, id: attrResMRN},
	decode: decodeMRCounters,
}

// MRCounters returns the whole list of a device's MRs, by ID, with any counters
// that they have. It needs no privilege.
func (c *Conn) MRCounters(req MRCounterReq) ([]MRCounters, error) {
	return mrCounters.list(c, selector{dev: req.DevIndex})
}

// MRCounter returns the counters of one MR. It needs no privilege.
func (c *Conn) MRCounter(req MRCounterReq) (MRCounters, error) {
	return mrCounters.get(c, selector{dev: req.DevIndex, id: req.MRN})
}

func decodeMRCounters(d *decoder, b []byte) (v MRCounters) {
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrResMRN:
			v.ID = w.u32()
		case attrStatHWCounters:
			v.Counters = entries(w, attrStatHWCounterEntry, decodeCounter)
		}
	}
	return v
}
