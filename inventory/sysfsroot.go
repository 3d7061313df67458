package inventory

import (
	"errors"
	"slices"
	"sync"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory/internal/sysfs"
)

// joinSysfs chooses the sysfs for the devices of a namespace. It returns nil if sysfs is
// missing or not wanted.
//
// It reports no error. Whatever keeps it from reading is met again by open, which
// reports it for each device.
func (l *lister) joinSysfs(n *network, devices []rdmanl.Device) *sysfsJoin {
	if !l.withSysfs {
		return nil
	}
	path := l.host.config.SysRoot
	s := &sysfsJoin{kernel: n.kernel, root: l.host.sysRoot, seqnum: l.seqnum, exclusive: l.exclusive}
	found, err := s.root.HasRDMA()
	missing := !found && err == nil
	cure := "mount a sysfs in the device's namespace"
	// A sysfs shows the namespace that it was mounted in, whoever reads it. So outside the
	// initial namespace SysRoot may be the wrong one, and n's own is mounted instead. A
	// SysRoot of plain files is never replaced, except with AllNamespaces.
	all := l.host.config.AllNamespaces
	if all || l.host.system.isSysfs(path) && !n.isInitial() {
		if !all && !l.exclusive && !missing {
			// In shared mode every sysfs shows the device, but only the host's has its
			// counters. So keep SysRoot, and use n's own only for interfaces.
			s.netdevsRoot = n.ownSysfs
		} else if own, err := n.ownSysfs(); err == nil {
			s.root, missing = own, false
		} else {
			cure = "cannot mount the sysfs of the device's namespace: " + err.Error()
			s.showsOthers = sync.OnceValues(func() (bool, error) { return showsOthers(s.root, devices) })
		}
	}
	if missing {
		return nil
	}
	if l.exclusive {
		s.errWrongSysfs = errorOf(errors.ErrUnsupported, "%s is the sysfs of another network namespace; %s", printable(path), cure)
	}
	if l.nodeDirs == nil {
		l.nodeDirs = sync.OnceValues(s.root.NodeDirs)
	}
	s.nodeDirs, s.rdmaCM = l.nodeDirs, sync.OnceValues(s.root.RDMACM().Read)
	return s
}

func showsOthers(root sysfs.Root, devices []rdmanl.Device) (bool, error) {
	names, err := root.DeviceNames()
	return slices.ContainsFunc(names, func(name string) bool {
		return !slices.ContainsFunc(devices, func(d rdmanl.Device) bool { return d.Name == name })
	}), err
}
