package inventory

import (
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// mostPhysicalPorts is the most that a driver is taken to give a device outside switchdev mode.
const mostPhysicalPorts = 8

// isSwitchdev reports whether a device has a port for each function that its card
// could have, as mlx5_ib_vport_rep_load makes. The kernel has no flag for that. Such
// ports carry only raw packets, so the device has no protocol. In case a vendor's
// own driver gives it RoCE, the number of ports counts too. An SMI sub-device has
// several ports and no protocol as well, but it has a parent.
func isSwitchdev(d rdmanl.Device) bool {
	return d.Protocol == "" && d.Ports > 1 && d.ParentName == "" || d.Protocol == "roce" && d.Ports > mostPhysicalPorts
}

// IsSwitchdev reports whether d is a card in switchdev mode, on which each port but an uplink
// stands for a function. It is false if d has no Ports.
func (d Device) IsSwitchdev() bool {
	if len(d.Ports) == 0 {
		return false
	}
	last := d.Ports[len(d.Ports)-1] // [Host.Find] can leave out the others.
	return last.Uplink || last.Represents != "" || isSwitchdev(rdmanl.Device{Protocol: d.Protocol, Ports: last.Number, ParentName: d.Parent})
}

// MayBeRepresentor reports whether p, one of d's Ports, is on a card in switchdev mode and is not
// known to be an uplink.
func (d Device) MayBeRepresentor(p Port) bool { return !p.Uplink && d.IsSwitchdev() }

func isUnused(d rdmanl.Device, p rdmanl.Port) bool {
	return isSwitchdev(d) && rdmanl.PortState(p.State) == rdmanl.PortStateDown && p.NdevName == ""
}

// switchdevRows returns the rows in the order for such a card. Its links come first, because they
// tell which few of its ports have counters, and mlx5 needs no lock for them.
func switchdevRows(rows []partRow) []partRow {
	i := slices.IndexFunc(rows, func(row partRow) bool { return row.part == PartLink })
	link := rows[i]
	link.stage = stageCounters
	return slices.Concat([]partRow{link}, rows[:i], rows[i+1:])
}

// isStandardCountersPort reports whether a port's standard counters are to be read. In switchdev
// mode process_pma_cmd gives every port those of the PCI function, so they are read once. Until
// an uplink is known they stay on port 1 if that is in use, and otherwise on the last that is.
func (r *deviceReader) isStandardCountersPort(port uint32) bool {
	if !isSwitchdev(r.listed.Device) {
		return true
	}
	if !r.device.Ports[0].Unused {
		return port == 1
	}
	last := r.listed.Ports
	for last > 0 && r.device.Ports[last-1].Unused {
		last--
	}
	return port == last
}

// moveToUplink gives a switchdev card's standard counters to its first uplink. If the netdevs
// could not all be read this time, that is the uplink that the Host saw last.
func (p *progress) moveToUplink(h *Host, listed locate.Device) {
	if !isSwitchdev(listed.Device) {
		return
	}
	d := &p.device
	to := slices.IndexFunc(d.Ports, func(p Port) bool { return p.Uplink })
	failed := slices.ContainsFunc(d.Unread, func(u Unread) bool { return u.Part == PartNetdev && u.Kind != UnreadHidden })
	if known, ok := h.uplinks.Load(d.identity()); ok && (failed || p.done&PartNetdev == 0) {
		to = known.(int)
	} else if to >= 0 {
		h.uplinks.Store(d.identity(), to)
	}
	if to < 0 || to >= len(d.Ports) {
		return
	}
	uplink := d.Ports[to].Number
	for i := range d.Ports {
		if from := &d.Ports[i]; from.StandardCounters != nil && i != to {
			d.Ports[to].StandardCounters, from.StandardCounters = from.StandardCounters, nil
		}
	}
	// A read that hangs still refers to both lists.
	d.Unread, p.times = slices.Clone(d.Unread), slices.Clone(p.times)
	for i, u := range d.Unread {
		if u.Part == PartStandardCounters {
			d.Unread[i].Port = &uplink
		}
	}
	for i, t := range p.times {
		if t.Standard {
			p.times[i].Port = &uplink
		}
	}
}
