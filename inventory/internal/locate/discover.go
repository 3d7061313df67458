package locate

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/procfs"
)

// This file finds the network namespaces that hold devices, for Config.AllNamespaces.

// A discovery adds the devices of all namespaces to one listing.
type discovery struct {
	*lister
	home     *Sockets        // the caller's namespace, which is read if PID 1's cannot be found
	added    map[uint64]bool // the inodes of the namespaces whose devices have been added
	occupied []occupiedNamespace
	// only is nil to add all devices. Otherwise it has the index and name of each to add, by its
	// namespace's inode.
	only map[uint64][]rdmanl.Device

	// These are as in placement.
	missed  []string
	unnamed bool
	tasks   taskWatch

	err error // the first failure
	// denied is the first failure to look at a process or to open a namespace for lack of
	// privilege. It matters only if a device may be behind it.
	denied error
}

// An occupiedNamespace is the host's, or one that has devices.
type occupiedNamespace struct {
	found procfs.NetNamespace
	netNS *NetNS // what its devices report as Device.NetNS
}

// addAllNamespaces adds the devices of every namespace. It scans procfs only if the
// Locator's placement is out of date.
func (l *lister) addAllNamespaces(home *Sockets) error {
	l.hostNodes() // The placement and unlisted need the nodes from before the list.
	last := l.locator.placement.Load()
	current := last.isCurrent(l)
	if current && l.addWanted(last) {
		return nil
	}
	d := discovery{lister: l, home: home, added: make(map[uint64]bool)}
	// In shared mode only the host's namespace is read, wherever the devices are.
	remembered := (current || last != nil && !last.exclusive && !l.exclusive) && d.addNamespaces(last.namespaces) && d.denied == nil
	if remembered {
		remembered = d.catchUp(last)
	} else {
		d.tasks = newTaskWatch(l.locator.config.ProcRoot)
	}
	if !remembered {
		d.scanAndAdd()
	}
	d.unnamed = !d.nameContainers()
	if d.unnamed && remembered && !last.unnamed { // The processes that named a namespace have ended.
		d.tasks = newTaskWatch(l.locator.config.ProcRoot)
		d.updateOccupied(d.scan(procfs.Processes))
		d.unnamed = !d.nameContainers()
	}
	if d.denied != nil && l.exclusive && !remembered && !l.accountedFor() {
		d.err = cmp.Or(d.err, d.denied)
	}
	next := d.placement()
	if d.step() == nil { // An abandoned list has not reached every namespace.
		l.locator.mounts.keepOnly(next.namespaces)
	}
	if d.err != nil {
		l.locator.placement.Store(nil)
		return incompleteNamespaces(d.err)
	}
	l.locator.placement.Store(next)
	return nil
}

// catchUp looks for the processes that have joined a namespace since the last call, if it left one
// unnamed or not found. A pod gets its devices before its first process starts. catchUp reports
// false if the namespaces must be found afresh.
func (d *discovery) catchUp(last *placement) bool {
	if d.tasks = last.tasks; last.missed == nil && !last.unnamed {
		return true
	}
	joined, mustScan := d.tasks.advance(d.locator.config.ProcRoot, mostNewTasks)
	switch {
	case mustScan && last.missed != nil:
		return false
	case mustScan:
		d.updateOccupied(d.scan(procfs.Processes))
	case last.missed != nil:
		d.addNamespaces(joined)
		d.missed = d.unlisted()
	}
	d.eachOccupied(joined, func(o *occupiedNamespace, ns procfs.NetNamespace) { o.found = o.found.WithProcesses(ns.Processes) })
	return true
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
		d.updateOccupied(found) // for those that an outdated placement has already added
		d.addNamespaces(found)
		if d.unlisted() != nil {
			d.addNamespaces(d.scan(procfs.Threads))
			d.missed = d.unlisted()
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
	sockets.inode = found.Inode
	var netNS *NetNS
	if !found.IsHost {
		netNS = &NetNS{Inode: found.Inode, Path: path}
	}
	d.initial = d.initial || found.IsHost && sockets.IsInitial()
	if d.only != nil {
		d.addDevices(sockets, netNS, getDevices(sockets.Conn, d.only[found.Inode]))
		d.occupied = append(d.occupied, occupiedNamespace{found, netNS})
		return true, nil
	}
	hasDevices, err := d.add(sockets, netNS)
	// The host's namespace is kept even if it is empty. New devices appear there, and one without a
	// node would leave no other sign.
	if !hasDevices && !found.IsHost {
		return true, errors.Join(err, opened.Close())
	}
	d.occupied = append(d.occupied, occupiedNamespace{found.OldestFirst(), netNS})
	return true, err
}

// updateOccupied gives the occupied namespaces the processes and paths that a new scan has found.
func (d *discovery) updateOccupied(found []procfs.NetNamespace) {
	d.eachOccupied(found, func(o *occupiedNamespace, ns procfs.NetNamespace) { o.found = ns.OldestFirst() })
}

// eachOccupied calls f for each of the namespaces that is occupied.
func (d *discovery) eachOccupied(namespaces []procfs.NetNamespace, f func(*occupiedNamespace, procfs.NetNamespace)) {
	byInode := make(map[uint64]*occupiedNamespace, len(d.occupied))
	for i, o := range d.occupied {
		byInode[o.found.Inode] = &d.occupied[i]
	}
	for _, ns := range namespaces {
		if o := byInode[ns.Inode]; o != nil {
			f(o, ns)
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
