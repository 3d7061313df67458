package inventory

import (
	"cmp"
	"context"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/internal/procfs"
)

// A hostReader reads one of the parts that are of no one device.
type hostReader struct {
	host    *Host
	step    stepFunc
	initial bool // as in locate.Listing
	found   Snapshot
}

// readHostParts returns a Snapshot that has only those parts, and Unread. One that hangs costs no other.
func (h *Host) readHostParts(ctx context.Context, initial bool) (s Snapshot) {
	rows := only(partTable, func(row partRow) bool { return h.parts&hostParts&row.part != 0 })
	var keys []readKey
	for _, row := range rows {
		keys = append(keys, readKey{kindHostPart, uint32(row.part), row.stage})
	}
	for i, result := range readEach(ctx, h, keys, func(i int, step stepFunc, _ func(Snapshot)) (Snapshot, error) {
		row, r := rows[i], hostReader{host: h, step: step, initial: initial}
		err := row.ofHost(&r)
		return r.found, cmp.Or(platform.ReplayOf(h.locator.System).RecordedOfHost(uint(row.part)), err)
	}) {
		found := result.value
		s.Functions, s.GPUs = append(s.Functions, found.Functions...), append(s.GPUs, found.GPUs...)
		s.BootID, s.InitialNetNS = s.BootID+found.BootID, s.InitialNetNS || found.InitialNetNS
		if err := errs.AsFailure(result.Err); err != nil {
			s.Unread = append(s.Unread, Unread{rows[i].part, nil, kindOfError(err), err})
		}
	}
	return s
}

func (r *hostReader) readBoot() error {
	r.found.BootID, r.found.InitialNetNS = procfs.BootID(r.host.config.ProcRoot), r.initial
	return nil
}
