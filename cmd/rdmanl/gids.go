package main

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

var gidsCommand = &command{
	name: "gids", args: deviceArgs, run: (*invocation).gids,
	summary: "the GID table of each port",
	details: "Prints each GID in use, with its index, IP address, type and netdev, and whether\n" +
		"this network namespace can use it. It needs sysfs.\n\n" +
		"With -usable, a port's first line has the index to give to a program. It says why\n" +
		"a port has none, and fails if no device has one, or a named device has none.",
	flags: func(fs *flag.FlagSet, o *options) {
		fs.BoolVar(&o.usableGIDs, "usable", false, "only the usable GIDs, best first: RoCE v2, then IPv4, then not link-local")
	},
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
	// GIDs is empty for an empty table, and nil for one that could not be read. With -usable
	// it is also nil if none is known to be usable, but some may be.
	GIDs []gidEntry `json:"gids,omitzero"`
	// Note says why usability is not known, and with -usable why GIDs is empty.
	Note  string `json:"note,omitzero"`
	Error string `json:"error,omitzero"`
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
		report.Devices = append(report.Devices, in.deviceGIDs(d))
	}
	if in.usableGIDs {
		lacking := len(slices.DeleteFunc(slices.Clone(report.Devices), deviceGIDs.hasAny))
		in.failed = in.failed || lacking == len(report.Devices) || lacking > 0 && len(in.devices) > 0
	}
	return in.print(report, len(report.Devices), func() []string { return gidsTable(report.Devices) })
}

func (d deviceGIDs) hasAny() bool {
	return slices.ContainsFunc(d.Ports, func(p portGIDs) bool { return len(p.GIDs) > 0 })
}

// deviceGIDs also reports the tables that are hidden, and prints the notes.
func (in *invocation) deviceGIDs(d inventory.Device) deviceGIDs {
	device := deviceGIDs{Index: d.Index, Name: d.Name, NetNS: d.NetNS, Error: errorText(d.Err)}
	for _, p := range d.Ports {
		port := portGIDs{Number: p.Number}
		switch u := d.UnreadOf(inventory.PartGIDs, p.Number); {
		case p.Unused:
			continue
		case u != nil && p.GIDs == nil:
			if port.Error = u.Err.Error(); u.Kind == inventory.UnreadHidden {
				in.report(unreadError(d, *u))
			}
		case in.usableGIDs:
			port.GIDs, port.Note = newGIDEntries(inventory.UsableGIDs(p.GIDs)), explainUnknownGIDs(p.GIDs, u)
			if len(port.GIDs) == 0 && port.Note != "" {
				port.GIDs = nil
			} else if len(port.GIDs) == 0 {
				port.Note = "no usable GID: " + explainNoGID(d, p)
			}
		default:
			port.GIDs, port.Note = newGIDEntries(p.GIDs), explainUnknownGIDs(p.GIDs, u)
		}
		// A card in switchdev mode has the same note on hundreds of ports.
		if in.usableGIDs && port.Note != "" && (d.Protocol != "" || len(device.Ports) == 0) {
			in.warn(fmt.Sprintf("%s port %d: %s", formatDevice(d.Name, d.NetNS), p.Number, port.Note))
		}
		device.Ports = append(device.Ports, port)
	}
	return device
}

// explainUnknownGIDs gives "" if each entry's usability is known. unread can be nil.
func explainUnknownGIDs(gids []inventory.GID, unread *inventory.Unread) string {
	var indices []string
	reason := "sysfs does not show all of it, or its interface cannot be traced to the port from here; try as root, with -netns for a pod"
	seen := make(map[inventory.GID]bool)
	for _, g := range gids {
		if g.Usable != inventory.UsabilityUnknown {
			continue
		}
		indices = append(indices, strconv.Itoa(g.Index))
		if g.Index = 0; seen[g] {
			reason = "another namespace has the same address on an interface of the same name; change either"
		}
		seen[g] = true
	}
	switch {
	case indices == nil:
		return ""
	case unread != nil:
		return fmt.Sprint("cannot tell which GIDs are usable: ", unread.Err)
	}
	return fmt.Sprintf("cannot tell whether GID %s is usable: %s", strings.Join(indices, " or "), reason)
}

// explainNoGID gives the cause and the cure for a port that has no usable GID.
func explainNoGID(d inventory.Device, p inventory.Port) string {
	switch {
	case d.Protocol == "" && len(p.GIDs) == 0:
		return "the device has no RoCE; in switchdev mode, use a VF or a sub-function"
	case p.State == rdmanl.PortStateDown:
		return "the port is down; check its cable" + unlessZero(", and that %s is up", p.Netdev)
	case p.LinkLayer != inventory.LinkLayerEthernet && len(p.GIDs) == 0:
		return "its table is empty; check that the port has a GUID"
	case p.Netdev != "":
		return fmt.Sprintf("none has an address of this network namespace; give %s an IP address", p.Netdev)
	}
	return "none has an address of this network namespace; give the namespace a VF or macvlan on the port with an IP address, or run where the port's netdev is"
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
		{"USABLE", left, func(r row) string { return r.Usable.String() }},
	}, netnsColumns(rows, func(r row) *inventory.NetNS { return r.netns })...), rows)
}
