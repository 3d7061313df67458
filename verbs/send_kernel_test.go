package verbs_test

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/verbs"
)

func TestSendAndWrite(t *testing.T) {
	r := newRig(t)
	for _, typ := range []rdmanl.QPType{rdmanl.QPTypeRC, rdmanl.QPTypeUC} {
		r.run(typ.String(), func(r *rig) {
			a, b := r.pair(verbs.QPConfig{Type: typ, MaxSendSGE: 32, MaxInline: 512})
			src, dst := r.region(0), r.region(readWrite)
			out, in := src.Bytes(), dst.Bytes()

			// Several packets, gathered and scattered differently.
			test.Check(r, b.PostRecv(1, dst.SGE(5000, 100), dst.SGE(0, 4000)), a.PostSend(2, src.SGE(7, 1), src.SGE(0, 0), src.SGE(9000, 3000)))
			test.Equal(r, "the send", r.sent(a, 2), verbs.Completion{ID: 2, QPN: a.QPN(), Op: verbs.OpSend, Length: 3001})
			test.Equal(r, "the receive", r.received(b, 1), verbs.Completion{ID: 1, QPN: b.QPN(), Op: verbs.OpRecv, Length: 3001})
			r.sameBytes(slices.Concat(in[5000:5100], in[:2901]), slices.Concat(out[7:8], out[9000:12000]))

			// The longest inline data, in parts, and changed before the post.
			part := slices.Clone(out[:500])
			batch := a.Start().SendImm(3, 0x01020304).Inline(part, out[500:510]).Inline(out[510:512])
			clear(part)
			test.Check(r, b.PostRecv(4, dst.SGE(0, 512)), batch.Complete())
			test.Equal(r, "the send", r.sent(a, 3), verbs.Completion{ID: 3, QPN: a.QPN(), Op: verbs.OpSend, Length: 512})
			test.Equal(r, "the receive", r.received(b, 4), verbs.Completion{ID: 4, QPN: b.QPN(), Op: verbs.OpRecv, Length: 512, Imm: 0x01020304, HasImm: true})
			r.sameBytes(in[:512], out[:512])

			// Writes: the longest SGE list, inline data, and immediate data.
			batch = a.Start().Write(5, dst.Remote().Add(8000))
			for i := range 32 {
				batch.SGE(src.SGE(100*i, 100))
			}
			batch.Write(6, dst.Remote().Add(3)).Inline([]byte("inline")).Unsignaled()
			batch.WriteImm(7, dst.Remote().Add(regionSize-9), 0).SGE(src.SGE(regionSize-9, 9))
			test.Check(r, b.PostRecv(8), batch.Complete())
			test.Equal(r, "the receive", r.received(b, 8), verbs.Completion{ID: 8, QPN: b.QPN(), Op: verbs.OpRecvWriteImm, Length: 9, HasImm: true})
			r.sameBytes(in[8000:11200], out[:3200])
			r.sameBytes(in[3:9], []byte("inline"))
			r.sameBytes(in[regionSize-9:], out[regionSize-9:])
			test.Equal(r, "the write's Op", r.sent(a, 7).Op, verbs.OpWrite)
			test.Equal(r, "the completions", r.poll(a.SendCQ(), 1), []uint64{5})
			r.wantEmpty(a.SendCQ())
		})
	}
}

