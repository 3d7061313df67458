package main

import (
	"regexp"
	"strings"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

// A sample is what all ports did in one interval. It is the JSON of `rates`.
type sample struct {
	Time    time.Time   `json:"time"`
	Seconds float64     `json:"interval_seconds"`
	Ports   []portRates `json:"ports"`
}

// portRates holds rates per second. A rate is nil if its counter was not read at
// both ends of the interval, or if the counter decreased.
type portRates struct {
	Device string `json:"device"`
	Index  uint32 `json:"index"`
	// Port and State are nil if no port of the device could be read.
	Port  *uint32           `json:"port,omitzero"`
	State *rdmanl.PortState `json:"state,omitzero"`

	TxBytes   *float64 `json:"tx_bytes_per_second,omitzero"`
	RxBytes   *float64 `json:"rx_bytes_per_second,omitzero"`
	TxPackets *float64 `json:"tx_packets_per_second,omitzero"`
	RxPackets *float64 `json:"rx_packets_per_second,omitzero"`
	Errors    *float64 `json:"errors_per_second,omitzero"`
	// Rising holds the rates of the error counters that rose.
	Rising map[string]float64 `json:"rising_errors,omitzero"`

	Reset bool   `json:"reset,omitzero"`
	Error string `json:"error,omitzero"`
}

// A portKey identifies a port by its device's index, not its name. So rates
// continue across a rename, and a new device with an old name starts afresh.
type portKey struct{ device, port uint32 }

// measure returns the rates between two snapshots.
func measure(before, after *inventory.Snapshot) sample {
	earlier := make(map[portKey]inventory.Port)
	for _, d := range before.Devices {
		for _, p := range d.Ports {
			earlier[portKey{d.Index, p.Number}] = p
		}
	}
	s := sample{Time: after.Time, Seconds: after.Time.Sub(before.Time).Seconds(), Ports: []portRates{}}
	for _, d := range after.Devices {
		blank := portRates{Device: d.Name, Index: d.Index}
		if d.Err != nil {
			blank.Error = d.Err.Error()
		}
		if len(d.Ports) == 0 {
			s.Ports = append(s.Ports, blank)
		}
		for _, p := range d.Ports {
			rates := blank
			rates.Port, rates.State = &p.Number, &p.State
			rates.measure(earlier[portKey{d.Index, p.Number}], p, s.Seconds)
			s.Ports = append(s.Ports, rates)
		}
	}
	return s
}

func (r *portRates) measure(before, after inventory.Port, seconds float64) {
	rate := func(from, to *uint64) *float64 {
		if from == nil || to == nil || seconds <= 0 {
			return nil
		}
		if *to < *from {
			r.Reset = true
			return nil
		}
		perSecond := float64(*to-*from) / seconds
		return &perSecond
	}
	r.TxBytes = rate(before.Traffic.TxBytes, after.Traffic.TxBytes)
	r.RxBytes = rate(before.Traffic.RxBytes, after.Traffic.RxBytes)
	r.TxPackets = rate(before.Traffic.TxPackets, after.Traffic.TxPackets)
	r.RxPackets = rate(before.Traffic.RxPackets, after.Traffic.RxPackets)

	addErrors := func(from, to, alreadyAdded map[string]uint64) {
		for name, now := range to {
			then, known := from[name]
			if _, added := alreadyAdded[name]; !known || added || !isErrorCounter(name) {
				continue
			}
			perSecond := rate(&then, &now)
			if perSecond == nil {
				continue
			}
			if r.Errors == nil {
				r.Errors = new(float64)
			}
			*r.Errors += *perSecond
			if *perSecond > 0 {
				if r.Rising == nil {
					r.Rising = make(map[string]float64)
				}
				r.Rising[name] = *perSecond
			}
		}
	}
	// rxe shows link_downed in both sets, and it must be counted once.
	addErrors(before.Counters, after.Counters, nil)
	addErrors(before.StandardCounters, after.StandardCounters, after.Counters)
}

// isErrorCounter goes by name, since the kernel does not say which counters
// count errors. "err" must be a whole word, or rxe's ack_deferred would match.
// Counters of bytes, such as EFA's retrans_bytes, are left out because they
// cannot be added to counts of events.
func isErrorCounter(name string) bool {
	return errorPattern.MatchString(name) && !strings.Contains(name, "bytes")
}

var errorPattern = regexp.MustCompile(
	`(?i)error|(^|_)err($|_)|discard|drop|retrans|timeout|exceed|duplicate|out_of_(seq|buffer)|link_downed`)
