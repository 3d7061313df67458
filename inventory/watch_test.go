//go:build linux

package inventory_test

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
	"github.com/rdmanl/rdmanl/rdmafake"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// A follower takes a Watch's events one at a time. In between, the Watch is
// paused.
type follower struct {
	t    *testing.T
	next func() (inventory.Event, error, bool)
}

func follow(t *testing.T, h *inventory.Host) follower {
	ctx, cancel := context.WithTimeout(t.Context(), 3*test.WaitLimit)
	next, stop := iter.Pull2(h.Watch(ctx))
	t.Cleanup(func() {
		stop()
		cancel()
	})
	return follower{t, next}
}

func (f follower) event() inventory.Event {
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

func summary(e inventory.Event) string {
	text := fmt.Sprint(e.Type, " ", e.Device.Name)
	switch e.Type {
	case inventory.EventRenamed:
		text += " from " + e.OldName
	case inventory.EventNetdev:
		text += fmt.Sprintf("/%d %s>%s", e.Port.Number, e.OldPort.Netdev, e.Port.Netdev)
	case inventory.EventPortState:
		text += fmt.Sprintf("/%d %v>%v", e.Port.Number, e.OldPort.State, e.Port.State)
	}
	return strings.TrimSpace(text)
}

func TestHandBuiltWatch(t *testing.T) {
	h, k := fakeHost(t, inventory.Config{PollInterval: time.Millisecond, Filter: func(name string) bool { return name != "hidden" }},
		roce(0, "a", "eth0"), roce(1, "b", "eth1"))
	b := k.Device("b")
	f := follow(t, h)
	f.expect("added a", "added b", "synced")

	k.Device("a").Remove()
	rename(t, k, b.Index(), "a")
	k.AddDevice(roce(2, "b", "eth2"))
	f.expect("removed a", "renamed a from b", "added b")

	b.Fail(errDriver, rdmafake.QueryPort)
	b.SetPortState(1, rdmanl.PortStateDown)
	detachNetdev(h, "eth1")
	e := f.event()
	fails(t, e.Device.Err, errDriver)
	test.Equal(t, "a failing device", fmt.Sprint(summary(e), " ", e.Device.Ports[0].State), "failing a ACTIVE")
	b.Recover()
	f.expect("recovered a", "netdev a/1 eth1>", "port_state a/1 ACTIVE>DOWN")

	rename(t, k, b.Index(), "hidden")
	f.expect("removed a")

	test.Check(t, h.Close())
	_, err, _ := f.next()
	fails(t, err, os.ErrClosed)
	if _, _, more := f.next(); more {
		t.Error("the sequence goes on after its error")
	}
}

// Between two polls, the name "a" passes through three devices.
func TestHandBuiltShortLivedDevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, k := fakeHost(t, inventory.Config{}, roce(0, "a", "eth0"))
		f := follow(t, h)
		f.expect("added a", "synced")
		for range 2 {
			k.Device("a").Remove()
			k.AddDevice(roce(0, "a", "eth0"))
		}
		events := []inventory.Event{f.event(), f.event(), f.event(), f.event()}
		var got []string
		for _, e := range events {
			got = append(got, fmt.Sprint(e.Type, " ", e.Device.Index))
		}
		test.Equal(t, "events", got, []string{"removed 0", "added 1", "removed 1", "added 2"})
		test.Equal(t, "a device that was never read", string(test.Must(json.Marshal(events[1].Device))(t)), `{"index":1,"name":"a"}`)
	})
}

func TestHandBuiltShortLivedDeviceAndSlowConsumer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, k := fakeHost(t, inventory.Config{}, roce(0, "a", "eth0"))
		f := follow(t, h)
		f.expect("added a", "synced")
		k.Device("a").Remove()
		f.expect("removed a")
		k.AddDevice(roce(0, "brief", "eth0")).Remove()
		k.AddDevice(roce(0, "b", "eth0"))
		time.Sleep(time.Minute)
		f.expect("added brief", "removed brief", "added b")
	})
}

func TestHandBuiltWatchSurvivesIncompleteLists(t *testing.T) {
	h, k := fakeHost(t, inventory.Config{PollInterval: time.Millisecond}, roce(0, "a", "eth0"))
	f := follow(t, h)
	f.expect("added a", "synced")
	var lists atomic.Int32
	intercept(k, func(r request, _ uint32) error {
		if r == listDevices && lists.Add(1) <= 2*locate.ListTries {
			return rdmanl.ErrIncomplete
		}
		return nil
	})
	rename(t, k, 0, "b")
	f.expect("renamed b from a")
}

// until skips events up to the one wanted, for changes that a poll can catch
// half done.
func (f follower) until(want string) inventory.Event {
	f.t.Helper()
	for {
		if e := f.event(); summary(e) == want {
			return e
		}
	}
}

