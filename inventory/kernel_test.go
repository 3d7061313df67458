//go:build linux

package inventory

// These tests run on a real kernel with rxe. Several name the report, in
// another project's tracker, of the fault that they rule out.

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/rtnl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// openHost allows for a guest that is starved of CPU.
func openHost(t testing.TB, config Config) *Host {
	t.Helper()
	if config.Timeout == 0 {
		config.Timeout = test.WaitLimit
	}
	h, err := Open(&config)
	test.Check(t, err)
	t.Cleanup(func() { test.Check(t, h.Close()) })
	return h
}

func openRoute(t testing.TB) *rtnl.Conn {
	t.Helper()
	route, err := rtnl.Open(0)
	test.Check(t, err)
	t.Cleanup(func() { test.Check(t, route.Close()) })
	return route
}

func only(names ...string) func(string) bool {
	return func(name string) bool { return slices.Contains(names, name) }
}

func entry(t testing.TB, devices []Device, d *rdmatest.Device) Device {
	t.Helper()
	i := slices.IndexFunc(devices, func(e Device) bool { return e.Index == d.Index })
	if i < 0 {
		t.Fatalf("%s is not among %v", d.Name, names(devices))
	}
	return devices[i]
}

func nodeKinds(d Device) []NodeKind {
	var kinds []NodeKind
	for _, n := range d.Nodes {
		kinds = append(kinds, n.Kind)
	}
	return kinds
}

// A spy passes requests on to the real kernel, after showing them to a test.
type spy struct {
	kernel
	see func(op string, device uint32)
}

func spyOn(h *Host, see func(op string, device uint32)) { h.kernel = spy{h.kernel, see} }

func (s spy) Device(r rdmanl.DeviceReq) (rdmanl.Device, error) {
	s.see("Device", r.DevIndex)
	return s.kernel.Device(r)
}

func (s spy) Port(r rdmanl.PortReq) (rdmanl.Port, error) {
	s.see("Port", r.DevIndex)
	return s.kernel.Port(r)
}

func (s spy) Counters(r rdmanl.CountersReq) ([]rdmanl.Counter, error) {
	s.see("Counters", r.DevIndex)
	return s.kernel.Counters(r)
}

func (s spy) Resources(r rdmanl.ResourcesReq) ([]rdmanl.ResourceCount, error) {
	s.see("Resources", r.DevIndex)
	return s.kernel.Resources(r)
}

func (s spy) QPCounters(r rdmanl.QPCounterReq) ([]rdmanl.QPCounter, error) {
	defer s.see("after QPCounters", r.DevIndex)
	return s.kernel.QPCounters(r)
}

func (s spy) QPsSeq(r rdmanl.QPReq) iter.Seq2[rdmanl.QP, error] {
	return func(yield func(rdmanl.QP, error) bool) {
		for qp, err := range s.kernel.QPsSeq(r) {
			if s.see("QP", r.DevIndex); !yield(qp, err) {
				return
			}
		}
	}
}

