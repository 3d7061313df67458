package inventory

import "github.com/rdmanl/rdmanl/inventory/internal/sysfs"

// readCard adds what sysfs says about the card and its place on the bus.
func (r *deviceReader) readCard(dir *sysfs.Device) {
	pci, err := dir.PCI()
	r.ok(err)
	r.device.PCI = (*PCI)(pci)
}
