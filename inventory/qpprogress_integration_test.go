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
	after := readQPs(t, h)
	for _, qp := range qps {
		alone := func(r *inventory.QPReading) *inventory.QPReading {
			return readingOf(slices.DeleteFunc(slices.Clone(r.Devices[0].QPs), func(listed inventory.QP) bool { return listed.QPN != qp.QPN() })...)
		}
		switch p := inventory.ProgressBetween(alone(before), alone(after))[0]; {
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
