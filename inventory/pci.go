package inventory

import (
	"cmp"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/internal/sysfs"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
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

	// PFNetdev is the netdev of a VF's physical function, or empty if the device's network
	// namespace has none. In switchdev mode it is the uplink.
	PFNetdev string `json:"pf_netdev,omitzero"`
	// NumVFs is how many VFs a physical function has, and TotalVFs how many it can have.
	// Both are zero without SR-IOV.
	NumVFs   int `json:"num_vfs,omitzero"`
	TotalVFs int `json:"total_vfs,omitzero"`

	// Path is nil unless [PartPCIeTree] or [PartPCIePath] was read. Each device has a copy of its own.
	Path *PCIePath `json:"path,omitzero"`

	// LinkSpeed is the present speed of each lane of the PCIe link, in transfers per
	// second: 32e9 for PCIe 5. LinkWidth is the present number of lanes. MaxLinkSpeed
	// and MaxLinkWidth are the most that the card can do, in any slot. Each is zero
	// for a VF, and if the function does not say.
	LinkSpeed    uint64 `json:"link_transfers_per_second,omitzero"`
	MaxLinkSpeed uint64 `json:"max_link_transfers_per_second,omitzero"`
	LinkWidth    int    `json:"link_width,omitzero"`
	MaxLinkWidth int    `json:"max_link_width,omitzero"`
}

func newPCI(f sysfs.PCI) *PCI {
	return &PCI{
		Address: f.Address, VendorID: f.VendorID, DeviceID: f.DeviceID, Driver: f.Driver,
		NUMANode: f.NUMANode, VF: f.VF, PFAddress: f.PFAddress,
	}
}

func (r *deviceReader) readPCI() error {
	dir, err := r.dir()
	if err != nil {
		return err
	}
	f, pciErr := dir.PCI()
	if f != nil {
		r.device.PCI = newPCI(*f)
	}
	r.device.SubFunction, err = dir.SubFunction()
	return cmp.Or(pciErr, err)
}

// pciToChange returns the device's PCI for a part to add to. It is nil if there is none, and
// comes with an error if that is because it could not be read.
func (r *deviceReader) pciToChange() (*PCI, error) {
	if r.device.PCI != nil {
		pci := *r.device.PCI // The original has been saved, and must not change.
		r.device.PCI = &pci
	} else if unread := r.device.UnreadOf(PartPCI, 0); unread != nil {
		return nil, unread.Err
	}
	return r.device.PCI, nil
}

func (r *deviceReader) readPCIeLink(dir *sysfs.Device) error {
	pci, err := r.pciToChange()
	if pci == nil || pci.VF { // A VF has no link of its own.
		return err
	}
	link, err := dir.PCIeLink()
	pci.LinkSpeed, pci.MaxLinkSpeed, pci.LinkWidth, pci.MaxLinkWidth = link.Speed, link.MaxSpeed, link.Width, link.MaxWidth
	return err
}

// pfInNetNS is a physical function as one network namespace sees it.
type pfInNetNS struct {
	address string
	sockets *locate.Sockets
}

func (r *deviceReader) readSRIOV() error {
	pci, err := r.pciToChange()
	if pci == nil {
		return err
	}
	if !pci.VF {
		pci.NumVFs, pci.TotalVFs, err = r.sysfs.Dir.VFs() // PartPCI has opened it.
		return err
	}
	// In switchdev mode the uplink is among hundreds of representors.
	pci.PFNetdev, err = r.shared.pfNetdevs.get(pfInNetNS{pci.PFAddress, r.listed.Sockets}, func() (string, error) {
		if found, err := r.listed.Sysfs.Root().HasBuses(); !found {
			return "", cmp.Or(err, r.host.errNoBus())
		}
		return r.listed.Sysfs.FunctionNetdev(r.step, pci.PFAddress)
	})
	if platform.IsForbidden(err) {
		return errs.New(errs.ErrHidden, "a sandbox forbids reading the netdev of its physical function (%v); allow rtnetlink", err)
	}
	return err
}