// rdmatop 13: traffic read zero where the driver did not count it.
func TestSnapshot(t *testing.T) {
	dev := rdmatest.New(t)
	const messages, size = 10, 1000
	dev.Send(t, messages, size)
	dev.Hold(t, rdmatest.MRs, 3)
	h, conn := openHost(t, Config{}), guest.OpenConn(t)
	d := entry(t, snapshot(t, h), dev)
	test.Check(t, d.Err)
	p := d.Ports[0]
	test.Equal(t, "identity", fmt.Sprintln(d.Name, d.Protocol, d.PCI, p.Number, p.State, p.LinkLayer, p.Netdev, p.NetdevIndex, p.Subnet),
		fmt.Sprintln(dev.Name, "roce <nil> 1 ACTIVE ethernet", dev.Netdev, dev.NetdevIndex, "<nil>"))
	test.Equal(t, "MRs", d.Resources["mr"].Used, 3)
	test.Equal(t, "sends", p.Counters["rdma_sends"], messages)
	if p.Rate == nil || *p.Rate < 1e9 {
		t.Errorf("rate %v", p.Rate)
	}
	if sent := p.Traffic.TxPackets; sent == nil || *sent < messages || *sent != *p.Traffic.RxPackets {
		t.Errorf("packets are missing: %+v", p.Counters)
	}
	switch {
	case guest.KernelAtLeast(7, 3):
		if sent := p.Traffic.TxBytes; sent == nil || *sent < messages*size || *sent > 2*messages*size {
			t.Fatalf("bytes are wrong: %+v", p.Counters)
		}
		fromSysfs := standardTraffic(p.StandardCounters)
		test.Equal(t, "bytes by sysfs", *fromSysfs.TxBytes, *p.Traffic.TxBytes&^3)
		test.Equal(t, "packets by sysfs", fromSysfs.RxPackets, p.Traffic.RxPackets)
		test.Equal(t, "QPs have a limit", d.Resources["qp"].Limit != nil, true)
	case !guest.KernelAtLeast(6, 13):
		test.Equal(t, "bytes that are not counted", []*uint64{p.Traffic.TxBytes, p.Traffic.RxBytes}, []*uint64{nil, nil})
		test.Equal(t, "standard counters", p.StandardCounters, nil)
		test.Equal(t, "limit of QPs", d.Resources["qp"].Limit, nil)
	}

	test.Equal(t, "first node", d.Nodes[0].Kind, NodeUverbs)
	uverbs, err := conn.Chardev(rdmanl.ChardevReq{DevIndex: &dev.Index, ChardevType: "uverbs"})
	test.Check(t, err)
	test.Equal(t, "uverbs", d.Nodes[0].Path, "/dev/infiniband/"+uverbs.Name)
	for _, node := range d.Nodes {
		var stat unix.Stat_t
		test.Check(t, unix.Stat(node.Path, &stat))
		test.Equal(t, node.Path, unix.Mkdev(node.Major, node.Minor), stat.Rdev)
	}

	dev.PortDown(t)
	p = entry(t, snapshot(t, h), dev).Ports[0]
	test.Equal(t, "state and rate when down", fmt.Sprint(p.State, p.Rate), "DOWN <nil>")
}

// node_exporter 3265: one odd device took away the metrics of all.
func TestDeviceDeletedDuringSnapshot(t *testing.T) {
	moments := []string{"Port", "Counters", "after QPCounters"}
	devs := rdmatest.NewDevices(t, rdmatest.RXE, 1+len(moments))
	h, conn := openHost(t, Config{}), guest.OpenConn(t)
	spyOn(h, func(op string, device uint32) {
		if i := slices.Index(moments, op); i >= 0 && device == devs[1+i].Index {
			if err := conn.DelLink(rdmanl.DelLinkReq{DevIndex: device}); err != nil {
				t.Error(err)
			}
		}
	})
	devices := snapshot(t, h)
	if d := entry(t, devices, devs[0]); d.Err != nil || d.Nodes == nil || d.Resources == nil || d.Ports[0].Counters == nil {
		t.Errorf("the device that stays is not whole: %+v", d)
	}
	for _, dev := range devs[1:] {
		fails(t, entry(t, devices, dev).Err, os.ErrNotExist, dev.Name, "gone")
	}
}

// gpud 1164: scraping a restricted card flooded the kernel's log.
func TestFilterComesBeforeAnyQuery(t *testing.T) {
	devs := rdmatest.NewDevices(t, rdmatest.RXE, 2)
	wanted, excluded := devs[0], devs[1]
	h := openHost(t, Config{Filter: only(wanted.Name)})
	spyOn(h, func(op string, device uint32) {
		if device != wanted.Index {
			t.Errorf("%s asked of device %d", op, device)
		}
	})
	wantedOpened, excludedOpened := watchOpens(t, wanted), watchOpens(t, excluded)

	test.Equal(t, "devices", names(snapshot(t, h)), []string{wanted.Name})
	owners, err := h.Owners(t.Context())
	test.Check(t, err)
	test.Equal(t, "devices with owners", len(owners), 1)
	follow(t, h).expect("added "+wanted.Name, "synced")
	_, err = h.Find(t.Context(), excluded.Netdev)
	fails(t, err, os.ErrNotExist, wanted.Name)
	_, err = h.GIDs(t.Context(), excluded.Name, 1)
	fails(t, err, os.ErrNotExist)
	test.Equal(t, "sysfs opened, of the wanted and the excluded", []bool{wantedOpened(), excludedOpened()}, []bool{true, false})
}

