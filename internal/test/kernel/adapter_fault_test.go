//go:build integration && adapter && linux

package kernel

import (
	"context"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
)

func TestAdapterFailingPort(t *testing.T) {
	dev := adaptertest.New(t)
	for failing := uint32(1); failing <= 2; failing++ {
		end := dev.Inject(t, adaptertest.FailQueryPort, failing)
		req := rdmanl.PortReq{DevIndex: dev.Index, PortIndex: failing}
		ports, err := attempt(t, (*rdmanl.Conn).Ports, req)
		conntest.WantError(t, err, rdmanl.ErrIncomplete, "cannot report port")
		test.Equal(t, "the errno", conntest.Describe(t, err).Errno, adaptertest.Errno)
		test.Equal[any](t, "the other port", ports, []rdmanl.Port{adapterPort(dev, 3-failing)})
		refused(t, (*rdmanl.Conn).Port, req, adaptertest.Errno, adaptertest.Errno.Error())
		end()
	}
}

func TestAdapterFailingCounters(t *testing.T) {
	dev := adaptertest.New(t)
	end := dev.Inject(t, adaptertest.FailGetStats, 2)
	refused(t, (*rdmanl.Conn).Counters, rdmanl.CountersReq{DevIndex: dev.Index, PortIndex: 2}, syscall.EINVAL, "the driver failed to read its counters")
	adapterWantEnabled(t, dev, 1)
	end()
	adapterWantEnabled(t, dev, 2)
}

func TestAdapterFailingEnable(t *testing.T) {
	dev := adaptertest.New(t)
	do(t, (*rdmanl.Conn).EnableCounters, adapterEnable(dev, 1, adapterOptA))
	// The kernel has turned the first off and the second on when the third fails.
	dev.Inject(t, adaptertest.FailModifyStat, adapterOptC)
	refused(t, (*rdmanl.Conn).EnableCounters, adapterEnable(dev, 1, adapterOptB, adapterOptC), adaptertest.Errno, adaptertest.Errno.Error())
	adapterWantEnabled(t, dev, 1, adapterOptA)
}

func TestAdapterFailingQP(t *testing.T) {
	dev, c := adaptertest.New(t), guest.OpenConn(t)
	onPort := func(port uint32) rdmanl.QPReq {
		return rdmanl.QPReq{DevIndex: dev.Index, PortIndex: port, LQPN: adapterUD}
	}
	wantIncomplete := func(err error) {
		t.Helper()
		conntest.WantError(t, err, rdmanl.ErrIncomplete, "cannot report one of the QPs")
		test.ErrorIs(t, "the driver's errno", err, adaptertest.Errno)
	}
	dev.Inject(t, adaptertest.FailQueryQP, adapterUD)
	refused(t, (*rdmanl.Conn).QP, onPort(2), adaptertest.Errno, "get QP 259")
	wantIncomplete(test.ErrOf(attempt(t, (*rdmanl.Conn).QPs, onPort(0))))
	wantIncomplete(test.ErrOf(attempt(t, (*rdmanl.Conn).QPs, onPort(2))))
	adapterWantQPs(t, "the other port's QPs", fetch(t, (*rdmanl.Conn).QPs, onPort(1)), adapterOnPort(adapterQPs(false), 1))

	// Now the failure follows good messages, and the ports' QPs alternate.
	const first, each, failing = 0x1000, 600, 0x1000 + 901
	dev.AddQPs(t, adaptertest.QPs{First: first, Count: each, Stride: 2, Port: 1})
	dev.AddQPs(t, adaptertest.QPs{First: first + 1, Count: each, Stride: 2, Port: 2})
	end := dev.Inject(t, adaptertest.FailQueryQP, failing)
	var found [][]uint32
	for _, list := range []conntest.Lister{conntest.ListQPs((*rdmanl.Conn).QPs), conntest.ListQPs(conntest.Collected((*rdmanl.Conn).QPsSeq))} {
		qpns, err := list(guest.OpenConn(t), dev.Index)
		wantIncomplete(err)
		found = append(found, qpns)
	}
	if len(found[0]) < each || !slices.Equal(found[0], found[1]) {
		t.Errorf("the list and the iterator found %d and %d QPs before the failure", len(found[0]), len(found[1]))
	}
	other := test.Must(c.QPs(onPort(1)))(t)
	end()
	test.Equal(t, "the other port's QPs", other, test.Must(c.QPs(onPort(1)))(t))
	test.Equal(t, "QPs afterwards", len(test.Must(c.QPs(onPort(2)))(t)), each+len(adapterOnPort(adapterQPs(false), 2)))
}

