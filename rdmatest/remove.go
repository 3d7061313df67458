package rdmatest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/opened"
)

const (
	// removers is how many devices go at once. A removal mostly sleeps.
	removers = 16
	// grace is the time that another process gets to finish closing a device.
	grace = 500 * time.Millisecond
)

// remove undoes as much as create did, and as the test has not.
func (s *deviceSet) remove(tb TB) error {
	if s.rdma != nil {
		defer s.rdma.Close()
	}
	if s.route == nil {
		return nil
	}
	defer s.route.Close()
	defer s.lock.close()
	if len(s.devices) == 0 {
		return nil
	}

	defer s.lock.shared()() // see addDevices
	ctx, cancel := context.WithTimeout(context.Background(), patience+time.Duration(len(s.devices))*time.Second)
	defer cancel()
	var leaked, abandoned atomic.Int64
	err := each(s.devices, removers, func(d *Device) error {
		if !d.added {
			return nil
		}
		for _, c := range opened.On(d.Index) {
			if c.Close() == nil {
				leaked.Add(1)
			}
		}
		err := eventually("other users", grace, d.unused)
		if errors.Is(err, errTimeout) {
			abandoned.Add(1)
			return d.abandon()
		}
		if err == nil {
			err = s.rdma.WithContext(ctx).DelLink(rdmanl.DelLinkReq{DevIndex: d.Index})
		}
		return ignoreGone(err)
	})
	if n := leaked.Load(); n > 0 {
		tb.Logf("rdmatest: closed %d verbs context(s) that the test left open", n)
	}
	if n := abandoned.Load(); n > 0 {
		tb.Logf("rdmatest: %d device(s) are still open elsewhere; the kernel frees them once they are closed", n)
	}
	if err != nil { // deleting the netdev of a device that is in use would block
		return err
	}
	// This also removes a device that the test has moved to another namespace.
	return ignoreGone(s.route.DeleteGroup(s.group))
}

func ignoreGone(err error) error {
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ENODEV) {
		return nil
	}
	return err
}

// unused reports whether no process has a context on the device.
func (d *Device) unused() (bool, error) {
	counts, err := d.set.rdma.Resources(rdmanl.ResourcesReq{DevIndex: d.Index})
	return !slices.ContainsFunc(counts, func(c rdmanl.ResourceCount) bool { return c.Name == "ctx" && c.Curr > 0 }), err
}

// abandon removes a device that is in use, without waiting for its users.
//
// With siw, and with rxe on Linux 6.12, deleting such a device or its netdev
// sleeps in the kernel, where it keeps even a killed process from exiting. But a
// netdev that changes namespace loses its RDMA device in the background, and a
// namespace that nobody holds takes its netdevs with it.
func (d *Device) abandon() error {
	ns, err := newNamespace()
	if err != nil {
		return fmt.Errorf("%s is still open in another process, and stays: %w", d.Name, err)
	}
	defer ns.Close()
	if err := ignoreGone(d.set.route.Move(d.NetdevIndex, int(ns.Fd()))); err != nil {
		return err
	}
	return eventually(d.Name+" to go", patience, func() (bool, error) {
		// It leaves the list at once, but answers to its index until it is closed.
		listed, err := d.set.rdma.Devices()
		if errors.Is(err, rdmanl.ErrIncomplete) {
			return false, nil
		}
		return !slices.ContainsFunc(listed, func(l rdmanl.Device) bool { return l.Index == d.Index }), err
	})
}
