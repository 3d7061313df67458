package files

import (
	"fmt"
	"path"
	"strconv"

	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

// SysRoot returns the directory that stands for a namespace's /sys.
func (t *Tree) SysRoot(ns *machine.NetNS) string {
	if ns.ID == 0 {
		return t.root + "/sys"
	}
	return t.netNSDir(ns) + "/sys"
}

func (t *Tree) seqnumFile(m *machine.Machine) string {
	return t.SysRoot(m.Initial()) + "/kernel/uevent_seqnum"
}

// commonDirs are the same in every namespace's sysfs.
var commonDirs = []string{"/kernel", "/bus", "/devices/system", "/class/infiniband_verbs", "/class/infiniband_mad", "/class/misc"}

func (t *Tree) addHostSysfs(l listing, m *machine.Machine) {
	host := t.SysRoot(m.Initial())
	l.file(t.seqnumFile(m), strconv.FormatUint(m.Uevents, 10))
	for _, dir := range commonDirs {
		l.dir(host + dir)
	}
	if m.RDMACM != nil {
		l.addNode(host+"/class/misc", *m.RDMACM)
	}
	if t.singleNUMANode {
		l.file(host+"/devices/system/node/online", "0")
	}
}

func (t *Tree) addNetNSSysfs(l listing, m *machine.Machine, ns *machine.NetNS) {
	host, root := t.SysRoot(m.Initial()), t.SysRoot(ns)
	l.dir(root + "/class/infiniband")
	if root != host {
		for _, dir := range commonDirs {
			l.link(root+dir, host+dir)
		}
	}
}

// addView adds a device to a namespace's sysfs. The view from its own namespace also has its nodes.
func (t *Tree) addView(l listing, m *machine.Machine, v machine.View) {
	d, ns := v.Device, v.NetNS
	below := t.SysRoot(ns)
	if ns == d.NetNS {
		// A device's own directory keeps its path through renames and moves, as an open
		// directory of the real sysfs stays with its device.
		below = t.SysRoot(m.Initial())
		l.addNodes(below, d)
	}
	if ns.Hidden {
		return
	}
	dir := l.addDevice(fmt.Sprint(below, "/devices/rdma", d.Info.Index), m, d, ns)
	if machine.IsFileName(d.Info.Name) {
		l.link(t.SysRoot(ns)+"/class/infiniband/"+d.Info.Name, dir)
	}
}

func (l listing) addNodes(root string, d *machine.Device) {
	for _, node := range d.Info.Nodes {
		if node.Kind == inventory.NodeUverbs {
			l.file(l.addNode(root+"/class/infiniband_verbs", node)+"/ibdev", d.Info.Name)
			continue
		}
		dir := l.addNode(root+"/class/infiniband_mad", node)
		l.file(dir+"/ibdev", d.Info.Name)
		l.file(dir+"/port", fmt.Sprint(node.Port))
	}
}

func (l listing) addNode(class string, node inventory.Node) (dir string) {
	dir = class + "/" + path.Base(node.Path)
	l.file(dir+"/dev", fmt.Sprint(node.Major, ":", node.Minor))
	return dir
}

// addDevice adds a device as ns sees it, and returns its directory. Each device has its
// own copy of its PCI function's directory, even if several devices share the function.
func (l listing) addDevice(parent string, m *machine.Machine, d *machine.Device, ns *machine.NetNS) (dir string) {
	if d.Info.PCI != nil {
		parent += "/" + d.Info.PCI.Address
		l.addPCI(parent, *d.Info.PCI)
		if enabled, total := m.VFs(d); enabled+total > 0 {
			l.file(parent+"/sriov_numvfs", strconv.Itoa(enabled))
			l.file(parent+"/sriov_totalvfs", strconv.Itoa(total))
		}
	}
	if d.Info.SubFunction != "" {
		parent += "/" + d.Info.SubFunction
	}
	dir = parent + "/infiniband/device"
	if d.Info.PCI != nil || d.Info.SubFunction != "" {
		l.link(dir+"/device", "../../../"+path.Base(parent))
	}
	l.file(dir+"/node_guid", d.Info.NodeGUID.String())
	l.file(dir+"/sys_image_guid", d.Info.SysImageGUID.String())
	l.file(dir+"/fw_ver", d.Info.Firmware)
	l.file(dir+"/node_desc", d.Info.NodeDescription)
	l.optional(dir+"/board_id", d.Info.BoardID)
	l.optional(dir+"/hca_type", d.Info.AdapterType)
	for _, p := range d.Ports {
		portDir := fmt.Sprint(dir, "/ports/", p.Info.Number)
		l.addPort(portDir, p)
		l.addPKeys(portDir, d.PKeys(p))
		if p.Info.Represents != "" {
			l.link(fmt.Sprint(parent, "/virtfn", p.Info.Number), "../"+p.Info.Represents)
		}
		if ns == d.NetNS { // setup_port gives no counters to another namespace's copy.
			l.addPortCounters(portDir, p, len(d.Info.Counters) > 0)
		}
		if p.Netdev != nil && p.Netdev.NetNS == ns && d.IsIPoIB(p) {
			l.addIPoIB(parent+"/net/"+p.Netdev.Name, p)
		}
	}
	if ns == d.NetNS && len(d.Info.Counters) > 0 {
		l.addHardwareCounters(dir, d.Info.Counters)
	}
	return dir
}

// giga writes a number in units of 10⁹.
func giga(n uint64) string { return strconv.FormatFloat(float64(n)/1e9, 'f', -1, 64) }
