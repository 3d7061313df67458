package rdmatest_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/rtnl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

var _ rdmatest.TB = testing.TB(nil)

// A recorder notes how a test would have ended. It has the methods that rdmatest
// and the shared test helpers call.
type recorder struct {
	testing.TB     // nil; only there to make a recorder a testing.TB
	cleanups       []func()
	logs           []string
	skipped, fatal string
	mu             sync.Mutex // guards fatal, which a server's watcher can write
}

func (r *recorder) Helper()                   {}
func (r *recorder) Cleanup(f func())          { r.cleanups = append(r.cleanups, f) }
func (r *recorder) Logf(f string, a ...any)   { r.logs = append(r.logs, fmt.Sprintf(f, a...)) }
func (r *recorder) Fatalf(f string, a ...any) { r.Errorf(f, a...); runtime.Goexit() }
func (r *recorder) Fatal(a ...any)            { r.Fatalf("%s", fmt.Sprint(a...)) }
func (r *recorder) Skipf(f string, a ...any)  { r.skipped = fmt.Sprintf(f, a...); runtime.Goexit() }

func (r *recorder) Errorf(f string, a ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fatal += fmt.Sprintf(f, a...)
}

func (r *recorder) Failed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fatal != ""
}

// record runs body, then its clean-up, as the testing package would.
func record(body func(tb testing.TB)) *recorder {
	r := new(recorder)
	run := func(f func()) { // on a goroutine of its own, which Fatalf and Skipf end
		var wg sync.WaitGroup
		wg.Go(f)
		wg.Wait()
	}
	run(func() { body(r) })
	for _, f := range slices.Backward(r.cleanups) {
		run(f)
	}
	return r
}

// runAndCleanUp is like record, but passes a skip or a failure on to t.
func runAndCleanUp(t *testing.T, body func(tb testing.TB)) *recorder {
	t.Helper()
	r := record(body)
	if r.skipped != "" {
		t.Skip(r.skipped)
	}
	if r.fatal != "" {
		t.Fatal(r.fatal)
	}
	return r
}

func openRoute(tb testing.TB) *rtnl.Conn {
	tb.Helper()
	conn := test.Must(rtnl.Open(0))(tb)
	tb.Cleanup(func() { test.Check(tb, conn.Close()) })
	return conn
}

func wantGone(t *testing.T, devices ...*rdmatest.Device) {
	t.Helper()
	conn := guest.OpenConn(t)
	for _, dev := range devices {
		test.ErrorIs(t, dev.Name+" after clean-up", test.ErrOf(conn.Device(rdmanl.DeviceReq{DevIndex: dev.Index})), os.ErrNotExist)
		if netdev, err := net.InterfaceByIndex(int(dev.NetdevIndex)); err == nil {
			t.Errorf("netdev %s outlived the test", netdev.Name)
		}
	}
}

func portOf(tb testing.TB, dev *rdmatest.Device) rdmanl.Port {
	tb.Helper()
	return test.Must(guest.OpenConn(tb).Port(rdmanl.PortReq{DevIndex: dev.Index, PortIndex: 1}))(tb)
}

func wantActive(tb testing.TB, dev *rdmatest.Device) {
	tb.Helper()
	p := portOf(tb, dev)
	if rdmanl.PortState(p.State) != rdmanl.PortStateActive || p.DevName != dev.Name || p.NdevName != dev.Netdev || p.NdevIndex != dev.NetdevIndex {
		tb.Errorf("port is %+v, want the active one of %s on %s", p, dev.Name, dev.Netdev)
	}
}

func resources(t *testing.T, dev *rdmatest.Device) map[string]uint64 {
	t.Helper()
	list := test.Must(guest.OpenConn(t).Resources(rdmanl.ResourcesReq{DevIndex: dev.Index}))(t)
	counts := map[string]uint64{}
	for _, c := range list {
		counts[c.Name] = c.Curr
	}
	return counts
}

func TestNew(t *testing.T) {
	var dev *rdmatest.Device
	runAndCleanUp(t, func(tb testing.TB) {
		dev = rdmatest.New(tb)
		wantActive(tb, dev)
		// Check the GID in sysfs, which this package does not read.
		gid := test.Must(os.ReadFile(fmt.Sprintf("/sys/class/infiniband/%s/ports/1/gids/%d", dev.Name, dev.GIDIndex)))(tb)
		if got := net.ParseIP(strings.TrimSpace(string(gid))); got.String() != dev.Addr.String() {
			tb.Errorf("GID %d is %v, want %v", dev.GIDIndex, got, dev.Addr)
		}
	})
	wantGone(t, dev)
}