func TestWatch(t *testing.T) {
	dev := rdmatest.New(t)
	conn, route := guest.OpenConn(t), openRoute(t)
	goroutines := runtime.NumGoroutine()
	t.Cleanup(func() { settlesAtGoroutines(t, goroutines) })
	name, renamed := dev.Name, dev.Name+"\xff\n"
	h := openHost(t, inventory.Config{PollInterval: time.Hour, Filter: only(name, renamed)})
	f := follow(t, h)
	f.expect("added "+name, "synced")

	dev.PortDown(t)
	f.expect("port_state " + name + "/1 ACTIVE>DOWN")
	test.Check(t, route.Rename(dev.NetdevIndex, dev.Netdev+"x"))
	f.expect(fmt.Sprintf("netdev %s/1 %s>%[2]sx", name, dev.Netdev))

	active := make(chan error, 1)
	go func() { active <- h.WaitActive(t.Context(), name, 1) }()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	fails(t, h.WaitActive(ctx, name, 1), context.DeadlineExceeded)
	test.Equal(t, "waits that ended while the port was down", len(active), 0)
	dev.PortUp(t)
	test.Check(t, <-active)
	f.expect("port_state " + name + "/1 DOWN>ACTIVE")

	test.Check(t, conn.Rename(rdmanl.RenameReq{DevIndex: dev.Index, DevName: renamed}))
	f.expect("renamed " + renamed + " from " + name)
	test.Equal(t, "first node under an odd name", entry(t, snapshot(t, h), dev).Nodes[0].Kind, inventory.NodeUverbs)
	test.Check(t, conn.DelLink(rdmanl.DelLinkReq{DevIndex: dev.Index}))
	test.Equal(t, "index of the removed", f.until("removed "+strings.TrimSpace(renamed)).Device.Index, dev.Index)
}

func TestWatchSeesWhatIsAnnounced(t *testing.T) {
	dev := rdmatest.New(t)
	conn, brief := guest.OpenConn(t), dev.Name+"_"
	f := follow(t, openHost(t, inventory.Config{PollInterval: time.Hour, Filter: only(dev.Name, brief)}))
	f.expect("added "+dev.Name, "synced")
	test.Check(t, conn.DelLink(rdmanl.DelLinkReq{DevIndex: dev.Index}))
	f.expect("removed " + dev.Name)

	add := func(name string) uint32 {
		test.Check(t, conn.NewLink(rdmanl.NewLinkReq{DevName: name, LinkType: "rxe", NdevName: dev.Netdev}))
		found, err := openHost(t, inventory.Config{}).Find(t.Context(), name)
		test.Check(t, err)
		return found[0].Index
	}
	test.Check(t, conn.DelLink(rdmanl.DelLinkReq{DevIndex: add(brief)}))
	if guest.KernelAtLeast(6, 12) {
		f.expect("added "+brief, "removed "+brief)
	}
	index := add(dev.Name)
	test.Equal(t, "index", f.until("added "+dev.Name).Device.Index, index)
	test.Check(t, conn.DelLink(rdmanl.DelLinkReq{DevIndex: index}))
}

// huatuo 669: hot-plug was missed.
func TestWatchConvergesAfterOverflow(t *testing.T) {
	n := test.Scale(4, 64)
	old := rdmatest.NewDevices(t, rdmatest.RXE, n)
	h, conn := openHost(t, inventory.Config{PollInterval: time.Hour}), guest.OpenConn(t)
	f := follow(t, h)
	known := make(map[uint32]string)
	apply := func(e inventory.Event) bool {
		_, was := known[e.Device.Index]
		if e.Type != inventory.EventSynced && was == (e.Type == inventory.EventAdded) {
			t.Fatalf("%s does not follow from %v", summary(e), known)
		}
		if e.Type == inventory.EventRemoved {
			delete(known, e.Device.Index)
		} else if e.Type != inventory.EventSynced {
			known[e.Device.Index] = e.Device.Name
		}
		return e.Type != inventory.EventSynced
	}
	for apply(f.event()) {
		continue
	}

	dropped := shrinkListeners(t)
	for _, dev := range old[1:] {
		test.Check(t, conn.DelLink(rdmanl.DelLinkReq{DevIndex: dev.Index}))
	}
	rdmatest.NewDevices(t, rdmatest.RXE, n)
	test.Equal(t, "the kernel dropped events", dropped(), true)

	want := make(map[uint32]string)
	for _, d := range snapshot(t, h) {
		want[d.Index] = d.Name
	}
	for !maps.Equal(known, want) {
		apply(f.event())
	}
	test.Check(t, conn.DelLink(rdmanl.DelLinkReq{DevIndex: old[0].Index}))
	f.until("removed " + old[0].Name)
}

// listeners returns this process's netlink sockets that have joined a group.
func listeners() (fds []int) {
	for fd := range 1024 {
		name, _ := unix.Getsockname(fd)
		if netlink, ok := name.(*unix.SockaddrNetlink); ok && netlink.Groups != 0 {
			fds = append(fds, fd)
		}
	}
	return fds
}

// shrinkListeners leaves each of the listeners room for a few messages. The result
// tells whether the kernel has dropped some for all of them.
func shrinkListeners(t *testing.T) (dropped func() bool) {
	var inodes []string
	for _, fd := range listeners() {
		var stat unix.Stat_t
		test.Check(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 0), unix.Fstat(fd, &stat))
		inodes = append(inodes, fmt.Sprint(stat.Ino))
	}
	return func() bool {
		overflowed := 0
		for line := range strings.Lines(string(test.Must(os.ReadFile("/proc/net/netlink"))(t))) {
			columns := strings.Fields(line) // the last two are drops and inode
			if len(columns) == 10 && slices.Contains(inodes, columns[9]) && columns[8] != "0" {
				overflowed++
			}
		}
		return overflowed > 0 && overflowed == len(inodes)
	}
}

func TestHandBuiltSyncedWaitsForAWholeList(t *testing.T) {
	h, k := fakeHost(t, inventory.Config{PollInterval: time.Millisecond}, roce(0, "x", "eth0"), roce(1, "b", "eth1"))
	// A list with a name twice is incomplete, and lacks the first of the two.
	listAs(h, "x", "b")
	f := follow(t, h)
	f.expect("added b")
	rename(t, k, 0, "a")
	f.expect("added a", "synced")
	rename(t, k, 0, "c")
	f.expect("renamed c from a")
	test.Check(t, h.Close())
	_, err, _ := f.next()
	fails(t, err, os.ErrClosed) // There is no second EventSynced.
}
