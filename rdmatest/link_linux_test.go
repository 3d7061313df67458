package rdmatest_test

import (
	"context"
	"math"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

func wantPorts(t *testing.T, want rdmanl.PortState, devices ...*rdmatest.Device) {
	t.Helper()
	for _, dev := range devices {
		test.Equal(t, "the port of "+dev.Name, rdmanl.PortState(portOf(t, dev).State), want)
	}
}

// retryForEver keeps a slow machine from using up the sender's retries.
func (c connection) retryForEver() {
	c.Helper()
	attr := test.Must(c.from.Query())(c)
	attr.Retry, attr.Timeout = 7, 14 // 67 ms
	c.reconnect(attr)
}

// reconnect gives a sender that has sent nothing yet new attributes.
func (c connection) reconnect(attr verbs.QPAttr) {
	c.Helper()
	for _, attr.State = range []rdmanl.QPState{rdmanl.QPStateReset, rdmanl.QPStateInit, rdmanl.QPStateRTR, rdmanl.QPStateRTS} {
		test.Check(c, c.from.Modify(attr))
	}
}

func TestLinkDownAndUp(t *testing.T) {
	t.Parallel()
	a, b, link := rdmatest.NewPair(t)
	c := connect(t, a, b)
	c.retryForEver()
	for name, change := range map[string]struct{ cut, mend func(rdmatest.TB) }{
		"Down":     {link.Down, link.Up},
		"PortDown": {b.PortDown, b.PortUp},
		"both": {
			func(tb rdmatest.TB) { a.PortDown(tb); link.Down(tb); link.Up(tb) },
			a.PortUp,
		},
	} {
		change.cut(t)
		wantPorts(t, rdmanl.PortStateDown, a, b)
		received, retries := counter(t, b, "rdma_recvs"), counter(t, a, "completer_retry_err")
		c.post(name)
		test.Eventually(t, "a retry", func() bool { return counter(t, a, "completer_retry_err") > retries })
		test.Equal(t, "the receives after "+name, counter(t, b, "rdma_recvs"), received)
		change.mend(t)
		wantPorts(t, rdmanl.PortStateActive, a, b)
		c.await(name)
	}

	// UC never sends again, so whatever arrives was kept on the way.
	uc := connection{t, newSide(t, a, rdmanl.QPTypeUC), newSide(t, b, rdmanl.QPTypeUC)}
	from, to := test.Must(uc.from.Endpoint())(t), test.Must(uc.to.Endpoint())(t)
	test.Check(t, uc.from.Connect(from, to), uc.to.Connect(to, from))
	test.Equal(t, "the arrivals of what was sent during a cut", uc.arrivalsBetween(func() { link.Down(t) }, func() { link.Up(t) }, 5), 0)
}

func TestSendOverADeadLinkFails(t *testing.T) {
	t.Parallel()
	fails := func(cut func(rdmatest.TB, *rdmatest.Link), want string) func(*testing.T) {
		return func(t *testing.T) {
			a, _, link := rdmatest.NewPair(t)
			cut(t, link)
			test.Contains(t, record(func(tb testing.TB) { a.Send(tb, 1, 1) }).fatal, want)
		}
	}
	together(t, map[string]func(*testing.T){
		"Send with the link down": fails(func(tb rdmatest.TB, l *rdmatest.Link) { l.Down(tb) }, "send 1 messages"),
		"Send with all lost":      fails(func(tb rdmatest.TB, l *rdmatest.Link) { l.SetLoss(tb, 1) }, verbs.StatusRetryExceeded.Error()),
		"a connected QP": func(t *testing.T) {
			a, b, link := rdmatest.NewPair(t)
			c := connect(t, a, b)
			link.Down(t)
			c.post("after")
			test.ErrorIs(t, "the send", test.ErrOf(c.from.SendCQ().Wait(deadline(t), 1)), verbs.StatusRetryExceeded)
		},
	})
}

func TestLinkDelayAndLoss(t *testing.T) {
	t.Parallel()
	a, b, link := rdmatest.NewPair(t)

	t.Run("delay", func(t *testing.T) {
		const delay = 600 * time.Millisecond // too slow for ARP
		link.SetDelay(t, delay)
		link.SetLoss(t, 0) // leaves the delay
		c, start := connect(t, a, b), time.Now()
		c.send("slowly")
		if took := time.Since(start); took < 2*delay {
			t.Errorf("a message and its acknowledgement took %v, with a delay of %v each way", took, delay)
		}
		link.SetDelay(t, time.Hour)
		link.SetDelay(t, 0)
		c.send("in less than an hour")
	})

	t.Run("loss", func(t *testing.T) {
		// UC never sends again, so the two counters show the fraction that is lost.
		for _, devs := range [][2]*rdmatest.Device{{a, b}, {b, a}} {
			c := connection{t, newSide(t, devs[0], rdmanl.QPTypeUC), newSide(t, devs[1], rdmanl.QPTypeUC)}
			from, to := test.Must(c.from.Endpoint())(t), test.Must(c.to.Endpoint())(t)
			link.SetLoss(t, 1)
			test.Check(t, c.from.Connect(from, to), c.to.Connect(to, from))
			test.Equal(t, "the arrivals with all lost", c.arrivals(link, 1, 20), 0)
			test.Equal(t, "the arrivals with none lost", c.arrivals(link, 0, 20), 20)
			if got := c.arrivals(link, 0.25, 120); got < 60 || got > 115 { // fails once in a billion runs
				t.Errorf("%d of 120 messages arrived, with a quarter lost", got)
			}
		}
		wantPorts(t, rdmanl.PortStateActive, a, b)
	})

	t.Run("RC recovers", func(t *testing.T) {
		c, retries := connect(t, a, b), counter(t, a, "completer_retry_err")
		c.retryForEver()
		link.SetLoss(t, 1)
		c.post("at last")
		test.Eventually(t, "a retry", func() bool { return counter(t, a, "completer_retry_err") > retries })
		link.SetLoss(t, 0)
		c.await("at last")
	})

	t.Run("bad arguments", func(t *testing.T) {
		test.Contains(t, record(func(tb testing.TB) { link.SetDelay(tb, -1) }).fatal, "negative")
		for _, loss := range []float64{-0.1, 50, math.NaN()} {
			test.Contains(t, record(func(tb testing.TB) { link.SetLoss(tb, loss) }).fatal, "from 0 to 1")
		}
		connect(t, a, b).send("still")
	})
}

// arrivals sends n UC messages while the link loses a fraction, and returns how many
// arrive.
func (c connection) arrivals(link *rdmatest.Link, loss float64, n int) int {
	c.Helper()
	return c.arrivalsBetween(func() { link.SetLoss(c, loss) }, func() { link.SetLoss(c, 0) }, n)
}

// arrivalsBetween sends n UC messages between a fault and its repair, and returns how
// many arrive. A last one, sent after the repair, shows that no more will.
func (c connection) arrivalsBetween(fault, repair func(), n int) (arrived int) {
	c.Helper()
	for test.Must(c.to.Stats())(c).Recv.Posted-test.Must(c.to.Stats())(c).Recv.Completed <= uint64(n) {
		test.Check(c, c.to.PostRecv(1))
	}
	fault()
	for range n {
		test.Check(c, c.from.PostSend(1), test.ErrOf(c.from.SendCQ().Wait(deadline(c), 1)))
	}
	repair()
	test.Check(c, c.from.Start().SendImm(1, 1).Unsignaled().Complete())
	for test.Must(c.to.RecvCQ().Wait(deadline(c), 1))(c).Imm == 0 {
		arrived++
	}
	return arrived
}

// Package verbs tests its locks with commands that only pretend to sleep. This is
// the kernel's own wait for a neighbour, which needs a netdev with ARP.
func TestVerbsGoOnWhileConnectWaitsForANeighbour(t *testing.T) {
	t.Parallel()
	a, _, _ := rdmatest.NewPair(t)
	s := newSide(t, a, rdmanl.QPTypeRC)
	local := test.Must(s.Endpoint())(t)
	nobody := verbs.Endpoint{Addr: netip.MustParseAddr("198.18.0.1"), QPN: 9} // no Device gets the address of lo's index

	ctx, stop := context.WithCancel(t.Context())
	var connecting sync.WaitGroup
	defer connecting.Wait()
	defer stop()
	connecting.Go(func() {
		for ctx.Err() == nil {
			if s.Connect(local, nobody) == nil {
				t.Error("connected to an address that nobody has")
			}
		}
	})
	// The QP is in INIT only during a Connect, and a reset would drop the receive.
	test.Eventually(t, "calls to pass during one Connect", func() bool {
		if s.PostRecv(1) != nil {
			return false
		}
		srq := test.Must(s.pd.CreateSRQ(verbs.SRQAttr{}))(t)
		test.Check(t, srq.PostRecv(1), test.ErrOf(s.SendCQ().Poll(make([]verbs.Completion, 1))))
		recv := test.Must(s.Stats())(t).Recv
		return recv.Posted > recv.Completed
	})
}
