//go:build linux && adapter

package inventory_test

import (
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/inventory"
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
