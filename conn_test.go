package rdmanl_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/fixture"
	"github.com/rdmanl/rdmanl/internal/wire"
)

func TestOpen(t *testing.T) {
	c, err := rdmanl.Open(nil)
	if err != nil {
		conntest.WantError(t, err, errors.ErrUnsupported, "RDMA")
		return
	}
	_, err = c.Devices()
	test.Check(t, errors.Join(err, c.Close()))
}

func TestOpenWithBadNetNS(t *testing.T) {
	_, err := rdmanl.Open(&rdmanl.Config{NetNS: -1})
	if runtime.GOOS == "linux" {
		conntest.WantError(t, err, os.ErrInvalid, "not an open network namespace")
	} else {
		conntest.WantError(t, err, errors.ErrUnsupported, "needs Linux")
	}
}

// failingDialer cannot dial.
type failingDialer struct {
	*fixture.Player
	err error
}

func (h failingDialer) Dial() (nlsock.Transport, error) { return nil, h.err }

func TestDialErrors(t *testing.T) {
	for _, tt := range []struct {
		dial, want error
		words      string
	}{
		{os.NewSyscallError("socket", syscall.EPROTONOSUPPORT), errors.ErrUnsupported, "load the ib_core module"},
		{os.NewSyscallError("socket", syscall.EMFILE), syscall.EMFILE, "raise the limit"},
		{&nlsock.NamespaceError{Entering: true, Err: syscall.EPERM}, os.ErrPermission, "CAP_SYS_ADMIN"},
	} {
		_, err := hook.OpenConn(failingDialer{err: tt.dial})
		conntest.WantError(t, err, tt.want, tt.words)
		var errno syscall.Errno
		if !errors.As(err, &errno) || !errors.Is(tt.dial, errno) {
			t.Errorf("errors.As found the errno %d in %q", errno, err)
		}
	}
}

// TestInterruptedConn calls every method on a Conn that must send nothing.
func TestInterruptedConn(t *testing.T) {
	player := fixture.Play(nil)
	closed := conntest.Open(t, player)
	test.Check(t, closed.WithContext(t.Context()).Close())
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	expired, cancel := context.WithDeadline(t.Context(), time.Time{})
	defer cancel()
	for c, want := range map[*rdmanl.Conn]error{
		closed:                  os.ErrClosed,
		new(rdmanl.Conn):        os.ErrClosed,
		closed.WithContext(nil): os.ErrClosed, //nolint:staticcheck // A nil context is allowed.
		conntest.Open(t, player).WithContext(cancelled): context.Canceled,
		conntest.Open(t, player).WithContext(expired):   context.DeadlineExceeded,
	} {
		for _, m := range conntest.Methods() {
			if m.Name != "Close" && m.Name != "WithContext" {
				_, err := conntest.Invoke(c, m.Name, m.NewRequest(0, 1, 3))
				conntest.WantError(t, err, want, "rdmanl: ")
			}
		}
		test.Check(t, c.Close())
	}
	test.Check(t, player.Err())
}

func TestZeroMonitor(t *testing.T) {
	var m rdmanl.Monitor
	_, err := m.Receive()
	conntest.WantError(t, err, os.ErrClosed, "receive event")
	conntest.WantError(t, m.SetDeadline(time.Time{}), os.ErrClosed, "set deadline")
	test.Check(t, m.Close())
}

