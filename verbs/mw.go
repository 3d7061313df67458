package verbs

import (
	"slices"
	"sync"
)

// MWType is the kind of a memory window.
type MWType uint8

const (
	// MWType1 is a window that is reached through every QP of its PD. It can be bound
	// again at any time. To unbind it, bind it to the zero SGE.
	MWType1 MWType = 1
	// MWType2 is a window that is reached only through the QP that bound it. It must
	// be invalidated, locally or by the peer, before it is bound again.
	//
	// Allocate it after that QP. When the process dies or the device is removed, the
	// kernel frees the newest objects first, and stalls for most of a minute on a QP whose
	// window is still bound.
	MWType2 MWType = 2
)

// An MW is a memory window: a key that gives peers rights to part of a region,
// and that can be revoked. [Batch.Bind] binds it. rxe checks a peer's key and
// rights, but checks its addresses against the whole region, not against the
// window.
type MW struct {
	object
	pd  *PD
	typ MWType

	binding binding // guarded by windowsMu, as is qps
	qps     []*QP   // every QP that has bound it, if it is of type 2
}

// A binding is a window's state once the requests posted so far have run.
type binding struct {
	remote Remote
	bound  bool
}

// keyTagMask selects a key's low byte, which changes with each bind. The other
// bits identify the window.
const keyTagMask = 0xff

type windowID struct{ device, key uint32 }

func (c *Context) windowID(key uint32) windowID { return windowID{c.device, key &^ keyTagMask} }

// windows has the memory windows of every Context in the process, because a QP
// can invalidate a window of another Context.
var (
	windowsMu sync.Mutex // guards windows and their bindings
	windows   = map[windowID]*MW{}
)

// AllocMW makes an unbound memory window. It needs Linux 5.14.
func (pd *PD) AllocMW(typ MWType) (*MW, error) {
	mw := &MW{pd: pd, typ: typ}
	return create(&orZero(pd).object, "MW", mw, func() error {
		if err := checkRanges(rangeCheck{"the window's type", int(typ), 1, 2}); err != nil {
			return err
		}
		var resp allocMWResp
		if err := pd.ctx.command(cmdAllocMW, buffers{in: bytesOf(&allocMWCmd{pd: pd.handle, kind: typ}), out: bytesOf(&resp)}); err != nil {
			return err
		}
		mw.handle, mw.binding.remote.Key = resp.handle, resp.rkey
		windowsMu.Lock()
		defer windowsMu.Unlock()
		windows[pd.ctx.windowID(resp.rkey)] = mw
		return nil
	})
}

// Remote returns what a peer needs to reach the window's first byte, as of the
// last bind that was posted. Every bind changes the key.
func (mw *MW) Remote() Remote {
	mw = orZero(mw)
	windowsMu.Lock()
	defer windowsMu.Unlock()
	return mw.binding.remote
}

// Close frees the window, bound or not.
func (mw *MW) Close() error { return closeResource(orZero(mw)) }

func (mw *MW) destroy() error { return mw.destroyNoReply(cmdDeallocMW) }

func (mw *MW) release() {
	windowsMu.Lock()
	defer windowsMu.Unlock()
	if id := mw.ctx.windowID(mw.binding.remote.Key); windows[id] == mw { // the kernel may have reused the key
		delete(windows, id)
	}
	for _, qp := range mw.qps {
		qp.windows--
	}
}

// bind checks a bind request and gives the window its next key. The caller holds
// windowsMu.
func (mw *MW) bind(target SGE, access Access) (bindArgs, error) {
	if access&(AccessLocalWrite|AccessBind) != 0 {
		return bindArgs{}, invalid("a window grants remote rights only")
	}
	if err := mw.ctx.checkAccess(access); err != nil {
		return bindArgs{}, err
	}
	if mw.typ == MWType2 && mw.binding.bound {
		return bindArgs{}, invalid("a type 2 window must be invalidated before it is bound again")
	}
	if mw.typ == MWType2 && target.Length == 0 {
		return bindArgs{}, invalid("a type 2 window cannot be empty")
	}
	var sge rxeSGE
	if target != (SGE{}) {
		need := AccessBind
		if access&accessRemoteChange != 0 {
			need |= AccessLocalWrite
		}
		var err error
		if sge, err = target.encode(mw.pd, need); err != nil {
			return bindArgs{}, err
		}
	}
	old := mw.binding.remote.Key
	key := old&^keyTagMask | (old+1)&keyTagMask
	mw.binding = binding{Remote{sge.addr, key}, target.Length > 0}
	return bindArgs{addr: sge.addr, length: uint64(target.Length), lkey: sge.lkey, oldKey: old, newKey: key, access: access}, nil
}

// invalidate checks a request to invalidate key, and marks the window unbound.
// rxe_invalidate_mw does not check that the window is bound, and follows a null
// pointer if it is not. The caller holds windowsMu.
func (mw *MW) invalidate(key uint32) error {
	if mw.typ != MWType2 || !mw.binding.bound || key != mw.binding.remote.Key {
		return invalid("only the latest key of a bound type 2 window can be invalidated")
	}
	mw.binding.bound = false
	return nil
}

// recordBoundThrough makes qp refuse to close until this type 2 window is closed.
// Linux 6.12 would free a QP that a window still refers to. The reference ends
// when the window is invalidated, but this process may get no completion for
// that. The caller holds windowsMu.
func (mw *MW) recordBoundThrough(qp *QP) {
	if mw.typ == MWType2 && !slices.Contains(mw.qps, qp) {
		mw.qps = append(mw.qps, qp)
		qp.windows++
	}
}

// recordInvalidation records that a peer has invalidated key.
func (c *Context) recordInvalidation(key uint32) {
	windowsMu.Lock()
	defer windowsMu.Unlock()
	if mw := windows[c.windowID(key)]; mw != nil && mw.binding.remote.Key == key {
		mw.binding.bound = false
	}
}
