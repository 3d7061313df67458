package verbs_test

import (
	"os"
	"runtime"
	"testing"
	"weak"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/verbs"
)

//go:noinline
func growStack(depth int) byte {
	var frame [1024]byte
	if depth > 0 {
		frame[depth%len(frame)] = growStack(depth - 1)
	}
	return frame[1]
}

func TestRegisteredMemoryStaysPut(t *testing.T) {
	r := newRig(t)
	a, _ := r.pair(verbs.QPConfig{})

	var local [64]byte // would be on the stack, were it not registered
	mr := test.Must(r.pd.RegisterMR(local[:], readWrite))(r)
	dropped := func() weak.Pointer[[64]byte] {
		buf := new([64]byte)
		test.Must(r.pd.RegisterMR(buf[:], readWrite))(r)
		return weak.Make(buf)
	}()
	growStack(256)
	runtime.GC()

	test.Check(r, a.Start().Write(1, mr.Remote()).Inline([]byte("still here")).Complete())
	r.sent(a, 1)
	test.Equal(r, "the variable", string(local[:10]), "still here")
	if dropped.Value() == nil {
		t.Error("a region's memory was collected while the kernel could write it")
	}

	test.Check(r, r.ctx.Close())
	runtime.GC()
	if dropped.Value() != nil {
		t.Error("a region's memory outlives its context")
	}
	test.Equal(r, "the slice after Close", string(mr.Bytes()[:10]), "still here")
}

func TestRegister(t *testing.T) {
	r := newRig(t)
	test.ErrorIs(r, "an empty buffer", test.ErrOf(r.pd.RegisterMR(nil, 0)), os.ErrInvalid)
	test.ErrorIs(r, "remote but not local write", test.ErrOf(r.pd.RegisterMR(make([]byte, 1), verbs.AccessRemoteWrite)), os.ErrInvalid)
	test.ErrorIs(r, "unknown rights", test.ErrOf(r.pd.RegisterMR(make([]byte, 1), 1<<6)), os.ErrInvalid)

	mr := r.region(verbs.AccessLocalWrite)
	listed := test.Must(guest.OpenConn(r).MRs(rdmanl.MRReq{DevIndex: r.dev.Index}))(r)
	if len(listed) != 1 || listed[0].Length != regionSize {
		t.Fatalf("the kernel lists %+v, want one MR of %d bytes", listed, regionSize)
	}
	test.Equal(r, "the local key", *listed[0].LKey, mr.LKey())

	test.ErrorIs(r, "making it writable", r.region(0).Reregister(nil, readWrite), os.ErrInvalid)
	oldPD := r.pd
	r.pd = test.Must(r.ctx.AllocPD())(r)
	if r.unsupportedHere(mr.Reregister(r.pd, readWrite)) {
		return
	}
	a, _ := r.pair(verbs.QPConfig{})
	test.Check(r, a.Start().Write(1, mr.Remote()).Inline([]byte("granted")).Complete())
	r.sent(a, 1)
	r.sameBytes(mr.Bytes()[:7], []byte("granted"))
	srq := test.Must(oldPD.CreateSRQ(verbs.SRQAttr{}))(r)
	test.ErrorIs(r, "using it in its old PD", srq.PostRecv(0, mr.SGE(0, 1)), os.ErrInvalid)

	test.Check(r, mr.Reregister(nil, verbs.AccessLocalWrite), a.Start().Write(2, mr.Remote()).Inline([]byte("revoked")).Complete())
	test.ErrorIs(r, "a write after the right is gone", test.ErrOf(a.SendCQ().Wait(verbs.Deadline(r), 2)), verbs.StatusRemoteAccess)
}

