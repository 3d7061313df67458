package inventory

import (
	"slices"
	"time"
)

// A counterSource is a port, or a device as a whole.
type counterSource struct {
	device uint32
	port   uint32
	isPort bool
}

// readTimes says how long after a snapshot's Time each source's counters had been read.
type readTimes map[counterSource]struct{ hardware, standard time.Duration }

func (s *Snapshot) readTimes() readTimes {
	times := make(readTimes, len(s.CounterTimes))
	for _, t := range s.CounterTimes {
		source := counterSource{device: t.DeviceIndex}
		if t.Port != nil {
			source.port, source.isPort = *t.Port, true
		}
		both := times[source]
		if t.Standard {
			both.standard = t.After
		} else {
			both.hardware = t.After
		}
		times[source] = both
	}
	return times
}

// function returns what [Port.Represents] calls the device's function, or "".
func (d Device) function() string {
	if d.SubFunction == "" && d.PCI != nil && d.PCI.VF {
		return d.PCI.Address
	}
	return d.SubFunction
}

// selfCounting returns the functions whose own devices have given their counters. In switchdev
// mode the port that represents such a function counts the same faults again.
func (s *Snapshot) selfCounting() map[string]bool {
	functions := make(map[string]bool)
	for _, d := range s.Devices {
		if name := d.function(); name != "" && slices.ContainsFunc(d.Ports, func(p Port) bool { return p.Counters != nil }) {
			functions[name] = true
		}
	}
	return functions
}
