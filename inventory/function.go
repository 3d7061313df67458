package inventory

// A Function is a PCI function of an RDMA card.
type Function struct {
	// PCI has the fields of [PartPCI].
	PCI PCI `json:"pci"`
	// HasDevice is true if the function has an RDMA device in any network namespace.
	HasDevice bool `json:"has_device"`
}
