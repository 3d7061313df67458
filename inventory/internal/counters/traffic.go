package counters

import (
	"slices"
	"sync"
)

// Totals is what a port has sent and received. A field is nil if it is not known.
type Totals struct {
	TxBytes, RxBytes, TxPackets, RxPackets *uint64
}

// trafficNames lists, for each total, the counters that add up to it.
type trafficNames struct {
	txBytes, rxBytes, txPackets, rxPackets names
}

// Traffic returns the totals of the hardware counters, or if they give none, those
// of the standard counters.
func (r Reading) Traffic() Totals {
	if totals := HardwareTraffic(r.Hardware); totals != (Totals{}) {
		return totals
	}
	return StandardTraffic(r.Standard)
}

// HardwareTraffic returns the totals that a driver's hardware counters give.
// It is the zero Totals for a driver, such as mlx5, that leaves them to the
// standard counters.
func HardwareTraffic(values map[string]uint64) Totals {
	// Each total is looked for by itself, because drivers share some names and
	// not others.
	first := func(ways []names) *uint64 {
		for _, parts := range ways {
			if sum := total(values, parts, 1); sum != nil {
				return sum
			}
		}
		return nil
	}
	ways := hardwareTotals()
	return Totals{first(ways[0]), first(ways[1]), first(ways[2]), first(ways[3])}
}

// hardwareTotals has, for each field of Totals, the different ways in which drivers add up to it.
var hardwareTotals = sync.OnceValue(func() (ways [4][]names) {
	for _, d := range drivers {
		for i, parts := range d.traffic.all() {
			if len(parts) > 0 && !slices.ContainsFunc(ways[i], func(way names) bool { return slices.Equal(way, parts) }) {
				ways[i] = append(ways[i], parts)
			}
		}
	}
	return ways
})

// inTraffic has the name of every counter that is part of a total.
var inTraffic = sync.OnceValue(func() map[string]bool {
	set := make(map[string]bool)
	for _, d := range append([]driver{standard}, drivers...) {
		for _, name := range slices.Concat(d.traffic.all()...) {
			set[name] = true
		}
	}
	return set
})

func (n trafficNames) all() []names { return []names{n.txBytes, n.rxBytes, n.txPackets, n.rxPackets} }

// StandardTraffic returns the totals that the standard counters give.
func StandardTraffic(values map[string]uint64) Totals {
	n := standard.traffic
	return Totals{
		total(values, n.txBytes, standardDataUnit), total(values, n.rxBytes, standardDataUnit),
		total(values, n.txPackets, 1), total(values, n.rxPackets, 1),
	}
}

// total returns unit times the sum of the named counters, or nil if there are
// no names, or one is missing or has no real value.
func total(values map[string]uint64, parts names, unit uint64) *uint64 {
	if len(parts) == 0 {
		return nil
	}
	var sum uint64
	for _, name := range parts {
		value, ok := values[name]
		if !ok || value == unreadable {
			return nil
		}
		sum += value * unit
	}
	found := sum // Only this copy is allocated.
	return &found
}
