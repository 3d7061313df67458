package verbs_test

import (
	"errors"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/verbs"
)

func TestQP(t *testing.T) {
	r := newRig(t)

	r.run("a dead peer", func(r *rig) {
		a, b := r.pair(verbs.QPConfig{})
		attr := test.Must(a.Query())(r)
		patience := time.Duration(attr.Retry+1) * (4096 * time.Nanosecond << attr.Timeout)
		test.Equal(r, "the time until a send fails", patience.Round(time.Second), 8*time.Second)
		r.setTimeout(a, test.Scale(12, attr.Timeout)) // the same retries, without the wait
		test.Check(r, b.Close(), a.PostSend(1))
		test.ErrorIs(r, "the send", test.ErrOf(a.SendCQ().Wait(verbs.Deadline(r), 1)), verbs.StatusRetryExceeded)
	})

	r.run("config", func(r *rig) {
		cq := test.Must(r.ctx.CreateCQ(1))(r)
		qp := test.Must(r.pd.CreateQP(verbs.QPConfig{SendCQ: cq, RecvCQ: cq, MaxSend: 16, MaxRecvSGE: 2, MaxInline: 128}))(r)
		test.Equal(r, "the config", qp.Config(), verbs.QPConfig{
			Type: rdmanl.QPTypeRC, SendCQ: cq, RecvCQ: cq, MaxSend: 31, MaxRecv: 127, MaxSendSGE: 8, MaxRecvSGE: 2, MaxInline: 128,
		}, verbs.Shallow)
		for name, config := range map[string]verbs.QPConfig{
			"a negative depth":     {MaxRecv: -1},
			"too many SGEs":        {MaxSendSGE: 33},
			"too much inline data": {MaxInline: 513},
			"another context's CQ": {SendCQ: test.Must(r.dev.Open(r).CreateCQ(1))(r)},
			"another PD's SRQ":     {SRQ: test.Must(test.Must(r.ctx.AllocPD())(r).CreateSRQ(verbs.SRQAttr{}))(r)},
		} {
			test.ErrorIs(r, name, test.ErrOf(r.pd.CreateQP(config)), os.ErrInvalid)
		}
		const xrcInitiator = 9
		test.ErrorIs(r, "XRC", test.ErrOf(r.pd.CreateQP(verbs.QPConfig{Type: xrcInitiator})), errors.ErrUnsupported)
	})

	r.run("steps", func(r *rig) {
		qp := test.Must(r.pd.CreateQP(verbs.QPConfig{}))(r)
		attr := verbs.QPAttr{
			State: rdmanl.QPStateRTS, Access: verbs.AccessRemoteRead,
			Route: verbs.Route{Src: r.dev.Addr, Dst: r.dev.Addr, HopLimit: 64, TrafficClass: 8, FlowLabel: 0x12345},
			MTU:   512, DestQPN: qp.QPN(), RecvPSN: 0xfffffe, SendPSN: 0xfffffe,
			MaxDestRdAtomic: 4, MaxRdAtomic: 2, MinRNRTimer: 3, Timeout: 19, Retry: 5, RNRRetry: 6,
		}
		test.ErrorIs(r, "skipping steps", qp.Modify(attr), os.ErrInvalid)
		test.ErrorIs(r, "a receive in reset", qp.PostRecv(0), os.ErrInvalid)
		start := time.Now()
		for _, attr.State = range []rdmanl.QPState{rdmanl.QPStateInit, rdmanl.QPStateInit, rdmanl.QPStateRTR, rdmanl.QPStateRTS} {
			test.ErrorIs(r, "an early send", qp.PostSend(0), os.ErrInvalid)
			test.Equal(r, "the stats", r.stats(qp), verbs.QPStats{})
			test.Check(r, qp.Modify(attr))
		}
		readyAt := r.stats(qp).ReadyAt
		if readyAt.Before(start) || readyAt.After(time.Now()) {
			r.Errorf("ReadyAt is %v, want a time since %v", readyAt, start)
		}
		test.Equal(r, "the attributes", test.Must(qp.Query())(r), attr, verbs.Shallow)
		listed := test.Must(guest.OpenConn(r).QP(rdmanl.QPReq{DevIndex: r.dev.Index, PortIndex: 1, LQPN: qp.QPN()}))(r)
		test.Equal(r, "what netlink says", [3]uint32{uint32(listed.State), listed.SQPSN, *listed.RemoteQPN}, [3]uint32{uint32(attr.State), attr.SendPSN, attr.DestQPN})

		attr.Access, attr.MinRNRTimer = verbs.AccessRemoteWrite, 9
		test.Check(r, qp.Modify(attr))
		attr.State, attr.Retry = rdmanl.QPStateSQD, 4
		test.Check(r, qp.Modify(attr))
		r.wantEvent(verbs.Event{Type: verbs.EventSQDrained, QP: qp})
		test.Check(r, qp.Modify(attr), qp.PostRecv(1), qp.PostSend(1))
		test.Equal(r, "the attributes in SQD", test.Must(qp.Query())(r), attr, verbs.Shallow)
		test.Check(r, qp.Modify(verbs.QPAttr{State: rdmanl.QPStateRTS}))
		r.sent(qp, 1)
		test.Equal(r, "ReadyAt after SQD", r.stats(qp).ReadyAt, readyAt)
	})

	r.run("reset and connect again", func(r *rig) {
		a, b := r.pair(verbs.QPConfig{})
		r.exchange(a, b, 1)
		test.Check(r, a.PostRecv(0))
		for _, qp := range []*verbs.QP{a, b} {
			test.Check(r, qp.Modify(verbs.QPAttr{State: rdmanl.QPStateReset}))
		}
		test.Equal(r, "ReadyAt", r.stats(a).ReadyAt, time.Time{})
		test.Equal(r, "the receive queue", r.stats(a).Recv, verbs.QueueStats{Posted: 1, Rung: 1, Completed: 1})
		endA, endB := test.Must(a.Endpoint())(r), test.Must(b.Endpoint())(r)
		test.Check(r, a.Connect(endA, endB), b.Connect(endB, endA))
		r.exchange(a, b, 2)
		r.exchange(b, a, 3)
		test.Equal(r, "the completions", r.poll(a.RecvCQ(), 1), []uint64{3})
	})

	r.run("connect", func(r *rig) {
		v6, far := r.addIPv6(), openRig(r.TB, r.dev)
		a, b := test.Must(r.pd.CreateQP(verbs.QPConfig{}))(r), test.Must(far.pd.CreateQP(verbs.QPConfig{}))(r)
		endA, endB := test.Must(a.Endpoint())(r), test.Must(b.Endpoint())(r)
		test.Equal(r, "the endpoint", endA, verbs.Endpoint{Addr: r.dev.Addr, QPN: a.QPN(), PSN: endA.PSN, MTU: 1024}, verbs.Shallow)

		for name, remote := range map[string]verbs.Endpoint{
			"no address":     {QPN: b.QPN()},
			"no QPN":         {Addr: endB.Addr},
			"another family": {Addr: v6, QPN: b.QPN()},
			"an odd MTU":     {Addr: endB.Addr, QPN: b.QPN(), MTU: 1000},
		} {
			test.ErrorIs(r, name, a.Connect(endA, remote), os.ErrInvalid)
			test.Equal(r, "the state after "+name, test.Must(a.Query())(r).State, rdmanl.QPStateReset)
		}
		test.ErrorIs(r, "swapped endpoints", a.Connect(endB, endA), os.ErrInvalid)
		test.ErrorIs(r, "Activate on RC", a.Activate(1), os.ErrInvalid)
		_, _, err := r.pd.Pair(verbs.QPConfig{Type: rdmanl.QPTypeUD})
		test.ErrorIs(r, "a UD pair", err, os.ErrInvalid)

		endA.Addr, endB.Addr, endB.MTU = v6, v6, 256
		test.Check(r, a.Connect(endA, endB), b.Connect(endB, endA))
		test.ErrorIs(r, "connecting twice", a.Connect(endA, endB), os.ErrInvalid)
		attr := test.Must(a.Query())(r)
		test.Equal(r, "the path", [2]netip.Addr{attr.Route.Src, attr.Route.Dst}, [2]netip.Addr{v6, v6}, verbs.Shallow)
		test.Equal(r, "the MTU", attr.MTU, 256)
		src, dst := r.region(0), far.region(verbs.AccessLocalWrite)
		test.Check(r, b.PostRecv(1, dst.SGE(0, 1000)), a.PostSend(1, src.SGE(1, 1000)))
		r.received(b, 1)
		r.sameBytes(dst.Bytes()[:1000], src.Bytes()[1:1001])
	})
}

