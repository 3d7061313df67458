package main

import (
	"context"
	"slices"

	"github.com/rdmanl/rdmanl/inventory"
)

const (
	// partsBeyondPorts is what a command omits if it needs only devices and their ports.
	partsBeyondPorts = inventory.PartCounters | inventory.PartStandardCounters | inventory.PartResources | inventory.PartNodes
	// everyPart leaves a snapshot with the list of devices alone.
	everyPart = partsBeyondPorts | inventory.PartLink | inventory.PartSysfs
)

// open returns a Host that sees the devices named on the command line, or all.
// A Host's filter goes by name, so with -netns all it can also pass a device of
// the same name in another namespace. The caller drops those with in.excludes.
func (in *invocation) open(ctx context.Context, omit inventory.Part) (*inventory.Host, error) {
	config := in.config
	config.Omit = omit
	if len(in.devices) > 0 {
		var err error
		if in.chosen, err = in.resolveDevices(ctx); err != nil {
			return nil, err
		}
		config.Filter = func(name string) bool {
			return slices.ContainsFunc(in.chosen, func(d inventory.Device) bool { return d.Name == name })
		}
	}
	host, err := openHost(config, in.netnsPath)
	if err != nil {
		return nil, err
	}
	closeWithNetNS(ctx, host)
	return host, nil
}

// resolveDevices returns the devices that the arguments stand for.
func (in *invocation) resolveDevices(ctx context.Context) ([]inventory.Device, error) {
	config := in.config
	config.Omit = partsBeyondPorts | inventory.PartLink
	host, err := openHost(config, in.netnsPath)
	if err != nil {
		return nil, err
	}
	defer host.Close()
	var chosen []inventory.Device
	for _, query := range in.devices {
		devices, err := host.Find(ctx, query)
		if len(devices) == 0 {
			return nil, err
		}
		in.report(err) // A device that could not be read may match too.
		chosen = append(chosen, devices...)
	}
	return chosen, nil
}

// excludes reports whether a device merely shares its name with one that the
// arguments stand for. Without -netns all it is always false, so that `rates`
// goes on with a device that is deleted and added again under the same name.
func (in *invocation) excludes(index uint32) bool {
	return in.config.AllNamespaces && in.chosen != nil &&
		!slices.ContainsFunc(in.chosen, func(d inventory.Device) bool { return d.Index == index })
}

// snapshot reads the devices that the arguments stand for, from a Host of in.open.
func (in *invocation) snapshot(ctx context.Context, host *inventory.Host) (*inventory.Snapshot, error) {
	snapshot, err := host.Snapshot(ctx)
	if snapshot != nil {
		snapshot.Devices = slices.DeleteFunc(snapshot.Devices, func(d inventory.Device) bool { return in.excludes(d.Index) })
	}
	return snapshot, err
}
