package inventory

import (
	"cmp"

	"github.com/rdmanl/rdmanl/internal/errs"
)

// A PKey is an entry of a port's partition table.
type PKey struct {
	// Index is what verbs and NCCL_IB_PKEY take.
	Index int `json:"index"`
	// Key has its top bit set for full membership.
	Key uint16 `json:"key"`
}

// readPKeys leaves out other link layers, whose drivers answer with the default key.
func (r *deviceReader) readPKeys(port *Port) error {
	if port.LinkLayer != LinkLayerInfiniBand {
		return nil
	}
	dir, err := r.dir()
	if err != nil {
		return err
	}
	table, err := dir.PKeys(port.Number, r.step)
	if table == nil {
		return cmp.Or(err, errs.New(errs.ErrHidden, "sysfs does not show the port's partition table"))
	}
	const fullMember = 0x8000
	keys := []PKey{}
	for index, key := range table {
		if key&^fullMember != 0 { // Both 0 and 0x8000 mark an empty slot.
			keys = append(keys, PKey{index, key})
		}
	}
	port.PKeys = keys
	return nil
}
