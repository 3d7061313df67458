package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/rdmanl/rdmanl/inventory"
)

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
	host, err := in.open(ctx, partsBeyondPorts|inventory.PartSysfs)
	if err != nil {
		return err
	}
	defer host.Close()
	snapshot, err := in.snapshot(ctx, host)
	if snapshot == nil {
		return err
	}
	in.report(err)
	report := gidsReport{snapshot.Time, []deviceGIDs{}}
	for _, d := range snapshot.Devices {
		report.Devices = append(report.Devices, in.readGIDs(ctx, host, d))
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("rdmanl: %w", err)
		}
	}
	return in.print(report, len(report.Devices), func() []string { return gidsTable(report.Devices) })
}

// readGIDs reports each failure, and goes on with the next port.
func (in *invocation) readGIDs(ctx context.Context, host *inventory.Host, d inventory.Device) deviceGIDs {
	in.report(d.Err)
	device := deviceGIDs{Index: d.Index, Name: d.Name, NetNS: d.NetNS, Error: errorText(d.Err)}
	if in.config.AllNamespaces && len(d.Ports) > 0 {
		var err error
		if host, err = in.openNamespaceOf(ctx, d); err != nil {
			in.report(err)
			device.Error = err.Error()
			return device
		}
		defer host.Close()
	}
	for _, p := range d.Ports {
		if p.Unused {
			continue // Its table is empty, and each of its hundreds of entries is a file.
		}
		gids, err := host.GIDs(ctx, d.Name, p.Number)
		if ctx.Err() != nil {
			break
		}
		in.report(err)
		port := portGIDs{Number: p.Number, Error: errorText(err)}
		if err == nil {
			port.GIDs = newGIDEntries(gids)
		}
		device.Ports = append(device.Ports, port)
	}
	return device
}

// openNamespaceOf returns a Host for d's namespace alone. It is needed because Host.GIDs
// takes a name, and with AllNamespaces refuses one that several devices have.
func (in *invocation) openNamespaceOf(ctx context.Context, d inventory.Device) (*inventory.Host, error) {
	config := in.config
	config.AllNamespaces, config.Omit = false, everyPart
	// The host's namespace is that of PID 1, which need not be this process's.
	path := filepath.Join(cmp.Or(config.ProcRoot, "/proc"), "1/ns/net")
	if d.NetNS != nil {
		path = d.NetNS.Path
	}
	host, err := openHost(config, path)
	if err != nil {
		return nil, err
	}
	// The device can have moved since it was listed, and the path can have passed
	// to another namespace.
	found, err := host.Snapshot(ctx)
	if found != nil && slices.ContainsFunc(found.Devices, func(f inventory.Device) bool { return f.Index == d.Index && f.Name == d.Name }) {
		return host, nil
	}
	_ = host.Close() // Nothing was written, so nothing can be lost.
	return nil, cmp.Or(err, fmt.Errorf("rdmanl: %s was moved, renamed or removed before its GIDs were read", formatDevice(d.Name, d.NetNS)))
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
