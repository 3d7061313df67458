package inventory

// A GIDTable sums up a RoCE port's GID table, at the cost of a few of its entries.
type GIDTable struct {
	// Size is the number of slots.
	Size int `json:"size"`
	// Full is true if a further address would get no GID.
	Full bool `json:"full"`
	// Usable is true if the address of an entry is on an interface of the device's network
	// namespace, so that a program there can use it.
	Usable bool `json:"usable"`
}

func (r *deviceReader) readGIDSummary(*Port) error { return nil }
