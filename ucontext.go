package rdmanl

import "iter"

// A Context is a process's open handle on a device, from ibv_open_device.
type Context struct {
	// ID identifies it on its device. Zero is a valid ID.
	ID uint32
	// PID is the ID of the thread that made the context, and KernName the module
	// that owns it. See "Owners" in the package's documentation.
	PID      uint32
	KernName string
}

// ContextReq selects the contexts of a device, or one of them.
type ContextReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// CtxN is the [Context.ID] for a single get. Lists ignore it.
	CtxN uint32
	// DriverDetails makes a list include the driver's private objects. No
	// kernel has any of this kind yet.
	DriverDetails bool
}

func (r ContextReq) selector() selector {
	return selector{dev: r.DevIndex, id: r.CtxN, details: r.DriverDetails}
}

var contexts = kind[Context]{
	layout: layout{noun: "context", cmd: cmdResCtxGet, table: attrResCtx, entry: attrResCtxEntry, id: attrResCtxN},
	decode: decodeContext,
}

// Contexts returns the whole list of a device's contexts, by ID.
// It needs Linux 5.13, and no privilege.
func (c *Conn) Contexts(req ContextReq) ([]Context, error) { return contexts.list(c, req.selector()) }

// ContextsSeq is [Conn.Contexts] as an iterator, in any order. An error comes last.
func (c *Conn) ContextsSeq(req ContextReq) iter.Seq2[Context, error] {
	return contexts.seq(c, req.selector())
}

// Context returns one context. It needs Linux 5.13, and no privilege.
func (c *Conn) Context(req ContextReq) (Context, error) { return contexts.get(c, req.selector()) }

func decodeContext(d *decoder, b []byte) (v Context) {
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrResCtxN:
			v.ID = w.u32()
		default:
			w.common(&v.PID, &v.KernName, nil)
		}
	}
	return v
}
