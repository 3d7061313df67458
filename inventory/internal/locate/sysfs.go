package locate

import (
	"cmp"
	"errors"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// A Sysfs finds the sysfs directories of the devices in one list.
//
// Netlink knows a device by index and sysfs by name alone, and two devices can
// swap names at any time, even twice. But each rename raises a uevent, and the
// kernel numbers those. While that number stays the same, so does the device that
// each name stands for.
type Sysfs struct {
	sockets *Sockets
	root    sysfs.Root
	// seqnum is the number of the last uevent before the list was made, or "" if
	// it is not known. Each device's name is then checked on its own.
	seqnum string
	// nodes and rdmaCM are read once for all devices, when first needed.
	nodes  func() (*hostNodes, error)
	rdmaCM func() (*sysfs.Node, error)

	// Exclusive is true in exclusive mode.
	Exclusive bool
	// errWrongSysfs is the error for a device that root does not show. In exclusive mode
	// that proves that root is another network namespace's sysfs. In shared mode it is nil.
	errWrongSysfs error
	// unverified is true if root may be another namespace's, because this one's could not be mounted.
	unverified bool
	// netdevsRoot is the sysfs that shows this namespace's network interfaces. It is
	// nil if root is to be used for those too.
	netdevsRoot *sysfs.Root
}

// A SysfsEntry is where sysfs has a device.
type SysfsEntry struct {
	Dir  *sysfs.Device // nil if this sysfs does not show the device
	name string        // if Dir is nil, the device name that was looked for
	// nodeDirs can lack some if nodesErr is set. The rest of the entry is still valid.
	nodeDirs []sysfs.NodeDir
	nodesErr error
	renamed  bool // the device was renamed after it was listed
}

// openTries limits the attempts to open a directory between two uevents.
const openTries = 32

// ErrTooManyUevents is Open's error when a uevent came during each attempt.
var ErrTooManyUevents = errors.New("devices change too fast to tell which sysfs directory is this one's")

// Open finds a device's directory, which the caller must close, and if asked the
// directories of its nodes.
func (s *Sysfs) Open(step func() error, d rdmanl.Device, withNodes bool) (SysfsEntry, error) {
	e, err := s.openByName(step, d, withNodes)
	if e.Dir != nil && s.Exclusive && s.unverified {
		if own, err := s.isOwnDir(d, e.Dir); !own {
			e.Dir.Close()
			return SysfsEntry{}, cmp.Or(err, s.errWrongSysfs)
		}
	}
	if e.Dir == nil && err == nil && sysfs.CanShow(e.name) {
		err = s.errWrongSysfs
	}
	return e, err
}

// IPoIB returns a port's IPoIB interface, or nil. dir is the device's directory in s.root.
func (s *Sysfs) IPoIB(step func() error, d rdmanl.Device, dir *sysfs.Device, port uint32) (*sysfs.Netdev, error) {
	if s.netdevsRoot == nil {
		found, err := dir.IPoIB(port)
		if found != nil && s.unverified && !s.Exclusive && !s.sockets.IsInitial() {
			if link, err := s.sockets.Netdevs().Lookup(found.Name); err == nil && !hasIndex(link, found.Index) {
				return nil, errs.New(errs.ErrHidden, "this sysfs shows the IPoIB interfaces of another network namespace; mount one in this namespace")
			}
		}
		return found, err
	}
	own := Sysfs{sockets: s.sockets, root: *s.netdevsRoot, seqnum: s.seqnum}
	e, err := own.Open(step, d, false)
	if e.Dir == nil {
		return nil, err
	}
	defer e.Dir.Close()
	return e.Dir.IPoIB(port)
}

// Root returns the sysfs that shows the devices.
func (s *Sysfs) Root() sysfs.Root { return s.root }

// FunctionNetdev returns the name of a PCI function's own interface in the namespace, or "". It
// passes over representors and IPoIB partitions.
func (s *Sysfs) FunctionNetdev(step func() error, address string) (string, error) {
	shown, listErr := cmp.Or(s.netdevsRoot, &s.root).FunctionNetdevs(address)
	for _, n := range shown {
		link, err := s.sockets.Netdevs().Lookup(n.Name)
		if err = cmp.Or(err, step()); err != nil {
			return "", err
		}
		// The index differs if this is another namespace's sysfs.
		if hasIndex(link, n.Index) && !link.Secondary {
			return n.Name, nil
		}
	}
	return "", listErr
}

func (s *Sysfs) openByName(step func() error, d rdmanl.Device, withNodes bool) (e SysfsEntry, err error) {
	if withNodes {
		var all *hostNodes
		all, e.nodesErr = s.nodes()
		e.nodeDirs = all.dirs[d.Name]
	}
	if e.Dir, err = s.root.OpenDevice(d.Name, d.NodeGUID); e.Dir != nil && s.seqnum != "" {
		var seqnum string
		if seqnum, err = s.root.UeventSeqnum(); seqnum == s.seqnum {
			return e, nil
		}
	}
	// Either there was a uevent, perhaps only a netdev's, or a rename has moved the directory
	// and not yet raised its uevent.
	for try := 0; ; try++ {
		e.Dir.Close()
		if try == openTries {
			err = cmp.Or(err, ErrTooManyUevents)
		}
		if err = cmp.Or(err, step()); err != nil {
			return SysfsEntry{}, err
		}
		var sure bool
		if sure, err = s.reopen(&e, d, withNodes); sure {
			return e, nil
		}
	}
}

// reopen fills in e under the name that the device has now. It reports whether no
// rename can have happened meanwhile. It reads as little as it can, to leave
// little time for an unrelated uevent.
func (s *Sysfs) reopen(e *SysfsEntry, d rdmanl.Device, withNodes bool) (sure bool, err error) {
	e.Dir = nil
	seqnumBefore, err := s.root.UeventSeqnum()
	if err != nil {
		return false, err
	}
	before, err := s.sockets.Conn.Device(rdmanl.DeviceReq{DevIndex: d.Index})
	if err != nil {
		return false, err
	}
	e.name = before.Name
	if e.Dir, err = s.root.OpenDevice(before.Name, before.NodeGUID); err != nil {
		return false, err
	}
	// A rename during a search for nodes leaves some under each name. So once there is a sign of
	// one, only a search between two uevents counts.
	e.renamed = e.renamed || withNodes && (before.Name != d.Name || len(e.nodeDirs) > 0 && !allBelongTo(e.nodeDirs, before.Name))
	if withNodes && e.Dir != nil && (e.renamed || len(e.nodeDirs) == 0) {
		var all map[string][]sysfs.NodeDir
		all, e.nodesErr = s.root.NodeDirs()
		e.nodeDirs = all[before.Name]
	}
	// This request waits for devices_rwsem, and so for an ib_device_rename that is
	// under way. If sysfs does not show the number, only the names are compared.
	after, err := s.sockets.Conn.Device(rdmanl.DeviceReq{DevIndex: d.Index})
	if err != nil {
		return false, err
	}
	seqnumAfter, err := s.root.UeventSeqnum()
	return err == nil && after.Name == before.Name && seqnumAfter == seqnumBefore, err
}

// allBelongTo reports whether there are nodes, and each is known to be the device's.
func allBelongTo(dirs []sysfs.NodeDir, device string) bool {
	for _, dir := range dirs {
		if name, err := dir.DeviceName(); err != nil || name != device {
			return false
		}
	}
	return len(dirs) > 0
}
