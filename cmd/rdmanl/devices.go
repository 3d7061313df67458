package main

import (
	"context"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl/inventory"
)

// open opens the command's one Host, and limits it to the devices that the arguments stand for.
func (in *invocation) open(ctx context.Context) (err error) {
	// The filter goes by name, so with -netns all it can also pass a device of the same name
	// in another namespace. in.excludes drops those.
	in.config.Filter = func(name string) bool {
		return in.chosen == nil || slices.ContainsFunc(in.chosen, func(d inventory.Device) bool { return d.Name == name })
	}
	if in.host, err = openHost(in.config, in.netnsPath); err != nil {
		return err
	}
	closeWithNetNS(ctx, in.host)
	if err := in.noteElsewhere(ctx); err != nil {
		return err
	}
	var chosen []inventory.Device
	for _, query := range in.devices {
		devices, err := in.host.WithParts(0).Find(ctx, query)
		if len(devices) == 0 {
			return err
		}
		in.report(err) // A device that could not be read may match too.
		for _, d := range devices {
			if !strings.HasPrefix(query, d.Name+":") && !strings.HasPrefix(query, d.Name+"/") {
				d.Ports = nil // All of them, and also the QPs that are on none.
			}
			chosen = append(chosen, d)
		}
	}
	in.chosen = chosen
	return nil
}

// excludes reports whether a device merely shares its name with one that the
// arguments stand for. Without -netns all it is always false, so that `rates`
// goes on with a device that is deleted and added again under the same name.
func (in *invocation) excludes(index uint32) bool {
	return in.config.AllNamespaces && in.chosen != nil &&
		!slices.ContainsFunc(in.chosen, func(d inventory.Device) bool { return d.Index == index })
}

// chosenPorts returns the ports of a device that the arguments name, or nil for the whole device.
func (in *invocation) chosenPorts(name string, index uint32) (numbers []uint32) {
	for _, d := range in.chosen {
		if d.Name != name || in.config.AllNamespaces && d.Index != index {
			continue
		}
		if len(d.Ports) == 0 {
			return nil
		}
		numbers = append(numbers, d.Ports[0].Number)
	}
	return numbers
}

func (in *invocation) excludesPort(name string, index, port uint32) bool {
	numbers := in.chosenPorts(name, index)
	return numbers != nil && !slices.Contains(numbers, port)
}

// snapshot reads some parts of the devices and ports that the arguments stand for.
func (in *invocation) snapshot(ctx context.Context, parts inventory.Part) (*inventory.Snapshot, error) {
	snapshot, err := in.host.WithParts(parts).Snapshot(ctx)
	if snapshot == nil {
		return nil, err
	}
	snapshot.Devices = slices.DeleteFunc(snapshot.Devices, func(d inventory.Device) bool { return in.excludes(d.Index) })
	for i, d := range snapshot.Devices {
		if numbers := in.chosenPorts(d.Name, d.Index); numbers != nil {
			snapshot.Devices[i] = d.WithPorts(numbers...)
		}
	}
	return snapshot, err
}
