package inventory

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// A counterState says what a deviceReader knows of one port's counters, beyond
// their values.
type counterState struct {
	// hardwareKnown is true once the hardware counters were read, or are known not
	// to exist.
	hardwareKnown bool
	// pending is netlink's error for the hardware counters. It is reported unless
	// sysfs gives them, or shows that there are none.
	pending error
	// hasStandard is true if the port has standard counters, even refused ones.
	hasStandard bool
}

// readCounters asks netlink for a port's hardware counters.
func (r *deviceReader) readCounters(port *Port) (state counterState) {
	if port.Unused || !r.wants(PartCounters) {
		return state
	}
	req := rdmanl.CountersReq{DevIndex: r.listed.Index, PortIndex: port.Number}
	counters, err := r.conn.Counters(req)
	switch err = unlessUnsupported(err); {
	case errors.Is(err, syscall.EMSGSIZE), errors.Is(err, syscall.EINVAL) && r.lacksCounterStatus(req):
		state.pending = err
	case r.ok(err):
		port.Counters, state.hardwareKnown = byName(counters), true
	}
	return state
}

// lacksCounterStatus reports whether the kernel is older than 5.16. There
// stat_get_doit_default_counter gives EINVAL both for a driver without counters and
// for one that failed, and no other request tells them apart.
func (r *deviceReader) lacksCounterStatus(req rdmanl.CountersReq) bool {
	_, err := r.conn.CounterStatus(rdmanl.CounterStatusReq(req))
	return errors.Is(err, errors.ErrUnsupported)
}

// readSysfsCounters adds the counters that netlink does not have.
func (r *deviceReader) readSysfsCounters(dir *sysfs.Device) {
	for i := range r.device.Ports {
		port, state := &r.device.Ports[i], &r.counterStates[i]
		if state.pending != nil {
			r.readPendingCounters(dir, port, state)
		}
		if r.isStandardCountersPort(port.Number) && r.wants(PartStandardCounters) {
			r.readStandardCounters(dir, port, state)
		}
	}
	if r.wants(PartCounters) {
		r.readDeviceCounters(dir)
	}
}

func (r *deviceReader) readPendingCounters(dir *sysfs.Device, port *Port, state *counterState) {
	values, err := dir.PortCounters(port.Number, r.step)
	// A reply that overflows shows that there are counters, even if this sysfs has none.
	if r.ok(err) && (values != nil || !errors.Is(state.pending, syscall.EMSGSIZE)) {
		port.Counters, state.hardwareKnown, state.pending = values, true, nil
	}
}

func (r *deviceReader) readStandardCounters(dir *sysfs.Device, port *Port, state *counterState) {
	key := portKey{r.device.identity(), port.Number}
	skip := r.host.refusals.toSkip(key, time.Now())
	read, err := dir.StandardCounters(port.Number, skip, r.step)
	r.ok(err)
	port.StandardCounters = read.Values
	state.hasStandard = len(skip)+len(read.Values)+len(read.Refused) > 0 || err != nil
	if lost := r.host.refusals.record(key, read, time.Now()); lost != "" {
		r.ok(fmt.Errorf("port %d: the driver has stopped answering for the standard counter %s: %w",
			port.Number, errs.Printable(lost), syscall.EINVAL))
	}
}

func (r *deviceReader) readDeviceCounters(dir *sysfs.Device) {
	found, err := dir.HasDeviceCounters()
	if r.ok(err) && found && r.isOwnDirectory(dir) {
		r.device.Counters, err = dir.DeviceCounters(r.step)
		r.ok(err)
	}
}

// isOwnDirectory reports whether dir is the device's own directory, and not its copy in
// another namespace, where reading the device's counters can crash the kernel.
func (r *deviceReader) isOwnDirectory(dir *sysfs.Device) bool {
	for number := range r.listed.PortNumbers() {
		if found, err := dir.HasPortCounters(number); !r.ok(err) || found {
			return found
		}
	}
	// cxgb4 alone has counters for the device and none for its ports. It cannot leave
	// the initial namespace, but its netdevs can. If this sysfs shows the netdevs that
	// netlink has named, it belongs to the Host's namespace.
	if !r.listed.Sockets.IsInitial() {
		return false
	}
	for _, port := range r.device.Ports {
		if found, err := dir.ShowsNetdev(port.Netdev); !r.ok(err) || !found || port.Netdev == "" {
			return false
		}
	}
	return r.listed.Protocol == "iw" && len(r.device.Ports) > 0
}

// finishCounters reports the errors that are still pending, and adds the traffic.
func (r *deviceReader) finishCounters() {
	for _, state := range r.counterStates {
		r.ok(state.pending)
	}
	r.addTraffic()
}
