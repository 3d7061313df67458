package inventory

// A PKey is an entry of a port's partition table.
type PKey struct {
	// Index is what verbs and NCCL_IB_PKEY take.
	Index int `json:"index"`
	// Key has its top bit set for full membership.
	Key uint16 `json:"key"`
}

func (r *deviceReader) readPKeys(*Port) error { return nil }
