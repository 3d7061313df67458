package inventory

import (
	"regexp"
	"strconv"
	"strings"
)

// PCI describes the PCI function behind a device. Several devices can share
// one: sub-devices, sub-functions, and the ports of some cards.
type PCI struct {
	// Address is spelt as in sysfs: "0000:3b:00.0".
	Address string `json:"address"`
	// VendorID and DeviceID are four hexadecimal digits, as lspci -n prints
	// them, and Driver is the function's driver, such as "mlx5_core". Each is
	// empty if sysfs does not say.
	VendorID string `json:"vendor_id,omitzero"`
	DeviceID string `json:"device_id,omitzero"`
	Driver   string `json:"driver,omitzero"`
	// NUMANode is nil if the platform does not say.
	NUMANode *int `json:"numa_node,omitzero"`
	// VF is true for an SR-IOV virtual function and false for a physical one.
	// A virtual machine sees a VF that was passed to it as physical.
	VF bool `json:"vf"`
	// PFAddress is the address of a VF's physical function, and otherwise empty.
	PFAddress string `json:"pf_address,omitzero"`
}

func readPCI(home *dir) *PCI {
	function := "device/"
	address := lastElement(home.link("device"))
	if address == "" {
		return nil
	}
	if _, ok := parsePCIAddress(address); !ok {
		// A sub-function is an auxiliary device below its PCI function.
		function = "device/../"
		_, address, _ = strings.Cut(home.text(function+"uevent"), "PCI_SLOT_NAME=")
		address, _, _ = strings.Cut(address, "\n")
		if _, ok := parsePCIAddress(address); !ok {
			return nil
		}
	}
	pci := &PCI{
		Address:   address,
		VendorID:  strings.TrimPrefix(home.text(function+"vendor"), "0x"),
		DeviceID:  strings.TrimPrefix(home.text(function+"device"), "0x"),
		Driver:    lastElement(home.link(function + "driver")),
		PFAddress: lastElement(home.link(function + "physfn")),
	}
	pci.VF = pci.PFAddress != ""
	if node, err := strconv.Atoi(home.text(function + "numa_node")); err == nil && node >= 0 {
		pci.NUMANode = &node
	}
	return pci
}

func lastElement(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

type pciAddress struct {
	domain              int64 // anyDomain if it was left out
	bus, slot, function int64
}

const anyDomain = -1

// pciPattern takes the spellings of sysfs, lspci, devlink and nvidia-smi.
var pciPattern = regexp.MustCompile(`^(?:pci/)?(?:([[:xdigit:]]{1,8}):)?([[:xdigit:]]{1,2}):([[:xdigit:]]{1,2})\.([0-7])$`)

func parsePCIAddress(text string) (pciAddress, bool) {
	parts := pciPattern.FindStringSubmatch(text)
	if parts == nil {
		return pciAddress{}, false
	}
	hex := func(digits string) int64 {
		n, err := strconv.ParseInt(digits, 16, 64)
		if err != nil {
			return anyDomain // only the domain can be empty
		}
		return n
	}
	return pciAddress{hex(parts[1]), hex(parts[2]), hex(parts[3]), hex(parts[4])}, true
}

// isAt reports whether p, which may be nil, has the address that someone typed.
func (p *PCI) isAt(typed string) bool {
	want, ok := parsePCIAddress(typed)
	if p == nil || !ok {
		return false
	}
	have, _ := parsePCIAddress(p.Address)
	if want.domain == anyDomain {
		have.domain = anyDomain
	}
	return have == want
}
