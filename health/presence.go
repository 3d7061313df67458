package health

import (
	"cmp"
	"context"
	"errors"
	"os"
	"regexp"
	"slices"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file has the rules on whether devices are there, and answer.

// errHang returns the device's error if it was asked and gave no answer in time, and otherwise nil.
func (d *device) errHang() error {
	if errors.Is(d.Err, os.ErrDeadlineExceeded) || errors.Is(d.Err, context.DeadlineExceeded) && d.Duration > 0 {
		return d.Err
	}
	return nil
}

func deviceHung(f finder) {
	if f.device.errHang() != nil {
		f.report("the driver does not answer; look in the kernel's log, then reset the card or reboot")
	} else if errors.Is(f.device.Err, context.DeadlineExceeded) {
		f.cannotTell(Hidden, "time ran out before it was read")
	}
}

// deviceUnreadable is critical if a port's state cannot be read, as after a crash of the firmware.
func deviceUnreadable(f finder) {
	d := f.device
	if d.Err == nil && len(d.Ports) == 0 {
		f.cannotTell(Hidden, "the snapshot does not have its ports")
	}
	if d.Err == nil || errors.Is(d.Err, os.ErrDeadlineExceeded) || errors.Is(d.Err, context.DeadlineExceeded) || errors.Is(d.Err, errors.ErrUnsupported) {
		return
	}
	// A snapshot that lists no Parts leaves out a port that fails, and does not say what failed.
	portFails := len(d.Ports) == 0 || int(d.Ports[len(d.Ports)-1].Number) > len(d.Ports) || slices.ContainsFunc(d.ports, func(p *port) bool { return p.State == 0 })
	f.warnIf(!portFails).report("it cannot be read (%s); look in the kernel's log", errorText(d.Err))
	if !portFails && f.now.Parts == 0 {
		f.cannotTell(Hidden, "the snapshot may lack a port that failed")
	}
}

func noDevice(f finder) {
	switch {
	case len(f.expect.Only) > 0:
	case f.hasDevicesInPods():
		reason := NotRead
		if len(f.devices) == 0 {
			reason = Hidden
		}
		f.kind = PortDown
		f.cannotTell(reason, "%d devices are in other network namespaces; read all namespaces to judge them", len(f.now.Elsewhere))
	case len(f.devices) > 0, f.now.Incomplete:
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
		case onBus, f.sharedDevice(d) != nil:
		case len(f.now.Elsewhere) > 0 && d.isCard() && !f.has(inventory.PartFunctions):
		default:
			reported[d.address()+d.Name] = true
			f.about(d).report("it was there and has gone; look in the kernel's log, or if that is intended, forget the earlier snapshot")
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
			f.about(d).report("the good host has this active device (%s), and nothing here matches it; see that lspci shows the card", errs.Printable(cmp.Or(d.model(), d.Protocol)))
		}
	}
}

// lentCards counts, by PCI IDs, the cards whose devices are in pods.
func (h *host) lentCards() map[string]int {
	lent := make(map[string]int)
	for _, fn := range h.now.Functions {
		listed := slices.ContainsFunc(h.now.Devices, func(d inventory.Device) bool { return d.PCI != nil && d.PCI.Address == fn.PCI.Address })
		if h.hasDevicesInPods() && fn.HasDevice && !listed {
			lent[asDevice(fn).pciID()]++
		}
	}
	return lent
}

func asDevice(fn inventory.Function) *device { return &device{Device: inventory.Device{PCI: &fn.PCI}} }

func functionIs(fn inventory.Function, queries ...string) bool {
	_, named := asDevice(fn).selectPorts(queries...)
	return named
}

// passThroughDrivers hand a function to a virtual machine or a program, which is no fault.
var passThroughDrivers = regexp.MustCompile(`vfio|uio|pci.stub|pciback`)

func (h *host) mustHaveDevice(fn inventory.Function) bool {
	return !fn.PCI.VF && !passThroughDrivers.MatchString(fn.PCI.Driver) && (fn.PCI.Driver == "" || h.sharedDevice(asDevice(fn)) == nil)
}

// sharedDevice returns the device that serves a function that has none of its own, or nil. A
// bond, or a switch of several uplinks, has one device for all the functions of a card.
func (h *host) sharedDevice(function *device) *device {
	for _, found := range h.now.Devices {
		d := &device{Device: found}
		bonded := d.isNamedBond() || slices.ContainsFunc(d.Ports, func(p inventory.Port) bool { return p.Bond != nil })
		if function.isCard() && d.slot() == function.slot() && (bonded || len(d.Ports) > 1) {
			return d
		}
	}
	return nil
}

// mayShareDevice reports whether the card has a device of which it is not known whether it is bonded.
func (h *host) mayShareDevice(fn inventory.Function) bool {
	slot := asDevice(fn).slot()
	for _, other := range h.now.Functions {
		if fn.PCI.Driver == "" || !other.HasDevice || asDevice(other).slot() != slot {
			continue
		}
		i := slices.IndexFunc(h.now.Devices, func(d inventory.Device) bool { return d.PCI != nil && d.PCI.Address == other.PCI.Address })
		if i < 0 || h.now.Devices[i].UnreadOf(inventory.PartNetdev, 1) != nil {
			return true
		}
	}
	return false
}

func cardWithoutDevice(f finder) {
	for _, fn := range f.now.Functions {
		if fn.HasDevice || functionIs(fn, f.expect.Exclude...) || len(f.expect.Only) > 0 && !functionIs(fn, f.expect.Only...) || !f.mustHaveDevice(fn) {
			continue
		}
		switch card := f.about(asDevice(fn)); {
		case f.mayShareDevice(fn):
			card.cannotTell(NoBasis, "it has no device, but may be bonded with the card's other function, whose netdev cannot be seen")
		case fn.PCI.Driver == "":
			card.report("the card has no driver, and so no RDMA device; look in the kernel's log for why it was not probed")
		default:
			card.report("the card has the driver %s but no RDMA device; load its RDMA driver, or look in the kernel's log for a crash of its firmware", errs.Printable(fn.PCI.Driver))
		}
	}
}

// deviceRestarted goes by the index, which a device gets anew each time that it is registered.
func deviceRestarted(f finder) {
	switch d := f.device; {
	case !f.hasPast():
	case !f.knowsBoots():
		f.cannotTellAnywhere(NoBasis, "without boot IDs a restart of a device looks like a reboot")
	case d.was != nil && d.was.Index != d.Index:
		f.report("it went away and came back, which ends its jobs; look in the kernel's log for a reset").Event = true
	}
}
