package verbs_test

import (
	"encoding/binary"
	"errors"
	"os"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

// refusedAsOld checks that err is ErrUnsupported before Linux 6.1, and nil after.
func (r *rig) refusedAsOld(what string, err error) bool {
	r.Helper()
	if guest.KernelAtLeast(6, 1) {
		test.Check(r, err)
		return false
	}
	test.ErrorIs(r, what, err, errors.ErrUnsupported)
	return true
}

// connectTo makes a QP in each of two rigs, and connects them.
func (r *rig) connectTo(other *rig, config verbs.QPConfig) (a, b *verbs.QP) {
	r.Helper()
	a, b = test.Must(r.pd.CreateQP(verbs.QPConfig{}))(r), test.Must(other.pd.CreateQP(config))(r)
	ours, theirs := test.Must(a.Endpoint())(r), test.Must(b.Endpoint())(r)
	test.Check(r, a.Connect(ours, theirs), b.Connect(theirs, ours))
	return a, b
}

func TestSendWithNoReceive(t *testing.T) {
	r := newRig(t)
	for _, through := range []string{"its own queue", "an SRQ"} {
		r.run("the peer receives through "+through, func(r *rig) {
			other := openRig(r, r.dev)
			var config verbs.QPConfig
			if through == "an SRQ" {
				config.SRQ = test.Must(other.pd.CreateSRQ(verbs.SRQAttr{}))(r)
			}
			a, b := r.connectTo(other, config)
			postRecv := b.PostRecv
			if config.SRQ != nil {
				postRecv = config.SRQ.PostRecv
			}
			remote := other.region(readWrite).Remote()
			for name, post := range map[string]func() error{
				"PostSend": func() error { return a.PostSend(1) },
				"SendImm":  func() error { return a.Start().SendImm(1, 7).Complete() },
				"WriteImm": func() error { return a.Start().WriteImm(1, remote, 7).Inline([]byte("x")).Complete() },
			} {
				refused := r.refusedAsOld(name, post())
				test.Check(r, postRecv(2))
				if refused {
					test.Check(r, post())
				}
				r.sent(a, 1)
				r.received(b, 2)
			}
			test.ErrorIs(r, "a send that is also invalid", a.PostSend(0, r.region(0).SGE(-1, 1)), os.ErrInvalid)
			test.Check(r, postRecv(3))
			r.refusedAsOld("two sends for one receive", a.Start().Send(4).Send(5).Complete())
		})
	}

	// In these cases the send reaches the kernel.
	wantEnd := func(r *rig, a, b *verbs.QP) {
		r.Helper()
		if guest.KernelAtLeast(6, 1) {
			test.Check(r, b.PostRecv(1))
		}
		if got, err := a.SendCQ().Wait(verbs.Deadline(r), 1); r.refusedAsOld("the send", err) {
			test.ErrorIs(r, "the send", err, verbs.StatusRNRRetryExceeded)
			test.Equal(r, "its status", got.Status, verbs.StatusRNRRetryExceeded)
		}
	}
	r.run("the peer cannot be seen", func(r *rig) {
		a, b := r.pair(verbs.QPConfig{})
		verbs.Hide(b)
		test.Check(r, a.PostSend(1))
		wantEnd(r, a, b)
	})
	r.run("the send was held back", func(r *rig) {
		a, b := r.pair(verbs.QPConfig{})
		test.Check(r, a.Modify(verbs.QPAttr{State: rdmanl.QPStateSQD}))
		r.wantEvent(verbs.Event{Type: verbs.EventSQDrained, QP: a})
		test.Check(r, a.PostSend(1), a.Modify(verbs.QPAttr{State: rdmanl.QPStateRTS}))
		wantEnd(r, a, b)
	})
}

func TestAtomicThatCouldBeRepeated(t *testing.T) {
	r := newRig(t)
	mr := r.region(readWrite)
	add := func(qp *verbs.QP) error { return qp.Start().FetchAdd(1, mr.Remote(), 1).SGE(mr.SGE(8, 8)).Complete() }

	a, _ := r.pair(verbs.QPConfig{})
	r.refusedAsOld("FetchAdd with a timer", add(a))
	r.refusedAsOld("CompareSwap with a timer", a.Start().CompareSwap(2, mr.Remote(), 0, 0).SGE(mr.SGE(16, 8)).Complete())

	a, _ = r.pair(verbs.QPConfig{})
	attr := test.Must(a.Query())(r)
	attr.Timeout, attr.RNRRetry = 0, 3
	r.reconnect(a, attr)
	r.refusedAsOld("an atomic that a send could take along", add(a))

	a, _ = r.pair(verbs.QPConfig{})
	r.setTimeout(a, 0)
	test.Check(r, add(a))
	r.sent(a, 1)
	r.setTimeout(a, 0)
	r.refusedAsOld("an atomic with a used sequence number", add(a))

	a, _ = r.pair(verbs.QPConfig{})
	r.setTimeout(a, 0)
	test.Check(r, a.Modify(verbs.QPAttr{State: rdmanl.QPStateSQD}))
	r.wantEvent(verbs.Event{Type: verbs.EventSQDrained, QP: a})
	test.Check(r, add(a))
	r.refusedAsOld("a timer over a held atomic", a.Modify(verbs.QPAttr{State: rdmanl.QPStateSQD, Timeout: 18}))
	test.Check(r, a.Modify(verbs.QPAttr{State: rdmanl.QPStateRTS}))
	r.sent(a, 1)
}

func TestAtomicBetweenDevices(t *testing.T) {
	here, there, _ := rdmatest.NewPair(t)
	r, other := openRig(t, here), openRig(t, there)
	a, b := r.connectTo(other, verbs.QPConfig{})
	old, word := r.region(readWrite), other.region(readWrite)
	clear(word.Bytes())
	add := func() error { return a.Start().FetchAdd(1, word.Remote(), 1).SGE(old.SGE(0, 8)).Complete() }

	want := uint64(1)
	if r.refusedAsOld("the atomic", add()) {
		// The peer protects itself from a requester that does not refuse.
		verbs.Unguard(r.ctx)
		test.Check(r, b.Modify(verbs.QPAttr{State: rdmanl.QPStateRTS, Access: readWrite}), add())
		test.Eventually(r, "the peer to refuse it", func() bool { return test.Must(b.Query())(r).State == rdmanl.QPStateErr })
		want = 0
	} else {
		r.sent(a, 1)
	}
	test.Equal(r, "the word", binary.NativeEndian.Uint64(word.Bytes()), want)
}
