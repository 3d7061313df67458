//go:build integration && siw && linux

package rdmatest_test

import (
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestSIW(t *testing.T) {
	dev := rdmatest.NewSIW(t)
	dev.PortDown(t)
	dev.PortUp(t)
	wantActive(t, dev)
	rping(t, dev, dev)

	before := resources(t, dev)["cm_id"]
	dev.Hold(t, rdmatest.CMIDs, 3)
	if got := resources(t, dev)["cm_id"] - before; got != 3 {
		t.Errorf("holding %d CM IDs, want 3", got)
	}
	test.Contains(t, record(func(tb testing.TB) { dev.Send(tb, 1, 1) }).fatal, "not a soft-RoCE")
}
