//go:build linux && adapter

package inventory_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestAdapterQPs(t *testing.T) {
	mana, dev := adaptertest.NewCard(t, adaptertest.Mana), adaptertest.New(t)
	mana.AddQPs(t, adaptertest.QPs{First: 0x1000, Count: 1, Stride: 1, Port: 1})
	dev.AddQPs(t, adaptertest.QPs{First: 0x1000, Count: 1, Stride: 1, Port: 1, Type: rdmanl.QPTypeDriver})
	qps, err := collectQPs(t.Context(), openHost(t, inventory.Config{Filter: only(mana.Name, dev.Name)}))
	fails(t, err, rdmanl.ErrIncomplete, mana.Name)
	test.Equal(t, "the next device's hidden QP is there", slices.ContainsFunc(qps, func(qp inventory.QP) bool {
		return qp.DeviceIndex == dev.Index && qp.QPN == 0x1000 && qp.Type == rdmanl.QPTypeDriver
	}), true)
}

// The adapter's numbers never change, so this shows only what each driver's silence is taken for.
func TestAdapterProgress(t *testing.T) {
	for model, want := range map[rdmatest.Model]string{
		rdmatest.MLX5RoCE: "0/2", adaptertest.ManyCounters: "?/2", adaptertest.Ionic: "?/2", rdmatest.EFA: "?/2", adaptertest.Mana: "?/0+",
	} {
		card, pid := adaptertest.NewCard(t, model), os.Getpid()
		card.AddProcess(t, adaptertest.Process{PDs: 1, CQs: 1})
		card.AddQPs(t, adaptertest.QPs{First: 0x1000, Count: 2, Stride: 1, Port: 1, PID: pid})
		h := openHost(t, inventory.Config{Filter: only(card.Name)})
		before := readQPs(t, h)
		card.TakeQueries(t)
		after := readQPs(t, h)
		test.Equal(t, string(model), strings.Fields(progressOf(before, after))[0], fmt.Sprint(pid, ":", want))
		if model == rdmatest.MLX5RoCE {
			test.Equal(t, "queries", card.TakeQueries(t), adaptertest.Queries{QP: len(after.Devices[0].QPs)})
		}
	}
}
