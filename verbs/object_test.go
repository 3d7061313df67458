package verbs

import (
	"errors"
	"net/netip"
	"os"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

// A stubResource is an object whose destroy command gives a set error.
type stubResource struct {
	object
	destroyErr error
	releases   int
}

func (s *stubResource) destroy() error { return s.destroyErr }
func (s *stubResource) release()       { s.releases++ }

func TestObjectIsReleasedOnce(t *testing.T) {
	h := newHandBuilt(t)
	refused := errors.New("refused")

	neverMade := new(stubResource)
	test.ErrorIs(t, "a failed create", test.ErrOf(create(&h.pd.object, "stub", neverMade, func() error { return refused })), refused)

	closed := adopt(h, "stub", new(stubResource))
	test.Check(t, closeResource(closed))
	test.ErrorIs(t, "a second close", closeResource(closed), os.ErrClosed)

	removed := adopt(h, "stub", &stubResource{destroyErr: ErrDeviceRemoved})
	test.ErrorIs(t, "a close after the device has gone", closeResource(removed), nil)

	inUse := adopt(h, "stub", &stubResource{destroyErr: refused})
	test.ErrorIs(t, "a failed close", closeResource(inUse), refused)
	test.Equal(t, "its releases", inUse.releases, 0)

	test.Check(t, h.ctx.Close())
	test.ErrorIs(t, "a close after the context's", closeResource(inUse), os.ErrClosed)
	test.Equal(t, "the releases", []int{neverMade.releases, closed.releases, removed.releases, inUse.releases}, []int{1, 1, 1, 1})
}

func TestQPConfigDefaults(t *testing.T) {
	var config QPConfig
	test.Check(t, config.applyDefaultsAndCheck(newHandBuilt(t).pd))
	test.Equal(t, "the config", config, QPConfig{Type: rdmanl.QPTypeRC, MaxSend: 127, MaxRecv: 127, MaxSendSGE: 4, MaxRecvSGE: 4, MaxInline: 64})
}

func TestArgumentChecks(t *testing.T) {
	h := newHandBuilt(t)
	qp := func(config QPConfig) error { return test.ErrOf(h.pd.CreateQP(config)) }
	srq := func(attr SRQAttr) error { return test.ErrOf(h.pd.CreateSRQ(attr)) }
	mr := func(size int, access Access) error { return test.ErrOf(h.pd.RegisterMR(make([]byte, size), access)) }
	other, ud, group := newHandBuilt(t), h.newQP(rdmanl.QPTypeUD), netip.MustParseAddr("239.1.2.3")

	for want, cases := range map[error]map[string]error{
		errNoFile: {
			"the largest QP":        qp(QPConfig{MaxSend: 500, MaxRecv: 500, MaxSendSGE: 32, MaxRecvSGE: 32, MaxInline: 512}),
			"the largest SRQ":       srq(SRQAttr{MaxRecv: 300, MaxSGE: 27, Limit: 300}),
			"an MR with all rights": mr(1, 0x31f),
			"more rights for an MR": h.newMR(AccessLocalWrite).Reregister(h.newPD(), AccessLocalWrite|AccessRemoteWrite),
			"a type 2 window":       test.ErrOf(h.pd.AllocMW(MWType2)),
			"a multicast group":     ud.AttachMulticast(group),
		},
		os.ErrInvalid: {
			"MaxSend":                       qp(QPConfig{MaxSend: 501}),
			"MaxRecv":                       qp(QPConfig{MaxRecv: 501}),
			"a negative MaxRecv":            qp(QPConfig{MaxRecv: -1}),
			"MaxSendSGE":                    qp(QPConfig{MaxSendSGE: 33}),
			"MaxRecvSGE":                    qp(QPConfig{MaxRecvSGE: 33}),
			"MaxInline":                     qp(QPConfig{MaxInline: 513}),
			"another context's CQ":          qp(QPConfig{RecvCQ: other.newCQ()}),
			"another PD's SRQ":              qp(QPConfig{SRQ: adopt(h, "SRQ", &SRQ{pd: h.newPD()})}),
			"an SRQ's MaxRecv":              srq(SRQAttr{MaxRecv: 301}),
			"an SRQ's MaxSGE":               srq(SRQAttr{MaxSGE: 28}),
			"an SRQ's Limit":                srq(SRQAttr{Limit: 128}),
			"an empty MR":                   mr(0, 0),
			"unknown rights":                mr(1, 1<<5),
			"remote writes alone":           mr(1, AccessRemoteWrite),
			"remote atomics alone":          mr(1, AccessRemoteAtomic),
			"a read-only MR made writable":  h.newMR(AccessRemoteRead).Reregister(nil, AccessLocalWrite),
			"an MR in another context's PD": h.newMR(0).Reregister(other.pd, 0),
			"a type 0 window":               test.ErrOf(h.pd.AllocMW(0)),
			"a type 3 window":               test.ErrOf(h.pd.AllocMW(3)),
			"a unicast group":               ud.AttachMulticast(netip.MustParseAddr("192.0.2.1")),
			"multicast on RC":               h.newQP(rdmanl.QPTypeRC).AttachMulticast(group),
			"a group that was never joined": ud.DetachMulticast(group),
		},
		os.ErrClosed: {
			"a closed CQ": qp(QPConfig{SendCQ: markClosed(h.newCQ())}),
			"a closed PD": test.ErrOf(markClosed(h.newPD()).AllocMW(MWType1)),
		},
		errors.ErrUnsupported: {"a GSI QP": qp(QPConfig{Type: rdmanl.QPTypeGSI})},
	} {
		for name, err := range cases {
			test.ErrorIs(t, name, err, want)
		}
	}
}
