package inventory

import (
	"cmp"
	"strings"

	"github.com/rdmanl/rdmanl/inventory/internal/sysfs"
)

// A Node is a character device through which programs use an RDMA device. A
// container needs the path, and its device cgroup the numbers.
type Node struct {
	Kind NodeKind `json:"kind"`
	// Path is where devtmpfs puts the node, such as /dev/infiniband/uverbs0.
	// The caller's own /dev may not have it.
	Path  string `json:"path"`
	Major uint32 `json:"major"`
	Minor uint32 `json:"minor"`
	// Port is the port that a umad or issm node serves, and otherwise zero.
	Port uint32 `json:"port,omitzero"`
}

// A NodeKind says what a [Node] is for.
type NodeKind string

// The kinds of node. Each exists only while its module is loaded.
const (
	NodeUverbs NodeKind = "uverbs"  // verbs; from ib_uverbs
	NodeUMAD   NodeKind = "umad"    // management datagrams; from ib_umad, and not for iWARP
	NodeISSM   NodeKind = "issm"    // marks a subnet manager's port; from ib_umad
	NodeRDMACM NodeKind = "rdma_cm" // the connection manager; from rdma_ucm
)

// readNodes describes a device's own nodes, and then the one that all devices
// share. With an error it returns those that it could read.
//
// Nodes come from sysfs because asking netlink for one makes the kernel load its
// module.
func (s *sysfsJoin) readNodes(e sysfsEntry) ([]Node, error) {
	var nodes []Node
	firstErr := e.nodesErr
	add := func(n *sysfs.Node, err error) {
		if firstErr = cmp.Or(firstErr, err); n != nil {
			kind := NodeKind(strings.TrimRight(n.Name, "0123456789"))
			nodes = append(nodes, Node{Kind: kind, Path: "/dev/infiniband/" + n.Name, Major: n.Major, Minor: n.Minor, Port: n.Port})
		}
	}
	for _, dir := range e.nodeDirs {
		add(dir.Read())
	}
	add(s.rdmaCM())
	return nodes, firstErr
}
