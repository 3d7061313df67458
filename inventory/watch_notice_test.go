//go:build linux

package inventory_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/wire"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/inventory/internal/wake"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// These tests run on synctest's clock, so their times are exact.

// A stubListener gives the datagrams that are sent to it. A nil one stands for an overflow.
type stubListener struct {
	datagrams chan []byte
	closed    chan struct{}
}

func (l stubListener) Await(buf []byte) (int, error) {
	select {
	case datagram := <-l.datagrams:
		if datagram == nil {
			return 0, syscall.ENOBUFS
		}
		return copy(buf, datagram), nil
	case <-l.closed:
		return 0, os.ErrClosed
	}
}

func (stubListener) Receive([]byte) (int, error) { return 0, nlsock.ErrEmpty }
func (stubListener) SetDeadline(time.Time) error { return nil }

func (l stubListener) Close() error {
	close(l.closed)
	return nil
}

// A stubbedWatch is a running Watch that hears only the uevents and link notices that
// the test builds by hand. Its devices are "a" and "b" on the netdevs with indices 2 and 3,
// "bare" without a netdev, "ib" on InfiniBand, and "hidden", which is filtered out.
type stubbedWatch struct {
	kernel                    *rdmafake.Kernel
	uevents, links, peerLinks stubListener

	mu     sync.Mutex
	asked  map[string]int // "polls", and the queries of each device's port
	events []string
}

func startStubbedWatch(t *testing.T, config inventory.Config) *stubbedWatch {
	devices := []inventory.Device{roce(0, "a", "eth0"), roce(1, "b", "eth1"), roce(2, "bare", ""), roce(3, "ib", ""), roce(4, "hidden", "eth2")}
	devices[3].Protocol = "ib"
	config.Filter = func(name string) bool { return name != "hidden" }
	h, k := fakeHost(t, config, devices...)
	w := &stubbedWatch{
		kernel: k, asked: make(map[string]int),
		uevents: stubListener{make(chan []byte), make(chan struct{})}, links: stubListener{make(chan []byte), make(chan struct{})},
		peerLinks: stubListener{make(chan []byte), make(chan struct{})},
	}
	h.SetMonitors(func() (platform.Monitor, error) { return nil, errors.ErrUnsupported })
	h.SetListeners(func(b nlsock.Broadcast) (nlsock.Listener, error) {
		return map[nlsock.Broadcast]stubListener{nlsock.Uevents: w.uevents, nlsock.Links: w.links, nlsock.LinksOfPeers: w.peerLinks}[b], nil
	})
	intercept(k, func(r request, device uint32) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		switch r {
		case getSys:
			w.asked["polls"]++
		case getPort:
			w.asked[devices[device].Name]++
		}
		return nil
	})
	go func() {
		for e, err := range h.Watch(t.Context()) {
			if err != nil {
				return // The test has ended, or will fail for lack of the requests that it expects.
			}
			w.mu.Lock()
			w.events = append(w.events, summary(e))
			w.mu.Unlock()
		}
	}()
	w.after(0)
	return w
}

// after waits, and returns the requests and events since its last call.
func (w *stubbedWatch) after(d time.Duration) (asked map[string]int, events []string) {
	time.Sleep(d)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	asked, events = w.asked, w.events
	w.asked, w.events = make(map[string]int), nil
	return asked, events
}

func uevent(action, subsystem, name string) []byte {
	return fmt.Appendf(nil, "%[1]s@/devices/x/%[3]s\x00ACTION=%[1]s\x00DEVPATH=/devices/x/%[3]s\x00SUBSYSTEM=%[2]s\x00SEQNUM=9\x00", action, subsystem, name)
}

