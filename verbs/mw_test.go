package verbs

import (
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

func TestBindChangesOnlyTheKeysLowByte(t *testing.T) {
	h := newHandBuilt(t)
	qp, mr, mw := h.newQP(rdmanl.QPTypeRC), h.newMR(AccessBind), h.newMW(MWType1, 0x12fe)
	for offset, key := range []uint32{0x12ff, 0x1200, 0x1201} {
		h.post(qp.Start().Bind(0, mw, mr.SGE(offset, 8), AccessRemoteRead))
		test.Equal(t, "the window", mw.Remote(), Remote{Addr: mrAddr + uint64(offset), Key: key})
	}
	test.ErrorIs(t, "invalidating type 1", qp.Start().LocalInvalidate(0, mw).Complete(), os.ErrInvalid)
	h.post(qp.Start().Bind(0, mw, SGE{}, 0))
	test.Equal(t, "the unbound window", mw.Remote(), Remote{Key: 0x1202})
	test.ErrorIs(t, "closing its QP", qp.Close(), errNoFile)
}

func TestInvalidBatchLeavesTheWindowAsItWas(t *testing.T) {
	h := newHandBuilt(t)
	qp, mr, mw := h.newQP(rdmanl.QPTypeRC), h.newMR(AccessBind), h.newMW(MWType2, 0x1200)
	target := mr.SGE(0, 8)
	bind := func(target SGE, access Access) Batch { return qp.Start().Bind(0, mw, target, access) }
	for name, batch := range map[string]Batch{
		"an empty range":               bind(mr.SGE(0, 0), 0),
		"a range outside":              bind(mr.SGE(mrSize, 1), 0),
		"a local right":                bind(target, AccessLocalWrite),
		"an unknown right":             bind(target, 1<<6),
		"writes to a read-only region": bind(target, AccessRemoteWrite),
		"a region without AccessBind":  bind(h.newMR(AccessLocalWrite).SGE(0, 8), 0),
		"another context's window":     qp.Start().Bind(0, newHandBuilt(t).newMW(MWType2, 0x1300), target, 0),
		"binding twice":                bind(target, 0).Bind(0, mw, target, 0),
		"invalidating when unbound":    qp.Start().LocalInvalidate(0, mw),
		"invalidating twice":           bind(target, 0).LocalInvalidate(0, mw).LocalInvalidate(0, mw),
		"a bad send after two binds":   bind(target, 0).SendInvalidate(0, 0x1201).Bind(0, mw, target, 0).Send(0).SGE(SGE{}),
	} {
		test.ErrorIs(t, name, batch.Complete(), os.ErrInvalid)
		test.Equal(t, "the window after "+name, mw.Remote(), Remote{Key: 0x1200})
	}
	test.ErrorIs(t, "closing a QP that has bound nothing", qp.Close(), errNoFile)
	h.post(bind(target, 0))
	test.ErrorIs(t, "closing it after a bind", qp.Close(), syscall.EBUSY)
}

func TestRemoteInvalidation(t *testing.T) {
	h, peer := newHandBuilt(t), newHandBuilt(t)
	owner, cq, mr, mw := h.newQP(rdmanl.QPTypeRC), h.newCQ(), h.newMR(AccessBind), h.newMW(MWType2, 0x1200)
	sender := peer.newQP(rdmanl.QPTypeRC)
	bind := func() Batch { return owner.Start().Bind(0, mw, mr.SGE(0, 8), 0) }
	invalidate := func(key uint32) Batch { return sender.Start().SendInvalidate(0, key) }

	// From another context of this process, on the same device.
	test.ErrorIs(t, "an unbound window", invalidate(0x1200).Complete(), os.ErrInvalid)
	h.post(bind())
	test.ErrorIs(t, "an old key", invalidate(0x1200).Complete(), os.ErrInvalid)
	test.ErrorIs(t, "twice in a batch", invalidate(0x1201).SendInvalidate(0, 0x1201).Complete(), os.ErrInvalid)
	h.post(invalidate(0x1201))
	test.ErrorIs(t, "again", invalidate(0x1201).Complete(), os.ErrInvalid)
	h.post(bind())

	// The same key means another window at a peer elsewhere, or on another device.
	sender.peerIsLocal = false
	h.post(invalidate(0x1202))
	sender.peerIsLocal, peer.ctx.device = true, 1
	h.post(invalidate(0x1202))
	test.ErrorIs(t, "binding it while it is still bound", bind().Complete(), os.ErrInvalid)

	// From another process, of which only the receive's completion tells.
	for _, tc := range []struct {
		key  uint32
		want error
	}{{0x1201, os.ErrInvalid}, {0x1202, errNoFile}} {
		h.complete(cq, cqe{op: OpRecv, flags: wcWithInvalidate, extra: [4]byte(bytesOf(&tc.key))})
		h.pollIDs(cq, 1)
		test.ErrorIs(t, "binding after an invalidation", bind().Complete(), tc.want)
	}
}

// QPs have separate locks, so only windowsMu orders their binds. The race detector
// shows if it is not taken.
func TestConcurrentBindsEachTakeAKey(t *testing.T) {
	const workers = 4
	h := newHandBuilt(t)
	mr, mw := h.newMR(AccessBind), h.newMW(MWType1, 0x1200)
	var wg sync.WaitGroup
	var qps [workers]*QP
	for i := range qps {
		qps[i] = h.newQP(rdmanl.QPTypeRC)
	}
	var errs [workers]error // checked afterwards, because t's own lock would hide a race
	for i, qp := range qps {
		wg.Go(func() { errs[i] = qp.Start().Bind(0, mw, mr.SGE(0, 8), 0).Complete() })
	}
	wg.Wait()
	for _, err := range errs {
		test.ErrorIs(t, "a bind", err, errNoFile)
	}
	test.Equal(t, "the key", mw.Remote().Key, 0x1200+workers)
}
