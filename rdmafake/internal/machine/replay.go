package machine

import (
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file turns a snapshot's Err into faults that give an error of the same kind and
// errno, and leave the same fields unread.

var failedPortPattern = regexp.MustCompile(`: get device \d+ port (\d+): `)

// failedPort returns the port that an error names as unreadable, or 0. Nothing else
// shows that a device has a port after the last one that could be read.
func failedPort(err error) uint32 {
	if err != nil {
		if m := failedPortPattern.FindStringSubmatch(err.Error()); m != nil {
			if n, err := strconv.ParseUint(m[1], 10, 32); err == nil && n <= maxPorts {
				return uint32(n)
			}
		}
	}
	return 0
}

// errnoOf returns the errno behind an error, or EIO. The first release wrote only an
// error's text.
func errnoOf(err error) syscall.Errno {
	if errno := syscall.Errno(0); errors.As(err, &errno) && isErrno(errno) {
		return errno
	}
	text := err.Error()
	if strings.Contains(text, "failed to read its counters") {
		return syscall.EINVAL
	}
	for errno := syscall.Errno(1); errno < 256; errno++ {
		if strings.HasSuffix(text, ": "+errno.Error()) {
			return errno
		}
	}
	return syscall.EIO
}

// replay gives d the faults that explain info.Err. unread holds the numbers of the
// ports that info lacks.
func (d *Device) replay(info inventory.Device, unread []uint32, exclusive bool) {
	inject := func(query Query, err error) { d.faults[faultKey{query, AllPorts}] = err }
	// Inventory asks for the device once more when it has read all the rest. So that
	// request can stand in for a failure in sysfs, which plain files cannot imitate.
	failLast := func(err error) {
		inject(QueryDevice, err)
		for _, p := range d.Ports {
			p.HasCounters = true // Or the diagnosis of their absence would meet the fault.
		}
	}
	var fault error = errnoOf(info.Err)
	switch {
	case errors.Is(info.Err, os.ErrDeadlineExceeded), errors.Is(info.Err, context.DeadlineExceeded):
		if len(info.Ports) == 0 {
			inject(QueryPort, ErrHung)
			inject(QueryCounters, ErrHung)
			inject(QueryQP, ErrHung)
			return
		}
		// Inventory keeps what it has read before sysfs, and again before the netdevs' counters.
		if hasSysfsFields(info) {
			inject(QueryNetdevCounters, ErrHung)
		}
		failLast(ErrHung)
	case errors.Is(info.Err, os.ErrNotExist):
		fault = syscall.EINVAL
		failLast(syscall.EINVAL)
	case errors.Is(info.Err, rdmanl.ErrMalformed):
		fault = ErrMalformed
		failLast(ErrMalformed)
	case errors.Is(info.Err, rdmanl.ErrIncomplete):
		inject(QueryQPCountersEnd, fault)
	case errors.Is(fault, syscall.EINVAL):
		// For the device itself, EINVAL would mean that it is gone.
		if !d.failCounters(info, 0) && len(unread) == 0 {
			inject(QueryQPCounters, syscall.EINVAL)
		}
	case len(unread) > 0: // The ports' fault is the error.
	case info.Resources == nil && !errors.Is(info.Err, errors.ErrUnsupported):
		inject(QueryResources, fault)
	default:
		failLast(fault)
	}
	for _, number := range unread {
		d.faults[faultKey{QueryPort, number}] = fault
	}
	if len(unread) > 0 {
		d.failCounters(info, unread[0]) // Only the first error was kept.
	}
	// In exclusive mode, that a device is missing from sysfs is an error of its own.
	d.NoSysfs = !hasSysfsFields(info) && (!exclusive || errors.Is(info.Err, errors.ErrUnsupported))
}

// failCounters fails the hardware counters of each port from first on that shows neither
// those nor traffic. It reports whether there was one.
func (d *Device) failCounters(info inventory.Device, first uint32) (found bool) {
	for _, p := range info.Ports {
		if port := d.Port(p.Number); p.Number >= first && len(p.Counters) == 0 && p.Traffic == (inventory.Traffic{}) && !p.Unused {
			port.HasCounters, found = true, true
			d.faults[faultKey{QueryCounters, p.Number}] = syscall.EINVAL
		}
	}
	return found
}

// hasSysfsFields reports whether a device has anything that only sysfs gives.
func hasSysfsFields(d inventory.Device) bool {
	return d.PCI != nil || len(d.Nodes)+len(d.Counters) > 0 || d.BoardID+d.AdapterType+d.NodeDescription+d.SubFunction != "" ||
		slices.ContainsFunc(d.Ports, func(p inventory.Port) bool {
			// Netlink gives a link layer only by the first port's protocol, or by a subnet.
			layerBySysfs := p.LinkLayer != "" && p.Subnet == nil && (p.Number > 1 || d.Protocol == "")
			return p.Rate != nil || len(p.StandardCounters) > 0 || layerBySysfs
		})
}
