package exporter

import "github.com/rdmanl/rdmanl/inventory"

func (s sink) fault(f inventory.FaultTotal) {
	class, name := string(f.Class), LabelValue(f.Name)
	if f.Port == nil {
		s.add(deviceFaults, float64(f.Total), class, name)
	} else {
		s.add(portFaults, float64(f.Total), decimal(*f.Port), class, sourceLabel(f.CounterInfo), name)
	}
}

// sourceLabel says which of a port's two sets of counters c is in.
func sourceLabel(c inventory.CounterInfo) string {
	if c.Standard {
		return "standard"
	}
	return "hw"
}
