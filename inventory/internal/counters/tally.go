package counters

import (
	"maps"
	"slices"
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
	last       Reading
	start, end time.Time // of the last reading that counted
	faults     map[ID]uint64
	dipped     []string // the counters whose fall in the last reading was passed over
	size       int      // how many faults the last Add returned
}

// A Fault is a fault counter with its total.
type Fault struct {
	Counter
	// Total is the sum of its Change.Faults since the Tally's first reading.
	Total uint64
}

// Add takes a reading that was made between start and end, and returns its fault counters that
// are evidence, in the order of Reading.All. A counter that r lacks is taken to be unchanged, so
// the faults of a failed reading are counted at the next. Unless share is nil, it is given each
// counter's new faults, and returns how many of them count here.
//
// A reading that began before the last one ended is ignored. It can hold an older value, which
// would look like a reset.
func (t *Tally) Add(r Reading, start, end time.Time, share func(name string, faults uint64) uint64) []Fault {
	if r.Len()+t.last.Len() == 0 {
		return nil
	}
	isNew := r.Len() > 0 && (t.faults == nil || start.After(t.start) && !start.Before(t.end))
	r.Hardware, r.Standard, r.FirstPort = overlay(t.last.Hardware, r.Hardware), overlay(t.last.Standard, r.Standard), overlay(t.last.FirstPort, r.FirstPort)
	// On a healthy port only counters that are no faults move, and only upwards.
	faults, quiet := make([]Fault, 0, t.size), true
	for c := range r.All {
		isFault, was := c.Class.IsFault(), t.last.set(c.Standard)[c.Name]
		quiet = quiet && (c.Value == was || c.Value > was && !isFault)
		if isFault && c.IsEvidence() {
			faults = append(faults, Fault{Counter: c})
		}
	}
	if t.size = len(faults); isNew && (t.faults == nil || quiet) {
		if t.dipped = nil; t.faults == nil {
			t.faults = make(map[ID]uint64)
		}
	} else if isNew {
		var dipped []string
		for _, c := range changesBetween(t.last, r, nil) {
			switch {
			case c.Outcome == Reset && r.QPSets && !c.Standard && !slices.Contains(t.dipped, c.Name):
				r.Hardware[c.Name], dipped = t.last.Hardware[c.Name], append(dipped, c.Name)
			case c.Faults == nil || *c.Faults == 0:
			case share == nil || c.Standard:
				t.faults[c.ID] += *c.Faults
			default:
				t.faults[c.ID] += share(c.Name, *c.Faults)
			}
		}
		t.dipped = dipped
	}
	if isNew {
		t.last, t.start, t.end = r, start, end
	}
	for i := range faults {
		faults[i].Total = t.faults[faults[i].ID]
	}
	return faults
}

// ForgetStandard is for a port whose standard counters have passed to another, which counts them meanwhile.
func (t *Tally) ForgetStandard() { t.last.Standard = nil }

// overlay returns a new map with the later values, and the earlier ones that it lacks.
func overlay(earlier, later map[string]uint64) map[string]uint64 {
	if len(later) == 0 {
		return maps.Clone(earlier)
	}
	values := maps.Clone(later)
	for name, was := range earlier {
		if value, has := later[name]; !has || value == unreadable {
			values[name] = was
		}
	}
	return values
}
