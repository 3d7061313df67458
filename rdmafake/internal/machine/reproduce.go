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

// reproduceErr gives d the faults that explain info.Err. unread holds the numbers of the
// ports that info lacks.
func (d *Device) reproduceErr(info inventory.Device, unread []uint32, exclusive bool) {
	inject := func(query Query, err error) { d.faults[faultKey{query, AllPorts}] = err }
	// Plain files cannot imitate a failure in sysfs. But inventory's last step is to request
	// the device once more, so a fault in that request gives an error and loses no fields.
	failDeviceRequest := func(err error) {
		inject(QueryDevice, err)
		for _, p := range d.Ports {
			// Reading the counters of a port that has none gives EINVAL. To find out why,
			// rdmanl requests the device, which would meet this fault too early.
			p.HasCounters = true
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
		// Inventory saves a partial result before it reads sysfs, and another before it reads
		// the netdevs' counters. A device with fields from sysfs got as far as the second.
		if hasSysfsFields(info) {
			inject(QueryNetdevCounters, ErrHung)
		}
		failDeviceRequest(ErrHung)
	case errors.Is(info.Err, os.ErrNotExist):
		fault = syscall.EINVAL
		failDeviceRequest(syscall.EINVAL)
	case errors.Is(info.Err, rdmanl.ErrMalformed):
		fault = ErrMalformed
		failDeviceRequest(ErrMalformed)
	case errors.Is(info.Err, rdmanl.ErrIncomplete):
		inject(QueryQPCountersEnd, fault)
	case errors.Is(fault, syscall.EINVAL):
		// For the device itself, EINVAL would mean that it is gone.
		if !d.failCounters(info, 0) && len(unread) == 0 {
			inject(QueryQPCounters, syscall.EINVAL)
		}
	case len(unread) > 0: // The faults of the unread ports, set below, give the error.
	case info.Resources == nil && !errors.Is(info.Err, errors.ErrUnsupported):
		inject(QueryResources, fault)
	default:
		failDeviceRequest(fault)
	}
	for _, number := range unread {
		d.faults[faultKey{QueryPort, number}] = fault
	}
	if len(unread) > 0 {
		d.failCounters(info, unread[0]) // Err shows only the first error, so later ports may have failed too.
	}
	// In exclusive mode inventory reports a device that is missing from sysfs as an error,
	// so there the device can be left out only if Err is that error.
	d.NoSysfs = !hasSysfsFields(info) && (!exclusive || errors.Is(info.Err, errors.ErrUnsupported))
}

// failCounters fails the hardware counters of each port, from the one numbered first on,
// for which info has neither counters nor traffic. It reports whether there was such a port.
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
			// Netlink implies a link layer only through a subnet, or for the first port through
			// the device's protocol.
			layerBySysfs := p.LinkLayer != "" && p.Subnet == nil && (p.Number > 1 || d.Protocol == "")
			return p.Rate != nil || len(p.StandardCounters) > 0 || layerBySysfs
		})
}
