package sysfs

import (
	"regexp"
	"strconv"
	"strings"
)

func ReadPCI(home *Dir) *PCI {
	function := "device/"
	address := lastElement(home.Link("device"))
	if address == "" {
		return nil
	}
	if _, ok := ParsePCIAddress(address); !ok {
		// A sub-function is an auxiliary device below its PCI function.
		function = "device/../"
		_, address, _ = strings.Cut(home.Text(function+"uevent"), "PCI_SLOT_NAME=")
		address, _, _ = strings.Cut(address, "\n")
		if _, ok := ParsePCIAddress(address); !ok {
			return nil
		}
	}
	pci := &PCI{
		Address:   address,
		VendorID:  strings.TrimPrefix(home.Text(function+"vendor"), "0x"),
		DeviceID:  strings.TrimPrefix(home.Text(function+"device"), "0x"),
		Driver:    lastElement(home.Link(function + "driver")),
		PFAddress: lastElement(home.Link(function + "physfn")),
	}
	pci.VF = pci.PFAddress != ""
	if node, err := strconv.Atoi(home.Text(function + "numa_node")); err == nil && node >= 0 {
		pci.NUMANode = &node
	}
	return pci
}

func lastElement(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

type PCIAddress struct {
	Domain              int64 // AnyDomain if it was left out
	bus, slot, function int64
}

const AnyDomain = -1

// pciPattern takes the spellings of sysfs, lspci, devlink and nvidia-smi.
var pciPattern = regexp.MustCompile(`^(?:pci/)?(?:([[:xdigit:]]{1,8}):)?([[:xdigit:]]{1,2}):([[:xdigit:]]{1,2})\.([0-7])$`)

func ParsePCIAddress(text string) (PCIAddress, bool) {
	parts := pciPattern.FindStringSubmatch(text)
	if parts == nil {
		return PCIAddress{}, false
	}
	hex := func(digits string) int64 {
		n, err := strconv.ParseInt(digits, 16, 64)
		if err != nil {
			return AnyDomain // only the domain can be empty
		}
		return n
	}
	return PCIAddress{hex(parts[1]), hex(parts[2]), hex(parts[3]), hex(parts[4])}, true
}

type PCI struct {
	Address, VendorID, DeviceID, Driver string
	NUMANode                            *int
	VF                                  bool
	PFAddress                           string
}
