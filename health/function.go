package health

import (
	"regexp"
	"slices"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file judges the PCI functions that have no device.

// lentCards counts, by PCI IDs, the cards whose devices are in pods.
func (h *host) lentCards() map[string]int {
	lent := make(map[string]int)
	for _, fn := range h.now.Functions {
		if h.hasDevicesInPods() && fn.HasDevice && h.deviceAt(fn.PCI.Address) == nil {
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

// mayShareDevice reports whether a function may be served by a device of which that cannot be seen.
func (h *host) mayShareDevice(fn inventory.Function) bool {
	function := asDevice(fn)
	if fn.PCI.Driver == "" {
		return false
	}
	// In switchdev mode a Socket Direct card has one device, and further functions in other slots.
	spare, switchdev := 0, false
	for _, other := range h.now.Functions {
		d := h.deviceAt(other.PCI.Address)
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
	return switchdev && spare >= 0 && !slices.ContainsFunc(h.lost, func(d *device) bool { return d.address() == fn.PCI.Address })
}

// deviceAt returns nil if the snapshot has no device on that function. It ignores Expect.
func (h *host) deviceAt(address string) *inventory.Device {
	for i, d := range h.now.Devices {
		if d.PCI != nil && d.PCI.Address == address {
			return &h.now.Devices[i]
		}
	}
	return nil
}

func cardWithoutDevice(f finder) {
	for _, fn := range f.now.Functions {
		if fn.HasDevice || functionIs(fn, f.expect.Exclude...) || len(f.expect.Only) > 0 && !functionIs(fn, f.expect.Only...) || !f.mustHaveDevice(fn) {
			continue
		}
		switch card := f.about(asDevice(fn)); {
		case f.mayShareDevice(fn):
			card.cannotTell(NoBasis, "it has no device, but may share that of another function, as in a bond")
		case fn.PCI.Driver == "":
			card.report("the card has no driver, and so no RDMA device; look in the kernel's log for why it was not probed")
		default:
			card.report("the card has the driver %s but no RDMA device; load its RDMA driver, or look in the kernel's log for a crash of its firmware", errs.Printable(fn.PCI.Driver))
		}
	}
}
