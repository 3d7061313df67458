package inventory

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// A GPU is the PCI function of a GPU or of another accelerator. Reading it does not wake it.
type GPU struct {
	// PCI has the fields of [PartPCI] and [PartPCIeTree].
	PCI PCI `json:"pci"`
}

// gpuClasses are the PCI classes that a GPU can have: display, processing accelerator, and those
// that AWS's and Google's accelerators have, which are other peripheral and unassigned. An NVSwitch
// is a bridge, and a GPU's sound has a class of its own.
var gpuClasses = []string{"03", "12", "0880", "ff"}

// gpuVendors are NVIDIA, AMD, Intel, Hygon, Moore Threads and MetaX. Any other display is taken for
// that of a management controller or a virtual machine.
var gpuVendors = []string{"10de", "1002", "8086", "1d94", "1ed5", "9999"}

func isGPU(f sysfs.Function) bool {
	switch {
	case strings.HasPrefix(f.Class, "12"):
		return true
	case f.VendorID == "1d0f": // Inferentia and Trainium
		return strings.HasPrefix(f.DeviceID, "7")
	case f.VendorID == "1ae0": // TPUs
		return slices.Contains([]string{"0027", "005e", "0062", "0063", "006f"}, f.DeviceID)
	case f.VendorID == "1002" && (f.DeviceID == "515e" || f.DeviceID == "4752"): // the consoles of old servers
		return false
	}
	return strings.HasPrefix(f.Class, "03") && slices.Contains(gpuVendors, f.VendorID)
}

func (r *hostReader) readGPUs() error {
	sys := r.host.locator.AnySysfs()
	if found, err := sys.HasBuses(); !found {
		return cmp.Or(err, r.host.errNoBus())
	}
	all, err := sys.Functions(r.step, gpuClasses)
	for _, f := range all {
		if isGPU(f) {
			pci := newPCI(f.PCI)
			err = cmp.Or(err, r.host.readPath(r.step, sys, pci, readHopIDs))
			r.found.GPUs = append(r.found.GPUs, GPU{*pci})
		}
	}
	return err
}
