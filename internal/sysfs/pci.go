package sysfs

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/rdmanl/rdmanl/internal/lazy"
)

// PCI describes a PCI function. Package inventory's type of the same name explains
// the fields.
type PCI struct {
	Address   string // the directory's name
	VendorID  string // vendor
	DeviceID  string // device
	Driver    string // the link driver
	NUMANode  *int   // numa_node
	VF        bool   // whether the link physfn exists
	PFAddress string // the link physfn
}

// PCI returns the function behind the device, or nil if there is none. On an error
// it returns nil too, since a partly read VF would look like a physical function.
func (d *Device) PCI() (*PCI, error) {
	address, path, err := d.findFunction()
	if address == "" {
		return nil, err
	}
	return d.dir.pci(address, path)
}

// pci reads the function whose directory is at path, which ends in a slash.
func (d *dir) pci(address, path string) (_ *PCI, err error) {
	read := func(text string, failure error) string {
		err = cmp.Or(err, failure)
		return text
	}
	pci := &PCI{
		Address:   address,
		VendorID:  strings.TrimPrefix(read(d.text(path+"vendor")), "0x"),
		DeviceID:  strings.TrimPrefix(read(d.text(path+"device")), "0x"),
		Driver:    read(d.linkName(path + "driver")),
		PFAddress: read(d.linkName(path + "physfn")),
	}
	pci.VF = pci.PFAddress != ""
	// The node is -1 if the platform does not say.
	if text := read(d.text(path + "numa_node")); text != "" && text != "-1" {
		node, parseErr := strconv.Atoi(text)
		if parseErr != nil {
			return nil, d.malformed(path+"numa_node", text)
		}
		pci.NUMANode = &node
	}
	if err != nil {
		return nil, err
	}
	return pci, nil
}

// findFunction returns the address and directory of the device's PCI function.
// The address is "" if there is none.
func (d *Device) findFunction() (address, path string, _ error) {
	parent, err := d.dir.linkName("device")
	if parent == "" || IsPCIAddress(parent) {
		return parent, "device/", err
	}
	// A sub-function is an auxiliary device below its PCI function.
	uevent, err := d.dir.text("device/../uevent")
	_, address, _ = strings.Cut(uevent, "PCI_SLOT_NAME=")
	if address, _, _ = strings.Cut(address, "\n"); !IsPCIAddress(address) {
		return "", "", err
	}
	return address, "device/../", nil
}

// pciPattern takes the spellings of sysfs, lspci, devlink and nvidia-smi. Its
// groups are the domain, which can be left out, the bus, slot and function.
var pciPattern = lazy.Regexp(`^(?:pci/)?(?:([[:xdigit:]]{1,8}):)?([[:xdigit:]]{1,2}):([[:xdigit:]]{1,2})\.([0-7])$`)

// IsPCIAddress reports whether text is a PCI address in any usual spelling.
func IsPCIAddress(text string) bool { return pciPattern().MatchString(text) }

// MatchPCIAddress reports whether query is a spelling of address. A query without
// a domain matches in any domain.
func MatchPCIAddress(address, query string) bool {
	// Every spelling of an address ends alike, as in "0.1", which spares most calls the pattern.
	if !strings.EqualFold(address[max(len(address)-3, 0):], query[max(len(query)-3, 0):]) {
		return false
	}
	have, want := pciPattern().FindStringSubmatch(address), pciPattern().FindStringSubmatch(query)
	if have == nil || want == nil {
		return false
	}
	for i := 1; i < len(want); i++ {
		if want[i] != "" && !strings.EqualFold(strings.TrimLeft(have[i], "0"), strings.TrimLeft(want[i], "0")) {
			return false
		}
	}
	return true
}

// SameSlot reports whether two addresses, spelt as in sysfs, differ at most in their function.
func SameSlot(a, b string) bool {
	slotA, _, _ := strings.Cut(a, ".")
	slotB, _, _ := strings.Cut(b, ".")
	return slotA == slotB
}
