package health

import (
	"cmp"
	"slices"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/lazy"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file judges the PCI functions that have no device.

// lentCards counts, by PCI IDs, the cards whose devices are in pods.
func (h *host) lentCards() map[string]int {
	lent := make(map[string]int)
	if !h.hasDevicesInPods() {
		return lent
	}
	for _, fn := range h.now.Functions {
		if fn.HasDevice && h.deviceAt[fn.PCI.Address] == nil {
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
var passThroughDrivers = lazy.Regexp(`vfio|uio|pci.stub|pciback`)

func (h *host) mustHaveDevice(fn inventory.Function) bool {
	return !fn.PCI.VF && !passThroughDrivers().MatchString(fn.PCI.Driver) && (fn.PCI.Driver == "" || !h.sharesDevice(asDevice(fn)))
}

// sharesDevice reports whether another function's device serves this one too.
func (h *host) sharesDevice(function *device) bool {
	return function.isPF() && slices.ContainsFunc(h.now.Devices, func(found inventory.Device) bool {
		d := &device{Device: found}
		return d.slot() == function.slot() && h.spansCard(d)
	})
}

// spansCard reports whether d has several of its card's connectors, as ports or in a bond. A
// bond's member that has a device of its own is another card's.
func (h *host) spansCard(d *device) bool {
	connectors := 0
	for _, p := range d.Ports {
		if !d.MayBeRepresentor(p) {
			connectors++
		}
		for _, m := range cmp.Or(p.Bond, &inventory.Bond{}).Members {
			if !h.isPortsNetdev(m.Name) {
				return true
			}
		}
	}
	return connectors > 1 || d.isNamedBond()
}

func (h *host) isPortsNetdev(name string) bool {
	return slices.ContainsFunc(h.now.Devices, func(d inventory.Device) bool {
		return slices.ContainsFunc(d.Ports, func(p inventory.Port) bool { return p.Netdev == name })
	})
}

// mayShareDevice reports whether fn may share the device of a bond or of a Socket Direct card,
// where the snapshot cannot tell.
func (h *host) mayShareDevice(fn inventory.Function) bool {
	function := asDevice(fn)
	if fn.PCI.Driver == "" || slices.ContainsFunc(h.lost, func(d *device) bool { return d.address() == fn.PCI.Address }) {
		return false
	}
	// In switchdev mode a Socket Direct card has one device, and further functions in other slots.
	spare, switchdev := 0, false
	for _, other := range h.now.Functions {
		d := h.deviceAt[other.PCI.Address]
		switch {
		case asDevice(other).pciID() != function.pciID():
		case !other.HasDevice:
			spare++
		case asDevice(other).slot() == function.slot() && (d == nil || d.UnreadOf(inventory.PartNetdev, 1) != nil):
			return true // It may be bonded.
		default:
			spare, switchdev = spare-1, switchdev || d != nil && d.IsSwitchdev()
		}
	}
	return switchdev && spare >= 0
}

func cardWithoutDevice(f finder) {
	for _, fn := range f.now.Functions {
		if fn.HasDevice || functionIs(fn, f.expect.Exclude...) || len(f.expect.Only) > 0 && !functionIs(fn, f.expect.Only...) || !f.mustHaveDevice(fn) {
			continue
		}
		switch card := f.about(asDevice(fn)); {
		case f.mayShareDevice(fn):
			card.cannotTell(Hidden, "it has no device, but may share that of another function, as in a bond; if so, exclude its address")
		case fn.PCI.Driver == "":
			card.report("the card has no driver, and so no RDMA device; look in the kernel's log for why it was not probed")
		default:
			card.report("the card has the driver %s but no RDMA device; load its RDMA driver, or look in the kernel's log for a crash of its firmware", errs.Printable(fn.PCI.Driver))
		}
	}
}
