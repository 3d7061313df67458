package counters

import (
	"slices"
	"strings"
)

// A Reading holds the counters of one port, or those of a whole device, at one
// time. Either map may be nil. Each should hold all that the driver has,
// because the other names decide what a shared name means.
type Reading struct {
	Hardware map[string]uint64
	Standard map[string]uint64
	// FirstPort is set in the reading of a device, to the hardware counters of its
	// first port that has any. mlx4 shows its ports' counters for the device too, and
	// so do efa and i40iw on Linux 5.10.
	FirstPort map[string]uint64
	// Uplink is true for an uplink in switchdev mode.
	Uplink   bool
	Ethernet bool
	// QPSets is true if QPs are bound to counter sets, which the kernel adds to Hardware. That sum
	// dips when get_running_counters_hwstat_sum skips a set, or counter_release has had one twice.
	QPSets bool
}

// Len returns the number of r's counters.
func (r Reading) Len() int { return len(r.Hardware) + len(r.Standard) }

func (r *Reading) set(standard bool) map[string]uint64 {
	if standard {
		return r.Standard
	}
	return r.Hardware
}

// All yields the hardware counters and then the standard ones, each in the order of their names.
func (r Reading) All(yield func(Counter) bool) {
	if r.Len() == 0 {
		return
	}
	var room [64]uint64
	names, values := layoutOf(r.Hardware, room[:0])
	hardware := names.meanings()
	// The device repeats its ports only if it has every one of a port's names. One shared
	// name is not enough: mana's device and ports each have their own rate_inc_events.
	repeatsPorts := true
	for name := range r.FirstPort {
		_, has := r.Hardware[name]
		repeatsPorts = repeatsPorts && has
	}
	for i, c := range hardware.counters {
		c.Value, c.Includes = values[i], slices.Clone(c.Includes)
		if _, ok := r.FirstPort[c.Name]; ok && repeatsPorts {
			c.CopyOf = c.Name
		}
		// mlx5_ib_query_q_counters_vport skips an uplink.
		c.Unfilled = r.Uplink && c.Value == 0 && strings.HasPrefix(c.Name, "vport_")
		if !yield(c) {
			return
		}
	}

	wide, driver := hasWideTraffic(r.Standard), hardware.driver
	names, values = layoutOf(r.Standard, room[:0])
	for i, c := range names.standard() {
		c.Value, c.CopyOf = values[i], hardware.originals[c.Name]
		if wide && c.Class == Traffic && !c.Guess {
			c.Bits = 64
		}
		// A driver that copies some of the standard error counters leaves the others at zero.
		c.Unfilled = (driver.copies != nil || driver.trafficOnlyOnEthernet && r.Ethernet) && c.CopyOf == "" && c.Class != Traffic && c.Value == 0
		if !yield(c) {
			return
		}
	}
}

// MayHaveStopped is a quick test that is true of every reading with a counter that has
// stopped, and of few others. The narrowest counter has four bits.
func (r Reading) MayHaveStopped() bool {
	for _, set := range [...]map[string]uint64{r.Hardware, r.Standard} {
		for _, value := range set {
			if value >= largest(4) && value&(value+1) == 0 {
				return true
			}
		}
	}
	return false
}

// SharedByPorts reports whether the driver shows the same hardware counters on every
// port of the device.
func (r Reading) SharedByPorts() bool {
	for i := range drivers {
		if _, ok := r.Hardware[drivers[i].sharedPortsSign]; ok && drivers[i].sharedPortsSign != "" {
			return true
		}
	}
	return false
}
