//go:build integration && linux

package kernel

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestCounters(t *testing.T) {
	dev := rdmatest.New(t)
	const messages = 5
	dev.Send(t, messages, 100)
	counters := fetch(t, (*rdmanl.Conn).Counters, rdmanl.CountersReq{DevIndex: dev.Index, PortIndex: 1})

	values := row{"ifname": dev.Name, "port": 1}
	var want []rdmanl.CounterStatus
	for i, c := range counters {
		values[c.Name] = c.Value
		want = append(want, rdmanl.CounterStatus{Name: c.Name, Index: uint32(i), Enabled: true})
	}
	test.Equal[any](t, "rdma_sends", values["rdma_sends"], uint64(messages))
	agree(t, []row{values}, func(r row) row { return r }, rdmaRows(t, "stat", "show", "link", dev.Name+"/1"))
	enable := rdmanl.EnableCountersReq{DevIndex: dev.Index, PortIndex: 1}
	if !guest.KernelAtLeast(5, 16) {
		tooOld(t, (*rdmanl.Conn).CounterStatus, rdmanl.CounterStatusReq{DevIndex: dev.Index, PortIndex: 1})
		tooOld(t, (*rdmanl.Conn).EnableCounters, enable)
		return
	}
	test.Equal(t, "the status", fetch(t, (*rdmanl.Conn).CounterStatus, rdmanl.CounterStatusReq{DevIndex: dev.Index, PortIndex: 1}), want)

	do(t, (*rdmanl.Conn).EnableCounters, enable)
	enable.Indices = []uint32{0}
	refused(t, (*rdmanl.Conn).EnableCounters, enable, errors.ErrUnsupported, "no optional counters")
}

func TestCounterMode(t *testing.T) {
	dev := rdmatest.New(t)
	verify := func(want rdmanl.CounterConfig, printed string) {
		t.Helper()
		test.Equal(t, "the mode", fetch(t, (*rdmanl.Conn).CounterMode, rdmanl.CounterModeReq{DevIndex: dev.Index, PortIndex: 1}), want)
		if got := rdmaRows(t, "stat", "qp", "mode", "link", dev.Name+"/1")[0]["mode"].(string); !strings.HasPrefix(got, printed) {
			t.Errorf("rdma prints the mode as %q, want %q", got, printed)
		}
	}
	set := (*rdmanl.Conn).SetAutoCounterMode
	both := rdmanl.CounterMaskQPType | rdmanl.CounterMaskPID
	req := rdmanl.SetAutoCounterModeReq{DevIndex: dev.Index, PortIndex: 1, Mask: both}
	verify(rdmanl.CounterConfig{}, "qp auto off")
	do(t, set, rdmanl.SetAutoCounterModeReq{DevIndex: dev.Index, PortIndex: 1}) // It is off already.
	do(t, set, req)
	do(t, set, req) // It is on already.
	verify(rdmanl.CounterConfig{Mode: rdmanl.CounterModeAuto, Mask: both}, "qp auto "+both.String()+" on")
	refused(t, (*rdmanl.Conn).BindQP, rdmanl.BindQPReq{DevIndex: dev.Index, PortIndex: 1, LQPN: 1}, syscall.EINVAL, "binds QPs automatically")

	if req.Mask = rdmanl.CounterMaskQPType; guest.KernelAtLeast(6, 1) {
		do(t, set, req)
		verify(rdmanl.CounterConfig{Mode: rdmanl.CounterModeAuto, Mask: req.Mask}, "qp auto type on")
	} else {
		refused(t, set, req, errors.ErrUnsupported, "cannot replace one mask")
	}

	req.Mask, req.Opcounters = rdmanl.CounterMaskPID, true
	if guest.KernelAtLeast(7, 3) {
		do(t, set, req)
		verify(rdmanl.CounterConfig{Mode: rdmanl.CounterModeAuto, Mask: req.Mask, Opcounters: true}, "qp auto pid on optional-counters on")
	} else {
		refused(t, set, req, errors.ErrUnsupported, "cannot bind optional counters")
	}
	refused(t, set, rdmanl.SetAutoCounterModeReq{DevIndex: dev.Index, PortIndex: 1, Mask: 1 << 9}, os.ErrInvalid, "mask 0x200")
	req.Mask = 0
	do(t, set, req)
	verify(rdmanl.CounterConfig{}, "qp auto off")
}

func TestQPCountersOnRXE(t *testing.T) {
	dev := rdmatest.New(t)
	d, portless := dev.Index, dev.Hold(t, rdmatest.QPs, 1).IDs[0]
	test.Equal(t, "QP counters", fetch(t, (*rdmanl.Conn).QPCounters, rdmanl.QPCounterReq{DevIndex: d, PortIndex: 1, DriverDetails: true}), nil)
	bind, unbind := (*rdmanl.Conn).BindQP, (*rdmanl.Conn).UnbindQP
	refused(t, bind, rdmanl.BindQPReq{DevIndex: d, PortIndex: 1, LQPN: 1}, errors.ErrUnsupported, "has no QP counters")
	refused(t, bind, rdmanl.BindQPReq{DevIndex: d, PortIndex: 1, LQPN: noSuchIndex}, os.ErrNotExist, "no such QP")
	refused(t, bind, rdmanl.BindQPReq{DevIndex: d, PortIndex: 1, LQPN: 1, CounterID: test.Ptr[uint32](0)}, os.ErrNotExist, "no such QP counter")
	refused(t, unbind, rdmanl.UnbindQPReq{DevIndex: d, PortIndex: 1, LQPN: 1}, os.ErrNotExist, "no such QP counter")
	refused(t, unbind, rdmanl.UnbindQPReq{DevIndex: d, PortIndex: 1, LQPN: portless}, os.ErrNotExist, "no such QP counter")
}

// The kernel builds this answer in static variables.
func TestFaultConcurrentCounterModes(t *testing.T) {
	c := guest.OpenConn(t)
	var results []<-chan error
	for i, dev := range rdmatest.NewDevices(t, rdmatest.RXE, 2) {
		want := rdmanl.CounterConfig{Mode: rdmanl.CounterModeAuto, Mask: 1 << i}
		test.Check(t, c.SetAutoCounterMode(rdmanl.SetAutoCounterModeReq{DevIndex: dev.Index, PortIndex: 1, Mask: want.Mask}))
		results = append(results, inBackground(func() error {
			for range test.Scale(1000, 50_000) {
				if got, err := c.CounterMode(rdmanl.CounterModeReq{DevIndex: dev.Index, PortIndex: 1}); got != want {
					return errors.Join(fmt.Errorf("got the mode %+v, want %+v", got, want), err)
				}
			}
			return nil
		}))
	}
	for _, result := range results {
		test.Check(t, receive(t, "the calls", result))
	}
}
