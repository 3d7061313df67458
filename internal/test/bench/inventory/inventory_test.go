//go:build linux

package inventory

import (
	"os"
	"testing"
	"time"

	"github.com/prometheus/procfs/sysfs"
	"github.com/vishvananda/netlink"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/test/race"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func openHost(b *testing.B, config inventory.Config) *inventory.Host {
	config.Timeout = time.Minute
	host, err := inventory.Open(&config)
	test.Check(b, err)
	b.Cleanup(func() { test.Check(b, host.Close()) })
	return host
}

// snapshots counts the devices that come whole and with counters.
func snapshots(b *testing.B, devices int, config inventory.Config) race.Contestant {
	host := openHost(b, config)
	return race.Contestant{Name: "inventory", Want: devices, Run: func() (whole int, _ error) {
		snapshot, err := host.Snapshot(b.Context())
		if err != nil {
			return 0, err
		}
		for _, d := range snapshot.Devices {
			if d.Err == nil && d.Ports[0].Counters != nil && (config.Omit != 0 || d.Nodes != nil && d.Ports[0].Rate != nil) {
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
	test.Check(b, err)
	race.Run(b, snapshots(b, devices, inventory.Config{}), race.Contestant{Name: "procfs", Want: devices, Run: func() (int, error) {
		class, err := fs.InfiniBandClass()
		return len(class), err
	}})
}

// A snapshot against listing the devices and asking for each one's counters.
func againstVishvananda(b *testing.B, devices int, omit inventory.Part) {
	race.Run(b, snapshots(b, devices, inventory.Config{Omit: omit}), race.Contestant{Name: "vishvananda", Want: devices, Run: func() (whole int, _ error) {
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
	}})
}

// BenchmarkSnapshot needs a machine without other RDMA devices.
func BenchmarkSnapshot(b *testing.B) {
	rdmatest.NewDevices(b, rdmatest.RXE, 64)
	b.Run("64/procfs", func(b *testing.B) { againstProcfs(b, 64) })
	const extras = inventory.PartSysfs | inventory.PartNetdev | inventory.PartResources | inventory.PartQPCounters
	b.Run("64/vishvananda", func(b *testing.B) { againstVishvananda(b, 64, extras|inventory.PartLink) })
	// Here only the snapshot has port states and netdevs.
	b.Run("64/vishvananda-with-links", func(b *testing.B) { againstVishvananda(b, 64, extras) })
}

// BenchmarkScaling compares the time per device at 256 devices with that at 64.
// Devices take too long to add for the two to take turns, so each takes turns
// with a fixed piece of work.
func BenchmarkScaling(b *testing.B) {
	conn := guest.OpenConn(b)
	yardstick := race.Contestant{Name: "yardstick", Repeats: 1000, Run: func() (int, error) {
		_, err := conn.Sys()
		return 0, err
	}}
	perDevice := func(b *testing.B, devices int) float64 {
		return race.Run(b, yardstick, snapshots(b, devices, inventory.Config{}))[1].Ratio / float64(devices)
	}
	var at64 float64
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
	conn, host := guest.OpenConn(b), openHost(b, inventory.Config{})
	race.Run(b, race.Contestant{Name: "list", Want: qps + 1, Run: func() (int, error) { // and the kernel's own
		list, err := conn.QPs(rdmanl.QPReq{DevIndex: dev.Index})
		return len(list), err
	}}, race.Contestant{Name: "owners", Want: qps, Run: func() (int, error) {
		devices, err := host.Owners(b.Context())
		if err != nil {
			return 0, err
		}
		return devices[0].Owners[0].QPs, devices[0].Err
	}})
}

// BenchmarkPods compares a snapshot of all namespaces beside 200 pods that hold no
// device with one beside none. Pods take too long to start for the two to take
// turns, so each takes turns with a snapshot of the host's namespace alone.
func BenchmarkPods(b *testing.B) {
	const devices = 8
	rdmatest.ExclusiveMode(b)
	rdmatest.NewDevices(b, rdmatest.RXE, devices)
	own, all := snapshots(b, devices, inventory.Config{}), snapshots(b, devices, inventory.Config{AllNamespaces: true})
	own.Name, all.Name, own.Repeats, all.Repeats = "own", "all", 5, 5
	// Any uevent makes the next snapshot enter every namespace.
	cold := race.Contestant{Name: "cold", Want: devices, Run: func() (int, error) {
		test.Check(b, os.WriteFile("/sys/class/net/lo/uevent", []byte("change"), 0))
		return all.Run()
	}}
	var alone float64
	b.Run("0", func(b *testing.B) { alone = race.Run(b, own, all, cold)[1].Ratio })
	for range 200 {
		guest.NewPod(b)
	}
	b.Run("200", func(b *testing.B) {
		if beside := race.Run(b, own, all, cold)[1].Ratio; alone > 0 {
			b.ReportMetric(beside/alone, "200/0")
		}
	})
}
