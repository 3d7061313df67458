package inventory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// A Snapshot is every device at about one moment.
type Snapshot struct {
	// Time is when reading began.
	Time time.Time `json:"time"`
	// Devices is in index order. No two in one network namespace have the same name.
	Devices []Device `json:"devices"`
	// Exclusive is true if the kernel shows each device to one network namespace
	// only, so that other namespaces can have devices that are not in Devices.
	Exclusive bool `json:"exclusive,omitzero"`
	// Elsewhere holds the sorted names of the devices that pass the filter and are in
	// namespaces that were not read. A name that several of them have is repeated.
	// Such a device is known only by its uverbs node, so Elsewhere is nil without sysfs
	// or ib_uverbs, and also in shared mode. [Config.Omit] does not affect it.
	Elsewhere []string `json:"elsewhere,omitzero"`
}

// Snapshot reads every device that passes the filter.
//
// A failure to read a device goes into that [Device]'s Err. At ctx's deadline,
// Snapshot returns at once with a nil error, and each unfinished device has the
// deadline as its Err. Snapshot fails if ctx is cancelled, the Host is closed, or
// the devices cannot be listed. The only error that comes with a Snapshot is
// [rdmanl.ErrIncomplete]: a device may be missing, because too many came and went
// or a network namespace could not be read.
func (h *Host) Snapshot(ctx context.Context) (*Snapshot, error) {
	start := time.Now()
	listed, listErr := h.list(ctx, locate.Options{Sysfs: h.config.Omit&PartSysfs == 0, Elsewhere: true})
	defer listed.close()
	if listFailed(listErr) {
		return nil, listErr
	}
	devices := h.describe(ctx, kindSnapshot, listed.Devices, h.config.Omit)
	if err := h.cancelled(ctx); err != nil {
		return nil, err
	}
	return &Snapshot{Time: start, Devices: devices, Exclusive: listed.Exclusive, Elsewhere: listed.Elsewhere}, listErr
}

// describe reads the listed devices.
func (h *Host) describe(ctx context.Context, kind readKind, listed []locate.Device, omit Part) []Device {
	results := readDevices(ctx, h, kind, listed, func(step stepFunc, d locate.Device, save func(Device)) (Device, error) {
		r := deviceReader{host: h, conn: d.Sockets.Conn, step: step, omit: omit, listed: d, device: newDevice(d)}
		r.readNetlink()
		if d.Sysfs != nil {
			// If a counter file hangs, the device keeps what netlink has said.
			r.addTraffic()
			save(r.device)
			r.device.Ports = slices.Clone(r.device.Ports)
			r.readSysfs()
		}
		r.finishCounters()
		r.readNetdevCounters(kind, save)
		if d.Sysfs != nil || r.err != nil {
			r.err = checkGone(d, r.err)
		}
		return r.device, r.err
	})
	devices := make([]Device, len(listed))
	for i, o := range results {
		devices[i] = o.value
		if o.value.Name == "" {
			devices[i] = newDevice(listed[i])
		}
		devices[i].Duration, devices[i].Err = o.Duration, deviceError(listed[i], o.Err)
	}
	return devices
}

func deviceError(d locate.Device, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("inventory: %s: %w", d.Text(), err)
}

// A deviceReader fills in one Device. It goes on after a failure, since the
// next part may well be readable, and keeps one error.
type deviceReader struct {
	host   *Host
	conn   platform.Conn
	step   stepFunc
	omit   Part
	listed locate.Device
	device Device
	err    error

	counterStates []counterState  // one for each of device.Ports
	unused        map[uint32]bool // by the port's number
}

// wants reports whether to go on and read a part.
func (r *deviceReader) wants(part Part) bool {
	return r.omit&part == 0 && r.ok(r.step())
}

// ok reports whether err is nil, and otherwise keeps it as the device's error.
func (r *deviceReader) ok(err error) bool {
	r.err = errs.Worse(r.err, err)
	return err == nil
}

// unlessUnsupported returns nil if netlink says that the driver lacks a feature.
func unlessUnsupported(err error) error {
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

func (r *deviceReader) readNetlink() {
	hasCounters := false
	r.unused = make(map[uint32]bool)
	for number := range r.listed.PortNumbers() {
		port := Port{Number: number}
		if r.wants(PartLink) {
			// Port by port, because nldev_port_get_dumpit ends its list at a port that
			// fails, and reports no error.
			p, err := r.conn.Port(rdmanl.PortReq{DevIndex: r.listed.Index, PortIndex: number})
			if !r.ok(err) {
				continue
			}
			port = newPort(r.listed.Device, p)
			r.unused[number] = port.Unused
		}
		state := r.readCounters(&port)
		hasCounters = hasCounters || port.Counters != nil || errors.Is(state.pending, syscall.EMSGSIZE)
		r.device.Ports, r.counterStates = append(r.device.Ports, port), append(r.counterStates, state)
	}
	if r.wants(PartResources) {
		r.readResources()
	}
	// Only a port with counters can have them for its QPs.
	if hasCounters && r.wants(PartQPCounters) {
		r.readQPCounters()
	}
}

func (r *deviceReader) readSysfs() {
	if !r.wants(PartSysfs) {
		return
	}
	withNodes := r.omit&PartNodes == 0
	entry, err := r.listed.Sysfs.Open(r.step, r.listed.Device, withNodes)
	if !r.ok(err) || entry.Dir == nil {
		return
	}
	defer entry.Dir.Close()
	r.readCard(entry.Dir)
	if withNodes {
		r.ok(r.readNodes(entry))
	}
	for i := range r.device.Ports {
		port := &r.device.Ports[i]
		if r.wants(PartLink) {
			r.readLink(entry.Dir, port)
		}
	}
	r.readSysfsCounters(entry.Dir)
}