func TestSRQ(t *testing.T) {
	r := newRig(t)
	test.ErrorIs(r, "a limit past the length", test.ErrOf(r.pd.CreateSRQ(verbs.SRQAttr{MaxRecv: 1, Limit: 2})), os.ErrInvalid)
	srq := test.Must(r.pd.CreateSRQ(verbs.SRQAttr{MaxRecv: 2, MaxSGE: 2}))(r)
	test.Equal(r, "the attributes", test.Must(srq.Query())(r), verbs.SRQAttr{MaxRecv: 3, MaxSGE: 2})
	a, b := r.pair(verbs.QPConfig{SRQ: srq})
	dst := r.region(verbs.AccessLocalWrite)
	test.ErrorIs(r, "posting to the QP", a.PostRecv(0), os.ErrInvalid)

	// Receive n lands in byte n, through each QP in turn.
	post := func(ids ...int) {
		r.Helper()
		for _, id := range ids {
			test.Check(r, srq.PostRecv(uint64(id), dst.SGE(id, 1)))
		}
	}
	deliver := func(ids ...int) {
		r.Helper()
		for _, id := range ids {
			a, b = b, a
			test.Check(r, a.Start().Send(0).Inline([]byte{byte(id)}).Unsignaled().Complete())
			test.Equal(r, "the receiver", r.received(b, uint64(id)).QPN, b.QPN())
		}
	}
	post(0, 1, 2)
	test.ErrorIs(r, "a fourth receive", srq.PostRecv(0), verbs.ErrQueueFull)
	test.ErrorIs(r, "shrinking it when full", srq.Resize(1), os.ErrInvalid)
	deliver(0, 1)
	post(3, 4)

	test.Check(r, srq.Resize(7), srq.SetLimit(2))
	test.ErrorIs(r, "a limit past the length", srq.SetLimit(8), os.ErrInvalid)
	test.Equal(r, "the new attributes", test.Must(srq.Query())(r), verbs.SRQAttr{MaxRecv: 7, MaxSGE: 2, Limit: 2})
	test.Equal(r, "the stats", test.Must(srq.Stats())(r), verbs.QueueStats{Posted: 5, Rung: 5, Completed: 2})
	post(5, 6)
	deliver(2, 3, 4, 5, 6)
	r.sameBytes(dst.Bytes()[:7], []byte{0, 1, 2, 3, 4, 5, 6})
	r.wantEvent(verbs.Event{Type: verbs.EventSRQLimit, SRQ: srq})
	test.Equal(r, "the limit after its event", test.Must(srq.Query())(r).Limit, 0)

	test.Check(r, a.Modify(verbs.QPAttr{State: rdmanl.QPStateErr}))
	if guest.KernelAtLeast(6, 12) {
		r.wantEvent(verbs.Event{Type: verbs.EventLastWQE, QP: a})
	}
	test.ErrorIs(r, "closing it in use", srq.Close(), errBusy)
	test.Check(r, a.Close(), b.Close(), srq.Close())
}

