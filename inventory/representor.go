package inventory

import (
	"cmp"
	"slices"
	"strings"
)

// In switchdev mode a function's faults are counted by its own device, and again by the port that
// represents it, under the same names with "vport_" in front. Either can be unread or out of sight.

// function returns what [Port.Represents] calls the device's function, or "".
func (d Device) function() string {
	if d.SubFunction == "" && d.PCI != nil && d.PCI.VF {
		return d.PCI.Address
	}
	return d.SubFunction
}

// selfCounting returns the functions whose own devices gave their counters both earlier and in s.
func selfCounting(earlier map[identity]Device, s *Snapshot) map[string]bool {
	functions := make(map[string]bool)
	for _, d := range s.Devices {
		before := earlier[d.identity()]
		if name := cmp.Or(d.function(), before.function()); name != "" && before.hasPortCounters() && d.hasPortCounters() {
			functions[name] = true
		}
	}
	return functions
}

// twins are a function's own port and its representor in a [FaultTally]. A fault counts on the one
// that shows it first.
type twins struct {
	ports [2]*sourceTally
	// ahead is, for each of them, how many faults of each name it has seen that the other has not.
	ahead [2]map[string]uint64
}

func (w *twins) join(port *sourceTally) {
	side := 0
	if port.represents != "" {
		side = 1
	}
	if w.ports[side] != port {
		w.ports[side], w.ahead = port, [2]map[string]uint64{{}, {}}
	}
}

// shareOf returns the last argument of [counters.Tally.Add] for a port. w can be nil.
func (w *twins) shareOf(port *sourceTally) func(string, uint64) uint64 {
	if w == nil || !slices.Contains(w.ports[:], port) {
		return nil
	}
	side := slices.Index(w.ports[:], port)
	return func(name string, faults uint64) uint64 {
		name = strings.TrimPrefix(name, "vport_")
		counted := min(faults, w.ahead[1-side][name])
		w.ahead[1-side][name] -= counted
		w.ahead[side][name] += faults - counted
		return faults - counted
	}
}
