package counters

import "cmp"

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
	return cmp.Or(HardwareTraffic(r.Hardware), StandardTraffic(r.Standard))
}

// HardwareTraffic returns the totals that a driver's hardware counters give.
// It is the zero Totals for a driver, such as mlx5, that leaves them to the
// standard counters.
func HardwareTraffic(values map[string]uint64) Totals {
	// Each total is looked for by itself, because drivers share some names and
	// not others.
	var all Totals
	for i := range drivers {
		t := drivers[i].traffic.totals(values, 1)
		all = Totals{
			cmp.Or(all.TxBytes, t.TxBytes), cmp.Or(all.RxBytes, t.RxBytes),
			cmp.Or(all.TxPackets, t.TxPackets), cmp.Or(all.RxPackets, t.RxPackets),
		}
	}
	return all
}

// StandardTraffic returns the totals that the standard counters give.
func StandardTraffic(values map[string]uint64) Totals {
	return standard.traffic.totals(values, standardDataUnit)
}

func (n trafficNames) totals(values map[string]uint64, dataUnit uint64) Totals {
	return Totals{
		total(values, n.txBytes, dataUnit), total(values, n.rxBytes, dataUnit),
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
	return &sum
}
