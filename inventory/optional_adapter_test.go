//go:build linux && adapter

package inventory

import (
	"maps"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

func TestAdapterOptionalCounters(t *testing.T) {
	a := newAdapter(t, "adapter", Config{})
	set := func(on map[string]bool) error { return a.host.SetOptionalCounters(t.Context(), a.name, 1, on) }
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
	a.set("fail_modify_stat", "4")
	fails(t, set(map[string]bool{"opt_a": false, "opt_b": true, "opt_c": true}), syscall.EREMOTEIO)
	expect("opt_a")
}
