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

// Describe returns the hardware counters and then the standard ones, each in
// the order of their names.
func (r Reading) Describe() []Counter {
	all := make([]Counter, 0, len(r.Hardware)+len(r.Standard))
	hardware := layoutOf(r.Hardware).meanings()
	// The device repeats its ports only if it has every one of a port's names. One shared
	// name is not enough: mana's device and ports each have their own rate_inc_events.
	repeatsPorts := true
	for name := range r.FirstPort {
		_, has := r.Hardware[name]
		repeatsPorts = repeatsPorts && has
	}
	for _, c := range hardware.counters {
		name := c.Name
		c.Value, c.Includes = r.Hardware[name], slices.Clone(c.Includes)
		if _, ok := r.FirstPort[name]; ok && repeatsPorts {
			c.CopyOf = name
		}
		// mlx5_ib_query_q_counters_vport skips an uplink.
		c.Unfilled = r.Uplink && c.Value == 0 && strings.HasPrefix(name, "vport_")
		all = append(all, c)
	}

	wide, driver := hasWideTraffic(r.Standard), hardware.driver
	for _, name := range layoutOf(r.Standard).names {
		c := Counter{ID: ID{Name: name, Standard: true}, Value: r.Standard[name], Kind: Unknown}
		if entries := standardEntries[name]; entries != nil {
			e := entries[0]
			c.Class, c.Kind, c.Bits = e.class, e.width.kind, e.width.bits
			if wide && c.Class == Traffic {
				c.Bits = 64
			}
		} else {
			c.Class, c.Guess = guessClass(name), true
		}
		c.CopyOf = r.originalOf(name)
		// A driver that copies some of the standard error counters leaves the others at zero.
		c.Unfilled = (driver.copies != nil || driver.trafficOnlyOnEthernet && r.Ethernet) && c.CopyOf == "" && c.Class != Traffic && c.Value == 0
		all = append(all, c)
	}
	return all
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

// originalOf returns the hardware counter of r from which a standard counter
// is filled, or "".
func (r Reading) originalOf(standardName string) string {
	for i := range drivers {
		if original, ok := drivers[i].copies[standardName]; ok {
			if _, ok := r.Hardware[original]; ok {
				return original
			}
		}
	}
	return ""
}
