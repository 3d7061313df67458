package inventory

import "github.com/rdmanl/rdmanl/inventory/internal/sysfs"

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

// A nodeIndex says which nodes there are. It comes from sysfs because asking
// netlink for a node makes the kernel load its module.
type nodeIndex struct {
	byDevice map[string][]string // sysfs paths, by device name
	shared   []Node
}

func (s *sysfsJoin) indexNodes() nodeIndex {
	index := nodeIndex{byDevice: make(map[string][]string)}
	for _, class := range []string{"/class/infiniband_verbs/", "/class/infiniband_mad/"} {
		for _, name := range sysfs.Anywhere.List(s.root + class) {
			node := s.root + class + name
			if owner := sysfs.NodeOwner(node); owner != "" {
				index.byDevice[owner] = append(index.byDevice[owner], node)
			}
		}
	}
	if node, ok := readNode(s.root + "/class/misc/rdma_cm"); ok {
		index.shared = append(index.shared, node)
	}
	return index
}

func (s *sysfsJoin) describeNodes(paths []string) []Node {
	if s.nodes == nil {
		return nil
	}
	var nodes []Node
	for _, p := range paths {
		if node, ok := readNode(p); ok {
			nodes = append(nodes, node)
		}
	}
	return append(nodes, s.nodes().shared...)
}

func readNode(path string) (Node, bool) {
	n, ok := sysfs.ReadNode(path)
	return Node{NodeKind(n.Kind), n.Path, n.Major, n.Minor, n.Port}, ok
}
