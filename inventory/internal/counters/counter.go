// Package counters says what the counters of an RDMA port or device mean, and
// how they changed between two readings. The kernel gives only names and
// values. The rest comes from the table in drivers.go and standard.go, which
// goes by name because vendors' own drivers reuse the kernel's names.
package counters

import "math"

// A Class says what kind of thing a counter counts. Its values are fit for JSON and
// for a metric's label, as are those of Kind.
type Class string

const (
	// Other is all that fits no class below: flushed work requests,
	// retransmitted bytes, a driver's housekeeping.
	Other Class = "other"
	// Traffic is bytes, packets or requests that were sent or received.
	Traffic Class = "traffic"
	// Congestion is the work of flow and congestion control, which loses nothing.
	Congestion Class = "congestion"
	// LinkFault is a link that failed, or a packet that the port found damaged
	// or discarded.
	LinkFault Class = "link_fault"
	// TransportFault is a retransmission, a timeout, a packet out of order, or
	// a work request that failed.
	TransportFault Class = "transport_fault"
	// NotReady is the fault of a message for which the receiver had no buffer.
	NotReady Class = "not_ready"
)

// IsFault reports whether c is one of the three classes of fault.
func (c Class) IsFault() bool { return c == LinkFault || c == TransportFault || c == NotReady }

// A Kind says how a counter's value moves.
type Kind string

const (
	// Unknown is the kind of a counter that is taken to rise until it is reset.
	Unknown Kind = "unknown"
	// Wrapping counters go on from zero after their largest value.
	Wrapping Kind = "wrapping"
	// Stopping counters stay at their largest value until they are reset.
	Stopping Kind = "stopping"
	// Gauge is a level that rises and falls, and so has no rate.
	Gauge Kind = "gauge"
)

// An ID names a counter of one port or device. The name alone is not enough,
// because rxe has a link_downed in both sets.
type ID struct {
	Name string
	// Standard is true for a file in sysfs' counters folder, and false for one
	// of the driver's hardware counters.
	Standard bool
}

// A Counter is one counter of a Reading, with what is known of it.
type Counter struct {
	ID
	Value uint64
	Class Class
	Kind  Kind
	// Bits is the counter's width, or zero if that is not known.
	Bits int
	// Includes names the hardware counters of the same reading whose events
	// this counter also counts. Only faults have any.
	Includes []string
	// CopyOf names the port's hardware counter from which the driver fills this
	// one, which is a standard counter or the device's. It is empty if there is none.
	CopyOf string
	// Unfilled is true if the driver shows the counter, but never counts in it.
	Unfilled bool
	// Guess is true if the table does not have the name, so that Class and
	// Includes come from its words.
	Guess bool
}

// IsEvidence reports whether the counter says something that no other does.
func (c Counter) IsEvidence() bool { return c.CopyOf == "" && !c.Unfilled }

// unreadable is what ionic_v1_stat_val gives for a counter that it cannot read. None gets
// there by counting.
const unreadable = math.MaxUint64

// Stopped reports whether the counter has reached its largest value and counts
// no more. A copy is never said to have, since its original counts on.
func (c Counter) Stopped() bool {
	if c.CopyOf != "" || c.Kind == Gauge {
		return false
	}
	return c.Value == unreadable || c.Kind == Stopping && c.Value == largest(c.Bits)
}

func largest(bits int) uint64 { return 1<<bits - 1 }
