package rdmanl

import "iter"

// A PD is a protection domain.
type PD struct {
	// ID identifies it on its device. Zero is a valid ID.
	ID uint32
	// Users is the number of objects in it.
	Users uint64
	// LocalDMALKey is its key for local DMA, or nil without CAP_NET_ADMIN.
	LocalDMALKey *uint32
	// UnsafeGlobalRKey opens all memory to peers. It is nil unless a module
	// asked for one, and without CAP_NET_ADMIN.
	UnsafeGlobalRKey *uint32
	// CtxN is the [Context.ID] of its context, or nil for a kernel PD.
	CtxN *uint32
	// PID is the ID of the thread that made the PD, and KernName the module
	// that owns it. See "Owners" in the package's documentation.
	PID      uint32
	KernName string
	// Driver holds the vendor's attributes, or nil.
	Driver []Driver
}

// PDReq selects the PDs of a device, or one of them.
type PDReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// PDN is the [PD.ID] for a single get. Lists ignore it.
	PDN uint32
	// DriverDetails makes a list include the driver's private objects. No
	// kernel has any of this kind yet.
	DriverDetails bool
}

func (r PDReq) selector() selector {
	return selector{dev: r.DevIndex, id: r.PDN, details: r.DriverDetails}
}

var pds = kind[PD]{
	layout: layout{noun: "PD", cmd: cmdResPDGet, table: attrResPD, entry: attrResPDEntry, id: attrResPDN},
	decode: decodePD,
}

// PDs returns the whole list of a device's PDs, by ID.
// Only the keys need CAP_NET_ADMIN.
func (c *Conn) PDs(req PDReq) ([]PD, error) { return pds.list(c, req.selector()) }

// PDsSeq is [Conn.PDs] as an iterator, in any order. An error comes last.
func (c *Conn) PDsSeq(req PDReq) iter.Seq2[PD, error] { return pds.seq(c, req.selector()) }

// PD returns one PD. Only the keys need CAP_NET_ADMIN.
func (c *Conn) PD(req PDReq) (PD, error) { return pds.get(c, req.selector()) }

func decodePD(d *decoder, b []byte) (v PD) {
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrResPDN:
			v.ID = w.u32()
		case attrResUseCount:
			v.Users = w.u64()
		case attrResLocalDMALKey:
			v.LocalDMALKey = w.u32Ptr()
		case attrResUnsafeGlobalRKey:
			v.UnsafeGlobalRKey = w.u32Ptr()
		case attrResCtxN:
			v.CtxN = w.u32Ptr()
		default:
			w.common(&v.PID, &v.KernName, &v.Driver)
		}
	}
	return v
}
