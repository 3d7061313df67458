package main

import (
	"fmt"
	"strings"

	"github.com/rdmanl/rdmanl/inventory"
)

// reportFailures reports a device's Err, and then each failure that has another cause.
func (in *invocation) reportFailures(d inventory.Device) {
	in.report(d.Err)
	said := errorText(d.Err)
	for _, u := range d.Unread {
		if u.Kind != inventory.UnreadHidden && !strings.Contains(said, u.Err.Error()) {
			in.report(unreadError(d, u))
			said += "\n" + u.Err.Error()
		}
	}
}

// reportHostFailures reports the parts that are of no one device. Unlike a device, a host
// cannot have been removed meanwhile, so any failure makes the command fail.
func (in *invocation) reportHostFailures(s *inventory.Snapshot) {
	for _, u := range s.Unread {
		if u.Kind != inventory.UnreadHidden {
			in.printError(fmt.Errorf("rdmanl: %v: %w", u.Part, u.Err))
			in.failed = true
		}
	}
}

func unreadError(d inventory.Device, u inventory.Unread) error {
	port := ifPresent(u.Port, func(n uint32) string { return fmt.Sprint(" port ", n) })
	return fmt.Errorf("rdmanl: %s%s: %v: %w", formatDevice(d.Name, d.NetNS), port, u.Part, u.Err)
}

// hiddenNotes returns a line for each reason why parts of the snapshot cannot be seen.
func hiddenNotes(s *inventory.Snapshot, of inventory.Part) (notes []string) {
	var reasons []string
	parts := make(map[string]inventory.Part)
	var unread []inventory.Unread
	for _, d := range s.Devices {
		unread = append(unread, d.Unread...)
	}
	for _, u := range append(unread, s.Unread...) {
		if u.Kind != inventory.UnreadHidden || u.Part&of == 0 {
			continue
		}
		reason := u.Err.Error()
		if parts[reason] == 0 {
			reasons = append(reasons, reason)
		}
		parts[reason] |= u.Part
	}
	for _, reason := range reasons {
		notes = append(notes, fmt.Sprintf("cannot see %v from here: %s", parts[reason], reason))
	}
	return notes
}
