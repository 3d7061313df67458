//go:build linux

package inventory

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestHandBuiltOptionalCounters(t *testing.T) {
	d := roce(0, "mlx5_0", "eth0")
	d.status = []rdmanl.CounterStatus{
		{Name: "fixed", Index: 0, Enabled: true},
		{Name: "a", Index: 1, Optional: true},
		{Name: "b", Index: 2, Optional: true, Enabled: true},
		{Name: "broken", Index: 3, Optional: true},
	}
	h, _ := fakeHost(t, Config{}, d)
	type set = map[string]bool
	for _, step := range []struct {
		on   set
		err  error
		want string
	}{
		{nil, nil, "fixed b"},
		{set{"a": true, "broken": true}, errDriver, "fixed b"},
		{set{"a": true, "typo": true}, os.ErrNotExist, "fixed b"},
		{set{"a": true, "fixed": false}, os.ErrInvalid, "fixed b"},
		{set{"a": true, "fixed": true}, nil, "fixed a b"},
		{set{"b": false}, nil, "fixed a"},
	} {
		fails(t, h.SetOptionalCounters(t.Context(), "mlx5_0", 1, step.on), step.err)
		var on []string
		for _, c := range d.status {
			if c.Enabled {
				on = append(on, c.Name)
			}
		}
		test.Equal(t, fmt.Sprint("after ", step.on), strings.Join(on, " "), step.want)
	}
}

func TestOptionalCountersThatRXELacks(t *testing.T) {
	dev := rdmatest.New(t)
	h := openHost(t, Config{})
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
	d := roce(0, "mlx5_0", "eth0")
	d.status = []rdmanl.CounterStatus{{Name: "a", Optional: true}}
	h, k := fakeHost(t, Config{}, d)
	sent := 0
	k.hook = func(op string, _ uint32) error {
		if op != "EnableCounters" {
			return nil
		}
		sent++
		return os.ErrPermission
	}
	fails(t, h.SetOptionalCounters(t.Context(), "mlx5_0", 1, map[string]bool{"a": true}), os.ErrPermission)
	test.Equal(t, "changes sent", sent, 1)
}
