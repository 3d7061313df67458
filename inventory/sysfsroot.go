package inventory

import (
	"errors"
	"slices"
	"sync"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// A sysfs shows the network namespace that it was mounted in, whoever reads it. This
// file chooses the right one to read.

// An ownSysfs is the result of mounting the sysfs of a namespace.
type ownSysfs struct {
	root *sysfs.Root // nil if SysRoot is to be read instead
	err  error       // why it could not be mounted
}

func mountOwnSysfs(ns platform.Namespace, opened *closers) ownSysfs {
	root, err := ns.MountSysfs()
	if err != nil {
		return ownSysfs{err: err}
	}
	opened.add(root)
	return ownSysfs{root: &root}
}

// checkSysRoot mounts the sysfs of the Host's namespace, and keeps it if SysRoot is
// another. A SysRoot of plain files is the caller's choice, and is not replaced.
func (h *Host) checkSysRoot() {
	c := h.config
	if !h.system.IsSysfs(c.SysRoot) && (c.SysRoot != platform.DefaultSysRoot || c.NetNS == 0 && !c.AllNamespaces) {
		return
	}
	mounted := new(closers)
	h.opened.add(mounted)
	if h.ownSysfs = mountOwnSysfs(h.namespace, mounted); h.ownSysfs.root != nil && h.ownSysfs.root.Is(h.sysRoot) {
		h.ownSysfs.root = nil
		_ = mounted.Close() // Nothing was written.
	}
}

// anySysfs returns a sysfs for what all of them show: uevents and device nodes.
func (h *Host) anySysfs() sysfs.Root {
	if h.ownSysfs.root != nil {
		return *h.ownSysfs.root
	}
	return h.sysRoot
}

// joinSysfs chooses the sysfs for the devices of a namespace. It returns nil if sysfs is
// missing or not wanted.
//
// It reports no error. Whatever keeps it from reading is met again by open, which
// reports it for each device.
func (l *lister) joinSysfs(n *network, devices []rdmanl.Device) *sysfsJoin {
	if !l.withSysfs {
		return nil
	}
	h := l.host
	own := h.ownSysfs
	if h.config.AllNamespaces {
		own = mountOwnSysfs(n.namespace, &n.closers)
	}
	s := &sysfsJoin{kernel: n.kernel, root: h.sysRoot, seqnum: l.seqnum, exclusive: l.exclusive}
	found, err := s.root.HasRDMA()
	switch missing := !found && err == nil; {
	case own.root == nil && missing:
		return nil
	case own.root == nil:
	case l.exclusive || missing || h.config.AllNamespaces || n.isInitial():
		s.root = *own.root
	default:
		// In shared mode every sysfs shows the device, but only the host's has its counters.
		s.netdevsRoot = own.root
	}
	if l.exclusive {
		cure := "mount a sysfs in the device's namespace"
		if own.err != nil {
			cure = "cannot mount the sysfs of the device's namespace: " + own.err.Error()
		}
		s.errWrongSysfs = errs.New(errors.ErrUnsupported, "%s is the sysfs of another network namespace; %s", errs.Printable(h.config.SysRoot), cure)
		if own.err != nil && !n.isInitial() {
			s.showsOthers = sync.OnceValues(func() (bool, error) { return showsOthers(s.root, devices) })
		}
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
