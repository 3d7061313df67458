package verbs

import (
	"fmt"
	"net/netip"
	"os"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

func TestPreferredAddr(t *testing.T) {
	for want, table := range map[string][]string{
		"192.0.2.2":   {"fe80::1", "2001:db8::1", "192.0.2.2", "192.0.2.1"},
		"2001:db8::2": {"169.254.0.1", "fe80::1", "2001:db8::2", "2001:db8::1"},
		"fe80::1":     {"fe80::1"},
	} {
		var gids []GID
		for _, addr := range table {
			gids = append(gids, GID{Addr: netip.MustParseAddr(addr)})
		}
		test.Equal(t, fmt.Sprint("the choice from ", table), preferredAddr(gids).String(), want)
	}
}

func TestConnectAttr(t *testing.T) {
	h := newHandBuilt(t)
	rc, uc := h.newQP(rdmanl.QPTypeRC), h.newQP(rdmanl.QPTypeUC)
	local := Endpoint{Addr: netip.MustParseAddr("192.0.2.1"), QPN: rc.qpn, PSN: 100}
	remote := Endpoint{Addr: netip.MustParseAddr("192.0.2.2"), QPN: 0x99, PSN: 200}

	attr := test.Must(rc.connectAttr(local, remote))(t)
	test.Equal(t, "the route", attr.Route, Route{Src: local.Addr, Dst: remote.Addr}, Shallow)
	test.Equal(t, "DestQPN, SendPSN and RecvPSN", [3]uint32{attr.DestQPN, attr.SendPSN, attr.RecvPSN}, [3]uint32{0x99, 100, 200})
	const rcRights = AccessRemoteWrite | AccessRemoteRead | AccessRemoteAtomic
	test.Equal(t, "the rights on RC", attr.Access, rcRights|AccessFlushGlobal|AccessFlushPersistent)
	test.Equal(t, "the rights on UC", test.Must(uc.connectAttr(Endpoint{QPN: uc.qpn}, remote))(t).Access, AccessRemoteWrite)
	h.ctx.limits.Flush = false
	test.Equal(t, "the rights without flush", test.Must(rc.connectAttr(local, remote))(t).Access, rcRights)

	for _, mtu := range [][3]int{{1024, 256, 256}, {256, 1024, 256}, {0, 512, 512}, {512, 0, 512}} {
		local.MTU, remote.MTU = mtu[0], mtu[1]
		test.Equal(t, fmt.Sprint("the MTU of ", mtu[:2]), test.Must(rc.connectAttr(local, remote))(t).MTU, mtu[2])
	}
}

func TestConnectAndActivateChecks(t *testing.T) {
	h := newHandBuilt(t)
	rc, ud := h.newQP(rdmanl.QPTypeRC), h.newQP(rdmanl.QPTypeUD)
	connect := func(qp *QP) error { return qp.Connect(Endpoint{QPN: qp.qpn}, Endpoint{}) }
	test.ErrorIs(t, "Connect in RTS", connect(rc), os.ErrInvalid)
	test.ErrorIs(t, "Activate in RTS", ud.Activate(1), os.ErrInvalid)

	rc.state, ud.state = rdmanl.QPStateReset, rdmanl.QPStateReset
	test.ErrorIs(t, "Connect on RC", connect(rc), errNoFile)
	test.ErrorIs(t, "Activate on UD", ud.Activate(1), errNoFile)
	test.ErrorIs(t, "Connect on UD", connect(ud), os.ErrInvalid)
	test.ErrorIs(t, "Activate on RC", rc.Activate(1), os.ErrInvalid)
	test.ErrorIs(t, "another QP's endpoint", rc.Connect(Endpoint{QPN: ud.qpn}, Endpoint{}), os.ErrInvalid)
}
