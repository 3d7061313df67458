package rdmatest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/opened"
)

// otherUsersLimit is how long the clean-up waits for other processes to close a
// device.
const otherUsersLimit = 500 * time.Millisecond

// remove undoes create. It copes with a create that failed part of the way, and
// with devices and netdevs that the test has deleted.
func (s *deviceSet) remove(tb TB) error {
	if s.rdma != nil {
		defer s.rdma.Close()
	}
	if s.route == nil {
		return nil
	}
	defer s.route.Close()
	defer s.home.close()
	defer s.dismiss()
	if len(s.devices) == 0 {
		return nil
	}

	var (
		errs   []error
		hosted []*Device
	)
	for _, d := range s.devices {
		if d.host != nil {
			d.host.dropOrphans()
		}
	}
	s.closeConns()
	for _, d := range s.devices {
		if d.host != nil {
			errs = append(errs, d.host.shutDown())
			if d.host.route != nil {
				hosted = append(hosted, d)
			}
			defer d.host.close()
		}
	}
	if err := s.removeDevices(tb, errs); err != nil {
		return err
	}
	if slices.ContainsFunc(hosted, func(d *Device) bool { return d.inUse }) {
		return nil // The kernel may end no namespace until that device is closed.
	}
	return s.closeAndWait(tb, hosted)
}

// removeDevices removes the devices and their netdevs. It leaves the netdevs if there
// are errors, or were.
func (s *deviceSet) removeDevices(tb TB, errs []error) error {
	for _, d := range s.devices {
		if d.added {
			errs = append(errs, ignoreGone(d.remove(tb)))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err // deleting the netdev of a device that is in use would block
	}
	if link := s.devices[0].link; link != nil && (s.devices[0].inUse || s.devices[1].inUse) {
		// Deleting either end of the veth would delete that device's netdev too.
		return link.onBothEnds(func(e *end) error { return s.home.locked(e.veth.discard) })
	}
	// This also removes a device that the test has moved to another namespace.
	return ignoreGone(s.home.locked(func() error { return s.route.DeleteGroup(s.group) }))
}

func (d *Device) remove(tb TB) error {
	opened.SetNetdev(d.Index, nil)
	if left := opened.On(d.Index); len(left) > 0 {
		tb.Logf("rdmatest: closing %d verbs context(s) left open on %s", len(left), d.Name)
		for _, c := range left {
			c.Close()
		}
	}
	err := pollUntil("other users", otherUsersLimit, d.unused)
	if errors.Is(err, errTimeout) {
		tb.Logf("rdmatest: %s is still open elsewhere; the kernel frees it once it is closed", d.Name)
		d.inUse = true
		return d.set.home.locked(d.removeWhileInUse)
	}
	if err != nil {
		return err
	}
	return d.delete()
}

func (d *Device) delete() error {
	return d.set.home.locked(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
		defer cancel()
		return d.rdma.WithContext(ctx).DelLink(rdmanl.DelLinkReq{DevIndex: d.Index})
	})
}

func ignoreGone(err error) error {
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ENODEV) {
		return nil
	}
	return err
}

// unused reports whether no process has a context on the device.
func (d *Device) unused() (bool, error) {
	n, err := d.countContexts()
	return n == 0, err
}

func (d *Device) countContexts() (int, error) {
	counts, err := d.rdma.Resources(rdmanl.ResourcesReq{DevIndex: d.Index})
	if i := slices.IndexFunc(counts, func(c rdmanl.ResourceCount) bool { return c.Name == "ctx" }); i >= 0 {
		return int(counts[i].Curr), err
	}
	return 0, err
}

// discard deletes a netdev without waiting for the users of its RDMA device.
//
// With siw, and with rxe up to Linux 6.12, deleting an open device or its
// netdev sleeps in the kernel until the device is closed, and not even SIGKILL
// ends that sleep. So this moves the netdev to a new network namespace instead,
// which makes the kernel remove the RDMA device in the background. It then closes
// that namespace, which deletes the netdev.
func (n netdev) discard() error {
	ns, err := newNamespace()
	if err != nil {
		return err
	}
	defer ns.Close()
	return ignoreGone(n.route.Move(n.index, int(ns.Fd())))
}

// removeWhileInUse removes a device without waiting for its users.
func (d *Device) removeWhileInUse() error {
	if err := d.base.discard(); err != nil {
		return fmt.Errorf("%s is still open in another process, and stays: %w", d.Name, err)
	}
	return pollUntil(d.Name+" to go", waitLimit, func() (bool, error) {
		// Use the list: the device leaves it at once, but a query by index still
		// finds the device until its users have closed it.
		listed, err := d.rdma.Devices()
		whole, err := isWhole(err)
		return whole && !slices.ContainsFunc(listed, func(l rdmanl.Device) bool { return l.Index == d.Index }), err
	})
}
