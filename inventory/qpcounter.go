package inventory

import (
	"slices"

	"github.com/rdmanl/rdmanl"
)

// A QPCounter is a set of counters that counts for some of a port's QPs.
type QPCounter struct {
	ID uint32 `json:"id"`
	// Auto is true if the kernel binds QPs to the set, false if a user did.
	Auto bool `json:"auto"`
	// QPType is nil unless the kernel binds by type.
	QPType *rdmanl.QPType `json:"qp_type,omitzero"`
	// ThreadID is zero unless the kernel binds by creator and that thread is
	// alive and visible.
	ThreadID uint32 `json:"thread_id,omitzero"`
	// QPs holds the numbers of the bound QPs.
	QPs []uint32 `json:"qps,omitzero"`
	// Counters has the keys of [Port.Counters]. mlx5 leaves those for congestion and ICRC errors at zero.
	Counters map[string]uint64 `json:"counters,omitzero"`
}

func newQPCounter(c rdmanl.QPCounter) QPCounter {
	return QPCounter{
		ID:       c.ID,
		Auto:     c.Mode == rdmanl.CounterModeAuto,
		QPType:   (*rdmanl.QPType)(c.QPType),
		ThreadID: c.PID,
		QPs:      c.QPs,
		Counters: byName(c.Counters),
	}
}

func byName(counters []rdmanl.Counter) map[string]uint64 {
	if len(counters) == 0 {
		return nil
	}
	values := make(map[string]uint64, len(counters))
	for _, c := range counters {
		values[c.Name] = c.Value
	}
	return values
}

// readQPCounters keeps the sets of an incomplete list, which are right.
func (r *deviceReader) readQPCounters() error {
	// Only a port with counters can have them for its QPs.
	if !slices.ContainsFunc(r.device.Ports, func(p Port) bool { return p.Counters != nil || r.device.UnreadOf(PartCounters, p.Number) != nil }) {
		return nil
	}
	sets, err := r.conn.WithStep(r.step).QPCounters(rdmanl.QPCounterReq{DevIndex: r.listed.Index})
	for i := range r.device.Ports {
		port := &r.device.Ports[i]
		for _, set := range sets {
			if set.Port == port.Number {
				port.QPCounters = append(port.QPCounters, newQPCounter(set))
			}
		}
	}
	return unlessUnsupported(err)
}