func TestAdapterFailingQPBesideAnEmptyPort(t *testing.T) {
	dev := adaptertest.New(t)
	for _, qp := range adapterOnPort(adapterQPs(false), 1) {
		key := qp.QPN
		if key <= 1 {
			key |= qp.Port << 24
		}
		dev.DeleteQPs(t, adaptertest.QPs{First: key, Count: 1})
	}
	dev.Inject(t, adaptertest.FailQueryQP, adapterUD)
	test.Equal(t, "the QPs", fetch(t, (*rdmanl.Conn).QPs, rdmanl.QPReq{DevIndex: dev.Index, PortIndex: 1}), nil)
}

// adapterStuckCall starts to read port 1's counters, and returns once the driver
// holds that call. release lets it go on.
func adapterStuckCall(t *testing.T, dev *adaptertest.Device, c *rdmanl.Conn) (result <-chan error, release func()) {
	t.Helper()
	end := dev.Inject(t, adaptertest.BlockGetStats, 1)
	result = inBackground(func() error {
		_, err := c.Counters(rdmanl.CountersReq{DevIndex: dev.Index, PortIndex: 1})
		return err
	})
	test.Eventually(t, "the call to block", func() bool { return adaptertest.Blocked(t) == 1 })
	return result, func() {
		t.Helper()
		test.Equal(t, "calls still in the driver", adaptertest.Blocked(t), 1)
		end()
		test.Eventually(t, "the driver to return", func() bool { return adaptertest.Blocked(t) == 0 })
	}
}

func adapterWantCounters(t *testing.T, dev *adaptertest.Device, c *rdmanl.Conn, port uint32) {
	t.Helper()
	counters, err := c.Counters(rdmanl.CountersReq{DevIndex: dev.Index, PortIndex: port})
	test.Check(t, err)
	test.Equal(t, "the counters", counters, adapterPortValues(port))
}

func TestAdapterBlockedCall(t *testing.T) {
	dev := adaptertest.New(t)

	t.Run("cancelled", func(t *testing.T) {
		c := guest.OpenConn(t)
		ctx, cancel := context.WithCancel(t.Context())
		result, release := adapterStuckCall(t, dev, c.WithContext(ctx))
		adapterWantCounters(t, dev, c, 2)
		cancel()
		conntest.WantError(t, receive(t, "the cancelled call", result), context.Canceled, "get counters")
		adapterWantCounters(t, dev, c, 2)
		release()
		// The late answer, which is about port 1, must reach no other call.
		for range 20 {
			adapterWantCounters(t, dev, c, 2)
		}
		adapterWantCounters(t, dev, c, 1)
	})

	t.Run("expired", func(t *testing.T) {
		c := guest.OpenConn(t)
		first, release := adapterStuckCall(t, dev, c)
		// This one waits behind the first, for the kernel's lock on the counters.
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := c.WithContext(ctx).Counters(rdmanl.CountersReq{DevIndex: dev.Index, PortIndex: 1})
		conntest.WantError(t, err, context.DeadlineExceeded, "get counters")
		adapterWantCounters(t, dev, c, 2)
		release()
		test.Check(t, receive(t, "the call with no deadline", first))
		adapterWantCounters(t, dev, c, 1)
	})

	t.Run("closed", func(t *testing.T) {
		noLeaks := leakCheck(t)
		c := guest.OpenConn(t)
		result, release := adapterStuckCall(t, dev, c.WithContext(t.Context()))
		test.Check(t, c.Close())
		conntest.WantError(t, receive(t, "the call on a closed Conn", result), os.ErrClosed, "already closed")
		release()
		noLeaks()
	})

	t.Run("closed without a context", func(t *testing.T) {
		noLeaks := leakCheck(t)
		c := guest.OpenConn(t)
		result, release := adapterStuckCall(t, dev, c)
		test.Check(t, c.Close())
		release()
		// The caller's own thread was in the driver, out of Close's reach.
		conntest.WantError(t, receive(t, "the call on a closed Conn", result), os.ErrClosed, "already closed")
		noLeaks()
	})
}
