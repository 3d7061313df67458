package inventory

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdmanl/rdmanl/inventory/internal/counters"
)

// Rates is what every device did between two snapshots. All its rates are per second.
type Rates struct {
	// Interval is the time from the start of one snapshot to the start of the other,
	// or zero if either is nil. Unless it is positive, every rate is nil.
	Interval time.Duration
	// Devices has an entry for each of the later snapshot's Devices, in their order.
	Devices []DeviceRates
}

// DeviceRates is what one device did.
type DeviceRates struct {
	// Index, Name and NetNS are the device's in the later snapshot.
	Index uint32
	Name  string
	NetNS *NetNS
	// CounterRates covers [Device.Counters], and not the ports' counters.
	CounterRates
	// Ports has an entry for each of the device's Ports, in their order.
	Ports []PortRates
}

// PortRates is what one port did.
type PortRates struct {
	Number uint32
	// These are the rates of [Port.Traffic]. Each is nil if either snapshot lacks
	// the total, or if its counter was reset or has stopped.
	TxBytes, RxBytes, TxPackets, RxPackets *float64
	CounterRates
}

// CounterRates is what the counters of a port or a device did.
type CounterRates struct {
	// Faults is the sum of the Counters' Faults, or nil if all of those are nil. It is a lower
	// bound if a fault counter was reset or has stopped, or if Unread is not nil. With Unread
	// it is nil in place of zero.
	Faults *float64
	// Unread lists, once each, the parts holding these counters that either snapshot
	// lacks. It is nil if there are none.
	Unread []Unread
	// Reset is true if a counter of traffic or of faults was reset.
	Reset bool
	// Counters is in the order of DescribeCounters. It leaves out gauges, counters
	// that are copies or unfilled, and those that only one snapshot has.
	Counters []CounterRate
}

// A CounterRate is what one counter did.
type CounterRate struct {
	// CounterInfo describes the counter as the later snapshot has it.
	CounterInfo
	// Rate is in the counter's own unit, and right across a wrap. It is nil if the counter was
	// reset or has stopped, except in the interval in which a fault counter stops.
	Rate *float64
	// Faults is the counter's rise less those of the counters that it includes, so that a
	// port's sum leaves out flushed work requests and counts each event once. After a reset it
	// is what came since. It is nil if the counter is no fault, if one of those rises is not
	// known, and on a port whose faults are another's too: on a sub-device, and on one that
	// [Port.Represents] a function whose device is in both snapshots.
	Faults *float64
	// Reset is true if the counter fell, and a wrap does not explain that.
	Reset bool
}

// RatesBetween compares two snapshots that one host took since it last booted. They
// may have been read back from JSON, and nil stands for one without devices. It asks
// the kernel nothing, and needs no privilege.
//
// Devices are matched by index and node GUID. So rates go on across a rename or a
// move to another namespace, and a new device with an old name has none.
func RatesBetween(before, after *Snapshot) Rates {
	if after == nil {
		return Rates{}
	}
	var rates Rates
	var m meter
	earlier := make(map[identity]Device)
	if before != nil {
		rates.Interval = after.Time.Sub(before.Time)
	}
	if rates.Interval > 0 {
		for _, d := range before.Devices {
			earlier[d.identity()] = d
		}
		m = meter{rates.Interval, before.readTimes(), after.readTimes(), selfCounting(earlier, after), make([]counters.Change, 0, 128)}
	}
	for _, d := range after.Devices {
		rates.Devices = append(rates.Devices, m.device(earlier[d.identity()], d))
	}
	return rates
}

// A meter turns the rises of counters between two snapshots into rates.
type meter struct {
	interval      time.Duration
	before, after readTimes
	selfCounting  map[string]bool
	room          []counters.Change // used again for each port
}

// perSecond returns the rate of a rise in one of a source's sets of counters.
func (m meter) perSecond(rise *uint64, source counterSource, standard bool) *float64 {
	return perSecond(rise, m.seconds(source, standard), new(float64))
}

// perSecond stores a rate in rate and returns that, or else nil.
func perSecond(rise *uint64, seconds float64, rate *float64) *float64 {
	if rise == nil || seconds <= 0 {
		return nil
	}
	*rate = float64(*rise) / seconds
	return rate
}

