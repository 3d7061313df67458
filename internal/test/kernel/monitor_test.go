//go:build integration && linux

package kernel

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// hasEvents reports whether the kernel should send events, and otherwise checks
// that Monitor says it does not.
func hasEvents(t *testing.T) bool {
	t.Helper()
	guest.Require(t)
	if guest.KernelAtLeast(6, 12) {
		return true
	}
	refused(t, (*rdmanl.Conn).Monitor, nil, errors.ErrUnsupported, "sends no RDMA events")
	return false
}

func monitor(t *testing.T, c *rdmanl.Conn) *rdmanl.Monitor {
	t.Helper()
	m, err := c.Monitor()
	test.Check(t, err)
	t.Cleanup(func() { test.Check(t, m.Close()) })
	test.Check(t, m.SetDeadline(time.Now().Add(test.WaitLimit)))
	return m
}

func TestEvents(t *testing.T) {
	if hasEvents(t) {
		testEvents(t, "rxe")
	}
}

func testEvents(t *testing.T, linkType string) {
	c := guest.OpenConn(t)
	netdev, netdevIndex := newNetdev(t)
	var index uint32
	got := watch(t, 2, func() {
		test.Check(t, c.NewLink(rdmanl.NewLinkReq{DevName: "first", LinkType: linkType, NdevName: netdev}))
		index = fetch(t, (*rdmanl.Conn).DeviceByName, "first").Index
	})
	test.Equal(t, "the events of a new device", got, []rdmanl.Event{
		{Type: rdmanl.EventRegister, DevIndex: index, DevName: "first"},
		{Type: rdmanl.EventNetdevAttach, DevIndex: index, DevName: "first", Port: 1, NdevIndex: netdevIndex, NdevName: netdev},
	})

	want := []rdmanl.Event{
		{Type: rdmanl.EventRename, DevIndex: index, DevName: "second"},
		{Type: rdmanl.EventNetdevRename, NdevIndex: netdevIndex, NdevName: "renamed"},
		{Type: rdmanl.EventUnregister, DevIndex: index, DevName: "second"},
	}
	if !guest.KernelAtLeast(7, 3) {
		want = want[2:]
	}
	got = watch(t, len(want), func() {
		test.Check(t, c.Rename(rdmanl.RenameReq{DevIndex: index, DevName: "second"}))
		test.Check(t, routes(t).Rename(netdevIndex, "renamed"))
		test.Check(t, c.DelLink(rdmanl.DelLinkReq{DevIndex: index}))
	})
	test.Equal(t, "the later events", got, want)
}

func TestMonitorWakes(t *testing.T) {
	if !hasEvents(t) {
		return
	}
	noLeaks := leakCheck(t)
	var inKernel atomic.Int32
	c := meddler{inKernel: &inKernel}.open(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, tt := range []struct {
		wake func(*rdmanl.Monitor) error
		want error
	}{
		{func(m *rdmanl.Monitor) error { return m.SetDeadline(time.Now()) }, os.ErrDeadlineExceeded},
		{(*rdmanl.Monitor).Close, os.ErrClosed},
		{func(*rdmanl.Monitor) error { cancel(); return nil }, context.Canceled},
	} {
		m := monitor(t, c.WithContext(ctx))
		test.Check(t, m.SetDeadline(time.Time{}))
		wait := func() error { _, err := m.Receive(); return err }
		first, second := inBackground(wait), inBackground(wait)
		test.Eventually(t, "Receive to wait", func() bool { return inKernel.Load() == 1 })
		test.Check(t, tt.wake(m))
		conntest.WantError(t, receive(t, "Receive", first), tt.want, "receive event")
		conntest.WantError(t, receive(t, "the other Receive", second), tt.want, "receive event")
		conntest.WantError(t, wait(), tt.want, "receive event")
		if !errors.Is(tt.want, context.Canceled) { // That one needs no Close.
			test.Check(t, m.Close())
			conntest.WantError(t, m.SetDeadline(time.Time{}), os.ErrClosed, "closed")
		}
	}
	test.Check(t, c.Close())
	noLeaks()
}

func TestMonitorOutlivesConn(t *testing.T) {
	if !hasEvents(t) {
		return
	}
	var m *rdmanl.Monitor
	withoutPrivilege(t, func() {
		c := guest.OpenConn(t)
		m = monitor(t, c)
		test.Check(t, c.Close())
	})
	test.Check(t, m.SetDeadline(time.Now()))
	_, err := m.Receive()
	conntest.WantError(t, err, os.ErrDeadlineExceeded, "receive event")

	test.Check(t, m.SetDeadline(time.Now().Add(test.WaitLimit)))
	dev := rdmatest.New(t)
	e, err := m.Receive()
	test.Check(t, err)
	test.Equal(t, "the event", e, rdmanl.Event{Type: rdmanl.EventRegister, DevIndex: dev.Index, DevName: dev.Name})
}

func TestMonitorOverflow(t *testing.T) {
	if !hasEvents(t) {
		return
	}
	// The smallest queue that the kernel allows holds about three events.
	m := monitor(t, meddler{monitorBuffer: 1}.open(t))
	const devices = 4
	rdmatest.NewDevices(t, rdmatest.RXE, devices)
	queued, err := conntest.ReceiveEvents(m, 2*devices)
	conntest.WantError(t, err, rdmanl.ErrEventsLost, "list the devices again")
	if len(queued) == 0 {
		t.Error("the loss was reported ahead of the events in the queue")
	}

	dev := rdmatest.New(t)
	e, err := m.Receive()
	test.Check(t, err)
	test.Equal(t, "the next event", e, rdmanl.Event{Type: rdmanl.EventRegister, DevIndex: dev.Index, DevName: dev.Name})
}

func TestMonitorHoldsBurst(t *testing.T) {
	if !hasEvents(t) {
		return
	}
	c := guest.OpenConn(t)
	m := monitor(t, c)
	devices := test.Scale(2, 256)
	events := 3 * devices
	t.Run("come and go", func(t *testing.T) {
		dev := rdmatest.NewDevices(t, rdmatest.RXE, devices)[0]
		// Renames are a cheap way to reach the count of 256 devices.
		for ; guest.KernelAtLeast(7, 3) && events < 3*256; events++ {
			test.Check(t, c.Rename(rdmanl.RenameReq{DevIndex: dev.Index, DevName: fmt.Sprint("burst", events)}))
		}
	})
	got, err := conntest.ReceiveEvents(m, events)
	test.Check(t, err)
	test.Equal(t, "the last event", got[events-1].Type, rdmanl.EventUnregister)
}
