//go:build integration && linux

package kernel

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/wire"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// A knownDevice is a device whose answers are known in advance.
type knownDevice struct {
	dev *rdmatest.Device
	qps []uint32 // ascending
}

func newKnownDevice(t *testing.T) knownDevice {
	dev := rdmatest.New(t)
	// Enough for a dump of three messages.
	return knownDevice{dev, append([]uint32{1}, dev.Hold(t, rdmatest.QPs, 500).IDs...)}
}

var errWrong = errors.New("wrong answer")

// calls return errWrong for any answer but the right one.
func (known knownDevice) calls() []func(*rdmanl.Conn) error {
	d := known.dev.Index
	outcome := func(right bool, got any, err error) error {
		if err == nil && !right {
			return fmt.Errorf("%w: %v", errWrong, got)
		}
		return err
	}
	list := func(l conntest.Lister) func(*rdmanl.Conn) error {
		return func(c *rdmanl.Conn) error {
			ids, err := l(c, d)
			return outcome(slices.Equal(slices.Sorted(slices.Values(ids)), known.qps), ids, err)
		}
	}
	return []func(*rdmanl.Conn) error{
		list(conntest.ListQPs((*rdmanl.Conn).QPs)),
		list(conntest.ListQPs(conntest.Collected((*rdmanl.Conn).QPsSeq))),
		func(c *rdmanl.Conn) error {
			all, err := c.Devices()
			return outcome(slices.ContainsFunc(all, func(dev rdmanl.Device) bool { return dev.Name == known.dev.Name }), all, err)
		},
		func(c *rdmanl.Conn) error {
			ports, err := c.Ports(rdmanl.PortReq{DevIndex: d})
			return outcome(len(ports) == 1 && ports[0].NdevName == known.dev.Netdev, ports, err)
		},
		func(c *rdmanl.Conn) error {
			qp, err := c.QP(rdmanl.QPReq{DevIndex: d, PortIndex: 1, LQPN: 1})
			if errors.Is(err, errors.ErrUnsupported) && !guest.KernelAtLeast(5, 11) {
				return nil
			}
			return outcome(qp.KernName == "ib_core", qp, err)
		},
		func(c *rdmanl.Conn) error {
			counters, err := c.Counters(rdmanl.CountersReq{DevIndex: d, PortIndex: 1})
			return outcome(len(counters) > 0 && counters[0].Name == "sent_pkts", counters, err)
		},
		func(c *rdmanl.Conn) error {
			config, err := c.CounterMode(rdmanl.CounterModeReq{DevIndex: d, PortIndex: 1})
			return outcome(config == rdmanl.CounterConfig{}, config, err)
		},
		func(c *rdmanl.Conn) error { return c.SetDim(rdmanl.SetDimReq{DevIndex: d}) },
		func(c *rdmanl.Conn) error {
			_, err := c.Port(rdmanl.PortReq{DevIndex: d, PortIndex: 2})
			if errors.Is(err, os.ErrNotExist) {
				return nil
			}
			return outcome(false, "port 2 exists", err)
		},
	}
}

func (known knownDevice) verify(t *testing.T, c *rdmanl.Conn) {
	t.Helper()
	for _, call := range known.calls() {
		test.Check(t, call(c))
	}
}

func TestFaultConcurrency(t *testing.T) {
	known := newKnownDevice(t)
	netdev, _ := newNetdev(t)
	noLeaks := leakCheck(t)
	c := guest.OpenConn(t)
	calls := known.calls()
	var stops []func()
	for g := range 32 {
		n := g
		stops = append(stops, repeat(t, func() {
			n++
			if err := errors.Join(calls[n%len(calls)](c), readDevices(c)); err != nil {
				t.Error(err)
			}
			time.Sleep(20 * time.Millisecond) // Leave some of two CPUs to the changes.
		}))
	}
	for range test.Scale(2, 100) {
		test.Check(t, c.NewLink(rdmanl.NewLinkReq{DevName: "fleeting", LinkType: "rxe", NdevName: netdev}))
		index := test.Must(c.DeviceByName("fleeting"))(t).Index
		test.Check(t, c.Rename(rdmanl.RenameReq{DevIndex: index, DevName: "fleeting2"}))
		test.Check(t, c.DelLink(rdmanl.DelLinkReq{DevIndex: index}))
	}
	for _, stop := range stops {
		stop()
	}
	test.Check(t, c.Close())
	noLeaks()
}

