package inventory

import (
	"slices"
	"sync"
	"time"

	"github.com/rdmanl/rdmanl/inventory/internal/counters"
)

// A FaultTally adds up faults over a series of snapshots, for a monitoring system
// that takes rates itself. Unlike the counters, its totals leave out flushed work
// requests, count an event once even if two counters of a port count it, and do not
// fall at a wrap or a reset. It asks the kernel nothing, and needs no privilege.
//
// The snapshots must not overlap in time: begin each after the one before has
// returned, and add them in that order. Of two that overlap, the later can hold an
// older value. That looks like a reset, and some faults are then counted twice.
//
// The zero FaultTally is ready for use. Concurrent calls cause no data race, but
// must still keep to that order. It must not be copied.
type FaultTally struct {
	mu      sync.Mutex
	latest  time.Time
	length  int // of the last result, which the next most likely has too
	tallies map[faultSource]*counters.Tally
}

// A faultSource is a port, or a device as a whole.
type faultSource struct {
	device identity
	port   uint32
	isPort bool
}

// A FaultTotal is how many faults one counter has added to a [FaultTally].
type FaultTotal struct {
	DeviceIndex uint32
	DeviceName  string
	// NetNS is the device's, as in [Device].
	NetNS *NetNS
	// Port is the port's number, or nil for one of [Device.Counters].
	Port *uint32
	// CounterInfo describes the counter as it was last read.
	CounterInfo
	// Total is zero when the tally first sees the counter, and then rises by the
	// faults that [CounterRate.Faults] would count.
	Total uint64
}

// Add takes the next snapshot, and returns a total for each fault counter of its
// devices and ports. It leaves out counters with a [CounterInfo.CopyOf], unused
// ports, and ports whose counters repeat another port's, as a sub-device's do.
//
// A counter that could not be read keeps its total, and its faults are counted at the
// next snapshot that has it. A device that the snapshot lacks is forgotten, so its
// totals start at zero if it returns. A snapshot whose Time is no later than the last
// one's adds nothing to the totals. A nil snapshot changes nothing, and gives nil.
func (t *FaultTally) Add(s *Snapshot) []FaultTotal {
	if s == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	totals := slices.Grow([]FaultTotal(nil), t.length)
	kept := make(map[faultSource]*counters.Tally, len(t.tallies))
	add := func(d Device, source faultSource, r counters.Reading) {
		tally := t.tallies[source]
		if tally == nil {
			tally = new(counters.Tally)
		}
		kept[source] = tally
		var port *uint32
		if source.isPort {
			port = &source.port
		}
		for _, f := range tally.Add(r, s.Time) {
			totals = append(totals, FaultTotal{d.Index, d.Name, d.NetNS, port, newCounterInfo(f.Counter), f.Total})
		}
	}
	failed := make(map[identity]bool)
	for _, d := range s.Devices {
		failed[d.identity()] = d.Err != nil
		add(d, faultSource{device: d.identity()}, d.reading())
		for _, p := range d.Ports {
			if !p.Unused && !d.repeatsAnother(p) {
				add(d, faultSource{d.identity(), p.Number, true}, p.reading())
			}
		}
	}
	// A device that failed can lack ports that are still there.
	for source, tally := range t.tallies {
		if failed[source.device] {
			kept[source] = tally
		}
	}
	if t.tallies == nil || s.Time.After(t.latest) {
		t.tallies, t.latest = kept, s.Time
	}
	if t.length = len(totals); t.length == 0 {
		return nil
	}
	return totals
}
