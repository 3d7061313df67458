package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/inventory"
)

// A reading is what check learns of a host.
type reading struct {
	// snapshot is nil for a kernel without RDMA.
	snapshot *inventory.Snapshot
	// only and exclude are the command line's, in a form that [inventory.Device.Select] takes.
	only, exclude []string
}

// checkHost checks the live host in this process. netns is the result of openNetNS.
func (o *options) checkHost(ctx context.Context, limit time.Time, like *inventory.Snapshot, netns *os.File) outcome {
	return o.judge(ctx, limit, like, func(ctx context.Context) (reading, error) { return o.readHost(ctx, netns) })
}

// readHost fails if the devices cannot be listed, or one that is named cannot be looked up.
// At ctx's deadline it returns what it has.
func (o *options) readHost(ctx context.Context, netns *os.File) (reading, error) {
	r := reading{only: o.devices, exclude: o.expect.Exclude}
	var skipped []inventory.Device
	config := o.config
	config.Filter = func(name string) bool { return !slices.ContainsFunc(skipped, isNamed(name)) }
	// A device must be found hung before the time is up, or it would pass for a slow one.
	config.Timeout = max(config.Timeout/4*3, readGrace/2)
	host, err := openHostIn(config, netns)
	switch {
	case errors.Is(err, syscall.EAFNOSUPPORT): // A kernel without RDMA still has netlink.
		return r, errors.New("a sandbox forbids netlink sockets; allow AF_NETLINK")
	case errors.Is(err, errors.ErrUnsupported):
		return r, nil
	case err != nil:
		return r, err
	}
	defer host.Close()

	if skipped, err = excludedCards(ctx, host, r.exclude); err != nil {
		return r, err
	}
	if r.snapshot, err = host.WithParts(health.Parts).Snapshot(ctx); r.snapshot == nil {
		return r, err
	}
	// Package health must still see that the excluded cards exist.
	r.snapshot.Devices = append(r.snapshot.Devices, skipped...)
	slices.SortFunc(r.snapshot.Devices, func(a, b inventory.Device) int { return cmp.Compare(a.Index, b.Index) })

	if r.only, err = resolve(ctx, host, r.snapshot, r.only); err != nil {
		return r, err
	}
	r.exclude, _ = resolve(ctx, host, r.snapshot, r.exclude) // At worst a card too many is judged.
	return r, nil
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