// readDevices reads every device, of which any may have just gone.
func readDevices(c *rdmanl.Conn) error {
	all, err := c.Devices()
	for _, dev := range all {
		ports, portsErr := c.Ports(rdmanl.PortReq{DevIndex: dev.Index})
		if portsErr == nil && (len(ports) != 1 || ports[0].DevIndex != dev.Index) {
			portsErr = fmt.Errorf("%w: %+v", errWrong, ports)
		}
		_, countersErr := c.Counters(rdmanl.CountersReq{DevIndex: dev.Index, PortIndex: 1})
		_, cqsErr := c.CQs(rdmanl.CQReq{DevIndex: dev.Index})
		for _, e := range []error{portsErr, countersErr, cqsErr} {
			if !errors.Is(e, os.ErrNotExist) {
				err = errors.Join(err, e)
			}
		}
	}
	return err
}

func TestFaultCancellations(t *testing.T) {
	known := newKnownDevice(t)
	noLeaks := leakCheck(t)
	// Half are cancelled as a chosen datagram arrives, and half by a timer.
	var countdown atomic.Int32
	var cancelNow atomic.Pointer[context.CancelFunc]
	c := meddler{afterReceive: func([]byte) {
		if countdown.Add(-1) == 0 {
			(*cancelNow.Load())()
		}
	}}.open(t)
	calls, random := known.calls(), rand.New(rand.NewPCG(1, 2))
	for cancelled, want := 0, test.Scale(100, 10_000); cancelled < want; {
		timeout := test.WaitLimit
		if random.IntN(2) == 0 {
			timeout = time.Duration(random.IntN(3000)) * time.Microsecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		cancelNow.Store(&cancel)
		if timeout == test.WaitLimit {
			countdown.Store(1 + random.Int32N(4))
		}
		err := calls[random.IntN(len(calls))](c.WithContext(ctx))
		countdown.Store(0)
		if err != nil {
			cancelled++
			if ctx.Err() == nil {
				t.Fatal(err)
			}
			conntest.WantError(t, err, ctx.Err(), "context")
		}
		cancel()
		test.Check(t, calls[random.IntN(len(calls))](c))
	}
	test.Check(t, c.Close())
	noLeaks()
}

func TestFaultClose(t *testing.T) {
	known := newKnownDevice(t)
	noLeaks := leakCheck(t)
	random := rand.New(rand.NewPCG(3, 4))
	for round := range test.Scale(10, 500) {
		c := guest.OpenConn(t)
		view := c
		if round%2 == 0 {
			view = c.WithContext(t.Context())
		}
		var wg sync.WaitGroup
		for _, call := range known.calls() {
			wg.Go(func() {
				var err error
				for err == nil {
					err = call(view)
				}
				conntest.WantError(t, err, os.ErrClosed, "already closed")
			})
		}
		time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond)
		test.Check(t, c.Close())
		wg.Wait()
	}
	noLeaks()
}

func TestFaultAbandonedLoops(t *testing.T) {
	known := newKnownDevice(t)
	c, req := guest.OpenConn(t), rdmanl.QPReq{DevIndex: known.dev.Index}
	noLeaks := leakCheck(t)
	for _, err := range c.QPsSeq(req) {
		test.Check(t, err)
		break
	}
	known.verify(t, c)
	func() {
		defer func() { _ = recover() }()
		for _, err := range c.QPsSeq(req) {
			test.Check(t, err)
			panic("in the loop")
		}
	}()
	known.verify(t, c)
	noLeaks() // A sequential caller has one socket.

	var outer []uint32
	for qp, err := range c.QPsSeq(req) {
		test.Check(t, err)
		if outer = append(outer, qp.QPN); len(outer)%200 == 1 {
			known.verify(t, c)
		}
	}
	test.Equal(t, "a loop that calls the Conn", slices.Sorted(slices.Values(outer)), known.qps)
}

