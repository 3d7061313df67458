package verbs_test

import (
	"errors"
	"io"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

var errBusy error = syscall.EBUSY

func TestOpen(t *testing.T) {
	r := newRig(t)
	c := test.Must(verbs.Open(r.dev.Name))(r)
	test.Equal(r, "the device", test.Must(c.QueryDevice())(r), test.Must(r.ctx.QueryDevice())(r))
	test.Check(r, c.Close())
	for _, name := range []string{"", "../uverbs0", r.dev.Name + "x"} {
		test.ErrorIs(r, "opening "+name, test.ErrOf(verbs.Open(name)), os.ErrNotExist)
	}
	test.ErrorIs(r, "an unknown index", test.ErrOf(verbs.OpenIndex(1<<30)), os.ErrNotExist)
}

// everything is one object of each kind that the kernel has, all in use.
type everything struct {
	*rig
	a, b, ud *verbs.QP
	cq       *verbs.CQ
	srq      *verbs.SRQ
	mr       *verbs.MR
	mw       *verbs.MW
	ah       *verbs.AH
}

var testGroup = netip.MustParseAddr("239.1.2.4")

func makeEverything(r *rig) everything {
	e := everything{
		rig: r,
		cq:  test.Must(r.ctx.CreateCQ(8))(r),
		srq: test.Must(r.pd.CreateSRQ(verbs.SRQAttr{}))(r),
		mr:  r.region(readWrite | verbs.AccessBind),
		ud:  r.udQP(),
	}
	e.a, e.b = r.pair(verbs.QPConfig{SendCQ: e.cq, SRQ: e.srq})
	if !r.lacksAHs() {
		e.ah = test.Must(r.pd.CreateAH(verbs.Route{Dst: r.dev.Addr}))(r)
	}
	test.Check(r, e.ud.AttachMulticast(testGroup), e.ud.PostRecv(0), e.srq.PostRecv(0))
	if r.lacksWindows() {
		return e
	}
	e.mw = test.Must(r.pd.AllocMW(verbs.MWType2))(r)
	test.Check(r, e.a.Start().Bind(1, e.mw, e.mr.SGE(0, 8), verbs.AccessRemoteRead).Send(2).Complete())
	r.sent(e.a, 2)
	return e
}

func (e everything) wantClosed() {
	e.Helper()
	for name, err := range map[string]error{
		"PD.RegisterMR":      test.ErrOf(e.pd.RegisterMR(make([]byte, 1), 0)),
		"PD.AllocMW":         test.ErrOf(e.pd.AllocMW(verbs.MWType1)),
		"PD.CreateQP":        test.ErrOf(e.pd.CreateQP(verbs.QPConfig{})),
		"PD.CreateSRQ":       test.ErrOf(e.pd.CreateSRQ(verbs.SRQAttr{})),
		"PD.CreateAH":        test.ErrOf(e.pd.CreateAH(verbs.Route{})),
		"MR.Reregister":      e.mr.Reregister(nil, 0),
		"CQ.Poll":            test.ErrOf(e.cq.Poll(make([]verbs.Completion, 1))),
		"CQ.Wait":            test.ErrOf(e.cq.Wait(verbs.Deadline(e), 1)),
		"CQ.WaitEvent":       e.cq.WaitEvent(verbs.Deadline(e)),
		"CQ.Arm":             e.cq.Arm(false),
		"CQ.Resize":          e.cq.Resize(1),
		"the QP's own CQ":    e.a.RecvCQ().Arm(false),
		"SRQ.PostRecv":       e.srq.PostRecv(0),
		"SRQ.Query":          test.ErrOf(e.srq.Query()),
		"SRQ.Resize":         e.srq.Resize(1),
		"SRQ.SetLimit":       e.srq.SetLimit(1),
		"SRQ.Stats":          test.ErrOf(e.srq.Stats()),
		"QP.PostSend":        e.a.PostSend(0),
		"QP.PostRecv":        e.ud.PostRecv(0),
		"QP.Query":           test.ErrOf(e.a.Query()),
		"QP.Modify":          e.a.Modify(verbs.QPAttr{}),
		"QP.Stats":           test.ErrOf(e.a.Stats()),
		"QP.Endpoint":        test.ErrOf(e.a.Endpoint()),
		"QP.Connect":         e.a.Connect(verbs.Endpoint{}, verbs.Endpoint{}),
		"QP.Activate":        e.ud.Activate(0),
		"QP.AttachMulticast": e.ud.AttachMulticast(testGroup),
		"QP.DetachMulticast": e.ud.DetachMulticast(testGroup),
	} {
		test.ErrorIs(e, name, err, os.ErrClosed)
	}
	for _, object := range e.inClosingOrder() {
		test.ErrorIs(e, "closing again", object.Close(), os.ErrClosed)
	}
}

func (e everything) inClosingOrder() []io.Closer {
	all := []io.Closer{e.mw, e.a, e.b, e.ud, e.cq, e.srq, e.mr, e.ah, e.pd}
	return slices.DeleteFunc(all, func(c io.Closer) bool { return c == (*verbs.MW)(nil) || c == (*verbs.AH)(nil) })
}

// countResources counts the device's objects, and the process's files and rings.
func (r *rig) countResources(conn *rdmanl.Conn) map[string]int {
	counts := map[string]int{
		"files": len(test.Must(os.ReadDir("/proc/self/fd"))(r)),
		"rings": strings.Count(string(test.Must(os.ReadFile("/proc/self/maps"))(r)), "/dev/infiniband/"),
	}
	for _, c := range test.Must(conn.Resources(rdmanl.ResourcesReq{DevIndex: r.dev.Index}))(r) {
		counts[c.Name] = int(c.Curr)
	}
	return counts
}

func TestClose(t *testing.T) {
	r := newRig(t)
	conn := guest.OpenConn(r)
	before := r.countResources(conn)

	r.run("the context", func(r *rig) {
		var older *verbs.MW
		if !r.lacksWindows() {
			older = test.Must(r.pd.AllocMW(verbs.MWType2))(r) // older than its QP, so the kernel would free the QP first
		}
		e := makeEverything(r)
		if older != nil {
			test.Check(r, e.a.Start().Bind(3, older, e.mr.SGE(0, 8), 0).Complete())
			r.sent(e.a, 3)
		}
		test.Check(r, r.ctx.Close())
		test.Equal(r, "what is left", r.countResources(conn), before)
		e.wantClosed()
		for name, err := range map[string]error{
			"Close":       r.ctx.Close(),
			"AllocPD":     test.ErrOf(r.ctx.AllocPD()),
			"CreateCQ":    test.ErrOf(r.ctx.CreateCQ(1)),
			"QueryDevice": test.ErrOf(r.ctx.QueryDevice()),
			"QueryPort":   test.ErrOf(r.ctx.QueryPort()),
			"GIDs":        test.ErrOf(r.ctx.GIDs()),
			"NextEvent":   test.ErrOf(r.ctx.NextEvent(verbs.Deadline(r))),
		} {
			test.ErrorIs(r, name, err, os.ErrClosed)
		}
	})

	r.run("one by one", func(r *rig) {
		test.Check(r, test.Must(r.ctx.CreateCQ(1))(r).Close()) // opens the completion channel
		want := r.countResources(conn)
		e := makeEverything(r)
		inUse := []io.Closer{e.pd, e.cq, e.srq, e.ud}
		if e.mw != nil {
			inUse = append(inUse, e.mr, e.a)
		}
		for _, object := range inUse {
			test.ErrorIs(r, "closing what is in use", object.Close(), errBusy)
		}
		test.Check(r, e.ud.DetachMulticast(testGroup))
		for _, object := range e.inClosingOrder() {
			test.Check(r, object.Close())
		}
		test.Must(r.ctx.AllocPD())(r) // reuses a closed object's handle, which that object must not use
		e.wantClosed()
		test.Equal(r, "what is left", r.countResources(conn), want)
	})

	r.run("a CQ with a waiter", func(r *rig) {
		cq, ctx, done := test.Must(r.ctx.CreateCQ(1))(r), verbs.Deadline(r), make(chan error, 1)
		go func() { done <- test.ErrOf(cq.Wait(ctx, 1)) }()
		test.Eventually(r, "the waiter", func() bool { return verbs.Waiters(cq) == 1 })
		test.Check(r, cq.Close())
		test.ErrorIs(r, "Wait", <-done, os.ErrClosed)
	})

	r.run("under traffic", func(r *rig) {
		a, b := r.pair(verbs.QPConfig{})
		mr, ctx := r.region(readWrite), verbs.Deadline(r)
		var wg sync.WaitGroup
		for name, call := range map[string]func() error{
			"write": func() error {
				err := a.Start().Write(1, mr.Remote()).SGE(mr.SGE(8000, 3000)).Complete()
				return errors.Join(err, test.ErrOf(a.SendCQ().Wait(ctx, 1)))
			},
			"Poll":      func() error { return test.ErrOf(b.SendCQ().Poll(make([]verbs.Completion, 1))) },
			"Wait":      func() error { return test.ErrOf(b.RecvCQ().Wait(ctx, 1)) },
			"WaitEvent": func() error { return a.RecvCQ().WaitEvent(ctx) },
			"NextEvent": func() error { return test.ErrOf(r.ctx.NextEvent(ctx)) },
		} {
			wg.Go(func() {
				err := call()
				for ; err == nil; err = call() {
					runtime.Gosched()
				}
				test.ErrorIs(r, name, err, os.ErrClosed)
			})
		}
		defer wg.Wait()
		defer r.ctx.Close()
		test.Eventually(r, "traffic", func() bool { return r.stats(a).Send.Completed > 10 })
	})
	test.Equal(r, "what is left", r.countResources(conn), before)
}

func TestDeviceRemoved(t *testing.T) {
	dev := rdmatest.New(t)
	r := openRig(t, dev)
	e, conn := makeEverything(r), guest.OpenConn(r)
	waited, deleted, ctx := make(chan error, 1), make(chan error, 1), verbs.Deadline(r)
	go func() { waited <- test.ErrOf(e.cq.Wait(ctx, 99)) }()
	go func() { deleted <- conn.DelLink(rdmanl.DelLinkReq{DevIndex: dev.Index}) }()

	if !guest.KernelAtLeast(7, 3) { // the removal may be waiting for the context
		test.Eventually(r, "the removal to begin", func() bool {
			return !slices.ContainsFunc(test.Must(conn.Devices())(r), func(d rdmanl.Device) bool { return d.Index == dev.Index })
		})
		test.Check(r, r.ctx.Close(), <-deleted)
		return
	}
	test.Check(r, <-deleted)
	r.wantEvent(verbs.Event{Type: verbs.EventDeviceFatal})
	test.ErrorIs(r, "NextEvent", test.ErrOf(r.ctx.NextEvent(ctx)), verbs.ErrDeviceRemoved)
	test.ErrorIs(r, "Wait", <-waited, verbs.ErrDeviceRemoved)
	test.ErrorIs(r, "PostSend", e.a.PostSend(0), verbs.ErrDeviceRemoved)
	test.ErrorIs(r, "a first PostSend", e.b.PostSend(0), verbs.ErrDeviceRemoved)
	test.ErrorIs(r, "AllocPD", test.ErrOf(r.ctx.AllocPD()), verbs.ErrDeviceRemoved)
	test.Check(r, e.a.Close(), e.pd.Close(), r.ctx.Close())
}
