package inventory

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory/internal/procfs"
)

// This file finds the network namespaces that hold devices, for Config.AllNamespaces.

// A placement remembers which namespaces hold devices, so that a call need not enter
// those that hold none. It has only paths and numbers, and keeps no namespace alive.
//
// It holds until the next uevent. ib_register_device and rdma_dev_change_netns each
// raise one after netlink has begun to list the device.
type placement struct {
	seqnum     string
	exclusive  bool
	namespaces []procfs.NetNamespace
	searched   processSearch
}

func (p *placement) holdsFor(l *lister) bool {
	return p != nil && p.seqnum != "" && p.seqnum == l.seqnum && p.exclusive == l.exclusive
}

// A processSearch says when the namespaces' processes were looked for.
type processSearch struct {
	time    time.Time
	lastPID string // that the kernel had given out by then
}

// outdatedAt reports whether a process may have joined a namespace since. Nearly always
// that is a new process. One that calls setns later is found within five seconds.
func (s processSearch) outdatedAt(now processSearch) bool {
	return now.lastPID != s.lastPID || now.time.Sub(s.time) > 5*time.Second
}

// A discovery lists the devices of all namespaces.
type discovery struct {
	*lister
	home    *network
	visited map[uint64]bool       // by inode
	holders []procfs.NetNamespace // those that hold devices
	netNS   []*NetNS              // one for each of holders
	err     error
}

func (l *lister) addAllNamespaces(home *network) error {
	d := discovery{lister: l, home: home, visited: make(map[uint64]bool)}
	now := processSearch{time.Now(), procfs.LastPID(l.host.config.ProcRoot)}
	searched := now
	last := l.host.placement.Load()
	if last.holdsFor(l) && d.visit(last.namespaces) {
		searched = last.searched
	} else {
		d.search()
	}
	// A pod gets its devices before its first process, which raises no uevent.
	if allNamed := d.nameContainers(); !allNamed && searched.outdatedAt(now) {
		searched = now
		d.updateHolders(d.find(procfs.Processes))
		d.nameContainers()
	}
	if d.err != nil {
		l.host.placement.Store(nil)
		return incompleteNamespaces(d.err)
	}
	l.host.placement.Store(&placement{l.seqnum, l.exclusive, d.holders, searched})
	return nil
}

// search visits every namespace that it can find.
func (d *discovery) search() {
	found := d.find(procfs.Processes)
	host := slices.IndexFunc(found, func(ns procfs.NetNamespace) bool { return ns.IsHost })
	switch {
	case host < 0:
		d.fail(errorOf(os.ErrInvalid, "%s does not show PID 1, so it is not the host's procfs", printable(d.host.config.ProcRoot)))
		_, err := d.add(d.home, nil)
		d.fail(err)
	case !d.exclusive:
		// Every namespace lists every device, but only the host's shows all about it.
		d.visit(found[host : host+1])
	default:
		d.uverbsNodes() // They must be read before the devices are listed: see unlisted.
		d.visit(found)
		d.updateHolders(found)
		if d.unlisted() != nil {
			d.visit(d.find(procfs.ThreadsAndFiles))
		}
		if missed, root := d.unlisted(), d.host.config.ProcRoot; missed != nil && procfs.IsOfAContainer(root) {
			d.fail(errorOf(os.ErrPermission, "%s is in a namespace that %s does not show, because that is a container's procfs", printable(missed[0]), printable(root)))
		}
	}
}

func (d *discovery) find(depth procfs.Depth) []procfs.NetNamespace {
	found, err := d.host.system.findNamespaces(depth, d.step)
	d.fail(err)
	return found
}

func (d *discovery) fail(err error) { d.err = cmp.Or(d.err, err) }

// visit lists the devices of the namespaces that have not been visited yet. It reports
// whether all of them still exist.
func (d *discovery) visit(namespaces []procfs.NetNamespace) (allExist bool) {
	allExist = true
	for _, ns := range namespaces {
		if d.visited[ns.Inode] {
			continue
		}
		if err := d.step(); err != nil {
			d.fail(err)
			break
		}
		exists, err := d.visitOne(ns)
		if err != nil {
			d.fail(errorOf(err, "%s: %v", (&NetNS{Inode: ns.Inode}).text(), err))
		}
		d.visited[ns.Inode], allExist = exists, allExist && exists
	}
	return allExist
}

func (d *discovery) visitOne(found procfs.NetNamespace) (exists bool, _ error) {
	opened := new(closers)
	d.opened.add(opened)
	ns, path, err := d.host.system.openFound(found)
	if ns == nil {
		return err != nil, err
	}
	opened.add(ns)
	n, err := dialNetwork(ns)
	if err != nil {
		return true, errors.Join(err, opened.Close())
	}
	opened.add(n)
	var netNS *NetNS
	if !found.IsHost {
		netNS = &NetNS{Inode: found.Inode, Path: path}
	}
	hasDevices, err := d.add(n, netNS)
	// In shared mode the host's namespace is the only one, and is needed even if it is empty.
	if !hasDevices && d.exclusive {
		return true, errors.Join(err, opened.Close())
	}
	d.holders, d.netNS = append(d.holders, found.OldestFirst()), append(d.netNS, netNS)
	return true, err
}

// updateHolders replaces the holders' processes and paths with those that have just been found.
func (d *discovery) updateHolders(found []procfs.NetNamespace) {
	for _, ns := range found {
		if i := slices.IndexFunc(d.holders, func(h procfs.NetNamespace) bool { return h.Inode == ns.Inode }); i >= 0 {
			d.holders[i] = ns.OldestFirst()
		}
	}
}

// nameContainers fills in the pod and container of each namespace that holds devices. It
// reports whether each has one. The host's has none, whatever pods use the host's network.
func (d *discovery) nameContainers() (all bool) {
	all = true
	for i, netNS := range d.netNS {
		if netNS == nil {
			continue
		}
		var err error
		netNS.ContainerID, netNS.PodUID, err = d.holders[i].Container()
		d.fail(err)
		all = all && netNS.ContainerID+netNS.PodUID != ""
	}
	return all
}

// incompleteNamespaces is the error of a list that lacks the devices of a namespace.
func incompleteNamespaces(cause error) error {
	text := "not every network namespace could be read: " + cause.Error()
	if errors.Is(cause, os.ErrPermission) {
		text += " (it takes CAP_SYS_ADMIN, CAP_SYS_PTRACE and the host's PID namespace, which is hostPID in Kubernetes; AppArmor or SELinux can forbid it)"
	}
	return &kindError{[]error{rdmanl.ErrIncomplete, asFailure(cause)}, text}
}
