package rdmafake_test

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// BenchmarkScale builds a host, changes each device, owner and pod of it, and takes it apart. It
// reports how many times as long each step takes at ten times the size, so 10 is linear.
func BenchmarkScale(b *testing.B) {
	for _, preset := range []struct {
		name string
		make func(int) *inventory.Snapshot
	}{{"cards", rdmafake.GPUNode}, {"VFs", func(n int) *inventory.Snapshot { return rdmafake.SRIOV(n - 1) }}} {
		b.Run(preset.name, func(b *testing.B) {
			small, large := stopwatch{}, stopwatch{}
			for b.Loop() {
				small.live(b, preset.make(16))
				large.live(b, preset.make(160))
			}
			b.ReportMetric(0, "ns/op")
			for step := range small {
				b.ReportMetric(float64(large[step])/float64(small[step]), step+"-x")
			}
		})
	}
}

// A stopwatch holds the least time that each step has taken.
type stopwatch map[string]time.Duration

func (w stopwatch) time(step string, times int, f func(i int)) {
	// A small step would end before the first collection, and only the large one would pay for any.
	runtime.GC()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	start := time.Now()
	for i := range times {
		f(i)
	}
	if took := time.Since(start); w[step] == 0 || took < w[step] {
		w[step] = took
	}
}

func (w stopwatch) live(b *testing.B, s *inventory.Snapshot) {
	const ownersEach = 4
	s.Exclusive = true
	var k *rdmafake.Kernel
	w.time("New", 1, func(int) { k = rdmafake.New(b, s) })
	w.time("Config", 1, func(int) { k.Config() })
	k.Close()

	k = rdmafake.New(b, &inventory.Snapshot{Exclusive: true})
	defer k.Close()
	k.Config()
	n, conn := len(s.Devices), k.Conn()
	devices, pods, releases := make([]*rdmafake.Device, n), make([]*rdmafake.NetNS, n), make([]func(), n*ownersEach)
	w.time("AddDevice", n, func(i int) { devices[i] = k.AddDevice(s.Devices[i]) })
	w.time("AddNetdev", n, func(i int) { k.AddNetdev(fmt.Sprint("dummy", i)) })
	w.time("NetNS", n, func(i int) { pods[i] = k.NetNS(&inventory.NetNS{}) })
	w.time("move", n, func(i int) {
		test.Check(b, conn.SetNetNS(rdmanl.SetNetNSReq{DevIndex: devices[i].Index(), NetNSFD: pods[i].FD()}))
	})
	w.time("AddOwner", len(releases), func(i int) {
		releases[i] = devices[i%n].AddOwner(inventory.Owner{PID: 1 + i, Command: "rank", Contexts: 1, QPs: 4})
	})
	w.time("SetProcessState", len(releases), func(i int) { k.SetProcessState(1+i, inventory.ProcessStopped) })
	w.time("SetCounter", n, func(i int) { devices[i].SetCounter(1, "symbol_error", 1) })
	w.time("SetPortState", n, func(i int) { devices[i].SetPortState(1, rdmanl.PortStateDown) })
	w.time("release", len(releases), func(i int) { releases[i]() })
	w.time("Delete", n, func(i int) { pods[i].Delete() })
	w.time("Remove", n, func(i int) { devices[i].Remove() })
}
