package inventory

import (
	"context"
	"time"

	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// A Snapshot is every device at about one moment.
type Snapshot struct {
	// Time is when reading began.
	Time time.Time `json:"time"`
	// Parts holds the parts that were asked for. It is zero if none was, and in output
	// saved by a release without this field.
	Parts Part `json:"parts,omitzero"`
	// Devices is in index order. No two in one network namespace have the same name.
	Devices []Device `json:"devices"`
	// Exclusive is true if the kernel shows each device to one network namespace
	// only, so that other namespaces can have devices that are not in Devices.
	Exclusive bool `json:"exclusive,omitzero"`
	// Elsewhere holds the sorted names of the devices that pass the filter and are in
	// namespaces that were not read. A name that several of them have is repeated.
	// Such a device is known only by its uverbs node, so Elsewhere is nil without sysfs
	// or ib_uverbs, and also in shared mode. It belongs to no [Part].
	Elsewhere []string `json:"elsewhere,omitzero"`
	// Incomplete is true if a device may be missing from Devices, as [Host.Snapshot] explains.
	Incomplete bool `json:"incomplete,omitzero"`
	// Functions holds the PCI functions that have an RDMA device, or are of a model that
	// should have one, in the order of their addresses. A model whose RDMA is optional counts
	// if one of its functions has a device. The list has no VFs, and ignores the filter.
	Functions []Function `json:"functions,omitzero"`
	// GPUs holds the host's GPUs and accelerators, in the order of their addresses, with or without
	// a driver. A container sees all of the host's. The list has no VFs, and ignores the filter.
	GPUs []GPU `json:"gpus,omitzero"`
	// BootID changes when the host boots. It is empty if procfs does not say.
	BootID string `json:"boot_id,omitzero"`
	// InitialNetNS is true if the snapshot is known to be of the host's own network namespace,
	// or with [Config.AllNamespaces] to include it.
	InitialNetNS bool `json:"initial_netns,omitzero"`
	// Unread is like [Device.Unread], for the parts that are of no one device.
	Unread []Unread `json:"unread,omitzero"`
	// CounterTimes is for [RatesBetween] and [FaultTally], because a device can answer late.
	// Counters without an entry count as read at Time.
	CounterTimes []CounterTime `json:"counter_times,omitzero"`
}

// A CounterTime says when a port's or a device's counters were read.
type CounterTime struct {
	DeviceIndex uint32 `json:"device_index"`
	// Port is nil for [Device.Counters]. Standard is true for [Port.StandardCounters].
	Port     *uint32 `json:"port,omitzero"`
	Standard bool    `json:"standard,omitzero"`
	// After is how long after [Snapshot.Time] the last of them had been read.
	After time.Duration `json:"after_nanoseconds"`
}

// Snapshot reads every device that passes the filter. An entry has the name under which
// its device was listed. A rename never gives it another device's data, though it can
// have an error while devices keep being renamed.
//
// What cannot be read of a device goes into its [Device.Unread] and Err. At ctx's deadline,
// Snapshot returns at once with a nil error, and each unfinished device has the
// deadline as its Err. Snapshot fails if ctx is cancelled, the Host is closed, or
// the devices cannot be listed. The only error that comes with a Snapshot is
// [rdmanl.ErrIncomplete]: a device may be missing, because too many came and went
// or a network namespace could not be read.
func (h *Host) Snapshot(ctx context.Context) (*Snapshot, error) {
	start := time.Now()
	listed, listErr := h.list(ctx, locate.Options{Sysfs: h.withSysfs && h.parts&(sysfsParts|PartCounters) != 0, Elsewhere: true, Initial: h.parts&PartHost != 0})
	defer listed.close()
	if listFailed(listErr) {
		return nil, listErr
	}
	s := &Snapshot{Time: start, Parts: h.parts, Exclusive: listed.Exclusive, Elsewhere: listed.Elsewhere, Incomplete: listErr != nil}
	// A device that hangs until the deadline must not cost the host's parts.
	done := make(chan Snapshot, 1)
	go func() { done <- h.readHostParts(ctx, listed.Initial) }()
	h.fill(ctx, kindSnapshot, listed.Devices, s)
	host := <-done
	s.Functions, s.GPUs, s.BootID, s.InitialNetNS, s.Unread = host.Functions, host.GPUs, host.BootID, host.InitialNetNS, host.Unread
	s.creditDevices()
	if err := h.cancelled(ctx); err != nil {
		return nil, err
	}
	return s, listErr
}
