package inventory

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
	"github.com/rdmanl/rdmanl/inventory/internal/owners"
)

// A QPReading is every QP at about one moment, and what may be missing. [ProgressBetween]
// compares two.
type QPReading struct {
	// Time is when reading began.
	Time time.Time `json:"time"`
	// Devices is in index order.
	Devices []DeviceQPs `json:"devices"`
	// Incomplete is true if a device may be missing, as in [Snapshot].
	Incomplete bool `json:"incomplete,omitzero"`
}

// DeviceQPs holds the QPs of one device.
type DeviceQPs struct {
	// Index, Name and NetNS are the device's, as in [Device].
	Index uint32 `json:"index"`
	Name  string `json:"name"`
	NetNS *NetNS `json:"netns,omitzero"`
	// QPs is in the order of their numbers.
	QPs []QP `json:"qps,omitzero"`
	// Incomplete is true if a QP may be missing, as when the device hangs or its driver
	// is mana, which cannot report any.
	Incomplete bool `json:"incomplete,omitzero"`
	// Holders is set only with Incomplete. It has the owners of the device's other objects, who
	// are those that can have a missing QP. It is nil if they could not be read either.
	Holders []QPOwner `json:"holders,omitzero"`
	// Err is as in [DeviceOwners]. It is not nil if Incomplete is true.
	Err error `json:"-"`
}

// ReadQPs returns what [Host.QPs] yields, as one value. Errors and ctx work as in [Host.Snapshot].
// On hardware each QP costs a firmware command.
func (h *Host) ReadQPs(ctx context.Context) (*QPReading, error) {
	start := time.Now()
	listed, listErr := h.list(ctx, locate.Options{})
	defer listed.close()
	if listFailed(listErr) {
		return nil, listErr
	}
	r := &QPReading{Time: start, Devices: make([]DeviceQPs, len(listed.Devices)), Incomplete: listErr != nil}
	var short []locate.Device
	var toFill []*DeviceQPs
	for i, t := range h.readQPTables(ctx, listed.Devices) {
		d := &r.Devices[i]
		*d = DeviceQPs{Index: t.device.DeviceIndex, Name: t.device.DeviceName, NetNS: t.device.NetNS, QPs: make([]QP, len(t.rows)), Err: t.err}
		for j, row := range t.rows {
			d.QPs[j] = t.qp(row)
		}
		if d.Incomplete = mayLackObjects(t.err); d.Incomplete {
			short, toFill = append(short, listed.Devices[i]), append(toFill, d)
		}
	}
	for i, holders := range h.readHolders(ctx, short) {
		toFill[i].Holders = holders
	}
	if err := h.cancelled(ctx); err != nil {
		return nil, err
	}
	return r, listErr
}

// mayLackObjects is false if only the names of processes are missing, or the device has gone.
func mayLackObjects(err error) bool {
	return err != nil && !errors.Is(err, errs.ErrHidden) && !errors.Is(err, os.ErrNotExist)
}

// readHolders returns [DeviceQPs.Holders] for each device.
func (h *Host) readHolders(ctx context.Context, devices []locate.Device) [][]QPOwner {
	reader := owners.NewReader(h.locator.System, h.config.ProcRoot)
	all := make([][]QPOwner, len(devices))
	for i, r := range readDevices(ctx, h, kindHolders, devices, func(step stepFunc, d locate.Device, _ func([]owners.Holding)) ([]owners.Holding, error) {
		rows, err := reader.Holders(d.Sockets.Conn, step, d.Index)
		return rows, errs.AsFailure(err)
	}) {
		if mayLackObjects(r.Err) {
			continue
		}
		all[i] = make([]QPOwner, len(r.value))
		for j, row := range r.value {
			all[i][j] = newQPOwner(&row.Owner)
		}
	}
	return all
}
