package sysfs

import (
	"cmp"
	"path"
	"strconv"
	"strings"
	"syscall"
)

// A NodeDir is the sysfs directory of a character device, such as
// /sys/class/infiniband_verbs/uverbs0.
//
// Its files give ENODEV while it is being removed: see ibdev_show and
// kernfs_fop_open. That counts as absence.
type NodeDir struct {
	root Root
	path string
}

// A Node describes a character device.
type Node struct {
	Name         string // such as "uverbs0"
	Major, Minor uint32 // from the file dev
	Port         uint32 // from the file port, which only umad and issm have
}

// NodeKind returns the name of a node without its number.
func NodeKind(name string) string { return strings.TrimRight(name, "0123456789") }

// Uverbs is the kind of node through which programs use verbs.
const Uverbs = "uverbs"

const verbsClass, madClass = "class/infiniband_verbs", "class/infiniband_mad"

// NodeDirs returns the directories of the uverbs, umad and issm nodes, by the
// name of their device. With an error it returns those that it could read.
//
// The error of a node whose device cannot be read applies to every device, since
// any of them may lack that node.
func (r Root) NodeDirs() (map[string][]NodeDir, error) {
	byDevice := make(map[string][]NodeDir)
	var firstErr error
	for _, class := range []string{verbsClass, madClass} {
		names, err := inRoot(r, class, (*dir).list)
		firstErr = cmp.Or(firstErr, err)
		for _, name := range names {
			node := NodeDir{r, class + "/" + name}
			device, err := node.DeviceName()
			if firstErr = cmp.Or(firstErr, err); device != "" {
				byDevice[device] = append(byDevice[device], node)
			}
		}
	}
	return byDevice, firstErr
}

// RDMACM returns where the connection manager's node is, if it exists.
func (r Root) RDMACM() NodeDir { return NodeDir{r, "class/misc/rdma_cm"} }

// Name returns the node's name, such as "uverbs0".
func (n NodeDir) Name() string { return path.Base(n.path) }

// DeviceName returns the name that the node's device has now, or "".
func (n NodeDir) DeviceName() (string, error) { return n.root.text(n.path+"/ibdev", syscall.ENODEV) }

// Function returns the PCI address and the sub-function of the node's device. Each can be "".
func (n NodeDir) Function() (address, subFunction string, _ error) {
	d, err := inRoot(n.root, n.path, (*dir).open)
	if d == nil {
		return "", "", err
	}
	defer d.close()
	sibling := Device{d} // A node has the same parent as its device.
	address, _, addressErr := sibling.findFunction()
	subFunction, err = sibling.SubFunction()
	return address, subFunction, cmp.Or(addressErr, err)
}

// IsUverbs reports whether programs use verbs through the node.
func (n NodeDir) IsUverbs() bool { return NodeKind(n.Name()) == Uverbs }

// Read returns the node, or nil if it does not exist.
func (n NodeDir) Read() (*Node, error) { return inRoot(n.root, n.path, readNode) }

func readNode(d *dir, nodePath string) (*Node, error) {
	node := &Node{Name: path.Base(nodePath)}
	// Read port before dev. A node that goes away in between then lacks dev and
	// counts as absent, instead of being returned without its port.
	if strings.HasPrefix(node.Name, "umad") || strings.HasPrefix(node.Name, "issm") {
		port, _, err := d.number(nodePath+"/port", 32, syscall.ENODEV)
		if err != nil {
			return nil, err
		}
		node.Port = uint32(port)
	}
	text, err := d.text(nodePath+"/dev", syscall.ENODEV)
	if text == "" {
		return nil, err
	}
	majorText, minorText, _ := strings.Cut(text, ":")
	major, majorErr := strconv.ParseUint(majorText, 10, 32)
	minor, minorErr := strconv.ParseUint(minorText, 10, 32)
	if majorErr != nil || minorErr != nil {
		return nil, d.malformed(nodePath+"/dev", text)
	}
	node.Major, node.Minor = uint32(major), uint32(minor)
	return node, nil
}
