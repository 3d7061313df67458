package inventory

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory/internal/sysfs"
)

// Find returns the devices that query names, read as for [Host.Snapshot]. It
// takes query for a device's name, failing that for the name of a port's
// netdev, and failing that for a PCI address, in either case and with or
// without the domain. A netdev or a PCI address can have several devices.
//
// Without an error there is at least one device. A miss matches
// [os.ErrNotExist] and lists the devices that there are. A device found by
// its name is the only one queried.
func (h *Host) Find(ctx context.Context, query string) ([]Device, error) {
	sys := h.sysfs(h.config.Omit)
	listed, listErr := h.list(ctx)
	if listFailed(listErr) {
		return nil, listErr
	}
	var found []rdmanl.Device
	if i := slices.IndexFunc(listed, func(d rdmanl.Device) bool { return d.Name == query }); i >= 0 {
		found = listed[i : i+1]
	} else {
		all := h.describe(ctx, jobFindNetdev, listed, sys.withoutNodes(), partDetails)
		found = matching(listed, all, query)
		switch {
		case len(found) > 0:
		case h.ended(ctx) != nil:
			return nil, h.ended(ctx)
		case listErr != nil:
			return nil, listErr
		default:
			return nil, miss(query, all, sys != nil)
		}
	}
	devices := h.describe(ctx, jobSnapshot, found, sys, h.config.Omit)
	if err := h.cancelled(ctx); err != nil {
		return nil, err
	}
	return devices, nil
}

// matching returns the listed devices with that netdev, or else that PCI address.
func matching(listed []rdmanl.Device, described []Device, query string) []rdmanl.Device {
	var byNetdev, byPCI []rdmanl.Device
	for i, d := range described {
		if query != "" && slices.ContainsFunc(d.Ports, func(p Port) bool { return p.Netdev == query }) {
			byNetdev = append(byNetdev, listed[i])
		}
		if d.PCI.isAt(query) {
			byPCI = append(byPCI, listed[i])
		}
	}
	if byNetdev != nil {
		return byNetdev
	}
	return byPCI
}

func miss(query string, devices []Device, withSysfs bool) error {
	items := make([]string, len(devices))
	for i, d := range devices {
		var aliases []string
		for _, p := range d.Ports {
			if p.Netdev != "" {
				aliases = append(aliases, printable(p.Netdev))
			}
		}
		if d.PCI != nil {
			aliases = append(aliases, d.PCI.Address)
		}
		if d.Err != nil {
			aliases = append(aliases, "could not be read")
		}
		items[i] = printable(d.Name)
		if aliases != nil {
			items[i] += fmt.Sprintf(" (%s)", strings.Join(aliases, ", "))
		}
	}
	if _, isAddress := sysfs.ParsePCIAddress(query); isAddress && !withSysfs {
		return errorOf(os.ErrNotExist, "inventory: cannot find the PCI address %q without sysfs; %s", query, listChoices("devices", items))
	}
	return errorOf(os.ErrNotExist, "inventory: no RDMA device has the name, netdev or PCI address %q; %s", query, listChoices("devices", items))
}
