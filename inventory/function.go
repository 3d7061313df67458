package inventory

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// A Function is a PCI function of an RDMA card.
type Function struct {
	// PCI has the fields of [PartPCI].
	PCI PCI `json:"pci"`
	// HasDevice is true if the function has an RDMA device in any network namespace. That of a
	// sub-function does not count. False is not always a fault: the function can be bound to
	// vfio, and in a bond or with two ports on one device, another function has the card's device.
	HasDevice bool `json:"has_device"`
}

// cardClasses are the PCI classes that a card can have: network, InfiniBand as a serial bus,
// unassigned, and memory, which is that of a ConnectX without firmware.
var cardClasses = []string{"02", "0c06", "ff", "0580"}

// alwaysRDMA holds the models whose every function has a device, by vendor and device ID. Those of
// the class InfiniBand need no entry. The IDs of Mellanox's VFs are left out: a virtual machine
// sees those as physical functions, and often has them only for Ethernet.
var alwaysRDMA = map[string][]string{
	"15b3": {
		"1003", "1007", // ConnectX-3, from mlx4_pci_table
		"1011", "1013", "1015", "1017", "1019", "101b", "101d", "101f", "1021", "1023", "1025", "1027", "2101", // mlx5_core_pci_table
		"a2d2", "a2d6", "a2dc", "a2df", // BlueField, from the same
	},
	"1d0f": {"efa0", "efa1", "efa2", "efa3", "efa4"}, // efa_pci_tbl
	"8086": {"24f0", "24f1"},                         // Omni-Path, from hfi1_pci_tbl
	"1ded": {"107f"},                                 // erdma_pci_tbl
	"15ad": {"0820"},                                 // pvrdma_pci_table
}

// needsDevice reports whether f is of a model that always has a device.
func needsDevice(f sysfs.Function) bool {
	isMellanox := f.VendorID == "15b3"
	switch {
	case strings.HasPrefix(f.Class, "0207"), strings.HasPrefix(f.Class, "0c06"):
		return !isMellanox || f.DeviceID < "c000" // Higher IDs are those of switches.
	case strings.HasPrefix(f.Class, "0580"):
		return isMellanox && f.DeviceID < "0300" // It waits in flash recovery mode.
	}
	return slices.Contains(alwaysRDMA[f.VendorID], f.DeviceID)
}

func (r *hostReader) readFunctions() error {
	sys := r.host.locator.AnySysfs()
	if found, err := sys.HasBuses(); !found {
		return cmp.Or(err, r.host.errNoBus())
	}
	all, err := sys.Functions(r.step, cardClasses)
	// Where RDMA is optional, one function with a device speaks for its model. Not so at
	// Cisco, whose vNICs share an ID and are given usNIC one by one.
	inUse := make(map[[2]string]bool)
	for _, f := range all {
		if f.HasDevice && f.VendorID != "1137" {
			inUse[[2]string{f.VendorID, f.DeviceID}] = true
		}
	}
	for _, f := range all {
		if f.HasDevice || needsDevice(f) || inUse[[2]string{f.VendorID, f.DeviceID}] {
			r.found.Functions = append(r.found.Functions, Function{*newPCI(f.PCI), f.HasDevice})
		}
	}
	return err
}

// creditDevices sets HasDevice for the functions of s.Devices, one of which may have gone by the
// time that its function was read.
func (s *Snapshot) creditDevices() {
	if s.Functions == nil {
		return
	}
	hasDevice := make(map[string]bool)
	for _, d := range s.Devices {
		if d.PCI != nil && d.SubFunction == "" {
			hasDevice[d.PCI.Address] = true
		}
	}
	for i, f := range s.Functions {
		s.Functions[i].HasDevice = f.HasDevice || hasDevice[f.PCI.Address]
	}
}
