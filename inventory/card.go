package inventory

import "github.com/rdmanl/rdmanl/internal/sysfs"

// readCard adds what sysfs says about the card and its place on the bus.
func (r *deviceReader) readCard(dir *sysfs.Device) {
	function, err := dir.PCI()
	r.ok(err)
	r.device.PCI = newPCI(function)
	r.device.SubFunction, err = dir.SubFunction()
	r.ok(err)
	if !r.wants(partCard) {
		return
	}
	card, err := dir.Card()
	r.ok(err)
	r.device.BoardID, r.device.AdapterType, r.device.NodeDescription = card.BoardID, card.AdapterType, card.NodeDescription
	// A VF has no link of its own.
	if pci := r.device.PCI; pci != nil && !pci.VF && r.wants(partCard) {
		link, err := dir.PCIeLink()
		r.ok(err)
		pci.LinkSpeed, pci.MaxLinkSpeed, pci.LinkWidth, pci.MaxLinkWidth = link.Speed, link.MaxSpeed, link.Width, link.MaxWidth
	}
}