func TestRefusedBeforeSending(t *testing.T) {
	player := fixture.Play(nil)
	c := conntest.Open(t, player)
	link := func(name, linkType, netdev string) error {
		return c.NewLink(rdmanl.NewLinkReq{DevName: name, LinkType: linkType, NdevName: netdev})
	}
	for _, tt := range []struct {
		send      func(name string) error
		max       int
		forbidden []string
	}{
		{func(s string) error { return c.Rename(rdmanl.RenameReq{DevName: s}) }, 63, []string{"", "a/b", ".", ".."}},
		{func(s string) error { return c.SetNetNS(rdmanl.SetNetNSReq{DevName: s}) }, 63, []string{"a/b", ".."}},
		{func(s string) error { return link(s, "rxe", "lo") }, 63, []string{"", "a/b", "rxe%d", "."}},
		{func(s string) error { return link("rxe0", s, "lo") }, 15, []string{""}},
		{func(s string) error { return link("rxe0", "rxe", s) }, 15, []string{""}},
		{func(s string) error { return c.NewDev(rdmanl.NewDevReq{DevName: s, DevType: 1}) }, 15, []string{"", "a/b", "smi%s"}},
		{func(s string) error { _, err := c.Chardev(rdmanl.ChardevReq{ChardevType: s}); return err }, 31, []string{""}},
	} {
		for _, name := range append(tt.forbidden, "a\x00b", "\x1b[2J\x00", strings.Repeat("x", tt.max+1), strings.Repeat("é", tt.max/2+1)) {
			err := tt.send(name)
			conntest.WantError(t, err, os.ErrInvalid, "rdmanl: ")
			if err != nil && strings.ContainsAny(err.Error(), "\x00\x1b") {
				t.Errorf("the error %q holds a control character", err)
			}
		}
	}

	_, portAlone := c.Chardev(rdmanl.ChardevReq{PortIndex: 1, ChardevType: "umad"})
	pin := func(key rdmanl.FRMRKey) error {
		return c.SetFRMRPinnedHandles(rdmanl.SetFRMRPinnedHandlesReq{Key: key})
	}
	for words, err := range map[string]error{
		"PortIndex needs a DevIndex": portAlone,
		"DevType is not set":         c.NewDev(rdmanl.NewDevReq{DevName: "smi0"}),
		"AgingPeriod is 0":           c.SetFRMRAgingPeriod(rdmanl.SetFRMRAgingPeriodReq{}),
		"KernelVendorKey is set":     pin(rdmanl.FRMRKey{KernelVendorKey: 1}),
		"not local writes":           pin(rdmanl.FRMRKey{AccessFlags: 2}),
		"Indices has 8192 entries":   c.EnableCounters(rdmanl.EnableCountersReq{Indices: make([]uint32, 8192)}),
	} {
		conntest.WantError(t, err, os.ErrInvalid, words)
	}
	test.Check(t, player.Err())
}

func TestMonitorQueue(t *testing.T) {
	const netNSMode, monitorMode, eventType, monitorType = 66, 103, 102, 5<<10 | 28
	event := func(all ...wire.Attr) fixture.Step {
		return fixture.Step{Received: wire.JoinMessages(wire.Message{Type: monitorType, Payload: wire.JoinAttrs(all...)})}
	}
	c := conntest.Open(t, fixture.Play(append(answers(reply(wire.U8(netNSMode, 1), wire.U8(monitorMode, 1))),
		fixture.Step{Errno: syscall.ENOBUFS}, event(wire.U8(eventType, 2)), fixture.Step{Errno: syscall.EAGAIN},
		event(), fixture.Step{Received: wire.JoinMessages(reply()...)}, event(wire.U8(eventType, 99)),
	)))
	m, err := c.Monitor()
	test.Check(t, err)
	test.Check(t, m.SetDeadline(time.Time{}))
	for _, want := range []struct {
		event rdmanl.Event
		err   error
	}{
		{event: rdmanl.Event{Type: rdmanl.EventNetdevAttach}},
		{err: rdmanl.ErrEventsLost},
		{err: rdmanl.ErrMalformed},
		{event: rdmanl.Event{Type: 99}},
		{err: os.ErrDeadlineExceeded},
	} {
		got, err := m.Receive()
		test.Equal(t, "the event", got, want.event)
		if want.err == nil {
			test.Check(t, err)
		} else {
			conntest.WantError(t, err, want.err, "receive event")
		}
	}
	test.Check(t, m.Close())
	_, err = m.Receive()
	conntest.WantError(t, err, os.ErrClosed, "receive event")
}