func TestNewDevices(t *testing.T) {
	n := test.Scale(8, 256)
	var devices []*rdmatest.Device
	runAndCleanUp(t, func(tb testing.TB) {
		devices = rdmatest.NewDevices(tb, rdmatest.RXE, n)
		addrs := map[string]bool{}
		for _, dev := range devices {
			wantActive(tb, dev)
			addrs[dev.Addr.String()] = true
		}
		if len(addrs) != n {
			tb.Errorf("got %d addresses, want %d", len(addrs), n)
		}
		devices[n-1].Send(tb, 1, 1)
	})
	wantGone(t, devices...)
}

// Two workers add and remove devices, so that the namespace often gains its first
// device while it is losing its last. See namespace.locked.
func TestConcurrentNewAndCleanUp(t *testing.T) {
	for worker := range 2 {
		t.Run(fmt.Sprint(worker), func(t *testing.T) {
			t.Parallel()
			for range test.Scale(5, 200) {
				runAndCleanUp(t, func(tb testing.TB) { wantActive(tb, rdmatest.New(tb)) })
			}
		})
	}
}

func TestSendInParallel(t *testing.T) {
	for count, size := range []int{1, 0, 100_000} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			t.Parallel()
			dev := rdmatest.New(t)
			before := resources(t, dev)
			dev.Send(t, count, size)

			counters := test.Must(guest.OpenConn(t).Counters(rdmanl.CountersReq{DevIndex: dev.Index, PortIndex: 1}))(t)
			for _, name := range []string{"rdma_sends", "rdma_recvs"} {
				if !slices.Contains(counters, rdmanl.Counter{Name: name, Value: uint64(count)}) {
					t.Errorf("want %s at %d in %v", name, count, counters)
				}
			}
			test.Equal(t, "the objects after Send", resources(t, dev), before)
		})
	}
}

func TestPortDownAndUp(t *testing.T) {
	dev := rdmatest.New(t)
	for range 2 {
		dev.PortDown(t)
		if state := rdmanl.PortState(portOf(t, dev).State); state != rdmanl.PortStateDown {
			t.Errorf("after PortDown the port is %v", state)
		}
		dev.PortUp(t)
		wantActive(t, dev)
		dev.Send(t, 1, 64)
	}
}

func TestHold(t *testing.T) {
	dev := rdmatest.New(t)
	conn, d := guest.OpenConn(t), dev.Index
	for _, tc := range []struct {
		kind    rdmatest.Kind
		counter string
		get     func(id uint32) error
	}{
		{rdmatest.Contexts, "ctx", func(id uint32) error { return test.ErrOf(conn.Context(rdmanl.ContextReq{DevIndex: d, CtxN: id})) }},
		{rdmatest.PDs, "pd", func(id uint32) error { return test.ErrOf(conn.PD(rdmanl.PDReq{DevIndex: d, PDN: id})) }},
		{rdmatest.CQs, "cq", func(id uint32) error { return test.ErrOf(conn.CQ(rdmanl.CQReq{DevIndex: d, CQN: id})) }},
		{rdmatest.MRs, "mr", func(id uint32) error { return test.ErrOf(conn.MR(rdmanl.MRReq{DevIndex: d, MRN: id})) }},
		{rdmatest.SRQs, "srq", func(id uint32) error { return test.ErrOf(conn.SRQ(rdmanl.SRQReq{DevIndex: d, SRQN: id})) }},
		{rdmatest.CMIDs, "cm_id", func(id uint32) error {
			return test.ErrOf(conn.CMID(rdmanl.CMIDReq{DevIndex: d, PortIndex: 1, CMIDN: id}))
		}},
		{rdmatest.QPs, "qp", func(qpn uint32) error {
			qps, err := conn.QPs(rdmanl.QPReq{DevIndex: d})
			if err == nil && !slices.ContainsFunc(qps, func(qp rdmanl.QP) bool { return qp.QPN == qpn }) {
				return os.ErrNotExist
			}
			return err
		}},
	} {
		t.Run(tc.counter, func(t *testing.T) {
			const n = 9
			before := resources(t, dev)
			other := dev.Hold(t, tc.kind, 2)
			base := resources(t, dev)[tc.counter]
			held := dev.Hold(t, tc.kind, n)
			if (tc.kind == rdmatest.Contexts || tc.kind == rdmatest.SRQs) && !guest.KernelAtLeast(5, 13) {
				test.ErrorIs(t, "fetching one", tc.get(0), errors.ErrUnsupported)
				test.Equal(t, "the IDs", held.IDs, nil)
				test.Check(t, held.Release(n-1), held.Close(), other.Close())
				test.Equal(t, "the objects after Close", resources(t, dev), before)
				return
			}
			if got := resources(t, dev)[tc.counter] - base; got != n || len(held.IDs) != n {
				t.Fatalf("the kernel counts %d more and there are %d IDs, want %d", got, len(held.IDs), n)
			}

			var wg sync.WaitGroup
			for i := 0; i < n; i += 3 {
				wg.Go(func() {
					if err := held.Release(i); err != nil {
						t.Error(err)
					}
				})
			}
			wg.Wait()
			for i, id := range held.IDs {
				var want error
				if i%3 == 0 {
					want = os.ErrNotExist
				}
				test.ErrorIs(t, fmt.Sprintf("object %d, with ID %d", i, id), tc.get(id), want)
			}
			for i, want := range map[int]error{0: os.ErrClosed, -1: os.ErrInvalid, n: os.ErrInvalid} {
				test.ErrorIs(t, fmt.Sprintf("Release(%d)", i), held.Release(i), want)
			}

			test.Check(t, held.Close(), held.Close(), other.Close())
			test.Equal(t, "the objects after Close", resources(t, dev), before)
		})
	}
}

