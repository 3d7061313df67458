//go:build linux

package inventory

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

// A follower takes a Watch's events one at a time. In between, the Watch is
// paused.
type follower struct {
	t    *testing.T
	next func() (Event, error, bool)
}

func follow(t *testing.T, h *Host) follower {
	ctx, cancel := context.WithTimeout(t.Context(), 3*test.WaitLimit)
	next, stop := iter.Pull2(h.Watch(ctx))
	t.Cleanup(func() {
		stop()
		cancel()
	})
	return follower{t, next}
}

func (f follower) event() Event {
	f.t.Helper()
	e, err, _ := f.next()
	test.Check(f.t, err)
	return e
}

func (f follower) expect(want ...string) {
	f.t.Helper()
	for _, line := range want {
		if got := summary(f.event()); got != line {
			f.t.Fatalf("got event %q, want %q", got, line)
		}
	}
}

func summary(e Event) string {
	text := fmt.Sprint(e.Type, " ", e.Device.Name)
	switch e.Type {
	case EventRenamed:
		text += " from " + e.OldName
	case EventNetdev:
		text += fmt.Sprintf("/%d %s>%s", e.Port.Number, e.OldPort.Netdev, e.Port.Netdev)
	case EventPortState:
		text += fmt.Sprintf("/%d %v>%v", e.Port.Number, e.OldPort.State, e.Port.State)
	}
	return strings.TrimSpace(text)
}

func TestHandBuiltWatch(t *testing.T) {
	a, b := roce(0, "a", "eth0"), roce(1, "b", "eth1")
	h, k := fakeHost(t, Config{PollInterval: time.Millisecond, Filter: func(name string) bool { return name != "hidden" }}, a, b)
	f := follow(t, h)
	f.expect("added a", "added b", "synced")

	k.change(func() { k.devices, b.Name = []*fakeDevice{b, roce(2, "b", "eth2")}, "a" })
	f.expect("removed a", "renamed a from b", "added b")

	k.hook = failing("Port", 1)
	b.ports[0].State, b.ports[0].NdevName = uint8(rdmanl.PortStateDown), ""
	e := f.event()
	fails(t, e.Device.Err, errDriver)
	test.Equal(t, "a failing device", fmt.Sprint(summary(e), " ", e.Device.Ports[0].State), "failing a ACTIVE")
	k.hook = nil
	f.expect("recovered a", "netdev a/1 eth1>", "port_state a/1 ACTIVE>DOWN")

	b.Name = "hidden"
	f.expect("removed a")

	test.Check(t, h.Close())
	_, err, _ := f.next()
	fails(t, err, os.ErrClosed)
	if _, _, more := f.next(); more {
		t.Error("the sequence goes on after its error")
	}
}

// Between two looks, the name "a" passes through three devices.
func TestHandBuiltFleetingDevice(t *testing.T) {
	h, k := fakeHost(t, Config{}, roce(0, "a", "eth0"))
	w := watcher{host: h, highest: -1}
	_, err := w.look(t.Context(), nil)
	test.Check(t, err)
	k.devices = []*fakeDevice{roce(2, "a", "eth0")}
	events, err := w.look(t.Context(), []rdmanl.Event{{DevIndex: 0, DevName: "a"}, {DevIndex: 1, DevName: "a"}, {DevIndex: 2, DevName: "a"}})
	test.Check(t, err)
	var got []string
	for _, e := range events {
		got = append(got, fmt.Sprint(e.Type, " ", e.Device.Index))
	}
	test.Equal(t, "events", got, []string{"removed 0", "added 1", "removed 1", "added 2"})
	encoded, err := json.Marshal(events[1].Device)
	test.Check(t, err)
	test.Equal(t, "a device that was never read", string(encoded), `{"index":1,"name":"a"}`)
}

func TestHandBuiltWatchOutlastsIncompleteLists(t *testing.T) {
	a := roce(0, "a", "eth0")
	h, k := fakeHost(t, Config{PollInterval: time.Millisecond}, a)
	f := follow(t, h)
	f.expect("added a", "synced")
	var lists atomic.Int32
	k.hook = func(op string, _ uint32) error {
		if op == "Devices" && lists.Add(1) <= 2*listTries {
			return rdmanl.ErrIncomplete
		}
		return nil
	}
	a.Name = "b"
	f.expect("renamed b from a")
}

func TestHandBuiltWaitActive(t *testing.T) {
	d := roce(0, "late", "eth0")
	d.ports[0].State = uint8(rdmanl.PortStateDown)
	h, k := fakeHost(t, Config{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var lists atomic.Int32
	k.hook = func(op string, _ uint32) error {
		if op != "Devices" {
			return nil
		}
		switch lists.Add(1) {
		case 2:
			k.change(func() { k.devices = []*fakeDevice{d} })
		case 3:
			cancel()
		case 6:
			k.change(func() { d.ports[0].State = uint8(rdmanl.PortStateActive) })
		}
		return nil
	}
	fails(t, h.WaitActive(ctx, "late", 1), context.Canceled, "late port 1", "DOWN")
	test.Check(t, h.WaitActive(t.Context(), "late", 1))
	test.Equal(t, "looks", lists.Load(), 6)
	fails(t, h.WaitActive(t.Context(), "late", 2), os.ErrNotExist, "no port 2")
}
