package health

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file has the rules on whether devices are there, and answer.

// hangs is also true for a device that had taken a second when the call ran out of time.
func (d *device) hangs() bool {
	return errors.Is(d.Err, os.ErrDeadlineExceeded) || errors.Is(d.Err, context.DeadlineExceeded) && d.Duration >= time.Second
}

func deviceHung(f finder) {
	if f.device.hangs() {
		f.report("the driver does not answer; look in the kernel's log, then reset the card or reboot")
	} else if errors.Is(f.device.Err, context.DeadlineExceeded) {
		f.cannotTell(Hidden, "time ran out before it was read")
	}
}

// deviceUnreadable is critical if a port's state cannot be read, as after a crash of the firmware.
func deviceUnreadable(f finder) {
	d := f.device
	if d.Err == nil && len(d.ports) == 0 && d.main {
		f.cannotTell(Hidden, "none of its ports can be seen from here")
	}
	if d.Err == nil || errors.Is(d.Err, os.ErrDeadlineExceeded) || errors.Is(d.Err, context.DeadlineExceeded) || errors.Is(d.Err, errors.ErrUnsupported) {
		return
	}
	// A snapshot that lists no Parts leaves out a port that fails, and does not say what failed.
	portFails := len(d.Ports) == 0 || int(d.Ports[len(d.Ports)-1].Number) > len(d.Ports) || slices.ContainsFunc(d.ports, func(p *port) bool { return p.State == 0 })
	f.warnIf(!portFails).report("it cannot be read (%s); look in the kernel's log", errorText(d.Err))
	if !portFails && f.early {
		f.cannotTell(Hidden, "the snapshot may lack a port that failed")
	}
}

func noDevice(f finder) {
	switch {
	case len(f.expect.Only) > 0, len(f.devices) > 0, f.hasDevicesInPods(), f.now.Incomplete:
	case len(f.now.Elsewhere) > 0:
		f.report("this network namespace has no RDMA device, though others have; give the pod one")
	default:
		f.report("there is no RDMA device; see that lspci shows the cards, and that their driver is loaded")
	}
}

func deviceMissing(f finder) {
	if f.now.Incomplete {
		f.cannotTell(Hidden, "the list of devices is incomplete")
		return
	}
	for _, query := range f.unmatched {
		switch {
		case slices.ContainsFunc(f.now.Functions, func(fn inventory.Function) bool {
			return !fn.HasDevice && functionIs(fn, query) && f.mustHaveDevice(fn)
		}):
		case f.hasDevicesInPods() && slices.Contains(f.now.Elsewhere, query):
			f.cannotTell(Hidden, "%s is in another network namespace", errs.Printable(query))
		default:
			f.report("no device here is named %q; check the name, then the kernel's log", query).Device = query
		}
	}
	if len(f.expect.Only) > 0 {
		return
	}
	if f.earlier == nil {
		f.cannotTellAnywhere(NoBasis, noEarlier)
	}
	reported := make(map[string]bool)
	for _, d := range f.lost {
		// If the function is still there, its device is in a pod or cardWithoutDevice judges it.
		onBus := slices.ContainsFunc(f.now.Functions, func(fn inventory.Function) bool { return fn.PCI.Address == d.address() })
		switch {
		case onBus, f.sharesDevice(d):
		case len(f.now.Elsewhere) > 0 && d.isPF() && !f.require(inventory.PartFunctions):
		default:
			reported[d.address()+d.Name] = true
			f.about(d).report("it was there and has gone; look in the kernel's log, or if that is intended, delete the state file or restart the exporter")
		}
	}
	lent := f.lentCards()
	for _, d := range f.lacking {
		switch {
		case reported[d.address()+d.Name]:
		case d.PCI != nil && slices.ContainsFunc(f.devices, func(d *device) bool { return subject{f.host, d, nil}.unread(inventory.PartPCI) != nil }):
			f.cannotTellAnywhere(Hidden, "the cards' models could not all be read, so they cannot be compared with the good host's")
		case lent[d.pciID()] > 0:
			lent[d.pciID()]--
		default:
			f.about(d).report("the good host has this active device (%s), and nothing here matches it; see that lspci shows the card, and that it is in that mode", errs.Printable(strings.TrimSpace(d.model()+" "+d.Protocol)))
		}
	}
}

// deviceRestarted goes by the index, which a device gets anew each time that it is registered.
func deviceRestarted(f finder) {
	switch d := f.device; {
	case !f.requirePast():
	case !f.knowsBoots():
		f.cannotTellAnywhere(NoBasis, "without boot IDs a restart of a device looks like a reboot")
	case d.was != nil && d.was.Index != d.Index && d.was.Index != noIndex:
		f.report("it went away and came back, which ends its jobs; look in the kernel's log for a reset").Event = true
	}
}
