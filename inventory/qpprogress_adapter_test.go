//go:build linux && integration && adapter

package inventory_test

import (
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

// This test needs no card, but Linux 6.1: before that a send cannot wait for a QP of the same device.

// A peer that has stopped posts no receives, and its senders then retry for ever.
func TestProgressOfASenderThatRetries(t *testing.T) {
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