// watchOpens returns a function that tells whether anyone has since opened a
// device's sysfs directory, its port's, or a file in them.
func watchOpens(t *testing.T, d *rdmatest.Device) func() bool {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	test.Check(t, err)
	t.Cleanup(func() { test.Check(t, unix.Close(fd)) })
	for _, dir := range []string{"", "/ports/1", "/ports/1/hw_counters"} {
		_, err := unix.InotifyAddWatch(fd, "/sys/class/infiniband/"+d.Name+dir, unix.IN_OPEN)
		test.Check(t, err)
	}
	return func() bool {
		n, _ := unix.Read(fd, make([]byte, 4096))
		return n > 0
	}
}

func openFiles(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	test.Check(t, err)
	return len(entries)
}

// rdma_exporter 13: a stuck call hung the scrape and leaked goroutines.
func TestCancelDuringALargeList(t *testing.T) {
	dev := rdmatest.New(t)
	qps := test.Scale(600, 20_000)
	dev.Hold(t, rdmatest.QPs, qps)
	goroutines, files := runtime.NumGoroutine(), openFiles(t)
	h := openHost(t, Config{Filter: only(dev.Name)})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	returned := make(chan struct{})
	var seen atomic.Int64
	spyOn(h, func(op string, _ uint32) {
		if op == "QP" && seen.Add(1) == 10 {
			cancel()
			<-returned // Owners must not wait for the list
		}
	})
	_, err := h.Owners(ctx)
	close(returned)
	fails(t, err, context.Canceled)

	devices, err := h.Owners(t.Context())
	test.Check(t, err)
	test.Check(t, devices[0].Err)
	test.Equal(t, "QPs in the next call", devices[0].Owners[0].QPs, qps)
	test.Equal(t, "QPs read by both calls, with the kernel's one", seen.Load(), int64(10+qps+1))
	snapshot(t, h)
	test.Check(t, h.Close())
	settlesAtGoroutines(t, goroutines)
	test.Eventually(t, "no descriptor is left", func() bool { return openFiles(t) <= files })
}

// vishvananda/netlink 822: the netdev of a link could not be read.
func TestFindFollowsTheNetdev(t *testing.T) {
	dev := rdmatest.New(t)
	h := openHost(t, Config{})
	find := func(query string) {
		t.Helper()
		found, err := h.Find(t.Context(), query)
		test.Check(t, err)
		test.Equal(t, query, names(found), []string{dev.Name})
	}
	find(dev.Name)
	find(dev.Netdev)
	dev.PortDown(t)
	test.Check(t, openRoute(t).Rename(dev.NetdevIndex, dev.Netdev+"x"))
	find(dev.Netdev + "x")
	_, err := h.Find(t.Context(), dev.Netdev)
	fails(t, err, os.ErrNotExist, fmt.Sprintf("%s (%sx)", dev.Name, dev.Netdev))
}

