package locate

import (
	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// In exclusive mode, another namespace can have a device with the same name and
// the same GUID, which for a VF is often zero. This file tells the two apart when the sysfs
// may be that namespace's.

// isOwnDir reports whether dir, which has the device's name and GUID, is shown to be the device's.
func (s *Sysfs) isOwnDir(d rdmanl.Device, dir *sysfs.Device) (bool, error) {
	// Every sysfs shows the uverbs nodes of all namespaces.
	all, nodesErr := s.nodes()
	namesakes := onlyUverbs(all.dirs[d.Name])
	if len(namesakes) == 1 && nodesErr == nil || len(namesakes) == 0 && s.sockets.IsInitial() {
		return true, nil
	}
	parent, err := dir.Parent()
	if err != nil {
		return false, err
	}
	if parent == "" || len(namesakes) == 0 {
		// Without nodes no namesake is known to exist, so it is enough that no interface is another's.
		same, other, err := s.compareNetdevs()
		return err == nil && !other && (same || len(namesakes) == 0), err
	}
	// ib_uverbs is loaded, so asking for the node loads no module.
	node, err := s.sockets.Conn.Chardev(rdmanl.ChardevReq{DevIndex: &d.Index, ChardevType: sysfs.Uverbs})
	if err != nil {
		return false, err
	}
	return dir.HasSibling(node.Name)
}

// compareNetdevs reports whether s.root shows an interface that is the namespace's, and whether
// it shows one that is not.
func (s *Sysfs) compareNetdevs() (same, other bool, _ error) {
	shown, err := s.root.Interfaces()
	for _, want := range shown {
		link, lookupErr := s.sockets.Netdevs().Lookup(want.Name)
		switch {
		case platform.IsForbidden(lookupErr):
			return false, false, err
		case lookupErr != nil:
			return false, false, lookupErr
		case !hasIndex(link, want.Index) || link.HardwareAddr.String() != want.Address:
			return same, true, err
		}
		same = true
	}
	return same, false, err
}

// hasIndex is false for a nil link.
func hasIndex(link *netdev.Link, index uint32) bool {
	if link == nil {
		return false
	}
	own, _ := link.Index()
	return own == index
}