func TestReadAtomicsAndFlush(t *testing.T) {
	r := newRig(t)
	a, _ := r.pair(verbs.QPConfig{})
	if !guest.KernelAtLeast(6, 1) {
		r.setTimeout(a, 0)
	}
	local, remote := r.region(verbs.AccessLocalWrite), r.region(readWrite)
	word := func(mr *verbs.MR, offset int) uint64 { return binary.NativeEndian.Uint64(mr.Bytes()[offset:]) }

	// The fence makes the write carry what the read fetched.
	want := slices.Clone(remote.Bytes()[100:5100])
	test.Check(r, a.Start().
		Read(1, remote.Remote().Add(100)).SGE(local.SGE(0, 10), local.SGE(10, 4990)).
		Write(2, remote.Remote().Add(8000)).SGE(local.SGE(0, 5000)).Fence().
		Complete())
	test.Equal(r, "the read", r.sent(a, 1), verbs.Completion{ID: 1, QPN: a.QPN(), Op: verbs.OpRead, Length: 5000})
	r.sent(a, 2)
	r.sameBytes(remote.Bytes()[8000:13000], want)

	binary.NativeEndian.PutUint64(remote.Bytes()[8:], 40)
	at := remote.Remote().Add(8)
	test.Check(r, a.Start().
		FetchAdd(3, at, 2).SGE(local.SGE(0, 8)).
		CompareSwap(4, at, 41, 7).SGE(local.SGE(8, 8)).
		CompareSwap(5, at, 42, 1<<40).SGE(local.SGE(16, 8)).
		Complete())
	test.Equal(r, "the Ops", [2]verbs.Op{r.sent(a, 3).Op, r.sent(a, 5).Op}, [2]verbs.Op{verbs.OpFetchAdd, verbs.OpCompareSwap})
	test.Equal(r, "the old values and the word", [4]uint64{word(local, 0), word(local, 8), word(local, 16), word(remote, 8)}, [4]uint64{40, 42, 42, 1 << 40})

	attr := test.Must(r.ctx.QueryDevice())(r)
	hasAtomicWrite := !r.unsupportedHere(a.Start().AtomicWrite(6, at, 0x1122334455667788).Complete())
	test.Equal(r, "DeviceAttr.AtomicWrite", attr.AtomicWrite, hasAtomicWrite)
	if hasAtomicWrite {
		test.Equal(r, "the Op", r.sent(a, 6).Op, verbs.OpAtomicWrite)
		test.Equal(r, "the word", word(remote, 8), 0x1122334455667788)
	}

	flushable, err := r.pd.RegisterMR(make([]byte, 64), readWrite|verbs.AccessFlushGlobal)
	test.Equal(r, "DeviceAttr.Flush", attr.Flush, err == nil)
	if r.unsupportedHere(err) {
		test.ErrorIs(r, "Flush", a.Start().Flush(7, at, 8, verbs.AccessFlushGlobal).Complete(), errors.ErrUnsupported)
		return
	}
	test.Check(r, a.Start().
		Write(7, flushable.Remote()).Inline([]byte("flushed")).
		Flush(8, flushable.Remote(), 7, verbs.AccessFlushGlobal).
		FlushMR(9, flushable.Remote(), verbs.AccessFlushGlobal).
		Complete())
	test.Equal(r, "the Ops", [2]verbs.Op{r.sent(a, 8).Op, r.sent(a, 9).Op}, [2]verbs.Op{verbs.OpFlush, verbs.OpFlush})
	r.sameBytes(flushable.Bytes()[:7], []byte("flushed"))
	test.ErrorIs(r, "a flush with no placement", a.Start().Flush(0, at, 8, 0).Complete(), os.ErrInvalid)
	test.ErrorIs(r, "a negative flush", a.Start().Flush(0, at, -1, verbs.AccessFlushGlobal).Complete(), os.ErrInvalid)

	// The placement reaches the peer, whose region does not grant this one.
	test.Check(r, a.Start().Flush(10, flushable.Remote(), 7, verbs.AccessFlushPersistent).Complete())
	test.ErrorIs(r, "a persistent flush", test.ErrOf(a.SendCQ().Wait(verbs.Deadline(r), 10)), verbs.StatusRemoteAccess)
}

