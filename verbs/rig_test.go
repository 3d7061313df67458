package verbs_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/rtnl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

const (
	readWrite  = verbs.AccessLocalWrite | verbs.AccessRemoteWrite | verbs.AccessRemoteRead | verbs.AccessRemoteAtomic
	testQKey   = 0x1234
	regionSize = 16 << 10
)

// A rig is a context and a PD on a test's device. Its methods end the test when
// they fail.
type rig struct {
	testing.TB
	dev    *rdmatest.Device
	ctx    *verbs.Context
	pd     *verbs.PD
	random *rand.ChaCha8
}

func newRig(tb testing.TB) *rig { return openRig(tb, rdmatest.New(tb)) }

func openRig(tb testing.TB, dev *rdmatest.Device) *rig {
	r := &rig{TB: tb, dev: dev, ctx: dev.Open(tb), random: rand.NewChaCha8([32]byte{})}
	r.pd = test.Must(r.ctx.AllocPD())(tb)
	return r
}

// run runs a subtest with a context of its own on the same device.
func (r *rig) run(name string, f func(*rig)) {
	r.TB.(*testing.T).Run(name, func(t *testing.T) { f(openRig(t, r.dev)) })
}

// unsupportedHere reports whether err is ErrUnsupported on a kernel before 6.12.
// It ends the test on any other error.
func (r *rig) unsupportedHere(err error) bool {
	r.Helper()
	if errors.Is(err, errors.ErrUnsupported) && !guest.KernelAtLeast(6, 12) {
		return true
	}
	test.Check(r, err)
	return false
}

func (r *rig) sameBytes(got, want []byte) {
	r.Helper()
	if !bytes.Equal(got, want) {
		r.Errorf("got %d bytes %.16x..., want %d bytes %.16x...", len(got), got, len(want), want)
	}
}

// region registers random bytes.
func (r *rig) region(access verbs.Access) *verbs.MR {
	r.Helper()
	buf := make([]byte, regionSize)
	test.Must(r.random.Read(buf))(r)
	return test.Must(r.pd.RegisterMR(buf, access))(r)
}

func (r *rig) pair(config verbs.QPConfig) (a, b *verbs.QP) {
	r.Helper()
	a, b, err := r.pd.Pair(config)
	test.Check(r, err)
	return a, b
}

// setTimeout connects an unused RC QP again, with another QPAttr.Timeout.
func (r *rig) setTimeout(qp *verbs.QP, timeout uint8) {
	r.Helper()
	attr := test.Must(qp.Query())(r)
	attr.Timeout = timeout
	r.reconnect(qp, attr)
}

func (r *rig) reconnect(qp *verbs.QP, attr verbs.QPAttr) {
	r.Helper()
	for _, attr.State = range []rdmanl.QPState{rdmanl.QPStateReset, rdmanl.QPStateInit, rdmanl.QPStateRTR, rdmanl.QPStateRTS} {
		test.Check(r, qp.Modify(attr))
	}
}

func (r *rig) udQP() *verbs.QP {
	r.Helper()
	qp := test.Must(r.pd.CreateQP(verbs.QPConfig{Type: rdmanl.QPTypeUD}))(r)
	test.Check(r, qp.Activate(testQKey))
	return qp
}

func (r *rig) sent(qp *verbs.QP, id uint64) verbs.Completion {
	r.Helper()
	return test.Must(qp.SendCQ().Wait(verbs.Deadline(r), id))(r)
}

func (r *rig) received(qp *verbs.QP, id uint64) verbs.Completion {
	r.Helper()
	return test.Must(qp.RecvCQ().Wait(verbs.Deadline(r), id))(r)
}

// exchange sends an empty message, which completes with the same ID on both sides.
func (r *rig) exchange(from, to *verbs.QP, id uint64) {
	r.Helper()
	test.Check(r, to.PostRecv(id), from.PostSend(id))
	r.sent(from, id)
}

func (r *rig) stats(qp *verbs.QP) verbs.QPStats {
	r.Helper()
	return test.Must(qp.Stats())(r)
}

// poll returns the IDs of the next n completions.
func (r *rig) poll(cq *verbs.CQ, n int) []uint64 {
	r.Helper()
	var ids []uint64
	test.Eventually(r, "completions", func() bool {
		out := make([]verbs.Completion, min(3, n-len(ids)))
		for _, c := range out[:test.Must(cq.Poll(out))(r)] {
			test.Equal(r, "the status", c.Status, verbs.StatusSuccess)
			ids = append(ids, c.ID)
		}
		return len(ids) == n
	})
	return ids
}

func (r *rig) wantEmpty(cq *verbs.CQ) {
	r.Helper()
	test.Equal(r, "the number of completions left", test.Must(cq.Poll(make([]verbs.Completion, 1)))(r), 0)
}

// wantEvent waits for the next event of want's type, and compares the two.
func (r *rig) wantEvent(want verbs.Event) {
	r.Helper()
	for ctx := verbs.Deadline(r); ; {
		got, err := r.ctx.NextEvent(ctx)
		if err != nil {
			r.Fatalf("no %v event: %v", want.Type, err)
		}
		if got.Type == want.Type {
			test.Equal(r, "the event", got, want, verbs.Shallow)
			return
		}
	}
}

// addIPv6 gives the device a global IPv6 address of its own.
func (r *rig) addIPv6() netip.Addr {
	r.Helper()
	raw, v4 := netip.MustParseAddr("2001:db8::").As16(), r.dev.Addr.As4()
	copy(raw[12:], v4[:])
	addr := netip.AddrFrom16(raw)
	route := test.Must(rtnl.Open(0))(r)
	defer route.Close()
	test.Check(r, route.AddAddr(r.dev.NetdevIndex, addr))
	test.Eventually(r, "the GID", func() bool {
		return slices.ContainsFunc(test.Must(r.ctx.GIDs())(r), func(g verbs.GID) bool { return g.Addr == addr })
	})
	return addr
}

// lacksWindows reports whether the kernel is too old for memory windows, and
// then checks the error.
func (r *rig) lacksWindows() bool {
	r.Helper()
	if guest.KernelAtLeast(5, 14) {
		return false
	}
	test.ErrorIs(r, "AllocMW", test.ErrOf(r.pd.AllocMW(verbs.MWType2)), errors.ErrUnsupported)
	return true
}

// lacksAHs is lacksWindows for address handles.
func (r *rig) lacksAHs() bool {
	r.Helper()
	if guest.KernelAtLeast(5, 16) {
		return false
	}
	test.ErrorIs(r, "CreateAH", test.ErrOf(r.pd.CreateAH(verbs.Route{Dst: r.dev.Addr})), errors.ErrUnsupported)
	return true
}
