package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// readCounters asks netlink for a port's hardware counters. It turns to sysfs if they do
// not fit into a reply, or if netlink cannot say whether there are any.
func (r *deviceReader) readCounters(port *Port) error {
	if port.Unused {
		return nil
	}
	defer func() { r.noteTime(port.Counters, port, false) }()
	req := rdmanl.CountersReq{DevIndex: r.listed.Index, PortIndex: port.Number}
	counters, err := r.conn.Counters(req)
	err = unlessUnsupported(err)
	tooMany := errors.Is(err, syscall.EMSGSIZE)
	if inDoubt := errors.Is(err, syscall.EINVAL) && r.lacksCounterStatus(req); !tooMany && !inDoubt {
		port.Counters = byName(counters)
		return err
	}
	dir, sysfsErr := r.dir()
	if sysfsErr != nil {
		return err
	}
	if port.Counters, sysfsErr = dir.PortCounters(port.Number, r.step); port.Counters != nil || sysfsErr != nil {
		return sysfsErr
	}
	if tooMany {
		return err
	}
	return r.hiddenIfCopy(dir)
}

// lacksCounterStatus reports whether the kernel is older than 5.16. There
// stat_get_doit_default_counter gives EINVAL both for a driver without counters and
// for one that failed, and no other request tells them apart.
func (r *deviceReader) lacksCounterStatus(req rdmanl.CountersReq) bool {
	_, err := r.conn.CounterStatus(rdmanl.CounterStatusReq(req))
	return errors.Is(err, errors.ErrUnsupported)
}

func (r *deviceReader) readStandardCounters(port *Port) error {
	if !r.isStandardCountersPort(port.Number) {
		return nil
	}
	dir, err := r.dir()
	if err != nil {
		return err
	}
	key := portKey{r.device.identity(), port.Number}
	skip := r.host.refusals.toSkip(key, time.Now())
	read, err := dir.StandardCounters(port.Number, skip, r.step)
	port.StandardCounters = read.Values
	r.noteTime(read.Values, port, true)
	if lost := r.host.refusals.record(key, read, time.Now()); lost != "" && err == nil {
		err = fmt.Errorf("port %d: the driver has stopped answering for the standard counter %s: %w", port.Number, errs.Printable(lost), syscall.EINVAL)
	}
	if len(skip)+len(read.Values)+len(read.Refused) == 0 && err == nil {
		return r.hiddenIfCopy(dir)
	}
	if r.hasStandard = true; read.Values == nil && err == nil {
		return errs.New(errs.ErrHidden, "the driver refuses every standard counter: either the card has none, or the kernel's log says what fails")
	}
	return err
}

// readDeviceCounters reads only a directory that is known to be the device's own. In the copy
// for another namespace, reading the device's counters can crash the kernel.
func (r *deviceReader) readDeviceCounters() error {
	dir, err := r.dir()
	if err != nil {
		return err
	}
	if found, err := dir.HasDeviceCounters(); !found {
		return cmp.Or(err, r.hiddenIfCopy(dir))
	}
	own, err := r.hasPortFolders(dir)
	if !own && err == nil {
		own, err = r.showsOwnNetdevs(dir)
	}
	if !own {
		return cmp.Or(err, r.errCopy())
	}
	r.device.Counters, err = dir.DeviceCounters(r.step)
	r.noteTime(r.device.Counters, nil, false)
	return err
}

// hiddenIfCopy is called when dir lacks some counters. In shared mode a device belongs to the
// initial network namespace, and every other one's sysfs has a copy of its directory without
// any. hiddenIfCopy returns nil if dir is known not to be such a copy.
func (r *deviceReader) hiddenIfCopy(dir *sysfs.Device) error {
	if r.listed.Sysfs.Exclusive {
		return nil
	}
	if own, err := r.hasPortFolders(dir); own || err != nil {
		return err
	}
	// The device's own directory would have a folder for the counters that netlink gave.
	if !r.device.hasPortCounters() && r.listed.Sockets.IsInitial() {
		return nil
	}
	return r.errCopy()
}

func (d Device) hasPortCounters() bool {
	return slices.ContainsFunc(d.Ports, func(p Port) bool { return p.Counters != nil })
}

func (r *deviceReader) errCopy() error {
	return errs.New(errs.ErrHidden, "only the host's sysfs has them; run in the host's network namespace (hostNetwork), or read the host's sysfs in place of %s",
		errs.Printable(r.host.config.SysRoot))
}

// hasPortFolders reports whether a port has a folder of counters, which no copy has.
func (r *deviceReader) hasPortFolders(dir *sysfs.Device) (bool, error) {
	for _, port := range r.device.Ports {
		if port.StandardCounters != nil {
			return true, nil
		}
		if found, err := dir.HasPortCounters(port.Number); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// showsOwnNetdevs is for cxgb4, which alone has counters for the device and none for its
// ports. It cannot leave the initial namespace, but its netdevs can. If this sysfs shows the
// netdevs that netlink has named, it belongs to the Host's namespace.
func (r *deviceReader) showsOwnNetdevs(dir *sysfs.Device) (bool, error) {
	if r.listed.Protocol != "iw" || !r.listed.Sockets.IsInitial() {
		return false, nil
	}
	for _, port := range r.device.Ports {
		p, err := r.conn.Port(rdmanl.PortReq{DevIndex: r.listed.Index, PortIndex: port.Number})
		if p.NdevName == "" {
			return false, err
		}
		if found, err := dir.ShowsNetdev(p.NdevName); !found {
			return false, err
		}
	}
	return true, nil
}
