//go:build linux

package inventory_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

func TestOpenRefusesNegativeDurations(t *testing.T) {
	for _, config := range []inventory.Config{{Timeout: -1}, {PollInterval: -1}} {
		_, err := inventory.Open(&config)
		fails(t, err, os.ErrInvalid)
	}
}

// gpud 1164: scraping a restricted card flooded the kernel's log.
func TestFilterComesBeforeAnyQuery(t *testing.T) {
	devs := rdmatest.NewDevices(t, rdmatest.RXE, 2)
	wanted, excluded := devs[0], devs[1]
	h := openHost(t, inventory.Config{Filter: only(wanted.Name)})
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

// spiderpool 4265: the tool needed the rdma binary.
func TestAsNobodyWithoutSysfs(t *testing.T) {
	if role() == "" {
		dev := rdmatest.New(t)
		dev.Hold(t, rdmatest.QPs, 5)
		passes(t, again(t, dev.Netdev, syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}))
		return
	}
	test.Check(t, unix.Unmount("/sys", unix.MNT_DETACH))
	test.Check(t, errors.Join(syscall.Setgid(nobody), syscall.Setuid(nobody)))
	found, err := openHost(t, inventory.Config{}).Find(t.Context(), role())
	test.Check(t, err)
	h := openHost(t, inventory.Config{Filter: only(found[0].Name)})
	d := snapshot(t, h)[0]
	test.Check(t, d.Err)
	p := d.Ports[0]
	if d.Resources["qp"].Used != 6 || p.Traffic.TxPackets == nil || p.LinkLayer != inventory.LinkLayerEthernet || p.Rate != nil || d.Nodes != nil {
		t.Errorf("want all of netlink and none of sysfs: %+v", d)
	}
	test.Equal(t, "kind of the unread rate", d.UnreadOf(inventory.PartRate, 1).Kind, inventory.UnreadHidden)
	owner := ownersOf(t, h)[0]
	test.Equal(t, "PID and QPs", []int{owner.PID, owner.QPs}, []int{os.Getppid(), 5})
	follow(t, h).expect("added "+d.Name, "synced")
	test.Check(t, h.WaitActive(t.Context(), d.Name, 1))
	_, err = h.GIDs(t.Context(), d.Name, 1)
	fails(t, err, errors.ErrUnsupported, "/sys")
}

// A pod has its own network, PIDs, /sys and /proc, and the host's mounted aside.
func TestInsideAPod(t *testing.T) {
	if role() == "" {
		guest.Require(t)
		dev, spare := rdmatest.New(t), rdmatest.New(t)
		dev.Hold(t, rdmatest.QPs, 5)
		passes(t, again(t, fmt.Sprintln(dev.Name, spare.Name, t.TempDir()), syscall.SysProcAttr{
			Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS,
		}))
		return
	}
	var name, spare, aside string
	_, err := fmt.Sscan(role(), &name, &spare, &aside)
	test.Check(t, err)
	for dir, kind := range map[string]string{"/sys": "sysfs", "/proc": "proc"} {
		test.Check(t, os.Mkdir(aside+dir, 0o755))
		test.Check(t, unix.Mount(dir, aside+dir, "", unix.MS_BIND, ""))
		test.Check(t, unix.Mount(kind, dir, kind, unix.MS_NODEV, ""))
	}
	own := openHost(t, inventory.Config{Filter: only(name)})
	hosts := openHost(t, inventory.Config{Filter: only(name), SysRoot: aside + "/sys", ProcRoot: aside + "/proc"})

	d := snapshot(t, own)[0]
	test.Check(t, d.Err)
	if p := d.Ports[0]; p.Counters == nil || p.Rate == nil || p.StandardCounters != nil || p.Netdev != "" {
		t.Errorf("want netlink's counters, no counter files and no netdev: %+v", p)
	}
	test.Equal(t, "unread", unreadOf(d.Unread), []string{"standard_counters/1 hidden", "device_counters hidden", "netdev/1 hidden"})
	test.Equal(t, "unread through the host's sysfs", unreadOf(snapshot(t, hosts)[0].Unread), []string{"netdev/1 hidden"})
	if guest.KernelAtLeast(7, 3) && snapshot(t, hosts)[0].Ports[0].StandardCounters == nil {
		t.Error("no standard counters through the host's sysfs")
	}

	// This process is PID 1 here. In the host's procfs that is another.
	context, err := verbs.Open(name)
	test.Check(t, err)
	comm, err := os.ReadFile("/proc/self/comm")
	test.Check(t, err)
	want := []string{"unknown 5 0 ", "kernel 1 0 "}
	if guest.KernelAtLeast(5, 13) { // Before that, a context without objects cannot be seen.
		want = append(want, "process 0 1 "+strings.TrimSpace(string(comm)))
	}
	for _, h := range []*inventory.Host{own, hosts} {
		var got []string
		for _, o := range ownersOf(t, h) {
			got = append(got, fmt.Sprintf("%s %d %d %s", o.Kind, o.QPs, o.PID, o.Command))
		}
		test.Equal(t, "kind, QPs, PID and command", got, want)
	}
	test.Check(t, context.Close())

	// No event reaches this namespace.
	f := follow(t, openHost(t, inventory.Config{Filter: only(spare), PollInterval: 20 * time.Millisecond}))
	added := f.event()
	f.expect("synced")
	test.Check(t, guest.OpenConn(t).DelLink(rdmanl.DelLinkReq{DevIndex: added.Device.Index}))
	f.expect("removed " + spare)
}

func TestZeroAndClosedHost(t *testing.T) {
	closed, _ := fakeHost(t, inventory.Config{}, roce(0, "a", "eth0"))
	test.Check(t, closed.Close())
	for _, h := range []*inventory.Host{{}, closed} {
		ctx := t.Context()
		var watchErr error
		for _, watchErr = range h.Watch(ctx) {
			continue
		}
		for method, err := range map[string]error{
			"Find":                test.ErrOf(h.Find(ctx, "a")),
			"GIDs":                test.ErrOf(h.GIDs(ctx, "a", 1)),
			"Owners":              test.ErrOf(h.Owners(ctx)),
			"RoCEv2Index":         test.ErrOf(h.RoCEv2Index(ctx, "a", 1, address("192.0.2.1"))),
			"SetOptionalCounters": h.SetOptionalCounters(ctx, "a", 1, nil),
			"Snapshot":            test.ErrOf(h.Snapshot(ctx)),
			"WaitActive":          h.WaitActive(ctx, "a", 1),
			"Watch":               watchErr,
		} {
			test.ErrorIs(t, method, err, os.ErrClosed)
		}
		test.Check(t, h.Close())
	}
}
