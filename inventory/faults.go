package inventory

import (
	"cmp"
	"maps"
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
// Snapshots may overlap in time, and come in any order.
//
// The zero FaultTally is ready for use, and safe for concurrent use. It must not be copied.
type FaultTally struct {
	mu      sync.Mutex
	adds    int // counts the calls of Add
	devices map[identity]*deviceTally
	twins   map[string]*twins // by the function's name
}

// A deviceTally and a sourceTally remember roles, such as uplink, that a later snapshot may leave unread.
type deviceTally struct {
	lastAdd  int // that had the device
	function string
	sources  map[counterSource]*sourceTally
}

type sourceTally struct {
	counters.Tally
	uplink, ethernet bool
	represents       string
}

func (d *deviceTally) source(key counterSource) *sourceTally {
	if d.sources[key] == nil {
		d.sources[key] = new(sourceTally)
	}
	return d.sources[key]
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
		t.devices, t.twins = make(map[identity]*deviceTally), make(map[string]*twins)
	}
	for _, d := range s.Devices {
		t.learn(d)
	}
	// A card comes before its functions in the list. They go first here, so that their faults
	// count on their own devices and not on their representors.
	times, byDevice := s.readTimes(), make([][]FaultTotal, len(s.Devices))
	for i, d := range slices.Backward(s.Devices) {
		byDevice[i] = t.addDevice(d, s.Time, times)
	}
	for _, d := range s.Devices {
		t.joinTwins(d)
	}
	t.forgetOldest(len(s.Devices) + mostAbsent)
	return slices.Concat(byDevice...)
}

// learn notes the roles of a device and of its ports.
func (t *FaultTally) learn(d Device) {
	device := t.devices[d.identity()]
	if device == nil {
		device = &deviceTally{sources: make(map[counterSource]*sourceTally)}
		t.devices[d.identity()] = device
	}
	device.lastAdd, device.function = t.adds, cmp.Or(d.function(), device.function)
	hasStandard := slices.ContainsFunc(d.Ports, func(p Port) bool { return p.StandardCounters != nil })
	for _, p := range d.Ports {
		key := counterSource{d.Index, p.Number, true}
		if p.Unused && device.sources[key] == nil {
			continue
		}
		port := device.source(key)
		if d.UnreadOf(PartLink|PartNetdev, p.Number) == nil {
			port.uplink, port.represents = p.Uplink, p.Represents
		}
		port.ethernet = port.ethernet || p.LinkLayer == LinkLayerEthernet
		if hasStandard && p.StandardCounters == nil && d.UnreadOf(PartStandardCounters, p.Number) == nil {
			port.ForgetStandard()
		}
	}
}

func (t *FaultTally) addDevice(d Device, start time.Time, times readTimes) (totals []FaultTotal) {
	device := t.devices[d.identity()]
	add := func(key counterSource, port *uint32, r counters.Reading) {
		source := device.source(key)
		r.Uplink, r.Ethernet = source.uplink, source.ethernet
		end := start.Add(max(times[key].hardware, times[key].standard))
		faults := source.Add(r, start, end, t.twins[cmp.Or(source.represents, device.function)].shareOf(source))
		totals = slices.Grow(totals, len(faults))
		for _, f := range faults {
			totals = append(totals, FaultTotal{d.Index, d.Name, d.NetNS, port, newCounterInfo(f.Counter), f.Total})
		}
	}
	add(counterSource{device: d.Index}, nil, d.reading())
	for _, p := range d.Ports {
		if !p.Unused && !d.repeatsAnother(p) {
			add(counterSource{d.Index, p.Number, true}, &p.Number, p.reading())
		}
	}
	return totals
}

// joinTwins comes after the readings are added, so that twins start level.
func (t *FaultTally) joinTwins(d Device) {
	device := t.devices[d.identity()]
	for _, p := range d.Ports {
		port := device.sources[counterSource{d.Index, p.Number, true}]
		if port == nil || p.Counters == nil {
			continue
		}
		if name := cmp.Or(port.represents, device.function); name != "" {
			t.twins[name] = cmp.Or(t.twins[name], new(twins))
			t.twins[name].join(port)
		}
	}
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
