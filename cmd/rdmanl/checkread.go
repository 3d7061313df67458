package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/inventory"
)

// A reading is what check learns of a host. The child sends it as JSON.
type reading struct {
	// Snapshot is nil for a kernel without RDMA.
	Snapshot *inventory.Snapshot
	// Only and Exclude are the command line's, in a form that [inventory.Device.Select] takes.
	Only, Exclude []string
	// Failure is nil unless the host could not be read at all. It is then the whole report.
	Failure *health.Report
}

func failedReading(err error) reading {
	report := health.Report{Problems: []health.Problem{}, Unchecked: []health.Unchecked{}}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		report.Problems = append(report.Problems, health.Problem{
			Kind: health.DeviceHung, Severity: health.Critical,
			Message: "the kernel's list of RDMA devices hangs, so a driver is stuck; see dmesg, and reboot",
		})
	} else {
		report.Unchecked = append(report.Unchecked, hidden(health.NoDevice, err))
	}
	return reading{Failure: &report}
}

// hidden says that err keeps a critical problem of the host from being ruled out.
func hidden(kind health.Kind, err error) health.Unchecked {
	return health.Unchecked{Kind: kind, Severity: health.Critical, Reason: health.Hidden, Message: strings.TrimPrefix(err.Error(), "rdmanl: ")}
}

// readHost reads the host in this process. At ctx's deadline it returns what it has.
func (o *options) readHost(ctx context.Context, netns *os.File) reading {
	r := reading{Only: o.devices, Exclude: o.expect.Exclude}
	var skipped []inventory.Device
	config := o.config
	config.Filter = func(name string) bool { return !slices.ContainsFunc(skipped, isNamed(name)) }
	// A device must be found hung before the time is up, or it would pass for a slow one.
	config.Timeout = max(config.Timeout/4*3, readGrace/2)
	host, err := openHostIn(config, netns)
	switch {
	case errors.Is(err, syscall.EAFNOSUPPORT): // A kernel without RDMA still has netlink.
		return failedReading(errors.New("a sandbox forbids netlink sockets; allow AF_NETLINK"))
	case errors.Is(err, errors.ErrUnsupported):
		return r
	case err != nil:
		return failedReading(err)
	}
	defer host.Close()

	if skipped, err = excludedCards(ctx, host, r.Exclude); err != nil {
		return failedReading(err)
	}
	if r.Snapshot, err = host.WithParts(health.Parts).Snapshot(ctx); r.Snapshot == nil {
		return failedReading(err)
	}
	// Package health must still see that the excluded cards exist.
	r.Snapshot.Devices = append(r.Snapshot.Devices, skipped...)
	slices.SortFunc(r.Snapshot.Devices, func(a, b inventory.Device) int { return cmp.Compare(a.Index, b.Index) })

	if r.Only, err = resolve(ctx, host, r.Snapshot, r.Only); err != nil {
		return failedReading(err)
	}
	r.Exclude, _ = resolve(ctx, host, r.Snapshot, r.Exclude) // At worst a card too many is judged.
	return r
}

func isNamed(name string) func(inventory.Device) bool {
	return func(d inventory.Device) bool { return d.Name == name }
}

// excludedCards returns the devices that are known to be excluded without asking a driver.
// They are not read further, so one that hangs costs neither time nor a stuck process.
func excludedCards(ctx context.Context, host *inventory.Host, exclude []string) ([]inventory.Device, error) {
	if exclude == nil {
		return nil, nil
	}
	all, err := host.WithParts(inventory.PartPCI).Snapshot(ctx)
	if all == nil {
		return nil, err
	}
	wanted := slices.DeleteFunc(slices.Clone(all.Devices), func(d inventory.Device) bool {
		return slices.ContainsFunc(exclude, func(query string) bool {
			selected, ok := d.Select(query)
			return ok && len(selected.Ports) == len(d.Ports)
		})
	})
	// The filter goes by name, which a wanted device in another namespace can share.
	return slices.DeleteFunc(all.Devices, func(d inventory.Device) bool { return slices.ContainsFunc(wanted, isNamed(d.Name)) }), nil
}

// resolve replaces each query that the snapshot cannot answer, such as an IP address or a VLAN,
// with the names of its devices. One that has none stays as it is. The error is for a query that
// cannot be looked up from here.
func resolve(ctx context.Context, host *inventory.Host, s *inventory.Snapshot, queries []string) (resolved []string, failure error) {
	for _, query := range queries {
		var found []inventory.Device
		var err error
		if !slices.ContainsFunc(s.Devices, func(d inventory.Device) bool { _, ok := d.Select(query); return ok }) {
			found, err = host.WithParts(0).Find(ctx, query)
		}
		for _, d := range found {
			resolved = append(resolved, d.Name)
		}
		if len(found) > 0 {
			continue
		}
		resolved = append(resolved, query)
		// If a device that fails is in the way, that is for package health to report.
		if !errors.Is(err, os.ErrNotExist) && !slices.ContainsFunc(s.Devices, func(d inventory.Device) bool { return d.Err != nil }) {
			failure = cmp.Or(failure, err)
		}
	}
	return resolved, failure
}
