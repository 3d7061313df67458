package health

import (
	"os"
	"slices"
	"time"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file compares with the earlier snapshot, and makes the next one.

const noEarlier = "there is no earlier snapshot to compare with"

// hasPast reports whether counters can be compared. If not, it lists the rule as unchecked.
func (f finder) hasPast() bool {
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

// addRises asks for the rates over one second, which are the rises whatever the clock did.
func (h *host) addRises() {
	if h.rebooted() {
		return
	}
	before, after := inventory.Snapshot{}, inventory.Snapshot{Time: time.Time{}.Add(time.Second)}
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

var errRemembered = errs.New(os.ErrNotExist, "the device was last read before this snapshot")

// baseline returns now, with the best that is known of each link and the devices that are lost. It keeps
// the earlier counters for up to an hour, which is the period of the limits, unless a rise was reported.
func (h *host) baseline(reported bool) *inventory.Snapshot {
	if h.earlier == nil {
		return h.now
	}
	next := *h.now
	next.Devices, next.CounterTimes = []inventory.Device{}, nil
	age := h.now.Time.Sub(h.earlier.Time)
	keepCounters := !reported && !h.rebooted() && 0 <= age && age < time.Hour
	if keepCounters {
		next.Time = h.earlier.Time
	}
	for _, d := range h.devices {
		kept := d.Device
		switch was := d.was; {
		case was == nil:
		case d.Err != nil && d.Ports == nil, d.hangs():
			// The next snapshot must still know which card this was.
			if kept = withBestLinks(was, d); !keepCounters {
				kept.Err = errRemembered
			}
			kept.Index = d.Index
		case keepCounters && was.Err == nil && was.Index == d.Index && len(was.Unread) <= len(d.Unread):
			kept = withBestLinks(was, d)
			kept.Name, kept.NetNS = d.Name, d.NetNS
		default:
			kept = withBestLinks(d, was)
		}
		next.Devices = append(next.Devices, kept)
	}
	for _, d := range h.lost[:min(len(h.lost), mostLost)] {
		d.Err = errRemembered
		next.Devices = append(next.Devices, d.Device)
	}
	return &next
}

// withBestLinks returns d, with other's links where those are better.
func withBestLinks(d, other *device) inventory.Device {
	best := d.Device
	best.Ports = slices.Clone(d.Ports)
	for i := range best.Ports {
		p, o := &port{Port: best.Ports[i]}, other.port(best.Ports[i].Number)
		if o.isActive() && (!p.isActive() || p.isSameKindOfLink(o) && (p.Rate == nil || p.isSlowerThan(o))) {
			p.State, p.Rate, p.Width, p.Speed, p.LinkLayer, p.Netdev, p.Bond = o.State, o.Rate, o.Width, o.Speed, o.LinkLayer, o.Netdev, o.Bond
		}
		if o != nil && p.Bond != nil && o.Bond != nil && len(p.Bond.Members) < len(o.Bond.Members) {
			p.Bond = o.Bond
		}
		best.Ports[i] = p.Port
	}
	if d.ownLink().isBelow(other.ownLink()) {
		pci := *d.PCI
		pci.LinkSpeed, pci.LinkWidth = other.PCI.LinkSpeed, other.PCI.LinkWidth
		best.PCI = &pci
	}
	return best
}
