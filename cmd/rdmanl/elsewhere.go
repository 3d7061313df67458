package main

import (
	"context"
	"fmt"
	"strings"
)

// noteElsewhere warns of devices that the command will not show because they are
// in other network namespaces, and sets in.mayBeElsewhere.
func (in *invocation) noteElsewhere(ctx context.Context) error {
	snapshot, err := in.snapshot(ctx, 0)
	if snapshot == nil {
		return err
	}
	if !snapshot.Exclusive || in.netnsPath != "" {
		in.mayBeElsewhere = snapshot.Exclusive
		return nil
	}
	if note := elsewhereNote(snapshot.Elsewhere, in.config.AllNamespaces); note != "" {
		in.mayBeElsewhere = true
		in.warn(note)
	}
	return nil
}

// elsewhereNote returns the warning for exclusive mode, or "" if nothing is hidden.
func elsewhereNote(elsewhere []string, allNamespaces bool) string {
	const most = 8
	names := strings.Join(elsewhere[:min(len(elsewhere), most)], ", ")
	if len(elsewhere) > most {
		names += fmt.Sprintf(" and %d more", len(elsewhere)-most)
	}
	const mode, cure = "the RDMA namespace mode is exclusive, ", ". To see them, run as root on the host with -netns all"
	switch {
	case !allNamespaces && names == "":
		return mode + "so devices may be in other network namespaces" + cure
	case !allNamespaces:
		return mode + "and these devices are in other network namespaces: " + names + cure
	case names != "":
		return "these devices are not shown, because they are moving or are in a network namespace " +
			"that no process or bind mount shows: " + names
	}
	return ""
}

// warnNoDevices explains an empty list of devices.
func (in *invocation) warnNoDevices() {
	switch {
	case !in.mayBeElsewhere:
		in.warn("no RDMA devices. Load the card's driver, or add a software device: " +
			"rdma link add rxe0 type rxe netdev NETDEV")
	case in.config.AllNamespaces:
		in.warn("no RDMA devices in the network namespaces that were read")
	default:
		in.warn("no RDMA devices in this network namespace")
	}
}
