package inventory

import (
	"cmp"
	"context"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/internal/procfs"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// A hostReader reads one of the parts that are of no one device.
type hostReader struct {
	host    *Host
	step    stepFunc
	initial bool // as in locate.Listing
	found   Snapshot
}

// readHostParts returns a Snapshot that has only those parts, and Unread. The watchdog takes
// each part for a device, so one that hangs costs no other.
func (h *Host) readHostParts(ctx context.Context, initial bool) (s Snapshot) {
	var rows []locate.Device
	for i, row := range partTable {
		if h.parts&hostParts&row.part != 0 {
			rows = append(rows, locate.Device{Device: rdmanl.Device{Index: uint32(i)}})
		}
	}
	for i, result := range readDevices(ctx, h, kindHostPart, rows, func(step stepFunc, d locate.Device, _ func(Snapshot)) (Snapshot, error) {
		row, r := partTable[d.Index], hostReader{host: h, step: step, initial: initial}
		err := row.ofHost(&r)
		return r.found, cmp.Or(platform.ReplayOf(h.locator.System).RecordedOfHost(uint(row.part)), err)
	}) {
		found := result.value
		s.Functions, s.GPUs = append(s.Functions, found.Functions...), append(s.GPUs, found.GPUs...)
		s.BootID, s.InitialNetNS = s.BootID+found.BootID, s.InitialNetNS || found.InitialNetNS
		if err := errs.AsFailure(result.Err); err != nil {
			s.Unread = append(s.Unread, Unread{partTable[rows[i].Index].part, nil, kindOfError(err), err})
		}
	}
	return s
}

func (r *hostReader) readBoot() error {
	r.found.BootID, r.found.InitialNetNS = procfs.BootID(r.host.config.ProcRoot), r.initial
	return nil
}
