package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"time"

	"github.com/rdmanl/rdmanl/inventory"
)

var watchCommand = &command{
	name: "watch", run: (*invocation).watch, endless: true,
	summary: "the current state, then changes as they happen",
	details: "Prints a line for each device, then one for each change, until interrupted.",
	flags: func(fs *flag.FlagSet, o *options) {
		durationFlag(fs, &o.config.PollInterval, "interval", 2*time.Second,
			"look every `DURATION` for what the kernel does not announce")
	},
}

func (in *invocation) watch(ctx context.Context) error {
	synced := false
	for event, err := range in.host.Watch(ctx) {
		if err != nil {
			return err
		}
		if in.json {
			err = writeJSON(in.stdout, event, "")
		} else {
			err = writeLines(in.stdout, event.Time.Format("2006-01-02 15:04:05.000  ")+formatEvent(event, synced))
		}
		if err != nil {
			return err
		}
		synced = synced || event.Type == inventory.EventSynced
	}
	return nil
}

func formatEvent(e inventory.Event, synced bool) string {
	name := formatDevice(e.Device.Name, e.Device.NetNS)
	switch e.Type {
	case inventory.EventAdded:
		if !synced {
			return name + " present" + formatPorts(e.Device.Ports)
		}
		return name + " added" + formatPorts(e.Device.Ports)
	case inventory.EventSynced:
		return "watching for changes"
	case inventory.EventRenamed:
		return fmt.Sprintf("%s renamed, was %s", name, e.OldName)
	case inventory.EventNetdev:
		return fmt.Sprintf("%s port %d netdev %s, was %s", name, e.Port.Number, cmp.Or(e.Port.Netdev, "-"), cmp.Or(e.OldPort.Netdev, "-"))
	case inventory.EventPortState:
		return fmt.Sprintf("%s port %d %s, was %s", name, e.Port.Number, formatState(e.Port), formatState(e.OldPort))
	case inventory.EventPod:
		return name + " changed pod or container"
	case inventory.EventFailing:
		return fmt.Sprintf("%s failing: %v", name, e.Device.Err)
	default:
		return name + " " + string(e.Type)
	}
}

func formatPorts(ports []inventory.Port) string {
	var text string
	for _, p := range ports {
		if p.Unused {
			continue
		}
		text += fmt.Sprintf(", port %d %s", p.Number, formatState(p))
		if p.Netdev != "" {
			text += " on " + p.Netdev
		}
	}
	return text + unlessZero(", %d unused", countUnused(ports))
}
