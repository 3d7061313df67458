package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory/internal/sysfs"
)

// A Snapshot is every device at about one moment.
type Snapshot struct {
	// Time is when reading began.
	Time time.Time `json:"time"`
	// Devices is in index order, and no two have the same name.
	Devices []Device `json:"devices"`
}

// Snapshot reads every device that passes the filter.
//
// Trouble with a device goes into that [Device]'s Err. So does ctx's deadline:
// Snapshot then returns at once with what it has, and no error. It fails if
// ctx is cancelled, the Host is closed, or the devices cannot be listed. Only
// [rdmanl.ErrIncomplete], which says that so many devices come and go that one
// may be missing, comes with a Snapshot.
func (h *Host) Snapshot(ctx context.Context) (*Snapshot, error) {
	start := time.Now()
	sys := h.sysfs(h.config.Omit)
	listed, listErr := h.list(ctx)
	if listFailed(listErr) {
		return nil, listErr
	}
	devices := h.describe(ctx, jobSnapshot, listed, sys, h.config.Omit)
	if err := h.cancelled(ctx); err != nil {
		return nil, err
	}
	return &Snapshot{Time: start, Devices: devices}, listErr
}

// describe reads the listed devices. With a nil sys it asks netlink alone.
func (h *Host) describe(ctx context.Context, j job, listed []rdmanl.Device, sys *sysfsJoin, omit Part) []Device {
	outcomes := readDevices(ctx, h, j, listed, func(step stepFunc, d rdmanl.Device, save func(Device)) (Device, error) {
		r := deviceReader{kernel: h.kernel, step: step, omit: omit, listed: d, device: newDevice(d)}
		r.readNetlink()
		if sys != nil {
			// A hung counter file shall not cost what netlink has said.
			save(r.device)
			r.device.Ports = slices.Clone(r.device.Ports)
			r.readSysfs(sys)
		}
		if sys != nil || r.err != nil {
			r.err = h.checkGone(d, r.err)
		}
		return r.device, r.err
	})
	devices := make([]Device, len(listed))
	for i, o := range outcomes {
		devices[i] = o.value
		if o.value.Name == "" {
			devices[i] = newDevice(listed[i])
		}
		devices[i].Duration, devices[i].Err = o.Duration, deviceError(listed[i], o.Err)
	}
	return devices
}

func deviceError(d rdmanl.Device, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("inventory: %s: %w", printable(d.Name), err)
}

// A deviceReader fills in one Device. It goes on after a failure, since the
// next part may well be readable, and keeps the first error.
type deviceReader struct {
	kernel kernel
	step   stepFunc
	omit   Part
	listed rdmanl.Device
	device Device
	err    error

	// uncounted holds the ports whose hardware counters are unknown.
	uncounted []uint32
}

// wants reports whether to go on and read a part.
func (r *deviceReader) wants(part Part) bool {
	return r.omit&part == 0 && r.ok(r.step())
}

// ok reports whether err is nil, and notes it unless it only says that the
// driver lacks a feature.
func (r *deviceReader) ok(err error) bool {
	if !errors.Is(err, errors.ErrUnsupported) {
		r.err = cmp.Or(r.err, err)
	}
	return err == nil
}

func (r *deviceReader) readNetlink() {
	counted := false
	for number := range portNumbers(r.listed) {
		port := Port{Number: number}
		if r.wants(PartLink) {
			// Port by port, because the kernel's list of ports hides errors.
			p, err := r.kernel.Port(rdmanl.PortReq{DevIndex: r.listed.Index, PortIndex: number})
			if err != nil {
				r.err = cmp.Or(r.err, err)
				continue
			}
			port = newPort(r.listed, p)
		}
		r.readCounters(&port)
		counted = counted || port.Counters != nil
		r.device.Ports = append(r.device.Ports, port)
	}
	if r.wants(PartResources) {
		r.readResources()
	}
	// Only a port with counters can have them for its QPs.
	if counted && r.wants(PartQPCounters) {
		r.readQPCounters()
	}
}

func (r *deviceReader) readCounters(port *Port) {
	if r.wants(PartCounters) {
		counters, err := r.kernel.Counters(rdmanl.CountersReq{DevIndex: r.listed.Index, PortIndex: port.Number})
		if r.ok(err) || errors.Is(err, errors.ErrUnsupported) {
			port.Counters = byName(counters)
			port.Traffic = hardwareTraffic(port.Counters)
			return
		}
	}
	r.uncounted = append(r.uncounted, port.Number)
}

func (r *deviceReader) readResources() {
	counts, err := r.kernel.Resources(rdmanl.ResourcesReq{DevIndex: r.listed.Index})
	if !r.ok(err) {
		return
	}
	r.device.Resources = make(map[string]Resource, len(counts))
	for i, c := range counts {
		resource := Resource{Used: c.Curr}
		if c.Max != 0 {
			resource.Limit = &counts[i].Max
		}
		r.device.Resources[c.Name] = resource
	}
}

func (r *deviceReader) readQPCounters() {
	sets, err := r.kernel.withStep(r.step).QPCounters(rdmanl.QPCounterReq{DevIndex: r.listed.Index})
	r.ok(err) // an incomplete list still holds true sets
	for i := range r.device.Ports {
		port := &r.device.Ports[i]
		for _, set := range sets {
			if set.Port == port.Number {
				port.QPCounters = append(port.QPCounters, newQPCounter(set))
			}
		}
	}
}

func (r *deviceReader) readSysfs(sys *sysfsJoin) {
	if !r.wants(PartSysfs) {
		return
	}
	home, nodes, err := sys.open(r.step, r.listed)
	if !r.ok(err) || home == nil {
		return
	}
	defer home.Close()
	r.device.PCI = (*PCI)(sysfs.ReadPCI(home))
	r.device.Nodes = sys.describeNodes(nodes)
	for i := range r.device.Ports {
		port := &r.device.Ports[i]
		if r.wants(PartLink) {
			readLink(home, port)
		}
		if r.wants(PartStandardCounters) {
			port.StandardCounters = sysfs.ReadStandardCounters(r.step, home, port.Number)
		}
		// Were sysfs to stand in whenever netlink fails, totals would jump
		// between two sources.
		if port.Traffic == (Traffic{}) && !slices.Contains(r.uncounted, port.Number) {
			port.Traffic = standardTraffic(port.StandardCounters)
		}
	}
}
