//go:build bare && linux

package rdmatest_test

import (
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// This runs in a guest that has only the modules for a plain pair.
func TestBareFailuresNameTheFlag(t *testing.T) {
	guest.Require(t)
	a, _, link := rdmatest.NewPair(t)
	for flags, body := range map[string]func(testing.TB){
		"-also-load dummy":      func(tb testing.TB) { rdmatest.New(tb) },
		"-siw -also-load dummy": func(tb testing.TB) { rdmatest.NewSIW(tb) },
		"-also-load rdma_ucm":   func(tb testing.TB) { a.Hold(tb, rdmatest.CMIDs, 1) },
		"-also-load sch_netem":  func(tb testing.TB) { link.SetLoss(tb, 1) },
		"-cards":                func(tb testing.TB) { rdmatest.NewCard(tb, rdmatest.EFA) },
	} {
		wantFlag(t, body, flags)
		if message := record(body).skipped; strings.Contains(message, "rdmavm") {
			t.Errorf("advice to use rdmavm, inside it: %s", message)
		}
	}
}
