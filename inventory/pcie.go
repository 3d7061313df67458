package inventory

// A PCIePath leads from a host bridge down to a PCI function. That of a VF ends at its
// physical function.
type PCIePath struct {
	// Root is the host bridge as sysfs names it, such as "pci0000:3a".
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

func (r *deviceReader) readPCIePath() error { return nil }
func (r *deviceReader) readSRIOV() error    { return nil }