// seconds returns the time between the two readings of one of a source's sets of counters.
func (m meter) seconds(source counterSource, standard bool) float64 {
	later := m.after[source].hardware - m.before[source].hardware
	if standard {
		later = m.after[source].standard - m.before[source].standard
	}
	// Less than this is the scheduler's jitter, and would only make steady rates flicker.
	return (m.interval + later.Truncate(5*time.Millisecond)).Seconds()
}

func (m meter) device(before, after Device) DeviceRates {
	rates := DeviceRates{
		Index: after.Index, Name: after.Name, NetNS: after.NetNS,
		CounterRates: m.counters(counters.Between(before.reading(), after.reading(), m.room), counterSource{device: after.Index}, true),
	}
	rates.addUnread(before, after, PartDeviceCounters, 0)
	earlier := make(map[uint32]Port, len(before.Ports))
	for _, p := range before.Ports {
		earlier[p.Number] = p
	}
	for _, p := range after.Ports {
		repeats := after.repeatsAnother(p) || m.selfCounting[cmp.Or(p.Represents, earlier[p.Number].Represents)]
		port := m.port(earlier[p.Number], p, counterSource{after.Index, p.Number, true}, !repeats)
		port.addUnread(before, after, PartCounters, p.Number)
		port.addUnread(before, after, PartStandardCounters, p.Number)
		rates.Ports = append(rates.Ports, port)
	}
	return rates
}

func (r *CounterRates) addUnread(before, after Device, part Part, port uint32) {
	if u := cmp.Or(after.UnreadOf(part, port), before.UnreadOf(part, port)); u != nil {
		r.Unread = append(r.Unread, *u)
		if r.Faults != nil && *r.Faults == 0 {
			r.Faults = nil
		}
	}
}

func (m meter) port(before, after Port, source counterSource, withFaults bool) PortRates {
	interval := counters.Between(before.reading(), after.reading(), m.room)
	rates := PortRates{Number: after.Number, CounterRates: m.counters(interval, source, withFaults)}
	standard := counters.HardwareTraffic(after.Counters) == counters.Totals{}
	// from and to are Port.Traffic, which is nil if the port has no traffic of its own.
	// If it was drawn from the port's counters, their rise is used in place of to-from,
	// because it is nil for a counter that has stopped.
	traffic := func(from, to, ofCounters, riseOfCounters *uint64) *float64 {
		switch {
		case from == nil || to == nil:
			return nil
		case *to < *from:
			rates.Reset = true
			return nil
		case ofCounters != nil:
			return m.perSecond(riseOfCounters, source, standard)
		}
		rise := *to - *from
		return m.perSecond(&rise, counterSource{device: source.device}, false)
	}
	from, to, own, rise := before.Traffic, after.Traffic, after.reading().Traffic(), interval.Traffic
	rates.TxBytes = traffic(from.TxBytes, to.TxBytes, own.TxBytes, rise.TxBytes)
	rates.RxBytes = traffic(from.RxBytes, to.RxBytes, own.RxBytes, rise.RxBytes)
	rates.TxPackets = traffic(from.TxPackets, to.TxPackets, own.TxPackets, rise.TxPackets)
	rates.RxPackets = traffic(from.RxPackets, to.RxPackets, own.RxPackets, rise.RxPackets)
	return rates
}

func (m meter) counters(interval counters.Interval, source counterSource, withFaults bool) CounterRates {
	rates := CounterRates{Counters: slices.Grow([]CounterRate(nil), len(interval.Changes))}
	ofHardware, ofStandard := m.seconds(source, false), m.seconds(source, true)
	numbers := make([]struct{ rate, faults float64 }, len(interval.Changes)) // one allocation for all
	for i := range interval.Changes {
		c, seconds := &interval.Changes[i], ofHardware
		if c.Standard {
			seconds = ofStandard
		}
		rate := CounterRate{CounterInfo: newCounterInfo(c.Counter), Reset: c.Outcome == counters.Reset}
		if c.Known && !rate.Reset && (!rate.Stopped || c.Class.IsFault()) {
			rate.Rate = perSecond(&c.Rise, seconds, &numbers[i].rate)
		}
		if withFaults {
			rate.Faults = perSecond(c.Faults, seconds, &numbers[i].faults)
		}
		if rate.Faults != nil {
			if rates.Faults == nil {
				rates.Faults = new(float64)
			}
			*rates.Faults += *rate.Faults
		}
		rates.Reset = rates.Reset || rate.Reset && (c.Class.IsFault() || c.Class == counters.Traffic)
		rates.Counters = append(rates.Counters, rate)
	}
	return rates
}
