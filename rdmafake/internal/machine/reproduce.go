package machine

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"syscall"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file gives a device the errors that its snapshot has.

// reproduce makes inventory list the same parts as unread, and give an Err of the same kind.
// Where a Conn would meet the fault too, it also fails the query to the driver.
func (d *Device) reproduce(info inventory.Device) {
	failed := false
	for _, u := range info.Unread {
		if u.Kind != inventory.UnreadGone {
			u.Port, u.Err = clonePointer(u.Port), faultOf(u)
			d.unread = append(d.unread, u)
			failed = failed || u.Kind != inventory.UnreadHidden
		}
	}
	// Inventory works out any other Err from the parts.
	if err := info.Err; isHang(err) {
		d.err = ErrHung
	} else if err != nil && (!failed || errors.Is(err, os.ErrNotExist)) {
		d.err = err
	}
	for _, p := range d.Ports {
		number := p.Info.Number
		linkErr := d.Recorded(inventory.PartLink, &number)
		if !slices.ContainsFunc(info.Ports, func(p inventory.Port) bool { return p.Number == number }) {
			linkErr = cmp.Or(linkErr, d.err)
		}
		if linkErr != nil {
			p.Info.State, p.Info.PhysState = rdmanl.PortStateActive, rdmanl.PhysStateLinkUp // for after Recover
			d.faults[faultKey{QueryPort, number}] = driverFault(linkErr)
		}
		if err := d.Recorded(inventory.PartCounters, &number); err != nil && !errors.Is(err, errs.ErrHidden) {
			p.HasCounters, d.faults[faultKey{QueryCounters, number}] = true, driverFault(err)
		}
	}
}

func isHang(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
}

// faultOf returns the error to replay for u, whose Err may be nil.
func faultOf(u inventory.Unread) error {
	switch {
	case u.Kind == inventory.UnreadHung, u.Kind == inventory.UnreadDeadline, isHang(u.Err):
		return ErrHung
	case u.Kind == inventory.UnreadHidden:
		return errs.Matching(cmp.Or(u.Err, errs.ErrHidden).Error(), errs.ErrHidden)
	}
	return cmp.Or[error](u.Err, syscall.EIO)
}

// driverFault returns what a driver can answer for an error: ErrHung or an errno.
func driverFault(err error) error {
	if errno := syscall.Errno(0); errors.As(err, &errno) && isErrno(errno) {
		return errno
	} else if errors.Is(err, ErrHung) {
		return ErrHung
	}
	return syscall.EIO
}

// Recorded implements the method of platform.System for this device.
func (d *Device) Recorded(part inventory.Part, port *uint32) error {
	if part == 0 {
		return d.err
	}
	for _, u := range d.unread {
		if u.Part&part != 0 && (u.Port == nil || port == nil || *u.Port == *port) {
			return u.Err
		}
	}
	return nil
}
