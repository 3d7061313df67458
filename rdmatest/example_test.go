package rdmatest_test

import (
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/rdmatest"
)

var t *testing.T // in a test, its argument

// Make a device, move traffic, and see it in the port's counters.
func Example() {
	dev := rdmatest.New(t)
	dev.Send(t, 10, 4096)

	conn, err := rdmanl.Open(nil)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	counters, err := conn.Counters(rdmanl.CountersReq{DevIndex: dev.Index, PortIndex: 1})
	if !slices.Contains(counters, rdmanl.Counter{Name: "rdma_sends", Value: 10}) {
		t.Errorf("got %v, %v; want 10 sends", counters, err)
	}
}

// Destroy every other CQ while the code under test runs.
func ExampleDevice_Hold() {
	held := rdmatest.New(t).Hold(t, rdmatest.CQs, 1000)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for i := 1; i < len(held.IDs); i += 2 {
			if err := held.Release(i); err != nil {
				t.Error(err)
			}
		}
	}()
	// A listing made here must have held.IDs[0], held.IDs[2] and so on.
	<-done
}
