package locate

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/procfs"
)

// This file finds the network namespaces that hold devices, for Config.AllNamespaces.

// A placement is a Locator's cache of the namespaces that have devices, so that a call need
// not enter those that have none. It stores only paths and numbers, and keeps no
// namespace alive.
//
// It is valid until the next uevent, because ib_register_device and
// rdma_dev_change_netns each raise one once netlink shows the device in its new namespace.
type placement struct {
	seqnum     string // of the last uevent before the namespaces were found
	exclusive  bool
	namespaces []procfs.NetNamespace
	scanned    scanTime
	missed     bool // a device was in a namespace that could not be found
	initial    bool // as in Listing, since the initial namespace may not be among those with devices
}

func (p *placement) validFor(l *lister, now scanTime) bool {
	if p == nil || p.seqnum == "" || p.seqnum != l.seqnum || p.exclusive != l.exclusive {
		return false
	}
	// A new process can lead to a namespace that was missed, and raises no uevent.
	return !p.missed || !p.scanned.outdatedAt(now)
}

// A scanTime says when procfs was scanned for the processes in each namespace.
type scanTime struct {
	time    time.Time
	lastPID string // that the kernel had given out by then
}

// outdatedAt reports whether a process may have joined a namespace between s and now.
// Nearly always that is a new process, which changes lastPID. The time limit is for an
// existing process that calls setns.
func (s scanTime) outdatedAt(now scanTime) bool {
	return now.lastPID != s.lastPID || now.time.Sub(s.time) > 5*time.Second
}

// A discovery adds the devices of all namespaces to one listing.
type discovery struct {
	*lister
	home     *Sockets        // the caller's namespace, which is read if PID 1's cannot be found
	added    map[uint64]bool // the inodes of the namespaces whose devices have been added
	occupied []occupiedNamespace
	missed   bool  // as in placement
	err      error // the first failure
	// denied is the first failure to look at a process or to open a namespace for lack of
	// privilege. It matters only if a device may be behind it.
	denied error
}

// An occupiedNamespace is one that has devices.
type occupiedNamespace struct {
	found procfs.NetNamespace
	netNS *NetNS // what its devices report as Device.NetNS
}

// addAllNamespaces adds the devices of every namespace. It scans procfs only if the
// Locator's placement is out of date, or a pod may have become known.
func (l *lister) addAllNamespaces(home *Sockets) error {
	d := discovery{lister: l, home: home, added: make(map[uint64]bool)}
	now := scanTime{time.Now(), procfs.LastPID(l.locator.config.ProcRoot)}
	scanned := now
	last := l.locator.placement.Load()
	l.initial = last != nil && last.initial
	remembered := last.validFor(l, now) && d.addNamespaces(last.namespaces) && d.denied == nil
	if remembered {
		scanned, d.missed = last.scanned, last.missed
	} else {
		d.scanAndAdd()
	}
	// A pod gets its devices before its first process starts, and that start raises no
	// uevent. So scan again for as long as a namespace has no known pod or container.
	if allNamed := d.nameContainers(); !allNamed && scanned.outdatedAt(now) {
		scanned = now
		d.updateOccupied(d.scan(procfs.Processes))
		d.nameContainers()
	}
	if d.denied != nil && l.exclusive && !remembered && !l.accountedFor() {
		d.err = cmp.Or(d.err, d.denied)
	}
	if d.err != nil {
		l.locator.placement.Store(nil)
		return incompleteNamespaces(d.err)
	}
	next := &placement{seqnum: l.seqnum, exclusive: l.exclusive, scanned: scanned, missed: d.missed, initial: l.initial}
	for _, o := range d.occupied {
		next.namespaces = append(next.namespaces, o.found)
	}
	l.locator.placement.Store(next)
	return nil
}

