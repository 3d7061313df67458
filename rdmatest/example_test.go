package rdmatest_test

import (
	"bytes"
	"errors"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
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

// Run rping from one host to another, over a slow link.
func ExampleNewPair() {
	a, b, link := rdmatest.NewPair(t)
	link.SetDelay(t, 10*time.Millisecond)

	b.Start(t, "rping", "-s", "-P", "-a", b.Addr.String()) // the test fails if it ends
	b.WaitListening(t, 7174)
	out, _ := a.Command("rping", "-c", "-a", b.Addr.String(), "-C", "3", "-v").CombinedOutput()
	if bytes.Count(out, []byte("ping data")) != 3 {
		t.Errorf("want 3 pings, got: %s", out)
	}
}

// Run a server that exits after its only client.
func ExampleDevice_Start() {
	a, b, _ := rdmatest.NewPair(t)
	server := b.Start(t, "ibv_rc_pingpong", "-g", strconv.Itoa(b.GIDIndex))
	b.WaitListening(t, 18515)

	server.ExpectExit(0)
	out, err := a.Command("ibv_rc_pingpong", "-g", strconv.Itoa(a.GIDIndex), b.Addr.String()).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	server.Wait(t)
	t.Log(server.Output())
}

// See a send fail when the cable is pulled.
func ExampleLink_Down() {
	a, b, link := rdmatest.NewPair(t)
	var (
		qps  [2]*verbs.QP
		ends [2]verbs.Endpoint
	)
	for i, dev := range []*rdmatest.Device{a, b} { // error checks are left out
		pd, _ := dev.Open(t).AllocPD()
		qps[i], _ = pd.CreateQP(verbs.QPConfig{})
		ends[i], _ = qps[i].Endpoint()
	}
	_ = qps[0].Connect(ends[0], ends[1])
	_ = qps[1].Connect(ends[1], ends[0])

	link.Down(t)
	_ = qps[0].PostSend(1)
	if _, err := qps[0].SendCQ().Wait(t.Context(), 1); !errors.Is(err, verbs.StatusRetryExceeded) {
		t.Errorf("got %v, want the retries to run out", err)
	}
}

// Listen on one host. The listener belongs to it wherever it is used.
func ExampleDevice_Do() {
	_, b, _ := rdmatest.NewPair(t)
	var listener net.Listener
	err := b.Do(func() (err error) {
		listener, err = net.Listen("tcp", ":8080")
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
}

// This test fails, and names the context and the PD that it leaves.
func ExampleDevice_CheckLeaks() {
	dev := rdmatest.New(t)
	dev.CheckLeaks(t)

	device, err := verbs.Open(dev.Name)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := device.AllocPD(); err != nil {
		t.Fatal(err)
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
