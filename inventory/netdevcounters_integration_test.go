//go:build linux && integration

package inventory_test

import (
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

func TestNetdevCounters(t *testing.T) {
	if role() == "" {
		addLinks(t, "v0 type veth peer name v1", "d0 type dummy")
		addRXE(t, "v0", "d0")
		passes(t, again(t, "nobody", syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}))
	}
	counters := func(config inventory.Config, device string) map[string]uint64 {
		d := test.Must(openHost(t, config).Find(t.Context(), device))(t)[0]
		test.Check(t, d.Err)
		return d.Ports[0].NetdevCounters
	}
	veth := counters(inventory.Config{NetdevCounters: true}, "on_v0")
	_, hasDrops := veth["rx_queue_0_drops"]
	if veth["peer_ifindex"] == 0 || !hasDrops {
		t.Errorf("counters of a veth: %v", veth)
	}
	test.Equal(t, "counters of a dummy", counters(inventory.Config{NetdevCounters: true}, "on_d0"), nil)
	test.Equal(t, "counters that were not asked for", counters(inventory.Config{}, "on_v0"), nil)
}
