//go:build integration && siw

package rdmatest_test

import (
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestSIW(t *testing.T) {
	dev := rdmatest.NewSIW(t)
	dev.PortDown(t)
	dev.PortUp(t)
	wantActive(t, dev)
	rping(t, dev)

	before := resources(t, dev)["cm_id"]
	dev.Hold(t, rdmatest.CMIDs, 3)
	if got := resources(t, dev)["cm_id"] - before; got != 3 {
		t.Errorf("holding %d CM IDs, want 3", got)
	}
	if r := record(func(tb rdmatest.TB) { dev.Send(tb, 1, 1) }); !strings.Contains(r.fatal, "not a soft-RoCE") {
		t.Errorf("Send failed with %q, want it to say that siw is not rxe", r.fatal)
	}
}
