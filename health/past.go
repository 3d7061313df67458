package health

import (
	"maps"
	"math"
	"os"
	"slices"
	"time"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file compares with the earlier snapshot, and makes the next one.

const noEarlier = "there is no earlier snapshot to compare with"

// requirePast reports whether counters can be compared. If not, it lists the rule as unchecked.
func (f finder) requirePast() bool {
	switch {
	case f.earlier == nil:
		f.cannotTellAnywhere(NoBasis, noEarlier)
	case f.rebooted():
		f.cannotTellAnywhere(NoBasis, "the earlier snapshot is from before a reboot")
	default:
		return true
	}
	return false
}

// elapsed is zero if the clock was set back.
func (h *host) elapsed() time.Duration {
	return max(0, h.now.Time.Sub(h.earlier.Time)).Round(time.Second)
}

// recent returns the device as it was at the earlier snapshot's Time, or nil if it was only remembered then.
func (d *device) recent() *device {
	if d.was == nil || d.was.isGone() {
		return nil
	}
	return d.was
}

// addRises pretends that one second has passed, so that each rate equals its rise.
func (h *host) addRises() {
	if h.rebooted() {
		return
	}
	before := inventory.Snapshot{Devices: make([]inventory.Device, 0, len(h.devices))}
	after := inventory.Snapshot{Devices: make([]inventory.Device, 0, len(h.devices)), Time: time.Time{}.Add(time.Second)}
	var compared []*device
	for _, d := range h.devices {
		if was := d.recent(); was != nil && was.Index == d.Index {
			before.Devices, after.Devices, compared = append(before.Devices, was.Device), append(after.Devices, d.Device), append(compared, d)
		}
	}
	for i, rates := range inventory.RatesBetween(&before, &after).Devices {
		compared[i].rises = &rates
		for _, rises := range rates.Ports {
			if p := compared[i].port(rises.Number); p != nil {
				p.rises = &rises.CounterRates
			}
		}
	}
}

// mostLost limits the memory of a host that keeps making and deleting software devices.
const mostLost = 64

// noIndex is that of a device that has not been seen since the host booted.
const noIndex = math.MaxUint32

var errRemembered = errs.New(os.ErrNotExist, "the device was last read before this snapshot")

// baseline returns now, with the best that is known of each link and the devices that are lost. So that
// slow errors add up, it keeps the earlier counters for up to an hour, which is the period of the limits.
func (h *host) baseline() *inventory.Snapshot {
	if h.earlier == nil {
		return h.now
	}
	next := *h.now
	next.Devices, next.CounterTimes = make([]inventory.Device, 0, len(h.devices)), nil
	age := h.now.Time.Sub(h.earlier.Time)
	keepCounters := !h.rebooted() && 0 <= age && age < time.Hour
	if keepCounters {
		next.Time = h.earlier.Time
	}
	for _, d := range h.devices {
		kept := d.Device
		switch {
		case d.was == nil:
		case d.Err != nil && d.Ports == nil, d.hangs():
			// The next snapshot must still know which card this was.
			kept = d.was.Device
			if kept.Index = d.Index; !keepCounters {
				kept.Err = errRemembered
			}
		default:
			kept = d.remember(d.rises != nil && (keepCounters || len(h.expect.Only) > 0 && !d.main))
		}
		next.Devices = append(next.Devices, kept)
	}
	for _, d := range h.lost[:min(len(h.lost), mostLost)] {
		if d.Err = errRemembered; h.rebooted() {
			d.Index = noIndex
		}
		next.Devices = append(next.Devices, d.Device)
	}
	return &next
}

// remember returns d with its earlier links where those were better, and if asked its earlier counters.
func (d *device) remember(counters bool) inventory.Device {
	kept := d.Device
	kept.Ports = slices.Clone(d.Ports)
	for i, now := range d.Ports {
		if p, was := d.port(now.Number), d.was.port(now.Number); p != nil && was != nil {
			kept.Ports[i] = p.remember(was, counters)
		}
	}
	if d.ownLink().isBelow(d.was.ownLink()) {
		pci := *d.PCI
		pci.LinkSpeed, pci.LinkWidth = d.was.PCI.LinkSpeed, d.was.PCI.LinkWidth
		kept.PCI = &pci
	}
	if counters {
		kept.Counters = unreported(d.was.Counters, d.Counters, d.reported)
	}
	return kept
}

func (p *port) remember(was *port, counters bool) inventory.Port {
	kept := p.Port
	if was.isActive() && (!p.isActive() || p.isSameKindOfLink(was) && (p.Rate == nil || p.isSlowerThan(was))) {
		kept.State, kept.Rate, kept.Width, kept.Speed = was.State, was.Rate, was.Width, was.Speed
		kept.LinkLayer, kept.Netdev, kept.Bond = was.LinkLayer, was.Netdev, was.Bond
	}
	if p.Bond != nil && p.bondMembers() < was.bondMembers() {
		kept.Bond = was.Bond
	}
	if counters {
		kept.Counters, kept.StandardCounters = unreported(was.Counters, p.Counters, p.reported), unreported(was.StandardCounters, p.StandardCounters, p.reported)
		// A netdev also gains its carrier when someone sets it up again.
		if was.NetdevIndex == p.NetdevIndex && was.CarrierUps > 0 && !p.isNetdevDown() && !slices.Contains(p.reported, linkDowned) {
			kept.CarrierUps = was.CarrierUps
		}
	}
	return kept
}

// unreported returns the earlier values of counters, except for those that are new, were reset or were reported.
func unreported(earlier, now map[string]uint64, reported []string) map[string]uint64 {
	if earlier == nil {
		return now
	}
	var changed map[string]uint64
	for name, value := range now {
		if was, had := earlier[name]; !had || value < was || slices.Contains(reported, name) {
			if changed == nil {
				changed = maps.Clone(earlier)
			}
			changed[name] = value
		}
	}
	if changed == nil {
		return earlier
	}
	return changed
}