func TestDatagrams(t *testing.T) {
	r := newRig(t)
	if r.lacksAHs() {
		return
	}
	v6 := r.addIPv6()
	for _, addr := range []netip.Addr{r.dev.Addr, v6} {
		r.run("to "+addr.String(), func(r *rig) {
			a, b := r.udQP(), r.udQP()
			src, dst := r.region(0), r.region(verbs.AccessLocalWrite)
			ah := test.Must(r.pd.CreateAH(verbs.Route{Dst: addr}))(r)
			port := test.Must(r.ctx.QueryPort())(r)

			test.Check(r, b.PostRecv(1, dst.SGE(0, regionSize)), a.Start().
				Send(2).Inline([]byte("wrong key")).To(ah, b.QPN(), testQKey+1).
				SendImm(3, 77).SGE(src.SGE(0, port.MTU)).To(ah, b.QPN(), testQKey).
				Complete())
			test.Equal(r, "the receive", r.received(b, 1), verbs.Completion{
				ID: 1, QPN: b.QPN(), SrcQPN: a.QPN(), Op: verbs.OpRecv, Length: uint32(verbs.GRHSize + port.MTU), Imm: 77, HasImm: true,
			})
			r.sameBytes(dst.Bytes()[verbs.GRHSize:][:port.MTU], src.Bytes()[:port.MTU])
			r.sameBytes(dst.Bytes()[verbs.GRHSize-addr.BitLen()/8:verbs.GRHSize], addr.AsSlice())
			test.Equal(r, "QKeyViolations", test.Must(r.ctx.QueryPort())(r).QKeyViolations, port.QKeyViolations+1)

			test.ErrorIs(r, "no address", a.PostSend(0), os.ErrInvalid)
			test.ErrorIs(r, "a wide QPN", a.Start().Send(0).To(ah, 1<<24, 0).Complete(), os.ErrInvalid)
			test.ErrorIs(r, "a long datagram", a.Start().Send(0).SGE(src.SGE(0, port.MTU+1)).To(ah, b.QPN(), 0).Complete(), os.ErrInvalid)
			test.ErrorIs(r, "a write", a.Start().Write(0, dst.Remote()).To(ah, b.QPN(), 0).Complete(), os.ErrInvalid)
			test.Check(r, ah.Close())
			test.ErrorIs(r, "a closed AH", a.Start().Send(0).To(ah, b.QPN(), 0).Complete(), os.ErrClosed)
		})
	}

	for _, group := range []netip.Addr{netip.MustParseAddr("239.1.2.3"), netip.MustParseAddr("ff15::1234")} {
		r.run("to "+group.String(), func(r *rig) {
			sender, stays, leaves := r.udQP(), r.udQP(), r.udQP()
			dst := r.region(verbs.AccessLocalWrite)
			ah := test.Must(r.pd.CreateAH(verbs.Route{Dst: group}))(r)
			send := func(id uint64, text string) {
				test.Check(r, leaves.PostRecv(id, dst.SGE(0, 100)), stays.PostRecv(id, dst.SGE(100, 100)))
				test.Check(r, sender.Start().Send(id).Inline([]byte(text)).To(ah, verbs.MulticastQPN, testQKey).Complete())
				r.received(stays, id)
				r.sameBytes(dst.Bytes()[100+verbs.GRHSize:][:len(text)], []byte(text))
			}
			test.Check(r, stays.AttachMulticast(group), leaves.AttachMulticast(group), leaves.AttachMulticast(group))
			send(1, "first")
			r.received(leaves, 1)
			test.Check(r, leaves.DetachMulticast(group))
			send(2, "again")
			r.wantEmpty(leaves.RecvCQ())
			r.sameBytes(dst.Bytes()[verbs.GRHSize:][:5], []byte("first"))

			test.ErrorIs(r, "detaching twice", leaves.DetachMulticast(group), os.ErrInvalid)
			test.ErrorIs(r, "a unicast group", leaves.AttachMulticast(r.dev.Addr), os.ErrInvalid)
			test.ErrorIs(r, "closing while attached", stays.Close(), errBusy)
			test.Check(r, leaves.Close())
		})
	}
}

// TestInvalidRequestsPostNothing has the full list of checks, with no kernel.
func TestKernelSeesNothingOfAnInvalidBatch(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(verbs.QPConfig{})
	mr, gone := r.region(readWrite), r.region(0)
	test.Check(r, gone.Close(), b.PostRecv(1, mr.SGE(0, 64)))
	for want, sge := range map[error]verbs.SGE{os.ErrInvalid: mr.SGE(regionSize-1, 2), os.ErrClosed: gone.SGE(0, 1)} {
		test.ErrorIs(r, "a bad second send", a.Start().Send(2).Inline([]byte("not this")).Send(3).SGE(sge).Complete(), want)
	}
	test.Equal(r, "the send queue", r.stats(a).Send, verbs.QueueStats{})

	test.Check(r, a.Start().Send(1).Inline([]byte("only this")).Complete())
	test.Equal(r, "the message", string(mr.Bytes()[:r.received(b, 1).Length]), "only this")
	test.Equal(r, "the completions", r.poll(a.SendCQ(), 1), []uint64{1})
}

func TestFullQueuesAndStats(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(verbs.QPConfig{MaxSend: 3, MaxRecv: 3})

	if !guest.KernelAtLeast(6, 1) {
		// Here a send cannot be left in its queue to wait for a receive.
		test.Check(r, b.PostRecv(1), b.PostRecv(2), b.PostRecv(3))
		test.ErrorIs(r, "one more receive", b.PostRecv(0), verbs.ErrQueueFull)
		test.ErrorIs(r, "four sends", a.Start().Send(0).Send(0).Send(0).Send(0).Complete(), verbs.ErrQueueFull)
		test.Check(r, a.Start().Send(1).Unsignaled().Send(2).Complete(), a.PostSend(3))
		r.wantDrained(a, b)
		return
	}

	// With no receive posted, the sends stay in their queue.
	test.Check(r, a.Start().Send(1).Unsignaled().Send(2).Complete())
	test.ErrorIs(r, "two more sends", a.Start().Send(0).Send(0).Complete(), verbs.ErrQueueFull)
	test.Check(r, a.PostSend(3))
	test.ErrorIs(r, "one more send", a.PostSend(0), verbs.ErrQueueFull)
	test.Equal(r, "the full send queue", r.stats(a).Send, verbs.QueueStats{Posted: 3, Rung: 3, Doorbells: 2})

	test.Check(r, a.PostRecv(1), a.PostRecv(2), a.PostRecv(3))
	test.ErrorIs(r, "one more receive", a.PostRecv(0), verbs.ErrQueueFull)
	test.Equal(r, "the full receive queue", r.stats(a).Recv, verbs.QueueStats{Posted: 3, Rung: 3})

	test.Check(r, b.PostRecv(1), b.PostRecv(2), b.PostRecv(3))
	r.wantDrained(a, b)
}

