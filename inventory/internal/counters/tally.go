package counters

import (
	"maps"
	"time"
)

// A Tally adds up the faults of one port or device over a series of readings,
// for a monitoring system that takes rates itself. Its totals never fall.
//
// Subtracting the included counters from each reading's values would not do.
// That difference falls when one of them wraps or is read a moment later than
// the sum, and Prometheus takes any fall for a reset followed by as many new
// faults as the whole value.
//
// The zero Tally is ready for use. It is not safe for concurrent use.
type Tally struct {
	last   Reading
	time   time.Time
	faults map[ID]uint64
}

// A Fault is a fault counter with its total.
type Fault struct {
	Counter
	// Total is the sum of its Change.Faults since the Tally's first reading.
	Total uint64
}

// Add takes a reading that was made at the given time, and returns its fault
// counters, without copies, in the order of Describe. A counter that r lacks is
// taken to be unchanged, so the faults of a failed reading are counted at the next.
//
// A reading that is no later than the last one adds nothing. Otherwise, when
// two scrapes overtake each other, the same faults would be counted again.
func (t *Tally) Add(r Reading, at time.Time) []Fault {
	r = Reading{overlay(t.last.Hardware, r.Hardware), overlay(t.last.Standard, r.Standard), overlay(t.last.FirstPort, r.FirstPort)}
	if t.faults == nil {
		t.last, t.time, t.faults = r, at, make(map[ID]uint64)
	}
	described := r.Describe()
	if at.After(t.time) {
		for _, c := range between(t.last, r, described).Changes {
			if c.Faults != nil && *c.Faults > 0 {
				t.faults[c.ID] += *c.Faults
			}
		}
		t.last, t.time = r, at
	}
	var faults []Fault
	for _, c := range described {
		if c.Class.IsFault() && c.CopyOf == "" {
			faults = append(faults, Fault{c, t.faults[c.ID]})
		}
	}
	return faults
}

// overlay returns a new map with the later values, and the earlier ones that it lacks.
func overlay(earlier, later map[string]uint64) map[string]uint64 {
	values := make(map[string]uint64, len(later))
	maps.Copy(values, earlier)
	maps.Copy(values, later)
	return values
}
