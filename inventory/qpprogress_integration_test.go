//go:build linux && integration

package inventory_test

import (
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

// progressOfEach does something, and says of each QP whether it "moved", stood "still" or is "unknown".
func progressOfEach(t *testing.T, h *inventory.Host, qps []*verbs.QP, do func()) (each []string) {
	t.Helper()
	before := readQPs(t, h)
	do()
	after := readQPs(t, h).Devices[0]
	for _, qp := range qps {
		one := after
		one.QPs = slices.DeleteFunc(slices.Clone(after.QPs), func(listed inventory.QP) bool { return listed.QPN != qp.QPN() })
		switch p := inventory.ProgressBetween(before, &inventory.QPReading{Devices: []inventory.DeviceQPs{one}})[0]; {
		case p.Moving == nil:
			each = append(each, "unknown")
		case *p.Moving == 0:
			each = append(each, "still")
		default:
			each = append(each, "moved")
		}
	}
	return each
}

func TestProgressOfRealTraffic(t *testing.T) {
	dev := rdmatest.New(t)
	h := openHost(t, inventory.Config{Filter: func(name string) bool { return name == dev.Name || name == "mlx5_renamed" }})
	pd := test.Must(dev.Open(t).AllocPD())(t)
	mr := test.Must(pd.RegisterMR(make([]byte, 16), verbs.AccessLocalWrite|verbs.AccessRemoteRead|verbs.AccessRemoteWrite))(t)
	a, b, err := pd.Pair(verbs.QPConfig{})
	test.Check(t, err)
	idle, _, err := pd.Pair(verbs.QPConfig{})
	test.Check(t, err)
	datagrams := test.Must(pd.CreateQP(verbs.QPConfig{Type: rdmanl.QPTypeUD}))(t)
	qps := []*verbs.QP{a, b, idle, datagrams}
	complete := func(batch verbs.Batch) {
		test.Check(t, batch.SGE(mr.SGE(8, 8)).Complete(), test.ErrOf(a.SendCQ().Wait(t.Context(), 1)))
	}
	for name, transfer := range map[string]func(){
		"a send":  func() { test.Check(t, b.PostRecv(1, mr.SGE(0, 8))); complete(a.Start().Send(1)) },
		"a write": func() { complete(a.Start().Write(1, mr.Remote())) },
		"a read":  func() { complete(a.Start().Read(1, mr.Remote())) },
	} {
		test.Equal(t, name, progressOfEach(t, h, qps, transfer), []string{"moved", "moved", "still", "unknown"})
	}
	test.Equal(t, "a rename", progressOfEach(t, h, qps, func() {
		test.Check(t, guest.OpenConn(t).Rename(rdmanl.RenameReq{DevIndex: dev.Index, DevName: "mlx5_renamed"}))
	}), []string{"still", "still", "still", "unknown"})
	test.Equal(t, "a failure", progressOfEach(t, h, qps, func() {
		test.Check(t, a.Modify(verbs.QPAttr{State: rdmanl.QPStateErr}))
	}), []string{"still", "still", "still", "unknown"})
}

// A peer that has stopped posts no receives, and its senders then retry for ever.
func TestProgressOfASenderThatRetries(t *testing.T) {
	if !guest.KernelAtLeast(6, 1) {
		t.Skip("before Linux 6.1, a send cannot wait for a QP of the same device")
	}
	dev := rdmatest.New(t)
	h := openHost(t, inventory.Config{Filter: only(dev.Name)})
	pd := test.Must(dev.Open(t).AllocPD())(t)
	mr := test.Must(pd.RegisterMR(make([]byte, 1<<14), 0))(t)
	sender, _, err := pd.Pair(verbs.QPConfig{})
	test.Check(t, err)
	for id := range uint64(8) {
		test.Check(t, sender.PostSend(id, mr.SGE(0, 1<<14)))
	}
	var tracker inventory.ProgressTracker
	test.Eventually(t, "the sender to show as retrying", func() bool {
		p := tracker.Add(readQPs(t, h))[0]
		return p.Retrying == 1 && p.Moving != nil && *p.Moving == 0
	})
}
