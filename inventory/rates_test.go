//go:build linux

package inventory_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

type counterValues = map[string]uint64

func at(second int64, devices ...inventory.Device) *inventory.Snapshot {
	return &inventory.Snapshot{Time: time.Unix(second, 0), Devices: devices}
}

// withCounters returns a hand-built device with one port.
func withCounters(hardware, standard counterValues) inventory.Device {
	p := inventory.Port{Number: 1, Counters: hardware, StandardCounters: standard}
	p.Traffic = inventory.TrafficOf(p)
	return inventory.Device{Name: "dev0", Ports: []inventory.Port{p}}
}

func risingFaults(rates inventory.CounterRates) map[string]float64 {
	rising := make(map[string]float64)
	for _, c := range rates.Counters {
		if c.Faults != nil && *c.Faults > 0 {
			rising[c.Name] += *c.Faults
		}
	}
	return rising
}

func sumOf(totals []inventory.FaultTotal) (sum uint64) {
	for _, f := range totals {
		sum += f.Total
	}
	return sum
}

func TestHandBuiltTrafficRates(t *testing.T) {
	words := func(n uint64) inventory.Device { return withCounters(nil, counterValues{"port_xmit_data": n}) }
	totalOnly := func(n uint64) inventory.Device {
		return inventory.Device{Ports: []inventory.Port{{Traffic: inventory.Traffic{TxBytes: &n}}}}
	}
	renamed, reloaded := words(20), words(20)
	renamed.Name, reloaded.Index = "other", 1
	rate := test.Ptr[float64]
	for what, c := range map[string]struct {
		before, after *inventory.Snapshot
		want          *float64
		reset         bool
	}{
		"a rise":            {at(0, words(10)), at(2, words(20)), rate(20), false},
		"a rename":          {at(0, words(10)), at(2, renamed), rate(20), false},
		"a total alone":     {at(0, totalOnly(10)), at(2, totalOnly(20)), rate(5), false},
		"a reset":           {at(0, words(30)), at(2, words(20)), nil, true},
		"a stopped counter": {at(0, words(10)), at(2, words(1<<32-1)), nil, false},
		"a new index":       {at(0, words(10)), at(2, reloaded), nil, false},
		"a failed reading":  {at(0, withCounters(nil, nil)), at(2, words(20)), nil, false},
		"no time":           {at(2, words(10)), at(2, words(20)), nil, false},
		"the wrong order":   {at(2, words(10)), at(0, words(20)), nil, false},
		"no earlier one":    {nil, at(2, words(20)), nil, false},
	} {
		port := inventory.RatesBetween(c.before, c.after).Devices[0].Ports[0]
		test.Equal(t, what, port.TxBytes, c.want)
		test.Equal(t, what+" is a reset", port.Reset, c.reset)
	}
	test.Equal(t, "no later snapshot", inventory.RatesBetween(at(0), nil), inventory.Rates{})
}

// On Linux 5.10 efa shows the same counters for the device and for its port.
func TestHandBuiltDeviceRepeatsItsPort(t *testing.T) {
	efa := func(drops uint64) inventory.Device {
		d := withCounters(counterValues{"rx_drops": drops}, nil)
		d.Counters = counterValues{"rx_drops": drops}
		return d
	}
	test.Equal(t, "original", efa(0).DescribeCounters()[0].CopyOf, "rx_drops")
	rates := inventory.RatesBetween(at(0, efa(0)), at(1, efa(3))).Devices[0]
	test.Equal(t, "faults of the device and the port", []*float64{rates.Faults, rates.Ports[0].Faults}, []*float64{nil, test.Ptr(3.0)})
	var tally inventory.FaultTally
	tally.Add(at(0, efa(0)))
	test.Equal(t, "total", sumOf(tally.Add(at(1, efa(3)))), 3)
}

func TestHandBuiltFaultTally(t *testing.T) {
	// rxe's standard link_downed is a copy of its hardware counter.
	rxe := func(n uint64) inventory.Device {
		return withCounters(counterValues{"link_downed": n}, counterValues{"link_downed": n})
	}
	var tally inventory.FaultTally
	for _, step := range []struct {
		what     string
		snapshot *inventory.Snapshot
		want     string
	}{
		{"the first", at(1, rxe(5)), "[0]"},
		{"a rise", at(2, rxe(6)), "[1]"},
		{"netlink fails", at(3, withCounters(nil, counterValues{"link_downed": 7})), "[1]"},
		{"the device hangs", at(4, inventory.Device{Err: errDriver}), "[]"},
		{"it answers again", at(6, rxe(8)), "[3]"},
		{"an older snapshot", at(5, rxe(7)), "[3]"},
		{"an older one without the device", at(0), "[]"},
		{"nil", nil, "[]"},
		{"a reset", at(7, rxe(0)), "[3]"},
		{"a rise after it", at(8, rxe(1)), "[4]"},
		{"the device is gone", at(9), "[]"},
		{"it is back from another namespace", at(10, rxe(9)), "[12]"},
	} {
		var totals []uint64
		for _, f := range tally.Add(step.snapshot) {
			totals = append(totals, f.Total)
		}
		test.Equal(t, step.what, fmt.Sprint(totals), step.want)
	}
}

func TestRatesOfSavedOutput(t *testing.T) {
	before, after := openSample[inventory.Snapshot](t, "e97acda/show.json"), openSample[inventory.Snapshot](t, "e97acda/show.json")
	after.Time = after.Time.Add(2 * time.Second)
	after.Devices[0].Ports[0].Counters["rcvd_seq_err"] += 6
	rates := inventory.RatesBetween(&before, &after).Devices
	test.Equal(t, "faults", risingFaults(rates[0].Ports[0].CounterRates), map[string]float64{"rcvd_seq_err": 3})
	test.Equal(t, "bytes of an idle port", rates[1].Ports[0].TxBytes, test.Ptr(0.0))
}
