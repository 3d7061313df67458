//go:build linux

package inventory

import (
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs/sysfs"
	"github.com/vishvananda/netlink"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// A contestant's run returns how many things it found, so that none can win by
// doing less.
type contestant struct {
	name string
	want int
	run  func() (int, error)
}

func (c contestant) time(b *testing.B) time.Duration {
	runtime.GC() // nobody pays for another's garbage
	start := time.Now()
	got, err := c.run()
	took := time.Since(start)
	if err != nil || got != c.want {
		b.Fatalf("%s found %d of %d: %v", c.name, got, c.want, err)
	}
	return took
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}

// race reports the median milliseconds of two contestants that take turns, and
// the first's as a multiple of the second's.
func race(b *testing.B, first, second contestant) {
	first.time(b)
	second.time(b)
	var firsts, seconds []time.Duration
	for b.Loop() {
		firsts = append(firsts, first.time(b))
		seconds = append(seconds, second.time(b))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(firsts), first.name+"-ms")
	b.ReportMetric(median(seconds), second.name+"-ms")
	b.ReportMetric(median(firsts)/median(seconds), first.name+"/"+second.name)
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func openHost(b *testing.B, omit inventory.Part) *inventory.Host {
	host, err := inventory.Open(&inventory.Config{Omit: omit, Timeout: time.Minute})
	check(b, err)
	b.Cleanup(func() { check(b, host.Close()) })
	return host
}

// snapshots counts the devices that come whole and with counters.
func snapshots(b *testing.B, devices int, omit inventory.Part) contestant {
	host := openHost(b, omit)
	return contestant{"inventory", devices, func() (whole int, _ error) {
		snapshot, err := host.Snapshot(b.Context())
		if err != nil {
			return 0, err
		}
		for _, d := range snapshot.Devices {
			if d.Err == nil && d.Ports[0].Counters != nil && (omit != 0 || d.Nodes != nil && d.Ports[0].Rate != nil) {
				whole++
			}
		}
		return whole, nil
	}}
}

// The whole snapshot, which also has resources and device nodes, against what
// node_exporter reads.
func againstProcfs(b *testing.B, devices int) {
	fs, err := sysfs.NewDefaultFS()
	check(b, err)
	race(b, contestant{"procfs", devices, func() (int, error) {
		class, err := fs.InfiniBandClass()
		return len(class), err
	}}, snapshots(b, devices, 0))
}

// A snapshot against listing the devices and asking for each one's counters.
func againstVishvananda(b *testing.B, devices int, omit inventory.Part) {
	race(b, contestant{"vishvananda", devices, func() (whole int, _ error) {
		links, err := netlink.RdmaLinkList()
		if err != nil {
			return 0, err
		}
		for _, link := range links {
			counters, err := netlink.RdmaStatistic(link)
			if err != nil {
				return 0, err
			}
			if len(counters.RdmaPortStatistics[0].Statistics) > 0 {
				whole++
			}
		}
		return whole, nil
	}}, snapshots(b, devices, omit))
}

// BenchmarkSnapshot needs a machine without other RDMA devices.
func BenchmarkSnapshot(b *testing.B) {
	rdmatest.NewDevices(b, rdmatest.RXE, 64)
	b.Run("64/procfs", func(b *testing.B) { againstProcfs(b, 64) })
	const extras = inventory.PartSysfs | inventory.PartResources | inventory.PartQPCounters
	b.Run("64/vishvananda", func(b *testing.B) { againstVishvananda(b, 64, extras|inventory.PartLink) })
	// Here only the snapshot has port states and netdevs.
	b.Run("64/vishvananda-with-links", func(b *testing.B) { againstVishvananda(b, 64, extras) })
}

// BenchmarkScaling compares the time per device at 256 devices with that at 64.
// Devices take too long to add for the two to take turns.
func BenchmarkScaling(b *testing.B) {
	var at64 float64
	perDevice := func(b *testing.B, devices int) float64 {
		c := snapshots(b, devices, 0)
		var times []time.Duration
		for b.Loop() {
			times = append(times, c.time(b))
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(median(times)/float64(devices), "ms/device")
		return median(times) / float64(devices)
	}
	rdmatest.NewDevices(b, rdmatest.RXE, 64)
	b.Run("64", func(b *testing.B) { at64 = perDevice(b, 64) })
	rdmatest.NewDevices(b, rdmatest.RXE, 256-64)
	b.Run("256", func(b *testing.B) {
		if at256 := perDevice(b, 256); at64 > 0 {
			b.ReportMetric(at256/at64, "256/64")
		}
	})
}

// BenchmarkOwners compares Owners with the bare list of the same QPs.
func BenchmarkOwners(b *testing.B) {
	const qps = 20_000
	dev := rdmatest.New(b)
	dev.Hold(b, rdmatest.QPs, qps)
	host := openHost(b, 0)
	conn, err := rdmanl.Open(nil)
	check(b, err)
	defer conn.Close()
	race(b, contestant{"owners", qps, func() (int, error) {
		devices, err := host.Owners(b.Context())
		if err != nil {
			return 0, err
		}
		return devices[0].Owners[0].QPs, devices[0].Err
	}}, contestant{"list", qps + 1, func() (int, error) { // and the kernel's own
		list, err := conn.QPs(rdmanl.QPReq{DevIndex: dev.Index})
		return len(list), err
	}})
}
