//go:build linux

package netlink

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/mdlayher/netlink"
	vishvananda "github.com/vishvananda/netlink"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/test/race"
	"github.com/rdmanl/rdmanl/rdmatest"
)

var (
	chartPath = flag.String("chart", "", "draw the results into this SVG `file`")
	heats     []race.Heat
)

func isOurs(name string) bool { return strings.HasPrefix(name, "rdmanl") }

func TestMain(m *testing.M) {
	status := m.Run()
	if status == 0 && *chartPath != "" {
		caption := "Instructions as a multiple of the kernel's floor; less is better. Linux " + guest.KernelRelease() + ", emulated."
		if err := os.WriteFile(*chartPath, race.Chart(caption, heats, isOurs), 0o644); err != nil {
			fmt.Fprintln(os.Stderr, err)
			status = 1
		}
	}
	os.Exit(status)
}

// run races the contestants, and charts the results unless title is empty.
func run(b *testing.B, title string, contestants ...race.Contestant) {
	results := race.Run(b, contestants...)
	for _, r := range results {
		if isOurs(r.Name) {
			b.ReportMetric(float64(r.Allocs), r.Name+"-allocs")
		}
	}
	if title != "" {
		heats = append(heats, race.Heat{Title: title, Results: results})
	}
}

// These make n QPs. With the device's own QP 1, a list has n+1.

func consecutive(b *testing.B, dev *rdmatest.Device, n int) { dev.Hold(b, rdmatest.QPs, n) }

// everyOther leaves a gap at each seam, which gets close.
func everyOther(b *testing.B, dev *rdmatest.Device, n int) {
	held := dev.Hold(b, rdmatest.QPs, 2*n)
	for i := range n {
		test.Check(b, held.Release(2*i))
	}
}

// wideGap ends the first message at a gap too wide to ask about, which forces a
// second pass as far as that gap.
func wideGap(b *testing.B, dev *rdmatest.Device, n int) {
	held := dev.Hold(b, rdmatest.QPs, n/4)
	kept := qpsInFirstMessage(b, dev.Index)
	for i := kept; i < len(held.IDs); i++ {
		test.Check(b, held.Release(i))
	}
	dev.Hold(b, rdmatest.QPs, n-kept)
}

func BenchmarkQPs(b *testing.B) {
	for _, tt := range []struct {
		name, title string
		n           int
		hold        func(*testing.B, *rdmatest.Device, int)
		peers       bool
	}{
		{"2000", "2,000 QPs", 2000, consecutive, true},
		{"20000", "20,000 QPs", 20_000, consecutive, true},
		{"20000-narrow-gaps", "20,000 QPs with every other number", 20_000, everyOther, false},
		{"20000-wide-gap", "20,000 QPs with a wide gap near the start", 20_000, wideGap, false},
	} {
		b.Run(tt.name, func(b *testing.B) {
			dev, c := rdmatest.New(b), guest.OpenConn(b)
			tt.hold(b, dev, tt.n)
			req, want := rdmanl.QPReq{DevIndex: dev.Index}, tt.n+1
			contestants := []race.Contestant{
				{Name: "floor", Run: floor(b, request(b, typeQPGet, netlink.Dump, dev.Index, 0))},
				{Name: "rdmanl", Want: want, Run: func() (int, error) {
					qps, err := c.QPs(req)
					return len(qps), err
				}},
			}
			if tt.peers {
				contestants = append(contestants,
					race.Contestant{Name: "mdlayher", Want: want, Run: mdlayherQPs(b, dev.Index)},
					race.Contestant{Name: "iproute2", Want: want, Run: iproute2QPs(b, dev)})
			}
			run(b, tt.title, contestants...)
			b.ReportMetric(iteratorHeap(b, c, req, want)/1e6, "iterator-live-MB")
		})
	}
}

// iteratorHeap returns the most that the live heap grows during a loop, sampled
// at every tenth of it.
func iteratorHeap(b *testing.B, c *rdmanl.Conn, req rdmanl.QPReq, want int) (most float64) {
	live := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before, n := live(), 0
	for _, err := range c.QPsSeq(req) {
		test.Check(b, err)
		if n++; n%(want/10) == 0 {
			most = max(most, live()-before)
		}
	}
	if n != want {
		b.Fatalf("the iterator found %d of %d", n, want)
	}
	return most
}

func BenchmarkCounters(b *testing.B) {
	dev, c := rdmatest.New(b), guest.OpenConn(b)
	req := rdmanl.CountersReq{DevIndex: dev.Index, PortIndex: 1}
	counters, err := c.Counters(req)
	test.Check(b, err)
	ours := func(c *rdmanl.Conn) func() (int, error) {
		return func() (int, error) {
			counters, err := c.Counters(req)
			return len(counters), err
		}
	}
	link, err := vishvananda.RdmaLinkByName(dev.Name)
	test.Check(b, err)
	const repeats = 5000
	run(b, "The counters of one port",
		race.Contestant{Name: "floor", Repeats: repeats, Run: floor(b, request(b, typeStatGet, 0, dev.Index, 1))},
		race.Contestant{Name: "rdmanl", Repeats: repeats, Want: len(counters), Run: ours(c)},
		race.Contestant{Name: "rdmanl-context", Repeats: repeats, Want: len(counters), Run: ours(c.WithContext(b.Context()))},
		race.Contestant{Name: "vishvananda", Repeats: repeats / 10, Want: len(counters), Run: func() (int, error) {
			port, err := vishvananda.RdmaPortStatisticList(link, 1)
			if err != nil {
				return 0, err
			}
			return len(port.Statistics), nil
		}},
	)
}