func TestFaultBlockedDelLink(t *testing.T) {
	if guest.KernelAtLeast(7, 3) {
		// Here rxe lets go of its users. siw still blocks, in a test of its own.
		dev := rdmatest.New(t)
		dev.Open(t)
		test.Check(t, guest.OpenConn(t).DelLink(rdmanl.DelLinkReq{DevIndex: dev.Index}))
		return
	}
	testBlockedDelLink(t, rdmatest.RXE)
}

func testBlockedDelLink(t *testing.T, driver rdmatest.Driver) {
	known := newKnownDevice(t)
	devs := rdmatest.NewDevices(t, driver, 2)
	noLeaks := leakCheck(t)
	var inKernel atomic.Int32
	c := meddler{inKernel: &inKernel}.open(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for i, tt := range []struct {
		conn *rdmanl.Conn
		wake func() error
		want error
	}{
		{c.WithContext(ctx), func() error { cancel(); return nil }, context.Canceled},
		{c, c.Close, os.ErrClosed},
	} {
		node, err := c.Chardev(rdmanl.ChardevReq{DevIndex: &devs[i].Index, ChardevType: "uverbs"})
		test.Check(t, err)
		user := openFile(t, "/dev/infiniband/"+node.Name)
		deleted := inBackground(func() error { return tt.conn.DelLink(rdmanl.DelLinkReq{DevIndex: devs[i].Index}) })
		test.Eventually(t, "DelLink to block", func() bool {
			_, err := os.Stat("/dev/infiniband/" + node.Name)
			return errors.Is(err, os.ErrNotExist)
		})
		known.verify(t, c)
		test.Check(t, tt.wake())
		conntest.WantError(t, receive(t, "DelLink", deleted), tt.want, "delete link")
		if inKernel.Load() != 1 {
			t.Error("the request was not blocked in the kernel, so this test proves nothing")
		}
		if i == 0 {
			known.verify(t, c)
		}
		test.Check(t, user.Close())
		test.Eventually(t, "the kernel to finish", func() bool { return inKernel.Load() == 0 })
	}
	noLeaks()
}

func TestFaultDescriptorLimit(t *testing.T) {
	known := newKnownDevice(t)
	guest.Require(t)
	noLeaks := leakCheck(t)
	c, req := guest.OpenConn(t), rdmanl.QPReq{DevIndex: known.dev.Index}

	var limit syscall.Rlimit
	test.Check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	test.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 0, Max: limit.Max}))
	restore := func() { test.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }
	defer restore()

	const words = "too many open files (raise the limit"
	_, err := rdmanl.Open(nil)
	conntest.WantError(t, err, syscall.EMFILE, words)
	if guest.KernelAtLeast(6, 12) {
		_, err = c.Monitor()
		conntest.WantError(t, err, syscall.EMFILE, words)
	}
	for _, err := range c.QPsSeq(req) {
		test.Check(t, err)
		_, err = c.Sys()
		conntest.WantError(t, err, syscall.EMFILE, words)
		break
	}
	known.verify(t, c)

	restore()
	test.Check(t, c.Close())
	noLeaks()
}

// The forged reply here is built by hand.
func TestRepliesComeFromTheKernel(t *testing.T) {
	guest.Require(t)
	c := guest.OpenConn(t)
	other, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_RDMA)
	test.Check(t, err)
	defer unix.Close(other)
	// The first socket of a process gets its PID as its address.
	forged := wire.JoinMessages(wire.Message{Type: wire.TypeError, Seq: 1, Payload: wire.ErrorCode(syscall.EIO)})
	test.Check(t, unix.Sendto(other, forged, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Pid: uint32(os.Getpid())}))
	_, err = c.Sys()
	test.Check(t, err)
}
