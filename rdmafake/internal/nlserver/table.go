package nlserver

import (
	"math"

	"github.com/rdmanl/rdmanl/internal/wire"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

// An entryFunc returns the first entry whose ID is at least from, or no attributes if
// there is none.
type entryFunc func(d *machine.Device, from uint32) (id uint32, _ []wire.Attr, _ error)

// dumpTable follows res_get_common_dumpit: it fills each message in order of ID, and an
// error discards the message that was being built. Unlike the kernel it resumes by ID
// and not by position, so it never skips an entry.
func dumpTable(r *request, table, entry uint16, entryFrom entryFunc) dump {
	var next uint64
	return func(room int) ([]wire.Attr, error) {
		d, err := r.device()
		if err != nil {
			return nil, err
		}
		room -= len(wire.JoinAttrs(about(d, wire.Nest(table))...))
		var entries []byte
		position, found := next, false
		for position <= math.MaxUint32 {
			id, attrs, err := entryFrom(d, uint32(position))
			if err != nil {
				return nil, err
			}
			if attrs == nil {
				break
			}
			found = true
			encoded := wire.JoinAttrs(wire.Nest(entry, attrs...))
			if len(entries)+len(encoded) > room {
				break
			}
			entries, position = append(entries, encoded...), uint64(id)+1
		}
		if !found {
			return nil, nil
		}
		next = position
		return about(d, wire.Attr{Type: table, Value: entries}), nil
	}
}
