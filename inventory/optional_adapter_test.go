//go:build linux && adapter

package inventory_test

import (
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/inventory"
)

func TestAdapterOptionalCounters(t *testing.T) {
	a := newAdapter(t, adaptertest.New, inventory.Config{})
	set := func(on map[string]bool) error { return a.host.SetOptionalCounters(t.Context(), a.Name, 1, on) }
	expect := func(want ...string) {
		t.Helper()
		ports := a.read().Ports
		test.Equal(t, "counters", slices.Sorted(maps.Keys(ports[0].Counters)), append(want, "rx_requests", "tx_requests"))
		test.Equal(t, "counters of the other port", len(ports[1].Counters), 2)
	}
	test.Check(t, set(map[string]bool{"opt_b": true}))
	test.Check(t, set(map[string]bool{"opt_a": true}))
	expect("opt_a", "opt_b")
	test.Check(t, set(map[string]bool{"opt_b": false}))
	expect("opt_a")
	fails(t, set(map[string]bool{"opt_b": true, "opt_z": true}), os.ErrNotExist, "opt_z", "opt_a, opt_b, opt_c")
	a.Inject(t, adaptertest.FailModifyStat, 4)
	fails(t, set(map[string]bool{"opt_a": false, "opt_b": true, "opt_c": true}), adaptertest.Errno)
	expect("opt_a")
}
