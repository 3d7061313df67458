package inventory

import (
	"cmp"

	"github.com/rdmanl/rdmanl/internal/errs"
)

// A PCIePath leads from a host bridge down to a PCI function. That of a VF ends at its
// physical function.
type PCIePath struct {
	// Root is the host bridge as sysfs names it, such as "pci0000:3a". Behind Intel's VMD it
	// is the VMD's own.
	Root string `json:"root"`
	// Hops has the bridges from the top down, and then the function. A link joins the last
	// two, another the two before those, and so on: between these pairs is a switch's inside.
	Hops []PCIeHop `json:"hops"`
}

// A PCIeHop is a function on a [PCIePath]. A field that [PCI] has too means the same.
type PCIeHop struct {
	Address  string `json:"address"`
	VendorID string `json:"vendor_id,omitzero"`
	DeviceID string `json:"device_id,omitzero"`

	LinkSpeed    uint64 `json:"link_transfers_per_second,omitzero"`
	MaxLinkSpeed uint64 `json:"max_link_transfers_per_second,omitzero"`
	LinkWidth    int    `json:"link_width,omitzero"`
	MaxLinkWidth int    `json:"max_link_width,omitzero"`

	// AER is nil if the function or the kernel has no Advanced Error Reporting.
	AER *AER `json:"aer,omitzero"`
}

// AER counts the PCIe errors that a function has reported since the kernel found it.
type AER struct {
	Correctable uint64 `json:"correctable"`
	NonFatal    uint64 `json:"nonfatal"`
	Fatal       uint64 `json:"fatal"`
}

func (r *deviceReader) readPCIePath() error {
	pci, err := r.pciToChange()
	if pci == nil {
		return err
	}
	sys := r.listed.Sysfs.Root()
	root, addresses, err := sys.Ancestry(cmp.Or(pci.PFAddress, pci.Address))
	if addresses == nil {
		return cmp.Or(err, r.host.errNoBus())
	}
	pci.Path = &PCIePath{Root: root}
	for _, address := range addresses {
		hop, hopErr := r.shared.hops.get(address, func() (PCIeHop, error) {
			h, err := sys.Hop(address)
			return PCIeHop{address, h.VendorID, h.DeviceID, h.Speed, h.MaxSpeed, h.Width, h.MaxWidth, (*AER)(h.AER)}, err
		})
		if err := r.step(); err != nil {
			return err
		}
		if hop.AER != nil {
			own := *hop.AER
			hop.AER = &own
		}
		pci.Path.Hops, err = append(pci.Path.Hops, hop), cmp.Or(err, hopErr)
	}
	return err
}

func (h *Host) errNoBus() error {
	return errs.New(errs.ErrHidden, "%s does not show the PCI bus; mount sysfs there, or give its path", errs.Printable(h.config.SysRoot))
}
