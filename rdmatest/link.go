package rdmatest

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/rtnl"
)

// A Link joins the hosts of [NewPair]. At first it is up, and neither delays nor
// loses packets. Its settings are independent of each other. They apply in both
// directions, to RDMA and to IP, but not to traffic from a host to itself.
//
// The zero Link joins nothing, and its methods fail the test.
type Link struct {
	ends []*end // two

	mu    sync.Mutex // guards what follows, and each end's unplugged
	down  bool
	delay time.Duration
	loss  float64
}

// Down cuts the link, as pulling its cable would, and returns once both ports are
// down. An RC QP survives if the link is up again before the QP runs out of
// retries. With the settings of [verbs.QP.Connect], that takes about eight seconds.
func (l *Link) Down(tb TB) {
	tb.Helper()
	check(tb, l.change(func() error { l.down = true; return l.applyState() }))
}

// Up undoes [Link.Down], and returns once the link carries traffic. The ports stay
// down while [Device.PortDown] is in force on either device.
func (l *Link) Up(tb TB) {
	tb.Helper()
	check(tb, l.change(func() error { l.down = false; return l.applyState() }))
}

// SetDelay delays each packet from now on, so a round trip takes at least twice
// as long as delay. Zero removes the delay. SetDelay needs the module sch_netem, and
// skips the test without it.
func (l *Link) SetDelay(tb TB, delay time.Duration) {
	tb.Helper()
	if delay < 0 {
		tb.Fatalf("rdmatest: the delay %v is negative", delay)
	}
	skipOrCheck(tb, l.change(func() error { l.delay = delay; return l.onBothEnds((*end).setNetem) }))
}

// SetLoss makes the link lose a fraction of its packets at random, from 0 for none
// to 1 for all. The ports stay active. It needs the module sch_netem, and skips the
// test without it.
func (l *Link) SetLoss(tb TB, fraction float64) {
	tb.Helper()
	if valid := fraction >= 0 && fraction <= 1; !valid { // NaN is not valid either
		tb.Fatalf("rdmatest: the loss %v is not a fraction from 0 to 1", fraction)
	}
	skipOrCheck(tb, l.change(func() error { l.loss = fraction; return l.onBothEnds((*end).setNetem) }))
}

func (l *Link) peerOf(d *Device) *Device {
	if l.ends[0].Device == d {
		return l.ends[1].Device
	}
	return l.ends[0].Device
}

// plug connects or disconnects d's end of the link.
func (l *Link) plug(d *Device, in bool) error {
	return l.change(func() error {
		for _, e := range l.ends {
			if e.Device == d {
				e.unplugged = !in
			}
		}
		return l.applyState()
	})
}

// change runs f with l.mu held, if the link exists.
func (l *Link) change(f func() error) error {
	if l == nil || l.ends == nil {
		return errors.New("the Link is not from NewPair")
	}
	if l.ends[0].set.ended.Err() != nil {
		return errEnded
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return f()
}

// onBothEnds runs each step on both ends before it starts the next step. It stops at
// the first error.
func (l *Link) onBothEnds(steps ...func(*end) error) error {
	for _, step := range steps {
		for _, e := range l.ends {
			if err := step(e); err != nil {
				return err
			}
		}
	}
	return nil
}

// applyState takes the veth up or down, and waits for the ports to follow.
func (l *Link) applyState() error {
	if l.isCut() {
		return l.onBothEnds((*end).closePaths, (*end).setVeth, func(e *end) error { return e.awaitState(rdmanl.PortStateDown) })
	}
	return l.onBothEnds((*end).setVeth, (*end).openPaths)
}

func (l *Link) isCut() bool { return l.down || l.ends[0].unplugged || l.ends[1].unplugged }

func (e *end) setVeth() error { return e.veth.route.SetUp(e.veth.index, !e.link.isCut()) }

// A path is a netdev from which one end sends to the other, and the MAC address that
// it sends to.
//
// The address is set by hand, and no netdev of a pair answers ARP. The kernel waits
// only a second for an answer, so connecting a QP would fail at random on a link that
// loses packets, and always on a slow one.
type path struct {
	netdev
	to net.HardwareAddr
}

func (e *end) addPath(from netdev, to net.HardwareAddr) error {
	e.paths = append(e.paths, path{from, to})
	return from.route.IgnoreARP(from.index)
}

// openPaths returns once this end can send to the other.
func (e *end) openPaths() error {
	for _, p := range e.paths {
		if err := pollUntil(e.Netdev+" to get its carrier", waitLimit, func() (bool, error) { return p.route.IsRunning(p.index) }); err != nil {
			return err
		}
		if err := p.route.SetNeighbor(p.index, e.peer.Addr, p.to); err != nil {
			return err
		}
	}
	return errors.Join(e.divert(false), e.awaitState(rdmanl.PortStateActive))
}

// closePaths makes the packets of this end disappear without an error. Otherwise a
// netdev with no carrier would refuse them, and rxe_requester would fail their QP at
// once, even QP 1, on which the connection manager depends.
//
// It also deletes the host's neighbour entry, so that ARP fails as on a real cut link.
func (e *end) closePaths() error {
	return errors.Join(e.divert(true), ignoreGone(e.host.route.DeleteNeighbor(e.NetdevIndex, e.peer.Addr)))
}

// rxeTable is a host's routing table for the packets of rxe, which asks for its netdev
// in every lookup. The host's other packets must not go to lo, where they would reach
// its own sockets.
const rxeTable rtnl.Table = 100

// divert makes rxe's packets go to lo, or to the link again if !toLoopback. rxe drops
// what comes in by lo, so this is how a cut link loses them.
//
// They must not wait for ARP instead. They would arrive after a short cut, and a longer
// one would end the QP's rdma_cm connection, through cma_netevent_callback. Also, Linux
// 5.10 frees a QP's PD and CQs even while a packet holds the QP, and rxe_qp_do_cleanup
// then crashes the kernel.
func (e *end) divert(toLoopback bool) error {
	if e.diverted == toLoopback {
		return nil
	}
	route, table := e.host.route, rxeTable
	if e.detoured {
		route, table = e.veth.route, rtnl.LocalTable
	}
	change := route.DeleteLocalRoute
	if toLoopback {
		change = route.AddLocalRoute
	}
	if err := change(table, e.NetdevIndex, e.peer.Addr); err != nil {
		return err
	}
	e.diverted = toLoopback
	return nil
}

func (e *end) setNetem() error {
	err := e.veth.route.SetNetem(e.veth.index, e.link.delay, e.link.loss)
	if errors.Is(err, os.ErrNotExist) {
		return &unavailableError{reason: "this kernel cannot delay or lose packets", module: "sch_netem", cause: err}
	}
	return err
}
