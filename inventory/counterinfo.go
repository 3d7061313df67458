package inventory

import (
	"slices"

	"github.com/rdmanl/rdmanl/inventory/internal/counters"
)

// A CounterInfo is a counter's value with what is known of its meaning. The meaning
// comes from a table of names in this package, so it is the same on every kernel and
// needs no privilege.
type CounterInfo struct {
	Name string
	// Standard is true for one of [Port.StandardCounters], and false for a hardware
	// counter. A port can have one name in both sets.
	Standard bool
	Value    uint64

	Class CounterClass
	Kind  CounterKind
	// Bits is the counter's width, or zero if that is not known.
	Bits int
	// Stopped is true if the counter is at its largest value, where it stays until
	// it is reset. It is always false for a gauge, and if CopyOf is set.
	Stopped bool
	// Includes names the other hardware counters of the same port or device whose
	// events this one also counts. It is nil if there are none, or this is no fault.
	Includes []string
	// CopyOf names the port's hardware counter that this one repeats, or is empty.
	// In one of [Device.Counters], it stands for that counter on all of the ports.
	CopyOf string
	// Unfilled is true if the driver shows the counter but never counts in it, as bnxt_re does
	// with link_downed. Its zero is no sign of health.
	Unfilled bool
	// Guess is true if the table lacks the name, so that Class and Includes are
	// guessed from the words in the name.
	Guess bool
}

// A CounterClass says what a counter counts. Its values, such as "link_fault", can
// serve as a metric's label. This package never returns the empty one.
type CounterClass string

// The classes of counter.
const (
	ClassTraffic        = CounterClass(counters.Traffic)        // bytes, packets or requests
	ClassCongestion     = CounterClass(counters.Congestion)     // flow and congestion control, which lose nothing
	ClassLinkFault      = CounterClass(counters.LinkFault)      // a failed link, or a damaged or discarded packet
	ClassTransportFault = CounterClass(counters.TransportFault) // a retransmission, a timeout or a failed work request
	ClassNotReady       = CounterClass(counters.NotReady)       // a message for which the receiver had no buffer
	ClassOther          = CounterClass(counters.Other)          // all else, such as flushed work requests
)

// IsFault reports whether c is [ClassLinkFault], [ClassTransportFault] or [ClassNotReady].
func (c CounterClass) IsFault() bool { return counters.Class(c).IsFault() }

// A CounterKind says how a counter's value moves. This package never returns the
// empty one.
type CounterKind string

// The kinds of counter.
const (
	CounterUnknown  = CounterKind(counters.Unknown)  // taken to rise until it is reset
	CounterWrapping = CounterKind(counters.Wrapping) // goes on from zero after its largest value
	CounterStopping = CounterKind(counters.Stopping) // stays at its largest value
	CounterGauge    = CounterKind(counters.Gauge)    // a level that rises and falls
)

// DescribeCounters returns the port's Counters and then its StandardCounters, each
// in the order of their names. It is nil if the port has neither.
func (p Port) DescribeCounters() []CounterInfo { return describeCounters(p.reading()) }

// DescribeCounters returns the Counters of the whole device, without its ports', in
// the order of their names. It is nil if the device has none.
func (d Device) DescribeCounters() []CounterInfo { return describeCounters(d.reading()) }

// StoppedCounters returns those of [Port.DescribeCounters] that have stopped, or nil if none has.
// It costs far less.
func (p Port) StoppedCounters() []CounterInfo { return stoppedCounters(p.reading()) }

// StoppedCounters returns those of [Device.DescribeCounters] that have stopped, or nil if none has.
func (d Device) StoppedCounters() []CounterInfo { return stoppedCounters(d.reading()) }

func stoppedCounters(r counters.Reading) (stopped []CounterInfo) {
	if !r.MayHaveStopped() {
		return nil
	}
	for c := range r.All {
		if c.Stopped() {
			stopped = append(stopped, newCounterInfo(c))
		}
	}
	return stopped
}

func describeCounters(r counters.Reading) []CounterInfo {
	infos := slices.Grow([]CounterInfo(nil), r.Len())
	for c := range r.All {
		infos = append(infos, newCounterInfo(c))
	}
	return infos
}

func newCounterInfo(c counters.Counter) CounterInfo {
	return CounterInfo{
		Name: c.Name, Standard: c.Standard, Value: c.Value,
		Class: CounterClass(c.Class), Kind: CounterKind(c.Kind), Bits: c.Bits,
		Stopped: c.Stopped(), Includes: c.Includes, CopyOf: c.CopyOf, Unfilled: c.Unfilled, Guess: c.Guess,
	}
}

func (p Port) reading() counters.Reading {
	return counters.Reading{
		Hardware: p.Counters, Standard: p.StandardCounters,
		Uplink: p.Uplink, Ethernet: p.LinkLayer == LinkLayerEthernet, QPSets: p.QPCounters != nil,
	}
}

func (d Device) reading() counters.Reading {
	r := counters.Reading{Hardware: d.Counters}
	if i := slices.IndexFunc(d.Ports, func(p Port) bool { return len(p.Counters) > 0 }); i >= 0 {
		r.FirstPort = d.Ports[i].Counters
	}
	return r
}

// repeatsAnother reports whether a port of d counts what another port does. An SMI
// sub-device has a port for each plane of its parent's port, and mana shows the same
// counters on all its ports.
func (d Device) repeatsAnother(p Port) bool {
	return d.Parent != "" || p.Number > 1 && p.reading().SharedByPorts()
}
