//go:build integration && linux

package kernel

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/rtnl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
)

// What the tests on real kernels share, beside the recording.

// noSuchIndex is a device index, port or ID that no test reaches.
const noSuchIndex = 999_999

// receive waits for a goroutine's result.
func receive[T any](tb testing.TB, what string, c <-chan T) (v T) {
	tb.Helper()
	select {
	case v = <-c:
	case <-time.After(test.WaitLimit):
		tb.Fatalf("gave up waiting for %s", what)
	}
	return v
}

// inBackground runs f on a goroutine.
func inBackground(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

func routes(tb testing.TB) *rtnl.Conn {
	tb.Helper()
	guest.Require(tb)
	c, err := rtnl.Open(0)
	test.Check(tb, err)
	tb.Cleanup(func() { test.Check(tb, c.Close()) })
	return c
}

var netdevs atomic.Int32

// newNetdev makes a bare dummy netdev, for tests of NewLink itself. Its removal
// takes any RDMA device with it.
func newNetdev(tb testing.TB) (name string, index uint32) {
	tb.Helper()
	c, rdma := routes(tb), guest.OpenConn(tb)
	name = fmt.Sprintf("bare%d", netdevs.Add(1))
	index, err := c.AddDummy(name, 0)
	test.Check(tb, err)
	tb.Cleanup(func() {
		// Deleting the netdev alone would remove them in the background.
		all, err := rdma.Devices()
		test.Check(tb, err)
		for _, dev := range all {
			if port, err := rdma.Port(rdmanl.PortReq{DevIndex: dev.Index, PortIndex: 1}); err == nil && port.NdevIndex == index {
				test.Check(tb, rdma.DelLink(rdmanl.DelLinkReq{DevIndex: dev.Index}))
			}
		}
		test.Check(tb, c.Delete(index))
	})
	return name, index
}

// named finds a device in a list.
func named(tb testing.TB, all []rdmanl.Device, name string) rdmanl.Device {
	tb.Helper()
	i := slices.IndexFunc(all, func(d rdmanl.Device) bool { return d.Name == name })
	if i < 0 {
		tb.Fatalf("no device %q in %+v", name, all)
	}
	return all[i]
}

// withoutPrivilege runs f with every thread as nobody, and so with no
// capability in effect.
func withoutPrivilege(tb testing.TB, f func()) {
	tb.Helper()
	guest.Require(tb)
	test.Check(tb, syscall.Seteuid(65534))
	defer func() { test.Check(tb, syscall.Seteuid(0)) }()
	f()
}

func countDescriptors(tb testing.TB) int {
	tb.Helper()
	all, err := os.ReadDir("/proc/self/fd")
	test.Check(tb, err)
	return len(all)
}

// leakCheck returns a function that waits for the goroutines and descriptors to
// be no more than now. Until then nothing is collected, since a finalizer would
// hide a leak.
func leakCheck(tb testing.TB) func() {
	tb.Helper()
	runtime.GC()
	percent := debug.SetGCPercent(-1)
	limit := debug.SetMemoryLimit(512 << 20)
	tb.Cleanup(func() {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
	})
	goroutines, descriptors := runtime.NumGoroutine(), countDescriptors(tb)
	return func() {
		tb.Helper()
		test.Eventually(tb, "the goroutines to end", func() bool { return runtime.NumGoroutine() <= goroutines })
		test.Eventually(tb, "the descriptors to close", func() bool { return countDescriptors(tb) <= descriptors })
	}
}
