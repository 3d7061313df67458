//go:build linux

package inventory

import (
	"context"
	"iter"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// timeToSee returns the time from the end of a change to its event, in a Watch that
// would not poll for an hour.
func timeToSee(b *testing.B, host *inventory.Host, want inventory.EventType, change func()) time.Duration {
	ctx, cancel := context.WithTimeout(b.Context(), test.WaitLimit)
	defer cancel()
	next, stop := iter.Pull2(host.Watch(ctx))
	defer stop()
	await := func(want inventory.EventType) {
		for event := (inventory.Event{}); event.Type != want; {
			var err error
			event, err, _ = next()
			test.Check(b, err)
		}
	}
	await(inventory.EventSynced)
	change()
	start := time.Now()
	await(want)
	return time.Since(start)
}

// BenchmarkWatchDelay reports the median and the worst delay of each kind of change,
// among 16 devices.
func BenchmarkWatchDelay(b *testing.B) {
	rdmatest.ExclusiveMode(b)
	devices, conn := rdmatest.NewDevices(b, rdmatest.RXE, 16), guest.OpenConn(b)
	dev, lasting := devices[0], devices[1]
	host := openHost(b, inventory.Config{PollInterval: time.Hour})
	home, pod := test.Must(os.Open("/proc/self/ns/net"))(b), test.Must(os.Open(guest.NewPod(b).NetNS))(b)
	defer home.Close()
	defer pod.Close()
	inPod := test.Must(rdmanl.Open(&rdmanl.Config{NetNS: int(pod.Fd())}))(b)
	defer inPod.Close()
	delays := make(map[string][]float64)
	measure := func(name string, want inventory.EventType, change func()) {
		delays[name] = append(delays[name], timeToSee(b, host, want, change).Seconds()*1000)
	}
	for index := dev.Index; b.Loop(); {
		measure("port", inventory.EventPortState, func() { lasting.PortDown(b) })
		measure("port", inventory.EventPortState, func() { lasting.PortUp(b) })
		measure("rename", inventory.EventRenamed, func() { test.Check(b, conn.Rename(rdmanl.RenameReq{DevIndex: index, DevName: "renamed"})) })
		if guest.KernelAtLeast(7, 3) { // rxe cannot move on older ones.
			measure("move", inventory.EventRemoved, func() { test.Check(b, conn.SetNetNS(rdmanl.SetNetNSReq{DevIndex: index, NetNSFD: int(pod.Fd())})) })
			measure("move", inventory.EventAdded, func() { test.Check(b, inPod.SetNetNS(rdmanl.SetNetNSReq{DevIndex: index, NetNSFD: int(home.Fd())})) })
		}
		measure("remove", inventory.EventRemoved, func() { test.Check(b, conn.DelLink(rdmanl.DelLinkReq{DevIndex: index})) })
		measure("add", inventory.EventAdded, func() {
			test.Check(b, conn.NewLink(rdmanl.NewLinkReq{DevName: dev.Name, LinkType: "rxe", NdevName: dev.Netdev}))
		})
		index = test.Must(host.Find(b.Context(), dev.Name))(b)[0].Index
	}
	b.ReportMetric(0, "ns/op")
	for name, ms := range delays {
		b.ReportMetric(median(ms), name+"-ms")
		b.ReportMetric(slices.Max(ms), name+"-worst-ms")
	}
}

// BenchmarkWatchIdle compares the CPU time of an idle Watch with that of a loop that
// sleeps and takes a snapshot of the same fields, over as many polls of 16 devices.
func BenchmarkWatchIdle(b *testing.B) {
	const devices, polls, interval = 16, 10, 50 * time.Millisecond
	rdmatest.NewDevices(b, rdmatest.RXE, devices)
	// cpuOf gives run a Host, and a context that ends as the last poll lists the devices.
	// It counts from the same point of the second poll, which leaves out the start.
	cpuOf := func(run func(context.Context, *inventory.Host)) float64 {
		ctx, cancel := context.WithCancel(b.Context())
		defer cancel()
		var start, end unix.Rusage
		listed := 0
		host := openHost(b, inventory.Config{PollInterval: interval, Omit: ^inventory.PartLink, Filter: func(string) bool {
			switch listed++; listed {
			case 2 * devices:
				test.Check(b, unix.Getrusage(unix.RUSAGE_SELF, &start))
			case (2 + polls) * devices:
				test.Check(b, unix.Getrusage(unix.RUSAGE_SELF, &end))
				cancel()
			}
			return true
		}})
		runtime.GC()
		run(ctx, host)
		if ctx.Err() == nil {
			b.Fatal("the polls ended early")
		}
		return float64(end.Utime.Nano()+end.Stime.Nano()-start.Utime.Nano()-start.Stime.Nano()) / polls / 1e6
	}
	var perPoll, ratios []float64
	for b.Loop() {
		poller := cpuOf(func(ctx context.Context, host *inventory.Host) {
			for test.ErrOf(host.Snapshot(ctx)) == nil {
				time.Sleep(interval)
			}
		})
		watch := cpuOf(func(ctx context.Context, host *inventory.Host) {
			for _, err := range host.Watch(ctx) {
				if ctx.Err() == nil {
					test.Check(b, err)
				}
			}
		})
		perPoll, ratios = append(perPoll, watch), append(ratios, watch/poller)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(perPoll), "cpu-ms/poll")
	b.ReportMetric(median(ratios), "watch/poller")
}
