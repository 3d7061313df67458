package inventory

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/rdmanl/rdmanl/inventory/internal/counters"
)

// A FaultTally adds up faults over a series of snapshots, for a monitoring system
// that takes rates itself. Unlike the counters, its totals leave out flushed work
// requests, count an event once even if two counters of a port count it, and do not
// fall at a wrap or a reset. It asks the kernel nothing, and needs no privilege.
//
// Snapshots may overlap in time, and come in any order.
//
// The zero FaultTally is ready for use, and safe for concurrent use. It must not be copied.
type FaultTally struct {
	mu      sync.Mutex
	adds    int // counts the calls of Add
	length  int // of the last result, which the next most likely has too
	devices map[identity]*deviceTally
	// counted is from selfCounting, for the last snapshot.
	counted map[string]bool
}

type deviceTally struct {
	lastAdd int // that had the device
	sources map[counterSource]*counters.Tally
}

// mostAbsent is how many devices that the snapshots no longer have are remembered. They may
// be in pods, and come back.
const mostAbsent = 256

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

// Add takes a snapshot, and returns a total for each fault counter of its devices and ports. It
// leaves out counters that are copies or unfilled, unused ports, and a sub-device's ports.
//
// The faults of a counter that could not be read, or of a device that was in another namespace,
// are counted at the next snapshot that has it. A nil snapshot changes nothing, and gives nil.
func (t *FaultTally) Add(s *Snapshot) []FaultTotal {
	if s == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.adds++; t.devices == nil {
		t.devices = make(map[identity]*deviceTally)
	}
	totals := slices.Grow([]FaultTotal(nil), t.length)
	times, counted := s.readTimes(), s.selfCounting()
	represented := make(map[string]bool)
	for _, d := range s.Devices {
		for _, p := range d.Ports {
			represented[p.Represents] = p.Represents != "" && p.Counters != nil
		}
	}
	for _, d := range s.Devices {
		device := cmp.Or(t.devices[d.identity()], &deviceTally{sources: make(map[counterSource]*counters.Tally)})
		device.lastAdd, t.devices[d.identity()] = t.adds, device
		add := func(source counterSource, port *uint32, r counters.Reading, count bool) {
			tally := cmp.Or(device.sources[source], new(counters.Tally))
			device.sources[source] = tally
			end := s.Time.Add(max(times[source].hardware, times[source].standard))
			for _, f := range tally.Add(r, s.Time, end, count) {
				totals = append(totals, FaultTotal{d.Index, d.Name, d.NetNS, port, newCounterInfo(f.Counter), f.Total})
			}
		}
		add(counterSource{device: d.Index}, nil, d.reading(), true)
		// A function's faults count on its own device while that gives its counters, and
		// otherwise on the port that represents it.
		countedElsewhere := represented[d.function()] && !t.counted[d.function()]
		for _, p := range d.Ports {
			if !p.Unused && !d.repeatsAnother(p) {
				add(counterSource{d.Index, p.Number, true}, &p.Number, p.reading(), !countedElsewhere && (!counted[p.Represents] || !t.counted[p.Represents]))
			}
		}
	}
	t.counted = counted
	t.forgetOldest(len(s.Devices) + mostAbsent)
	if t.length = len(totals); t.length == 0 {
		return nil
	}
	return totals
}

func (t *FaultTally) forgetOldest(keep int) {
	if len(t.devices) <= keep {
		return
	}
	byAge := slices.SortedFunc(maps.Keys(t.devices), func(a, b identity) int { return cmp.Compare(t.devices[b].lastAdd, t.devices[a].lastAdd) })
	for _, id := range byAge[keep:] {
		delete(t.devices, id)
	}
}