// scanAndAdd finds the namespaces afresh, and adds their devices.
func (d *discovery) scanAndAdd() {
	root := d.locator.config.ProcRoot
	if procfs.IsOfAContainer(root) {
		d.err = errs.New(os.ErrPermission, "%s is a container's procfs", errs.Printable(root))
	}
	found := d.scan(procfs.Processes)
	host := slices.IndexFunc(found, func(ns procfs.NetNamespace) bool { return ns.IsHost })
	switch {
	case host < 0:
		d.err = cmp.Or(d.err, d.denied, errs.New(os.ErrInvalid, "%s does not show PID 1, so it is not the host's procfs", errs.Printable(root)))
		_, err := d.add(d.home, nil)
		d.fail(err)
		d.initial = d.home.IsInitial()
	case !d.exclusive:
		// In shared mode every namespace has every device, but only the host's has all
		// their netdevs and counters.
		d.denied = nil
		d.addNamespaces(found[host : host+1])
		d.err = cmp.Or(d.err, d.denied)
	default:
		d.readNodeDirs()        // unlisted needs the nodes from before the list.
		d.updateOccupied(found) // for those that an outdated placement has already added
		d.addNamespaces(found)
		if d.unlisted() != nil {
			d.addNamespaces(d.scan(procfs.Threads))
			d.missed = d.unlisted() != nil
		}
	}
}

func (d *discovery) scan(depth procfs.Depth) []procfs.NetNamespace {
	found, err := d.locator.System.FindNamespaces(depth, d.step)
	d.fail(err)
	return found
}

func (d *discovery) fail(err error) {
	if errors.Is(err, os.ErrPermission) {
		d.denied = cmp.Or(d.denied, err)
	} else {
		d.err = cmp.Or(d.err, err)
	}
}

// addNamespaces adds the devices of each namespace, unless they have been added already.
// It reports whether all the namespaces still exist.
func (d *discovery) addNamespaces(namespaces []procfs.NetNamespace) (allExist bool) {
	allExist = true
	for _, ns := range namespaces {
		if d.added[ns.Inode] {
			continue
		}
		if err := d.step(); err != nil {
			d.fail(err)
			break
		}
		exists, err := d.addNamespace(ns)
		if err != nil {
			d.fail(errs.New(err, "%s: %v", (&NetNS{Inode: ns.Inode}).Text(), err))
		}
		d.added[ns.Inode], allExist = exists, allExist && exists
	}
	return allExist
}

// addNamespace opens a namespace and adds its devices. One that has devices stays open
// until the listing is closed.
func (d *discovery) addNamespace(found procfs.NetNamespace) (exists bool, _ error) {
	opened := new(Closers)
	d.opened.add(opened)
	ns, path, err := d.locator.System.OpenFound(found)
	if ns == nil {
		return err != nil, err
	}
	opened.add(ns)
	sockets, err := dial(ns)
	if err != nil {
		return true, errors.Join(err, opened.Close())
	}
	opened.add(sockets)
	var netNS *NetNS
	if !found.IsHost {
		netNS = &NetNS{Inode: found.Inode, Path: path}
	}
	d.initial = d.initial || found.IsHost && sockets.IsInitial()
	hasDevices, err := d.add(sockets, netNS)
	// In shared mode the host's namespace is the only one, and is needed even if it is empty.
	if !hasDevices && d.exclusive {
		return true, errors.Join(err, opened.Close())
	}
	d.occupied = append(d.occupied, occupiedNamespace{found.OldestFirst(), netNS})
	return true, err
}

// updateOccupied gives the occupied namespaces the processes and paths that a new scan has found.
func (d *discovery) updateOccupied(found []procfs.NetNamespace) {
	for _, ns := range found {
		if i := slices.IndexFunc(d.occupied, func(o occupiedNamespace) bool { return o.found.Inode == ns.Inode }); i >= 0 {
			d.occupied[i].found = ns.OldestFirst()
		}
	}
}

// nameContainers fills in the pod and container of each occupied namespace, and reports
// whether each has at least one of the two. It skips the host's namespace, which belongs
// to no pod even if pods with hostNetwork run in it.
func (d *discovery) nameContainers() (all bool) {
	all = true
	for _, o := range d.occupied {
		if o.netNS == nil {
			continue
		}
		var err error
		o.netNS.ContainerID, o.netNS.PodUID, err = o.found.Container()
		d.err = cmp.Or(d.err, err)
		all = all && o.netNS.ContainerID+o.netNS.PodUID != ""
	}
	return all
}

// incompleteNamespaces is the error of a list that lacks the devices of a namespace.
func incompleteNamespaces(cause error) error {
	text := "not every network namespace could be read: " + cause.Error()
	if errors.Is(cause, os.ErrPermission) {
		text += " (reading them all needs CAP_SYS_ADMIN, CAP_SYS_PTRACE and the host's PID namespace, which is hostPID in Kubernetes; AppArmor, SELinux or a directory's mode can forbid it)"
	}
	return errs.Matching(text, rdmanl.ErrIncomplete, errs.AsFailure(cause))
}