// linkNotice is an RTM_NEWLINK about an Ethernet interface. An empty kind is that of hardware.
func linkNotice(index uint32, name, kind string, changedFlags uint32) []byte {
	info := unix.IfInfomsg{Type: unix.ARPHRD_ETHER, Index: int32(index), Change: changedFlags}
	payload, _ := binary.Append(nil, binary.NativeEndian, info) // It has a fixed size.
	payload = append(payload, wire.JoinAttrs(wire.String(unix.IFLA_IFNAME, name))...)
	if kind != "" {
		payload = append(payload, wire.JoinAttrs(wire.Nest(unix.IFLA_LINKINFO, wire.String(unix.IFLA_INFO_KIND, kind)))...)
	}
	return wire.JoinMessages(wire.Message{Type: unix.RTM_NEWLINK, Payload: payload})
}

func TestHandBuiltWhatEachNoticeCosts(t *testing.T) {
	const arrived = math.MaxUint32
	polls := func(devices ...string) map[string]int {
		asked := map[string]int{"polls": wake.FollowUps}
		for _, d := range devices {
			asked[d] = wake.FollowUps
		}
		return asked
	}
	nothing := map[string]int{}
	bridgePort := linkNotice(2, "eth0", "", 0)
	bridgePort[unix.SizeofNlMsghdr] = unix.AF_BRIDGE
	for name, c := range map[string]struct {
		uevent, link  []byte // with neither, the socket for uevents overflows
		allNamespaces bool
		want          map[string]int
	}{
		"a port's netdev":     {link: linkNotice(2, "eth0", "", 0), want: polls("a")},
		"its rename":          {link: linkNotice(3, "new", "vlan", 0), want: polls("b")},
		"a filtered netdev":   {link: linkNotice(4, "eth2", "", 0), want: nothing},
		"another card":        {link: linkNotice(9, "eno1", "", 0), want: nothing},
		"a card's new netdev": {link: linkNotice(9, "eth9", "", arrived), want: polls("bare")},
		"a new veth":          {link: linkNotice(9, "veth9", "veth", arrived), want: nothing},
		"a bond":              {link: linkNotice(9, "bond0", "bond", 0), want: polls("a", "b")},
		"a bridge's port":     {link: bridgePort, want: nothing},
		"a short link notice": {link: bridgePort[:20], want: nothing},
		"a pod's veth":        {link: linkNotice(3, "eth0", "veth", 0), allNamespaces: true, want: nothing},
		"a port's veth":       {link: linkNotice(3, "eth1", "veth", 0), allNamespaces: true, want: polls("b")},
		"a card's rename":     {link: linkNotice(3, "net1", "", 0), allNamespaces: true, want: polls("b")},
		"a device":            {uevent: uevent("remove", "infiniband", "ib"), want: polls("ib")},
		"a filtered device":   {uevent: uevent("add", "infiniband", "hidden"), want: nothing},
		"a filtered new name": {uevent: uevent("move", "infiniband", "hidden"), want: polls()},
		"a uverbs node":       {uevent: uevent("add", "infiniband_verbs", "uverbs7"), want: nothing},
		"a pod's uverbs node": {uevent: uevent("add", "infiniband_verbs", "uverbs7"), allNamespaces: true, want: polls()},
		"another subsystem":   {uevent: uevent("add", "net", "SUBSYSTEM=infiniband"), want: nothing},
		"an overflow":         {want: polls("a", "b", "bare", "ib")},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := startStubbedWatch(t, inventory.Config{PollInterval: time.Hour, AllNamespaces: c.allNamespaces})
				switch {
				case c.link != nil && c.allNamespaces:
					w.peerLinks.datagrams <- c.link
				case c.link != nil:
					w.links.datagrams <- c.link
				default:
					w.uevents.datagrams <- c.uevent
				}
				asked, events := w.after(time.Minute)
				test.Equal(t, "requests", asked, c.want)
				test.Equal(t, "events", events, nil)
			})
		})
	}
}

func TestHandBuiltNoticeBeforeItsChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startStubbedWatch(t, inventory.Config{PollInterval: time.Hour})
		w.links.datagrams <- linkNotice(2, "eth0", "", 0)
		w.after(400 * time.Millisecond)
		w.kernel.Device("a").SetPortState(1, rdmanl.PortStateDown)
		_, events := w.after(100 * time.Millisecond)
		test.Equal(t, "events", events, []string{"port_state a/1 ACTIVE>DOWN"})
	})
}

