package inventory

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/rdmanl/rdmanl"
)

// A sysfs joins one list of devices with their sysfs directories.
//
// Netlink knows a device by index and sysfs by name alone, and names can
// change hands at any time, even there and back. But each rename raises a
// uevent, and the kernel counts those: names that were read while that count
// stood still all speak of the same devices.
type sysfs struct {
	kernel kernel
	root   string
	// epoch is the count of uevents from before the devices were listed.
	epoch string
	// nodes is nil if they are not wanted.
	nodes func() nodeIndex
}

// sysfs returns nil if sysfs is missing or not wanted. Call it before list.
func (h *Host) sysfs(omit Part) *sysfs {
	if omit&PartSysfs != 0 {
		return nil
	}
	class := anywhere.open(h.config.SysRoot + "/class/infiniband")
	if class == nil {
		return nil
	}
	class.close()
	s := &sysfs{kernel: h.kernel, root: h.config.SysRoot}
	s.epoch = s.uevents()
	if omit&PartNodes == 0 {
		s.nodes = sync.OnceValue(s.indexNodes)
	}
	return s
}

func (s *sysfs) uevents() string { return anywhere.text(s.root + "/kernel/uevent_seqnum") }

// openTries bounds the attempts to find a moment without uevents.
const openTries = 32

var errRestless = errors.New("devices change too fast to tell which sysfs directory is this one's")

// open returns a device's directory, or nil if this sysfs does not show the
// device, and the paths of its nodes.
func (s *sysfs) open(v *visit, d rdmanl.Device) (*dir, []string, error) {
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
			home.close()
		}
		if err := v.step(); err != nil {
			return nil, nil, err
		}
		epoch := s.uevents()
		before, err := s.kernel.Device(rdmanl.DeviceReq{DevIndex: d.Index})
		if err != nil {
			return nil, nil, err
		}
		home = s.openNamed(before.Name, d.NodeGUID)
		stale := slices.ContainsFunc(nodes, func(path string) bool { return nodeOwner(path) != before.Name })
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
		home.close()
	}
	return nil, nil, errRestless
}

// openNamed checks the GUID because the sysfs of another namespace can have
// another device of the same name.
func (s *sysfs) openNamed(name string, guid uint64) *dir {
	if strings.Contains(name, "/") || name == "." || name == ".." {
		return nil // a rename allows these, but no path leads there
	}
	home := anywhere.open(s.root + "/class/infiniband/" + name)
	if home == nil {
		return nil
	}
	shown, err := strconv.ParseUint(strings.ReplaceAll(home.text("node_guid"), ":", ""), 16, 64)
	if err == nil && shown != guid {
		home.close()
		return nil
	}
	return home
}

// number returns a decimal attribute.
func (d *dir) number(path string) (uint64, bool) {
	n, err := strconv.ParseUint(d.text(path), 10, 64)
	return n, err == nil
}

// list returns the sorted names in a subdirectory.
func (d *dir) list(path string) []string {
	sub := d.open(path)
	if sub == nil {
		return nil
	}
	defer sub.close()
	names := sub.names()
	slices.Sort(names)
	return names
}

func portPath(port uint32) string { return "ports/" + strconv.FormatUint(uint64(port), 10) + "/" }

// readLink adds a port's link layer, rate and IPoIB interface.
func readLink(home *dir, port *Port) {
	path := portPath(port.Number)
	switch home.text(path + "link_layer") {
	case "InfiniBand":
		port.LinkLayer = LinkLayerInfiniBand
	case "Ethernet":
		port.LinkLayer = LinkLayerEthernet
	}
	if port.State > rdmanl.PortStateDown {
		port.Rate = parseRate(home.text(path + "rate"))
	}
	if port.LinkLayer == LinkLayerInfiniBand && port.Netdev == "" {
		port.Netdev, port.NetdevIndex = findIPoIB(home, port.Number)
	}
}

// parseRate turns "2.5 Gb/sec (1X SDR)" into bits per second.
func parseRate(text string) *uint64 {
	number, _, found := strings.Cut(text, " Gb/sec")
	gigabits, err := strconv.ParseFloat(number, 64)
	if plausible := gigabits >= 0.001 && gigabits < 1e9; !found || err != nil || !plausible {
		return nil
	}
	return pointerTo(uint64(math.Round(gigabits * 1e9)))
}

// findIPoIB looks among the netdevs of the same card, since netlink does not
// tie IPoIB interfaces to ports.
func findIPoIB(home *dir, port uint32) (name string, index uint32) {
	const arphrdInfiniBand = "32"
	for _, name := range home.list("device/net") {
		path := "device/net/" + name + "/"
		fromZero, ok := home.number(path + "dev_port")
		if !ok || fromZero+1 != uint64(port) || home.text(path+"type") != arphrdInfiniBand {
			continue
		}
		// The child interface of a partition links to its parent.
		index, ok := home.number(path + "ifindex")
		if parent, _ := home.number(path + "iflink"); ok && parent == index {
			return name, uint32(index)
		}
	}
	return "", 0
}

// readStandardCounters leaves out files that fail or hold text, such as
// "N/A (no PMA)": drivers answer so for what they do not count.
func readStandardCounters(v *visit, home *dir, port uint32) map[string]uint64 {
	files := home.open(portPath(port) + "counters")
	if files == nil {
		return nil
	}
	defer files.close()
	names := files.names()
	counters := make(map[string]uint64, len(names))
	for _, name := range names {
		if v.step() != nil {
			return nil
		}
		if value, ok := files.number(name); ok {
			counters[name] = value
		}
	}
	if len(counters) == 0 {
		return nil
	}
	return counters
}

// withoutNodes returns a view of s, which may be nil, that ignores device nodes.
func (s *sysfs) withoutNodes() *sysfs {
	if s == nil {
		return nil
	}
	view := *s
	view.nodes = nil
	return &view
}