func TestRenamesNeverMixDevices(t *testing.T) {
	devs := rdmatest.NewDevices(t, rdmatest.RXE, 2)
	devs[0].Send(t, 3, 100)
	conn, plain := guest.OpenConn(t), openHost(t, Config{})
	truth := snapshot(t, plain)
	holders := slices.Clone(devs) // of the two names
	trade := func() {
		for _, r := range []rdmanl.RenameReq{
			{DevIndex: holders[0].Index, DevName: devs[0].Name + "_"},
			{DevIndex: holders[1].Index, DevName: devs[0].Name},
			{DevIndex: holders[0].Index, DevName: devs[1].Name},
		} {
			if err := conn.Rename(r); err != nil {
				t.Error(err)
			}
		}
		slices.Reverse(holders)
	}
	sysfsPart := func(d Device) []any { return []any{d.Nodes, d.Ports[0].Rate, d.Ports[0].StandardCounters} }

	// Between netlink and sysfs, where it hurts most.
	h := openHost(t, Config{})
	once := sync.OnceFunc(trade)
	spyOn(h, func(op string, _ uint32) {
		if op == "Resources" {
			once()
		}
	})
	devices := snapshot(t, h)
	for _, dev := range devs {
		test.Check(t, entry(t, devices, dev).Err)
		test.Equal(t, "after one trade", sysfsPart(entry(t, devices, dev)), sysfsPart(entry(t, truth, dev)))
	}

	// And at any moment. An entry may then carry an error or lack a node.
	var done atomic.Bool
	var trader sync.WaitGroup
	defer trader.Wait()
	defer done.Store(true)
	trader.Go(func() {
		for i := 0; !done.Load(); i++ {
			trade()
			time.Sleep(time.Duration(i%8) * time.Millisecond)
		}
	})
	for whole, deadline := 0, time.Now().Add(10*test.WaitLimit); whole < test.Scale(60, 5000); {
		s, err := plain.Snapshot(t.Context())
		if !errors.Is(err, rdmanl.ErrIncomplete) {
			test.Check(t, err)
		}
		for _, d := range s.Devices {
			i := slices.IndexFunc(devs, func(dev *rdmatest.Device) bool { return dev.Index == d.Index })
			if i < 0 || errors.Is(d.Err, errRestless) {
				continue
			}
			test.Check(t, d.Err)
			want := entry(t, truth, devs[i])
			test.Equal(t, "under constant renames", sysfsPart(d)[1:], sysfsPart(want)[1:])
			if slices.ContainsFunc(d.Nodes, func(n Node) bool { return !slices.Contains(want.Nodes, n) }) {
				t.Fatalf("nodes %v, want %v", d.Nodes, want.Nodes)
			}
			whole++
		}
		if time.Now().After(deadline) {
			t.Fatalf("only %d entries were whole", whole)
		}
	}
}

// nccl 1573: holes in the GID table led to the wrong index.
func TestGIDTableWithHoles(t *testing.T) {
	dev := rdmatest.New(t)
	h, route, verbs := openHost(t, Config{}), openRoute(t), dev.Open(t)
	// The truth is what verbs say.
	slot := func(addr string) int {
		gids, err := verbs.GIDs()
		test.Check(t, err)
		for _, gid := range gids {
			if gid.Addr == address(addr) {
				return gid.Index
			}
		}
		return -1
	}
	const removed, v4, v6 = "198.51.100.1", "198.51.100.2", "2001:db8::1"
	for _, addr := range []string{removed, v4, v6} {
		test.Check(t, route.AddAddr(dev.NetdevIndex, address(addr)))
		test.Eventually(t, addr+" has a GID", func() bool { return slot(addr) >= 0 })
	}
	hole := slot(removed)
	test.Check(t, route.DeleteAddr(dev.NetdevIndex, address(removed)))
	test.Eventually(t, "there is a hole", func() bool { return slot(removed) < 0 })

	for _, addr := range []string{v4, v6} {
		index, err := h.RoCEv2Index(t.Context(), dev.Name, 1, address(addr))
		test.Check(t, err)
		test.Equal(t, addr, index, slot(addr))
	}
	gids, err := h.GIDs(t.Context(), dev.Name, 1)
	test.Check(t, err)
	test.Equal(t, "last GID", fmt.Sprint(gids[len(gids)-1]), fmt.Sprint(GID{slot(v6), address(v6), GIDTypeRoCEv2, dev.Netdev}))
	if hole > slot(v4) || slices.ContainsFunc(gids, func(g GID) bool { return g.Index == hole }) {
		t.Errorf("want a hole at %d: %v", hole, gids)
	}
}

func TestOptionalCountersThatRXELacks(t *testing.T) {
	dev := rdmatest.New(t)
	h := openHost(t, Config{})
	set := func(name string, on bool) error {
		return h.SetOptionalCounters(t.Context(), dev.Name, 1, map[string]bool{name: on})
	}
	test.Check(t, set("sent_pkts", true))
	fails(t, set("sent_pkts", false), os.ErrInvalid, "not optional")
	fails(t, set("cc_rx_ce_pkts", true), os.ErrNotExist, "no optional counters")
}