func TestDeviceAndPort(t *testing.T) {
	r := newRig(t)
	conn := guest.OpenConn(r)
	attr, listed := test.Must(r.ctx.QueryDevice())(r), test.Must(conn.Device(rdmanl.DeviceReq{DevIndex: r.dev.Index}))(r)
	test.Equal(r, "the GUIDs", [2]uint64{uint64(attr.NodeGUID), uint64(attr.SysImageGUID)}, [2]uint64{listed.NodeGUID, listed.SysImageGUID})
	maxAH := 32767
	if !guest.KernelAtLeast(5, 16) {
		maxAH = 100
	}
	// These are constants of the driver, spread over the kernel's reply.
	test.Equal(r, "the limits",
		[6]int{attr.MaxSGE, attr.MaxCQE, attr.MaxRdAtomic, attr.MaxMulticastGroups, attr.MaxAH, attr.MaxSRQSGE},
		[6]int{32, 32767, 128, 8192, maxAH, 27})
	test.Equal(r, "the port", test.Must(r.ctx.QueryPort())(r), verbs.PortAttr{
		State: rdmanl.PortStateActive, PhysState: rdmanl.PhysStateLinkUp, MTU: 1024, MaxMTU: 4096, GIDTableLen: 1024,
		MaxMessage: max(1<<23, test.Must(r.ctx.QueryPort())(r).MaxMessage), // it differs between kernels
	})
	if gids, want := test.Must(r.ctx.GIDs())(r), (verbs.GID{Index: r.dev.GIDIndex, Addr: r.dev.Addr, Netdev: r.dev.NetdevIndex}); !slices.Contains(gids, want) {
		t.Errorf("the GIDs %v lack %v", gids, want)
	}

	r.addIPv6()
	r.wantEvent(verbs.Event{Type: verbs.EventGIDChange})
	r.dev.PortDown(t)
	r.wantEvent(verbs.Event{Type: verbs.EventPortError})
	test.Equal(r, "the state", test.Must(r.ctx.QueryPort())(r).State, rdmanl.PortStateDown)
	r.dev.PortUp(t)
	r.wantEvent(verbs.Event{Type: verbs.EventPortActive})
}
