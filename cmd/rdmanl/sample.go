package main

import (
	"slices"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

// A sample is what all devices did in one interval. It is the JSON of `rates`.
type sample struct {
	Time    time.Time   `json:"time"`
	Seconds float64     `json:"interval_seconds"`
	Ports   []portRates `json:"ports"`
	// Devices has the faults and congestion that drivers count for a whole device. Its entries
	// have no port, state or traffic.
	Devices []portRates `json:"devices,omitzero"`
	// Incomplete is true if a snapshot at either end may lack a device.
	Incomplete bool `json:"incomplete,omitzero"`
	// Error says why. It is set only with -netns all, which adds a second possible
	// cause: a namespace that cannot be read.
	Error string `json:"error,omitzero"`

	hidden []string // the lines below the table
}

// portRates holds rates per second. A nil rate is not known.
type portRates struct {
	Device string           `json:"device"`
	Index  uint32           `json:"index"`
	NetNS  *inventory.NetNS `json:"netns,omitzero"`
	// Port is nil if no port of the device could be read, and State if this one's could not.
	Port   *uint32           `json:"port,omitzero"`
	State  *rdmanl.PortState `json:"state,omitzero"`
	Unused bool              `json:"unused,omitzero"`

	TxBytes   *float64 `json:"tx_bytes_per_second,omitzero"`
	RxBytes   *float64 `json:"rx_bytes_per_second,omitzero"`
	TxPackets *float64 `json:"tx_packets_per_second,omitzero"`
	RxPackets *float64 `json:"rx_packets_per_second,omitzero"`
	Errors    *float64 `json:"errors_per_second,omitzero"`
	// Rising splits Errors among the counters that rose.
	Rising map[string]float64 `json:"rising_errors,omitzero"`
	// Congestion has a rate for each counter of congestion, in its own unit, so they have no sum.
	// It lacks those that have stopped or were reset.
	Congestion map[string]float64 `json:"congestion_per_second,omitzero"`
	Stopped    []string           `json:"stopped_counters,omitzero"`

	Unread []inventory.Unread `json:"unread,omitzero"`

	Reset bool   `json:"reset,omitzero"`
	Error string `json:"error,omitzero"`
}

// measure returns the rates between two snapshots.
func measure(before, after *inventory.Snapshot) sample {
	rates := inventory.RatesBetween(before, after)
	s := sample{Time: after.Time, Seconds: rates.Interval.Seconds(), Ports: []portRates{}, hidden: hiddenNotes(after, counterParts)}
	for i, d := range after.Devices {
		blank := portRates{Device: d.Name, Index: d.Index, NetNS: d.NetNS, Error: errorText(d.Err)}
		if len(d.Ports) == 0 {
			none := blank
			none.Unread = slices.DeleteFunc(slices.Clone(d.Unread), func(u inventory.Unread) bool { return u.Part&(counterParts|inventory.PartLink) == 0 })
			s.Ports = append(s.Ports, none)
		}
		for j, p := range d.Ports {
			port := rates.Devices[i].Ports[j]
			r := blank.withCounters(port.CounterRates, p.DescribeCounters())
			r.Port, r.Unused = &p.Number, p.Unused
			if d.UnreadOf(inventory.PartLink, p.Number) == nil {
				r.State = &p.State
			}
			r.TxBytes, r.RxBytes, r.TxPackets, r.RxPackets = port.TxBytes, port.RxBytes, port.TxPackets, port.RxPackets
			s.Ports = append(s.Ports, r)
		}
		whole := blank.withCounters(rates.Devices[i].CounterRates, d.DescribeCounters())
		if whole.hasFigures() || whole.Unread != nil && d.Ports != nil {
			s.Devices = append(s.Devices, whole)
		}
	}
	return s
}

func (r portRates) hasFigures() bool {
	return r.Errors != nil || r.Congestion != nil || r.Stopped != nil || r.Reset
}

func (r portRates) withCounters(rates inventory.CounterRates, counters []inventory.CounterInfo) portRates {
	r.Errors, r.Reset, r.Unread, r.Stopped = rates.Faults, rates.Reset, rates.Unread, stoppedCounters(counters)
	for _, c := range rates.Counters {
		if c.Class == inventory.ClassCongestion && c.Rate != nil {
			if r.Congestion == nil {
				r.Congestion = make(map[string]float64)
			}
			r.Congestion[c.Name] = max(r.Congestion[c.Name], *c.Rate)
		}
		if c.Faults == nil || *c.Faults == 0 {
			continue
		}
		if r.Rising == nil {
			r.Rising = make(map[string]float64)
		}
		r.Rising[c.Name] += *c.Faults // A hardware and a standard counter can share a name.
	}
	return r
}

// stoppedCounters returns the names of the counters that have stopped.
func stoppedCounters(counters []inventory.CounterInfo) []string {
	var names []string
	for _, c := range counters {
		if c.Stopped {
			names = append(names, c.Name)
		}
	}
	return names
}