func TestWindows(t *testing.T) {
	r := newRig(t)
	if r.lacksWindows() {
		return
	}
	test.ErrorIs(r, "type 3", test.ErrOf(r.pd.AllocMW(3)), os.ErrInvalid)

	// A windowRig has a window that owner binds to 100 bytes of mr, for peer to write.
	type windowRig struct {
		*rig
		owner, peer *verbs.QP
		mr          *verbs.MR
		mw          *verbs.MW
	}
	bind := func(s windowRig, offset int) {
		s.Helper()
		test.Check(s, s.owner.Start().Bind(1, s.mw, s.mr.SGE(offset, 100), verbs.AccessRemoteWrite).Complete())
		test.Equal(s, "the Op", s.sent(s.owner, 1).Op, verbs.OpBind)
		test.Check(s, s.peer.Start().Write(2, s.mw.Remote().Add(94)).Inline([]byte("window")).Complete())
		s.sent(s.peer, 2)
		s.sameBytes(s.mr.Bytes()[offset+94:][:6], []byte("window"))
	}
	wantWriteRefused := func(s windowRig, at verbs.Remote) {
		s.Helper()
		test.Check(s, s.peer.Start().Write(9, at).Inline([]byte("no")).Complete())
		test.ErrorIs(s, "a write", test.ErrOf(s.peer.SendCQ().Wait(verbs.Deadline(s), 9)), verbs.StatusRemoteAccess)
	}
	run := func(name string, typ verbs.MWType, f func(windowRig)) {
		r.run(name, func(r *rig) {
			s := windowRig{rig: r, mw: test.Must(r.pd.AllocMW(typ))(r), mr: r.region(verbs.AccessLocalWrite | verbs.AccessBind)}
			s.owner, s.peer = r.pair(verbs.QPConfig{})
			bind(s, 1000)
			f(s)
		})
	}

	run("bound again", verbs.MWType1, func(s windowRig) {
		old := s.mw.Remote()
		bind(s, 2000)
		wantWriteRefused(s, verbs.Remote{Addr: s.mw.Remote().Addr, Key: old.Key})
	})
	run("unbound", verbs.MWType1, func(s windowRig) {
		test.ErrorIs(s, "closing the MR", s.mr.Close(), errBusy)
		test.ErrorIs(s, "invalidating type 1", s.owner.Start().LocalInvalidate(0, s.mw).Complete(), os.ErrInvalid)
		test.Check(s, s.owner.Start().Bind(3, s.mw, verbs.SGE{}, 0).Complete())
		s.sent(s.owner, 3)
		test.Check(s, s.mr.Close())
	})
	run("invalidated locally", verbs.MWType2, func(s windowRig) {
		test.ErrorIs(s, "binding twice", s.owner.Start().Bind(0, s.mw, s.mr.SGE(0, 1), 0).Complete(), os.ErrInvalid)
		test.Check(s, s.owner.Start().LocalInvalidate(3, s.mw).Complete())
		test.Equal(s, "the Op", s.sent(s.owner, 3).Op, verbs.OpLocalInvalidate)
		test.ErrorIs(s, "invalidating twice", s.owner.Start().LocalInvalidate(0, s.mw).Complete(), os.ErrInvalid)
		wantWriteRefused(s, s.mw.Remote())
	})
	run("invalidated by the peer", verbs.MWType2, func(s windowRig) {
		old := s.mw.Remote()
		test.Check(s, s.owner.PostRecv(3), s.peer.Start().SendInvalidate(4, old.Key).Complete())
		test.Equal(s, "InvalidatedKey", s.received(s.owner, 3).InvalidatedKey, old.Key)
		bind(s, 2000)
		wantWriteRefused(s, old)
	})
	// Each of these requests would make rxe follow a null pointer.
	run("never invalidated twice", verbs.MWType2, func(s windowRig) {
		key := s.mw.Remote().Key
		otherContextQP, _ := openRig(s.TB, s.dev).pair(verbs.QPConfig{})
		unbound := test.Must(s.pd.AllocMW(verbs.MWType2))(s).Remote().Key
		test.ErrorIs(s, "an unbound window", s.peer.Start().SendInvalidate(0, unbound).Complete(), os.ErrInvalid)
		test.ErrorIs(s, "from another context", otherContextQP.Start().SendInvalidate(0, unbound).Complete(), os.ErrInvalid)
		test.ErrorIs(s, "twice in a batch", s.peer.Start().SendInvalidate(0, key).SendInvalidate(0, key).Complete(), os.ErrInvalid)

		test.Check(s, s.owner.PostRecv(3), s.peer.Start().SendInvalidate(4, key).Complete())
		s.sent(s.peer, 4)
		test.ErrorIs(s, "again", s.peer.Start().SendInvalidate(0, key).Complete(), os.ErrInvalid)
		test.ErrorIs(s, "locally, before the receive is collected", s.owner.Start().LocalInvalidate(0, s.mw).Complete(), os.ErrInvalid)
		bind(s, 2000)
		test.ErrorIs(s, "the old key", s.peer.Start().SendInvalidate(0, key).Complete(), os.ErrInvalid)
	})
	run("invalid batch", verbs.MWType2, func(s windowRig) {
		before := s.mw.Remote()
		rebind := func(target verbs.SGE, access verbs.Access) verbs.Batch {
			return s.owner.Start().LocalInvalidate(3, s.mw).Bind(4, s.mw, target, access)
		}
		test.ErrorIs(s, "a bad send after it", rebind(s.mr.SGE(0, 1), 0).Send(0).SGE(verbs.SGE{}).Complete(), os.ErrInvalid)
		test.ErrorIs(s, "an empty range", rebind(verbs.SGE{}, 0).Complete(), os.ErrInvalid)
		test.ErrorIs(s, "a range outside", rebind(s.mr.SGE(regionSize, 1), 0).Complete(), os.ErrInvalid)
		test.ErrorIs(s, "local rights", rebind(s.mr.SGE(0, 1), verbs.AccessLocalWrite).Complete(), os.ErrInvalid)
		test.ErrorIs(s, "no AccessBind", rebind(s.region(readWrite).SGE(0, 1), 0).Complete(), os.ErrInvalid)
		test.Equal(s, "the window", s.mw.Remote(), before)
		test.Check(s, rebind(s.mr.SGE(0, 1), 0).Complete())
		s.sent(s.owner, 4)
	})
	run("freed", verbs.MWType2, func(s windowRig) {
		test.ErrorIs(s, "closing its QP", s.owner.Close(), errBusy)
		test.Check(s, s.mw.Close())
		wantWriteRefused(s, s.mw.Remote())
		test.Check(s, s.owner.Close(), s.mr.Close())
	})
}
