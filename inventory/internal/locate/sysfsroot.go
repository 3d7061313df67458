package locate

import (
	"errors"
	"sync"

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

func mountOwnSysfs(ns platform.Namespace, opened *Closers) ownSysfs {
	root, err := ns.MountSysfs()
	if err != nil {
		return ownSysfs{err: err}
	}
	opened.add(root)
	return ownSysfs{root: &root}
}

// checkSysRoot mounts the sysfs of the Locator's namespace, and keeps it if SysRoot is
// another. A SysRoot of plain files is the caller's choice, and is not replaced.
func (l *Locator) checkSysRoot() {
	c := l.config
	if !l.System.IsSysfs(c.SysRoot) && (c.SysRoot != platform.DefaultSysRoot || c.NetNS == 0 && !c.AllNamespaces) {
		return
	}
	mounted := new(Closers)
	l.opened.add(mounted)
	if l.ownSysfs = mountOwnSysfs(l.Namespace, mounted); l.ownSysfs.root != nil && l.ownSysfs.root.Is(l.sysRoot) {
		l.ownSysfs.root = nil
		_ = mounted.Close() // Nothing was written.
	}
}

// AnySysfs returns a sysfs for what all of them show: uevents, device nodes and PCI functions.
func (l *Locator) AnySysfs() sysfs.Root {
	if l.ownSysfs.root != nil {
		return *l.ownSysfs.root
	}
	return l.sysRoot
}

// joinSysfs chooses the sysfs for the devices of a namespace. It returns nil if sysfs is
// missing or not wanted.
//
// It reports no error. If sysfs cannot be read, [Sysfs.Open] fails for each device.
func (l *lister) joinSysfs(sockets *Sockets) *Sysfs {
	if !l.options.Sysfs {
		return nil
	}
	loc := l.locator
	own := loc.ownSysfs
	if loc.config.AllNamespaces {
		own = loc.mounts.get(sockets)
	}
	s := &Sysfs{sockets: sockets, root: loc.sysRoot, unverified: own.err != nil, seqnum: l.seqnum, Exclusive: l.exclusive}
	found, err := s.root.HasRDMA()
	switch missing := !found && err == nil; {
	case own.root == nil && missing:
		return nil
	case own.root == nil:
	case l.exclusive || missing || loc.config.AllNamespaces || sockets.IsInitial():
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
		s.errWrongSysfs = errs.New(errors.ErrUnsupported, "%s is the sysfs of another network namespace; %s", errs.Printable(loc.config.SysRoot), cure)
	}
	if l.nodes == nil {
		l.nodes = sync.OnceValues(func() (*hostNodes, error) { return loc.readNodes(s.root, l.seqnum) })
	}
	s.nodes, s.rdmaCM = l.nodes, sync.OnceValues(s.root.RDMACM().Read)
	return s
}