// until skips events up to the one wanted, for changes that a poll can catch
// half done.
func (f follower) until(want string) Event {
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
	h := openHost(t, Config{PollInterval: 20 * time.Millisecond, Filter: only(name, renamed)})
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
	test.Equal(t, "first node under an odd name", entry(t, snapshot(t, h), dev).Nodes[0].Kind, NodeUverbs)
	test.Check(t, conn.DelLink(rdmanl.DelLinkReq{DevIndex: dev.Index}))
	test.Equal(t, "index of the removed", f.until("removed "+strings.TrimSpace(renamed)).Device.Index, dev.Index)
}

// announcedOnly is a PollInterval that never passes on a kernel with events.
func announcedOnly() time.Duration {
	if guest.KernelAtLeast(6, 12) {
		return math.MaxInt32 * time.Second
	}
	return 20 * time.Millisecond
}

func TestWatchSeesWhatIsAnnounced(t *testing.T) {
	dev := rdmatest.New(t)
	conn, fleeting := guest.OpenConn(t), dev.Name+"_"
	f := follow(t, openHost(t, Config{PollInterval: announcedOnly(), Filter: only(dev.Name, fleeting)}))
	f.expect("added "+dev.Name, "synced")
	test.Check(t, conn.DelLink(rdmanl.DelLinkReq{DevIndex: dev.Index}))
	f.expect("removed " + dev.Name)

	add := func(name string) uint32 {
		test.Check(t, conn.NewLink(rdmanl.NewLinkReq{DevName: name, LinkType: "rxe", NdevName: dev.Netdev}))
		found, err := openHost(t, Config{}).Find(t.Context(), name)
		test.Check(t, err)
		return found[0].Index
	}
	test.Check(t, conn.DelLink(rdmanl.DelLinkReq{DevIndex: add(fleeting)}))
	if guest.KernelAtLeast(6, 12) {
		f.expect("added "+fleeting, "removed "+fleeting)
	}
	index := add(dev.Name)
	test.Equal(t, "index", f.until("added "+dev.Name).Device.Index, index)
	test.Check(t, conn.DelLink(rdmanl.DelLinkReq{DevIndex: index}))
}

// huatuo 669: hot-plug was missed.
func TestWatchConvergesAfterOverflow(t *testing.T) {
	n := test.Scale(4, 64)
	old := rdmatest.NewDevices(t, rdmatest.RXE, n)
	h, conn := openHost(t, Config{PollInterval: announcedOnly()}), guest.OpenConn(t)
	f := follow(t, h)
	known := make(map[uint32]string)
	apply := func(e Event) bool {
		_, was := known[e.Device.Index]
		if e.Type != EventSynced && was == (e.Type == EventAdded) {
			t.Fatalf("%s does not follow from %v", summary(e), known)
		}
		if e.Type == EventRemoved {
			delete(known, e.Device.Index)
		} else if e.Type != EventSynced {
			known[e.Device.Index] = e.Device.Name
		}
		return e.Type != EventSynced
	}
	for apply(f.event()) {
		continue
	}

	dropped := shrinkMonitor(t)
	for _, dev := range old[1:] {
		test.Check(t, conn.DelLink(rdmanl.DelLinkReq{DevIndex: dev.Index}))
	}
	rdmatest.NewDevices(t, rdmatest.RXE, n)
	test.Equal(t, "the kernel dropped events", dropped(), guest.KernelAtLeast(6, 12))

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

// shrinkMonitor leaves this process's monitor, if any, room for a few events.
// The result tells whether the kernel has dropped some.
func shrinkMonitor(t *testing.T) (dropped func() bool) {
	for fd := range 1024 {
		name, _ := unix.Getsockname(fd)
		if netlink, ok := name.(*unix.SockaddrNetlink); !ok || netlink.Groups == 0 {
			continue
		}
		test.Check(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 0))
		var stat unix.Stat_t
		test.Check(t, unix.Fstat(fd, &stat))
		return func() bool {
			table, err := os.ReadFile("/proc/net/netlink")
			test.Check(t, err)
			return slices.ContainsFunc(strings.Split(string(table), "\n"), func(line string) bool {
				columns := strings.Fields(line) // the last two are drops and inode
				return len(columns) == 10 && columns[9] == fmt.Sprint(stat.Ino) && columns[8] != "0"
			})
		}
	}
	return func() bool { return false }
}