func TestHoldMapsNothing(t *testing.T) {
	// The latter is past vm.max_map_count, and within the 65,536 QPs of rxe on Linux 5.10.
	n := test.Scale(200, 65_531)
	dev := rdmatest.New(t)
	if held := dev.Hold(t, rdmatest.QPs, n); len(held.IDs) != n {
		t.Errorf("holding %d QPs, want %d", len(held.IDs), n)
	}
	maps := test.Must(os.ReadFile("/proc/self/maps"))(t)
	if got := strings.Count(string(maps), "/dev/infiniband/"); got != 0 {
		t.Errorf("idle QPs take %d mappings", got)
	}
}

func TestCleanUpAfterChanges(t *testing.T) {
	for name, change := range map[string]func(testing.TB, *rdmatest.Device){
		"device renamed": func(tb testing.TB, dev *rdmatest.Device) {
			test.Check(tb, guest.OpenConn(tb).Rename(rdmanl.RenameReq{DevIndex: dev.Index, DevName: dev.Name + "x"}))
			dev.Send(tb, 1, 1)
		},
		"device deleted": func(tb testing.TB, dev *rdmatest.Device) {
			dev.Hold(tb, rdmatest.CMIDs, 1)
			test.Check(tb, guest.OpenConn(tb).DelLink(rdmanl.DelLinkReq{DevIndex: dev.Index}))
		},
		"netdev down and renamed": func(tb testing.TB, dev *rdmatest.Device) {
			dev.PortDown(tb)
			test.Check(tb, openRoute(tb).Rename(dev.NetdevIndex, dev.Netdev+"x"))
		},
		"netdev deleted": func(tb testing.TB, dev *rdmatest.Device) {
			test.Check(tb, openRoute(tb).Delete(dev.NetdevIndex))
		},
	} {
		t.Run(name, func(t *testing.T) {
			var dev *rdmatest.Device
			runAndCleanUp(t, func(tb testing.TB) {
				dev = rdmatest.New(tb)
				change(tb, dev)
			})
			wantGone(t, dev)
		})
	}
}

func TestCleanUpClosesContextLeftOpen(t *testing.T) {
	var (
		dev    *rdmatest.Device
		leaked *verbs.Context
	)
	r := runAndCleanUp(t, func(tb testing.TB) {
		dev = rdmatest.New(tb)
		leaked = test.Must(verbs.Open(dev.Name))(tb)
	})
	wantGone(t, dev)
	test.ErrorIs(t, "closing the context again", leaked.Close(), os.ErrClosed)
	if len(r.logs) != 1 || !strings.Contains(r.logs[0], "left open") {
		t.Errorf("logged %q, want a word about the context", r.logs)
	}
}

func TestBadArguments(t *testing.T) {
	dev := rdmatest.New(t)
	for want, body := range map[string]func(testing.TB){
		"want RXE or SIW":       func(tb testing.TB) { rdmatest.NewDevices(tb, "mlx5", 1) },
		"count of 1 or more":    func(tb testing.TB) { rdmatest.NewDevices(tb, rdmatest.RXE, -1) },
		"no such kind":          func(tb testing.TB) { dev.Hold(tb, "windows", 1) },
		"the count is negative": func(tb testing.TB) { dev.Hold(tb, rdmatest.QPs, -1) },
		"Device is not from":    func(tb testing.TB) { new(rdmatest.Device).PortDown(tb) },
		"Server is not from":    func(tb testing.TB) { new(rdmatest.Server).Wait(tb) },
		"Link is not from":      func(tb testing.TB) { new(rdmatest.Link).Down(tb) },
		"neither can be":        func(tb testing.TB) { dev.Send(tb, 1, -1) },
	} {
		test.Contains(t, record(body).fatal, want)
	}
}

func BenchmarkNewDevices(b *testing.B) {
	rdmatest.New(b)
	for _, n := range []int{1, 64} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				if r := record(func(tb testing.TB) { rdmatest.NewDevices(tb, rdmatest.RXE, n) }); r.fatal != "" {
					b.Fatal(r.fatal)
				}
			}
		})
	}
}
