package inventory

import "time"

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
