package inventory

import (
	"cmp"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/sysfs"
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
	// SingleNUMANode is true if the host is known to have only one NUMA node. Such a host
	// often gives its functions none.
	SingleNUMANode bool `json:"single_numa_node,omitzero"`
}

// A PCIeHop is a function on a [PCIePath]. A field that [PCI] has too means the same.
type PCIeHop struct {
	Address  string `json:"address"`
	VendorID string `json:"vendor_id,omitzero"`
	DeviceID string `json:"device_id,omitzero"`
	// Subsystem is the subsystem's vendor and device ID, such as "1000:a096", or empty if there is none.
	Subsystem string `json:"subsystem,omitzero"`

	// The fields from here on are zero unless [PartPCIePath] read them, which it never does for a [GPU].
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

// A hopReader reads the function at an address. With an error it returns what it could read.
type hopReader func(sys sysfs.Root, address string) (PCIeHop, error)

func readHopIDs(sys sysfs.Root, address string) (PCIeHop, error) {
	ids, err := sys.IDs(address)
	return PCIeHop{Address: address, VendorID: ids.Vendor, DeviceID: ids.Device, Subsystem: ids.Subsystem}, err
}

// readWholeHop reads a bridge once for all the devices below it.
func (r *deviceReader) readWholeHop(sys sysfs.Root, address string) (PCIeHop, error) {
	hop, err := r.shared.hops.get(address, func() (PCIeHop, error) {
		hop, idErr := readHopIDs(sys, address)
		h, err := sys.Hop(address)
		hop.LinkSpeed, hop.MaxLinkSpeed, hop.LinkWidth, hop.MaxLinkWidth, hop.AER = h.Speed, h.MaxSpeed, h.Width, h.MaxWidth, (*AER)(h.AER)
		return hop, cmp.Or(idErr, err)
	})
	if hop.AER != nil {
		own := *hop.AER
		hop.AER = &own
	}
	return hop, err
}

// readPath sets pci.Path, unless it cannot reach the path's end.
func (h *Host) readPath(step stepFunc, sys sysfs.Root, pci *PCI, readHop hopReader) error {
	root, addresses, err := sys.Ancestry(cmp.Or(pci.PFAddress, pci.Address))
	if addresses == nil {
		return cmp.Or(err, h.errNoBus())
	}
	path := &PCIePath{Root: root}
	path.SingleNUMANode, err = sys.HasSingleNUMANode()
	for _, address := range addresses {
		hop, hopErr := readHop(sys, address)
		if err := step(); err != nil {
			return err
		}
		path.Hops, err = append(path.Hops, hop), cmp.Or(err, hopErr)
	}
	pci.Path = path
	return err
}

func (r *deviceReader) readPath(readHop hopReader) error {
	pci, err := r.pciToChange()
	if pci == nil {
		return err
	}
	return r.host.readPath(r.step, r.listed.Sysfs.Root(), pci, readHop)
}

func (r *deviceReader) readPCIeTree() error { return r.readPath(readHopIDs) }

func (r *deviceReader) readPCIePath() error { return r.readPath(r.readWholeHop) }

func (h *Host) errNoBus() error {
	return errs.New(errs.ErrHidden, "%s does not show the PCI bus; mount sysfs there, or give its path", errs.Printable(h.config.SysRoot))
}
