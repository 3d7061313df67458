package inventory

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory/internal/sysfs"
)

// A sysfsJoin joins one list of devices with their sysfs directories.
//
// Netlink knows a device by index and sysfs by name alone, and names can
// change hands at any time, even there and back. But each rename raises a
// uevent, and the kernel counts those: names that were read while that count
// stood still all speak of the same devices.
type sysfsJoin struct {
	kernel kernel
	root   string
	// epoch is the count of uevents from before the devices were listed.
	epoch string
	// nodes is nil if they are not wanted.
	nodes func() nodeIndex
}

// sysfs returns nil if sysfs is missing or not wanted. Call it before list.
func (h *Host) sysfs(omit Part) *sysfsJoin {
	if omit&PartSysfs != 0 {
		return nil
	}
	class := sysfs.Anywhere.Open(h.config.SysRoot + "/class/infiniband")
	if class == nil {
		return nil
	}
	class.Close()
	s := &sysfsJoin{kernel: h.kernel, root: h.config.SysRoot}
	s.epoch = s.uevents()
	if omit&PartNodes == 0 {
		s.nodes = sync.OnceValue(s.indexNodes)
	}
	return s
}

func (s *sysfsJoin) uevents() string { return sysfs.Anywhere.Text(s.root + "/kernel/uevent_seqnum") }

// openTries bounds the attempts to find a moment without uevents.
const openTries = 32

var errRestless = errors.New("devices change too fast to tell which sysfs directory is this one's")

// open returns a device's directory, or nil if this sysfs does not show the
// device, and the paths of its nodes.
func (s *sysfsJoin) open(step stepFunc, d rdmanl.Device) (*sysfs.Dir, []string, error) {
	var nodes []string
	if s.nodes != nil {
		nodes = s.nodes().byDevice[d.Name]
	}
	home := s.openNamed(d.Name, d.NodeGUID)
	if home != nil && s.epoch != "" && s.uevents() == s.epoch {
		return home, nodes, nil
	}

	// Something has changed, if only a netdev, or a rename is under way and not
	// yet counted: look again, in as short a time as possible.
	for range openTries {
		if home != nil {
			home.Close()
		}
		if err := step(); err != nil {
			return nil, nil, err
		}
		epoch := s.uevents()
		before, err := s.kernel.Device(rdmanl.DeviceReq{DevIndex: d.Index})
		if err != nil {
			return nil, nil, err
		}
		home = s.openNamed(before.Name, d.NodeGUID)
		stale := slices.ContainsFunc(nodes, func(path string) bool { return sysfs.NodeOwner(path) != before.Name })
		if home != nil && s.nodes != nil && (stale || len(nodes) == 0) {
			nodes = s.indexNodes().byDevice[before.Name]
		}
		// This request waits for a rename that is under way. The name is all
		// there is to go by in a sysfs that is mounted without the count.
		after, err := s.kernel.Device(rdmanl.DeviceReq{DevIndex: d.Index})
		if err == nil && after.Name == before.Name && s.uevents() == epoch {
			return home, nodes, nil
		}
	}
	if home != nil {
		home.Close()
	}
	return nil, nil, errRestless
}

// openNamed checks the GUID because the sysfs of another namespace can have
// another device of the same name.
func (s *sysfsJoin) openNamed(name string, guid uint64) *sysfs.Dir {
	if strings.Contains(name, "/") || name == "." || name == ".." {
		return nil // a rename allows these, but no path leads there
	}
	home := sysfs.Anywhere.Open(s.root + "/class/infiniband/" + name)
	if home == nil {
		return nil
	}
	shown, err := strconv.ParseUint(strings.ReplaceAll(home.Text("node_guid"), ":", ""), 16, 64)
	if err == nil && shown != guid {
		home.Close()
		return nil
	}
	return home
}

// readLink adds a port's link layer, rate and IPoIB interface.
func readLink(home *sysfs.Dir, port *Port) {
	path := sysfs.PortPath(port.Number)
	switch home.Text(path + "link_layer") {
	case "InfiniBand":
		port.LinkLayer = LinkLayerInfiniBand
	case "Ethernet":
		port.LinkLayer = LinkLayerEthernet
	}
	if port.State > rdmanl.PortStateDown {
		port.Rate = sysfs.ParseRate(home.Text(path + "rate"))
	}
	if port.LinkLayer == LinkLayerInfiniBand && port.Netdev == "" {
		port.Netdev, port.NetdevIndex = sysfs.FindIPoIB(home, port.Number)
	}
}

// withoutNodes returns a view of s, which may be nil, that ignores device nodes.
func (s *sysfsJoin) withoutNodes() *sysfsJoin {
	if s == nil {
		return nil
	}
	view := *s
	view.nodes = nil
	return &view
}
