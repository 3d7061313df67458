package counters

import "slices"

// An Outcome says what became of a counter between two readings.
type Outcome uint8

const (
	// Rose means that the counter rose or stayed as it was.
	Rose Outcome = iota
	// Wrapped means that it passed its largest value and went on from zero.
	Wrapped
	// Reset means that it fell, and a wrap does not explain that.
	Reset
	// Stopped means that it is at its largest value and counts no more.
	Stopped
)

// A Change is what one counter did between two readings.
type Change struct {
	// Counter is as the later reading has it.
	Counter
	Outcome Outcome
	// Rise is how much it counted, if Known. After a reset that is what came since, and for a
	// counter that has stopped what came until then.
	Rise  uint64
	Known bool
	// Faults is Rise less the rises of the counters that it includes, so that
	// a port's Faults add up with no flush among them and no event twice. It is
	// nil if the counter is no fault, or if one of those rises is not known.
	Faults *uint64
}

// An Interval is what a port or device did between two readings.
type Interval struct {
	// Changes is in the order of Reading.All. It leaves out gauges, copies, unfilled counters,
	// and those that only one reading has.
	Changes []Change
	// Traffic is what was sent and received. A total is nil unless the rise of
	// each of its counters is known.
	Traffic Totals
}

// Between compares two readings. Both must be of the same port or device under
// the same device index: a driver that is reloaded gives the device a new
// index, and its counters have nothing to do with the old ones. The changes are
// stored in room if they fit, and it can be nil.
func Between(before, after Reading, room []Change) Interval {
	changes := changesBetween(before, after, room)
	standard := HardwareTraffic(after.Hardware) == (Totals{}) && HardwareTraffic(before.Hardware) == (Totals{})
	rises := make(map[string]uint64)
	for i := range changes {
		// A part of the traffic is of no use.
		if c := &changes[i]; c.Standard == standard && c.Outcome != Reset && c.Outcome != Stopped && inTraffic()[c.Name] {
			rises[c.Name] = c.Rise
		}
	}
	if standard {
		return Interval{changes, StandardTraffic(rises)}
	}
	return Interval{changes, HardwareTraffic(rises)}
}

func changesBetween(before, after Reading, room []Change) []Change {
	changes := compare(before, after, room)
	for i := range changes {
		if c := &changes[i]; c.Outcome == Reset && !c.Standard && (before.QPSets || after.QPSets) {
			*c = Change{Counter: c.Counter, Outcome: Reset}
		}
	}
	for i := range changes {
		if c := &changes[i]; c.Class.IsFault() && c.Known {
			c.Faults = withoutIncluded(c, changes)
		}
	}
	return changes
}

// withoutIncluded returns what c counted that the counters within it did not.
// They can rise by more than c does, for they are not all read at one instant.
func withoutIncluded(c *Change, changes []Change) *uint64 {
	own := c.Rise
	for _, name := range c.Includes {
		i := len(changes) - 1
		for i >= 0 && (changes[i].Standard || changes[i].Name != name) {
			i--
		}
		switch {
		case i < 0 || !changes[i].Known:
			return nil
		case c.Outcome == Reset: // So was the included one, even if it has since passed its old value.
			own -= min(own, changes[i].Value)
		default:
			own -= min(own, changes[i].Rise)
		}
	}
	return &own
}

// compare returns the changes without their Faults.
func compare(before, after Reading, room []Change) []Change {
	changes := slices.Grow(room[:0], after.Len())
	var sawReset bool
	for c := range after.All {
		if from, ok := before.set(c.Standard)[c.Name]; ok && c.Kind != Gauge && c.IsEvidence() {
			change := changeOf(c, from)
			changes = append(changes, change)
			// The fall of a counter of unknown kind shows nothing: it may be a gauge.
			sawReset = sawReset || change.Outcome == Reset && c.Kind != Unknown
		}
	}
	if len(changes) == 0 {
		return nil
	}
	// Whatever reset one counter may well have reset those that seem to have wrapped.
	for i := range changes {
		if c := &changes[i]; sawReset && c.Outcome == Wrapped {
			*c = Change{Counter: c.Counter, Outcome: Reset, Rise: c.Value, Known: true}
		}
	}
	return changes
}

// changeOf judges one counter by its two values alone.
func changeOf(c Counter, from uint64) Change {
	switch {
	case c.Stopped() && c.Value != unreadable && c.Value > from:
		return Change{Counter: c, Outcome: Stopped, Rise: c.Value - from, Known: true}
	case c.Stopped():
		return Change{Counter: c, Outcome: Stopped}
	case c.Value >= from:
		return Change{Counter: c, Outcome: Rose, Rise: c.Value - from, Known: true}
	// A 32-bit counter can show a value above 2^32-1, because rdma_counter_get_hwstat_value
	// adds the counters of bound QPs to the port's. A fall can then be the wrap of any of them.
	// A counter that the table lacks may be a gauge.
	case from == unreadable, c.Guess, c.Bits == 32 && from > largest(32):
		return Change{Counter: c, Outcome: Reset}
	// A 64-bit counter never gets far enough to wrap.
	case c.Kind == Wrapping && c.Bits == 32:
		if rise := largest(32) - from + 1 + c.Value; rise <= largestWrap(c.Class) {
			return Change{Counter: c, Outcome: Wrapped, Rise: rise, Known: true}
		}
	}
	return Change{Counter: c, Outcome: Reset, Rise: c.Value, Known: true}
}

// largestWrap is the greatest rise that a fall of a 32-bit counter is believed
// to stand for. A reset is mistaken for a wrap only if the counter was within
// this of its largest value. Requests can come by tens of millions a second and
// need room. Other classes get much less, because a reset that is mistaken for a
// wrap would report millions of faults.
func largestWrap(class Class) uint64 {
	if class == Traffic {
		return 1 << 30
	}
	return 1 << 24
}
