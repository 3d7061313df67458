package verbs

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/rdmanl/rdmanl"
)

// An Endpoint is what a peer must know to connect to a QP. Exchange it by any
// means: it holds only plain values.
type Endpoint struct {
	Addr netip.Addr // a [GID] address of the QP's port
	QPN  uint32
	PSN  uint32 // the sequence number of its first packet
	MTU  int    // the largest MTU that it accepts; 0 leaves the choice to the other end
}

// Endpoint describes the QP for [QP.Connect], with a random PSN and the port's
// MTU. The address is the port's first IPv4 one, or else its first global IPv6
// one, or else a link-local one. Another of [Context.GIDs] can take its place.
func (qp *QP) Endpoint() (endpoint Endpoint, err error) {
	err = orZero(qp).withControl("describe QP", func() error {
		port, err := qp.ctx.queryPort()
		if err != nil {
			return err
		}
		gids, err := qp.ctx.gids()
		if err != nil {
			return err
		}
		if len(gids) == 0 {
			return errors.New("the port has no address")
		}
		endpoint = Endpoint{Addr: preferredAddr(gids), QPN: qp.qpn, PSN: rand.Uint32N(1 << 24), MTU: port.MTU}
		return nil
	})
	return endpoint, err
}

// preferredAddr returns the address that Endpoint uses. gids must not be empty.
func preferredAddr(gids []GID) netip.Addr {
	return slices.MinFunc(gids, func(a, b GID) int { return cmp.Compare(addrRank(a.Addr), addrRank(b.Addr)) }).Addr
}

func addrRank(addr netip.Addr) int {
	switch {
	case addr.IsLinkLocalUnicast():
		return 2
	case addr.Is6():
		return 1
	}
	return 0
}

// Connect takes an RC or UC QP from the reset state to ready-to-send. local is
// the [QP.Endpoint] that the peer was given, and remote is the peer's. No packet
// is exchanged: the peer must connect its own QP before either sends. If Connect
// fails, as it does after a second if nothing answers at the peer's address, a QP
// that was in the reset state is still in it.
//
// The peer gets every remote right, so only each region's own rights limit it. An
// RC send waits without limit for the peer to post a receive. If the peer does not
// answer, the send fails with [StatusRetryExceeded] after about eight seconds. For
// other settings, use [QP.Modify]. The package's documentation says what differs
// before Linux 6.1.
func (qp *QP) Connect(local, remote Endpoint) error {
	return orZero(qp).withModifyLock("connect QP", func() error {
		attr, err := qp.connectAttr(local, remote)
		if err != nil {
			return err
		}
		return qp.moveToRTS(attr)
	})
}

// connectAttr returns the attributes that Connect sets.
func (qp *QP) connectAttr(local, remote Endpoint) (QPAttr, error) {
	access := AccessRemoteWrite
	switch qp.config.Type {
	case rdmanl.QPTypeUD:
		return QPAttr{}, invalid("a UD QP has no connection: use Activate")
	case rdmanl.QPTypeRC:
		access |= AccessRemoteRead | AccessRemoteAtomic
		if qp.ctx.limits.Flush {
			access |= accessFlush
		}
	}
	if local.QPN != qp.qpn {
		return QPAttr{}, invalid("the local endpoint describes QP %d, not this QP %d", local.QPN, qp.qpn)
	}
	return QPAttr{
		Access:  access,
		Route:   Route{Src: local.Addr, Dst: remote.Addr},
		MTU:     min(cmp.Or(local.MTU, remote.MTU), cmp.Or(remote.MTU, local.MTU)),
		DestQPN: remote.QPN, RecvPSN: remote.PSN, SendPSN: local.PSN,
		MaxRdAtomic: 16, MaxDestRdAtomic: uint8(qp.ctx.limits.MaxRdAtomic),
		MinRNRTimer: 12, // 0.64 ms
		Timeout:     18, // 1.07 s, as a loaded or emulated machine can need
		Retry:       6,  // the highest finite count: rxe_completer takes 7 to mean no limit
		RNRRetry:    7,  // no limit
	}, nil
}

// Activate takes a UD QP from the reset state to ready-to-send. It then accepts
// the datagrams that carry qkey. A key with the top bit set can need CAP_NET_RAW.
func (qp *QP) Activate(qkey uint32) error {
	return orZero(qp).withModifyLock("activate QP", func() error {
		if qp.config.Type != rdmanl.QPTypeUD {
			return invalid("an %v QP needs a peer: use Connect", qp.config.Type)
		}
		return qp.moveToRTS(QPAttr{QKey: qkey})
	})
}

// moveToRTS takes the QP from RESET through INIT and RTR to RTS. If a transition
// fails, it resets the QP. The caller holds qp.modifyMu.
func (qp *QP) moveToRTS(attr QPAttr) error {
	if qp.state != rdmanl.QPStateReset {
		return invalid("the QP is not in the reset state")
	}
	for _, attr.State = range []rdmanl.QPState{rdmanl.QPStateInit, rdmanl.QPStateRTR, rdmanl.QPStateRTS} {
		if err := qp.modify(attr); err != nil {
			_ = qp.modify(QPAttr{State: rdmanl.QPStateReset}) // fails only if the device has gone
			return err
		}
	}
	return nil
}

// Pair makes two QPs and connects them to each other, as [QP.Connect] does.
// They are RC unless config says UC.
func (pd *PD) Pair(config QPConfig) (a, b *QP, err error) {
	var qps []*QP
	defer func() {
		if err != nil {
			for _, qp := range qps {
				qp.Close()
			}
		}
	}()
	var ends [2]Endpoint
	for i := range ends {
		qp, err := pd.CreateQP(config)
		if err != nil {
			return nil, nil, err
		}
		qps = append(qps, qp)
		if ends[i], err = qp.Endpoint(); err != nil {
			return nil, nil, err
		}
	}
	for i, qp := range qps {
		if err := qp.Connect(ends[i], ends[1-i]); err != nil {
			return nil, nil, err
		}
	}
	return qps[0], qps[1], nil
}
