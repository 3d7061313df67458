//go:build linux

package inventory_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// Two of mlx5's optional counters.
const cePackets, cnpPackets = "cc_rx_ce_pkts", "cc_rx_cnp_pkts"

// withOptionalCounters describes an mlx5 card whose port has a counter "fixed", and
// cnpPackets turned on.
func withOptionalCounters() inventory.Device {
	d := rdmafake.GPUNode(1).Devices[0]
	d.Ports[0].Counters = counterValues{"fixed": 0, cnpPackets: 0}
	return d
}

func TestHandBuiltOptionalCounters(t *testing.T) {
	h, k := fakeHost(t, inventory.Config{}, withOptionalCounters())
	type set = map[string]bool
	atFirst := []string{cnpPackets, "fixed"}
	for _, step := range []struct {
		on     set
		driver refusing
		err    error
		want   []string
	}{
		{want: atFirst},
		{on: set{cePackets: true, "cc_tx_cnp_pkts": true}, driver: refusing{setCounters: errDriver}, err: errDriver, want: atFirst},
		{on: set{cePackets: true, "typo": true}, err: os.ErrNotExist, want: atFirst},
		{on: set{cePackets: true, "fixed": false}, err: os.ErrInvalid, want: atFirst},
		{on: set{cePackets: true, "fixed": true}, want: []string{cePackets, cnpPackets, "fixed"}},
		{on: set{cnpPackets: false}, want: []string{cePackets, "fixed"}},
	} {
		intercept(k, step.driver.before)
		fails(t, h.SetOptionalCounters(t.Context(), "mlx5_0", 1, step.on), step.err)
		test.Equal(t, fmt.Sprint("after ", step.on), slices.Sorted(maps.Keys(snapshot(t, h)[0].Ports[0].Counters)), step.want)
	}
}

func TestOptionalCountersThatRXELacks(t *testing.T) {
	dev := rdmatest.New(t)
	h := openHost(t, inventory.Config{})
	set := func(name string, on bool) error {
		return h.SetOptionalCounters(t.Context(), dev.Name, 1, map[string]bool{name: on})
	}
	if !guest.KernelAtLeast(5, 16) {
		fails(t, set("sent_pkts", true), errors.ErrUnsupported)
		return
	}
	test.Check(t, set("sent_pkts", true))
	fails(t, set("sent_pkts", false), os.ErrInvalid, "not optional")
	fails(t, set("cc_rx_ce_pkts", true), os.ErrNotExist, "no optional counters")
}

func TestHandBuiltRefusedChangeIsSentOnce(t *testing.T) {
	h, k := fakeHost(t, inventory.Config{}, withOptionalCounters())
	sent := 0
	intercept(k, func(r request, _ uint32) error {
		if r != setCounters {
			return nil
		}
		sent++
		return syscall.EPERM
	})
	fails(t, h.SetOptionalCounters(t.Context(), "mlx5_0", 1, map[string]bool{cePackets: true}), os.ErrPermission)
	test.Equal(t, "changes sent, with the one by which rdmanl restores the counters", sent, 2)
}
