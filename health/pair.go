package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl/inventory"
)

// This file finds what a device is compared with: like cards, its own past and a good host's card.

// model returns what like cards share, or "" for a software device.
func (d *device) model() string { return cmp.Or(d.BoardID, d.pciID()) }

func (d *device) pciID() string {
	if d.PCI == nil || d.PCI.VendorID == "" {
		return ""
	}
	return d.PCI.VendorID + ":" + d.PCI.DeviceID
}

// slot returns a card's PCI address without the function, or "" for any other device.
func (d *device) slot() string {
	if !d.isPF() {
		return ""
	}
	slot, _, _ := strings.Cut(d.PCI.Address, ".")
	return slot
}

func (d *device) modelKey() string {
	if !d.isPF() || d.model() == "" {
		return ""
	}
	return d.model() + strings.TrimPrefix(d.PCI.Address, d.slot())
}

// groupBy leaves out the devices whose key is "".
func groupBy(devices []*device, key func(*device) string) map[string][]*device {
	groups := make(map[string][]*device)
	for _, d := range devices {
		if k := key(d); k != "" {
			groups[k] = append(groups[k], d)
		}
	}
	return groups
}

// pair joins each device with at most one of the others, by the first key that they share. It
// returns the others that are left.
func pair(devices, others []*device, join func(d, other *device), keys ...func(*device) string) []*device {
	joined := make(map[*device]bool)
	for _, key := range keys {
		groups := groupBy(others, key)
		for _, d := range devices {
			if joined[d] {
				continue
			}
			if k := key(d); len(groups[k]) > 0 {
				join(d, groups[k][0])
				joined[d], joined[groups[k][0]], groups[k] = true, true, groups[k][1:]
			}
		}
		others = slices.DeleteFunc(slices.Clone(others), func(d *device) bool { return joined[d] })
	}
	return others
}

// keyIf returns a key for pair, which is "" unless ok.
func keyIf(ok bool, parts ...string) string {
	if !ok {
		return ""
	}
	return strings.Join(parts, " ")
}

func (d *device) address() string {
	if d.PCI == nil {
		return ""
	}
	return d.PCI.Address
}

// rebooted is false if a snapshot has no boot ID.
func (h *host) rebooted() bool { return h.knowsBoots() && h.now.BootID != h.earlier.BootID }

func (h *host) knowsBoots() bool {
	return h.earlier != nil && h.now.BootID != "" && h.earlier.BootID != ""
}

// pairWithEarlier does not go by a card's name, because another card can take that.
func (h *host) pairWithEarlier() {
	if h.earlier == nil {
		return
	}
	lost := pair(h.devices, h.devicesOf(h.earlier), func(d, was *device) { d.was = was },
		func(d *device) string { return keyIf(!h.rebooted(), fmt.Sprint(d.Index), d.NodeGUID.String()) },
		func(d *device) string { return keyIf(d.NodeGUID != 0 && !d.isVirtual(), d.NodeGUID.String()) },
		func(d *device) string { return keyIf(d.isPF(), d.address(), d.pciID()) },
		func(d *device) string { return keyIf(d.PCI == nil && d.NetNS == nil, d.Name) })
	// A reboot can change addresses and, in a cloud, the cards themselves.
	newcomers := slices.DeleteFunc(slices.Clone(h.devices), func(d *device) bool { return d.was != nil })
	lost = pair(newcomers, lost, func(_, _ *device) {}, func(d *device) string { return keyIf(h.rebooted() && d.isPF(), d.pciID()) })
	h.lost = slices.DeleteFunc(lost, func(d *device) bool { return !d.isPF() && !h.isLastingSoftwareDevice(d) })
	h.addRises()
}

// isLastingSoftwareDevice is for a device that has gone. One that a pod made ends with it, and all end
// at a reboot. A device in another namespace is known only by its name, which can change there.
func (h *host) isLastingSoftwareDevice(d *device) bool {
	knownSoftware := d.PCI == nil && !d.isVirtual() && d.UnreadOf(inventory.PartPCI, 0) == nil && h.earlier.Parts&inventory.PartPCI != 0
	return knownSoftware && d.NetNS == nil && !h.rebooted() && !h.mayHaveMoved(d)
}

func (h *host) mayHaveMoved(d *device) bool {
	return slices.Contains(h.now.Elsewhere, d.Name) || len(h.now.Elsewhere) > len(h.earlier.Elsewhere)
}

// pairWithGood pairs devices of one kind, most alike first. Active ones come before the others,
// since it does not matter which of a host's cards is the spare.
func (h *host) pairWithGood() {
	if h.expect.Like == nil {
		return
	}
	var keys []func(*device) string
	for _, condition := range []func(*device) string{(*device).boardIfActive, (*device).kindIfActive, (*device).kind} {
		for _, detail := range []func(*device) string{(*device).address, (*device).text, (*device).linkRates, (*device).kind} {
			keys = append(keys, func(d *device) string { return keyIf(condition(d) != "" && detail(d) != "", condition(d), detail(d)) })
		}
	}
	good := slices.DeleteFunc(mainDevices(h.devicesOf(h.expect.Like)), func(d *device) bool { return !d.isActive() })
	h.lacking = pair(mainDevices(h.devices), good, func(d, good *device) { d.good = good }, keys...)
}

// kind is what every release has recorded of a device's model and mode.
func (d *device) kind() string { return d.pciID() + "/" + d.Protocol }

func (d *device) kindIfActive() string { return keyIf(d.isActive(), d.kind()) }

func (d *device) boardIfActive() string {
	return keyIf(d.isActive() && d.BoardID != "", d.kind(), d.BoardID)
}

func (d *device) linkRates() (text string) {
	for _, p := range d.ports {
		text += fmt.Sprintln(p.Number, p.rate())
	}
	return text
}
