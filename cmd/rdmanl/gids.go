package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/rdmanl/rdmanl/inventory"
)

var gidsCommand = &command{
	name: "gids", args: deviceArgs, run: (*invocation).gids,
	summary: "the GID table of each port",
	details: "Prints each GID in use, with its index, IP address, type and netdev.\n" +
		"It needs sysfs.",
}

// A gidsReport is the JSON of `gids`.
type gidsReport struct {
	Time    time.Time    `json:"time"`
	Devices []deviceGIDs `json:"devices"`
}

type deviceGIDs struct {
	Index uint32           `json:"index"`
	Name  string           `json:"name"`
	NetNS *inventory.NetNS `json:"netns,omitzero"`
	Ports []portGIDs       `json:"ports,omitzero"`
	Error string           `json:"error,omitzero"`
}

type portGIDs struct {
	Number uint32 `json:"number"`
	// GIDs is empty for an empty table, and nil for one that could not be read.
	GIDs  []gidEntry `json:"gids,omitzero"`
	Error string     `json:"error,omitzero"`
}

type gidEntry struct {
	inventory.GID
	IP string `json:"ip,omitzero"`
}

func (in *invocation) gids(ctx context.Context) error {
	snapshot, err := in.snapshot(ctx, inventory.PartLink|inventory.PartGIDs)
	if snapshot == nil {
		return err
	}
	in.report(err)
	report := gidsReport{snapshot.Time, []deviceGIDs{}}
	for _, d := range snapshot.Devices {
		in.reportFailures(d)
		for _, u := range d.Unread {
			if u.Kind == inventory.UnreadHidden {
				in.report(unreadError(d, u))
			}
		}
		report.Devices = append(report.Devices, newDeviceGIDs(d))
	}
	return in.print(report, len(report.Devices), func() []string { return gidsTable(report.Devices) })
}

func newDeviceGIDs(d inventory.Device) deviceGIDs {
	device := deviceGIDs{Index: d.Index, Name: d.Name, NetNS: d.NetNS, Error: errorText(d.Err)}
	for _, p := range d.Ports {
		switch u := d.UnreadOf(inventory.PartGIDs, p.Number); {
		case p.Unused:
		case u != nil:
			device.Ports = append(device.Ports, portGIDs{Number: p.Number, Error: u.Err.Error()})
		default:
			device.Ports = append(device.Ports, portGIDs{Number: p.Number, GIDs: newGIDEntries(p.GIDs)})
		}
	}
	return device
}

func newGIDEntries(gids []inventory.GID) []gidEntry {
	entries := make([]gidEntry, len(gids))
	for i, gid := range gids {
		entries[i].GID = gid
		// On InfiniBand and iWARP a GID only looks like an IP address.
		if gid.Type == inventory.GIDTypeRoCEv1 || gid.Type == inventory.GIDTypeRoCEv2 {
			entries[i].IP = gid.Addr.Unmap().String()
		}
	}
	return entries
}

func gidsTable(devices []deviceGIDs) []string {
	type row struct {
		device string
		netns  *inventory.NetNS
		port   uint32
		gidEntry
	}
	var rows []row
	for _, d := range devices {
		for _, p := range d.Ports {
			for _, entry := range p.GIDs {
				rows = append(rows, row{d.Name, d.NetNS, p.Number, entry})
			}
		}
	}
	return table(append([]column[row]{
		{"DEVICE", left, func(r row) string { return r.device }},
		{"PORT", right, func(r row) string { return fmt.Sprint(r.port) }},
		{"INDEX", right, func(r row) string { return strconv.Itoa(r.Index) }},
		{"GID", left, func(r row) string { return r.Addr.StringExpanded() }},
		{"IP", left, func(r row) string { return r.IP }},
		{"TYPE", left, func(r row) string { return string(r.Type) }},
		{"NETDEV", left, func(r row) string { return r.Netdev }},
	}, netnsColumns(rows, func(r row) *inventory.NetNS { return r.netns })...), rows)
}