// wantDrained checks the end of TestFullQueuesAndStats's three messages.
func (r *rig) wantDrained(a, b *verbs.QP) {
	r.Helper()
	test.Equal(r, "the completions", r.poll(a.SendCQ(), 2), []uint64{2, 3})
	test.Equal(r, "the completions", r.poll(b.RecvCQ(), 3), []uint64{1, 2, 3})
	test.Equal(r, "the drained send queue", r.stats(a).Send, verbs.QueueStats{Posted: 3, Rung: 3, Completed: 3, Doorbells: 2})
	test.Equal(r, "the drained receive queue", r.stats(b).Recv, verbs.QueueStats{Posted: 3, Rung: 3, Completed: 3})
}

// refusedWrite returns the status that a's write ends with, once the peer refuses it.
// In Linux 5.10 the responder's do_complete sends no NAK, so the write stays
// pending until a is moved to the error state.
func (r *rig) refusedWrite(a *verbs.QP) verbs.Status {
	r.Helper()
	if guest.KernelAtLeast(6, 1) {
		return verbs.StatusRemoteAccess
	}
	r.wantEmpty(a.SendCQ())
	test.Check(r, a.Modify(verbs.QPAttr{State: rdmanl.QPStateErr}))
	return verbs.StatusFlushed
}

func TestFailureFlushesTheRest(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(verbs.QPConfig{})
	guarded := r.region(verbs.AccessRemoteRead)
	before := slices.Clone(guarded.Bytes())

	test.Check(r, a.PostRecv(1), b.PostRecv(1), a.Start().Write(2, guarded.Remote()).Inline([]byte("no")).Unsignaled().Send(3).Complete())
	status := r.refusedWrite(a)
	got, err := a.SendCQ().Wait(verbs.Deadline(r), 2)
	test.ErrorIs(r, "the write", err, status)
	test.Equal(r, "its completion", got, verbs.Completion{ID: 2, QPN: a.QPN(), Status: status})
	r.sameBytes(guarded.Bytes(), before)
	test.ErrorIs(r, "the send behind it", test.ErrOf(a.SendCQ().Wait(verbs.Deadline(r), 3)), verbs.StatusFlushed)
	test.ErrorIs(r, "the receive", test.ErrOf(a.RecvCQ().Wait(verbs.Deadline(r), 1)), verbs.StatusFlushed)
	test.Equal(r, "the state", test.Must(a.Query())(r).State, rdmanl.QPStateErr)

	test.Check(r, a.PostRecv(4))
	test.ErrorIs(r, "a late receive", test.ErrOf(a.RecvCQ().Wait(verbs.Deadline(r), 4)), verbs.StatusFlushed)
	test.Check(r, a.PostSend(5))
	test.ErrorIs(r, "a late send", test.ErrOf(a.SendCQ().Wait(verbs.Deadline(r), 5)), verbs.StatusFlushed)
	if guest.KernelAtLeast(7, 3) {
		r.wantEvent(verbs.Event{Type: verbs.EventQPAccess, QP: b})
	}
}

// rxe flushes a QP's receives when it fails, and never looks at later ones.
func TestReceiveBeforeFailureIsKnown(t *testing.T) {
	r := newRig(t)

	r.run("a request failed", func(r *rig) {
		a, _ := r.pair(verbs.QPConfig{})
		test.Check(r, a.PostRecv(1), a.Start().Write(2, r.region(0).Remote()).Inline([]byte("no")).Complete())
		status := r.refusedWrite(a)
		test.Eventually(r, "the kernel's flush", func() bool { return r.stats(a).Recv.Completed == 1 })
		test.Check(r, a.PostRecv(3))
		test.ErrorIs(r, "the write", test.ErrOf(a.SendCQ().Wait(verbs.Deadline(r), 2)), status)
		test.ErrorIs(r, "the receive", test.ErrOf(a.RecvCQ().Wait(verbs.Deadline(r), 3)), verbs.StatusFlushed)
	})

	r.run("the port went down", func(r *rig) {
		a, b := r.pair(verbs.QPConfig{})
		r.dev.PortDown(r)
		r.dev.PortUp(r)
		test.Check(r, a.PostRecv(1))
		if test.Must(a.Query())(r).State == rdmanl.QPStateRTS { // as up to Linux 7.3.4
			test.Check(r, b.PostSend(1))
			r.received(a, 1)
			return
		}
		test.ErrorIs(r, "the receive", test.ErrOf(a.RecvCQ().Wait(verbs.Deadline(r), 1)), verbs.StatusFlushed)
	})
}