// The polls at each PollInterval go on, and only they read the ports that do not flap.
func TestHandBuiltFlappingLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const flap, interval, length = 20 * time.Millisecond, 3 * time.Second, 10 * time.Second
		w := startStubbedWatch(t, inventory.Config{PollInterval: interval})
		w.kernel.Device("ib").SetPortState(1, rdmanl.PortStateDown)
		for range length / flap {
			w.links.datagrams <- linkNotice(2, "eth0", "", 0)
			time.Sleep(flap)
		}
		asked, events := w.after(0)
		const regular = int(length / interval)
		const all = regular + int(length/wake.FollowUpPause)
		test.Equal(t, "requests", asked, map[string]int{"polls": all, "a": all, "b": regular, "bare": regular, "ib": regular})
		test.Equal(t, "events", events, []string{"port_state ib/1 ACTIVE>DOWN"})
	})
}

func TestHandBuiltIdleWatchPollsOncePerInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked, _ := startStubbedWatch(t, inventory.Config{}).after(time.Minute)
		test.Equal(t, "requests", asked, map[string]int{"polls": 30, "a": 30, "b": 30, "bare": 30, "ib": 30})
	})
}

func TestFakeAnnouncesPortStatesAndMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inPod := roce(1, "b", "net1")
		inPod.NetNS = &inventory.NetNS{Inode: 4026532001}
		devices := []inventory.Device{roce(0, "a", "eth0"), inPod}
		for i := range devices {
			devices[i].Nodes = []inventory.Node{{Kind: inventory.NodeUverbs, Path: fmt.Sprint("/dev/infiniband/uverbs", i), Major: 231, Minor: 192 + uint32(i)}}
		}
		k := rdmafake.New(t, &inventory.Snapshot{Devices: devices, Exclusive: true})
		first, second := k.NetNS(inPod.NetNS), k.NetNS(&inventory.NetNS{Inode: 4026532002})
		watch := func(config inventory.Config) follower {
			config.PollInterval = time.Hour
			return follow(t, openFake(t, k, config))
		}
		host, all, pod := watch(inventory.Config{}), watch(inventory.Config{AllNamespaces: true}), watch(inventory.Config{NetNS: second.FD()})
		host.expect("added a", "synced")
		all.expect("added a", "added b", "synced")
		pod.expect("synced")

		// Each change comes after the polls that followed the one before.
		later := func(change func()) { time.AfterFunc(time.Second, change) }
		later(func() { k.Device("a").SetPortState(1, rdmanl.PortStateDown) })
		host.expect("port_state a/1 ACTIVE>DOWN")
		all.expect("port_state a/1 ACTIVE>DOWN")
		later(func() { first.Device("b").SetPortState(1, rdmanl.PortStateDown) })
		all.expect("port_state b/1 ACTIVE>DOWN")
		later(func() {
			if err := first.Conn().SetNetNS(rdmanl.SetNetNSReq{DevIndex: 1, NetNSFD: second.FD()}); err != nil {
				t.Error(err)
			}
		})
		all.expect("removed b", "added b")
		pod.expect("added b")
		later(second.Delete)
		host.expect("added b")
	})
}

func TestFakeMoveToANamespaceWithTheSameInode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := roce(0, "a", "")
		d.NetNS = &inventory.NetNS{Inode: 4026532001, Path: "/run/netns/pod"}
		k := rdmafake.New(t, &inventory.Snapshot{Devices: []inventory.Device{d}, Exclusive: true})
		f := follow(t, openFake(t, k, inventory.Config{AllNamespaces: true}))
		f.expect("added a", "synced")
		k.NetNS(d.NetNS).Delete()
		test.Check(t, k.Conn().SetNetNS(rdmanl.SetNetNSReq{NetNSFD: k.NetNS(d.NetNS).FD()}))
		f.expect("removed a", "added a")
	})
}
