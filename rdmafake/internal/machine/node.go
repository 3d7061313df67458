package machine

import (
	"fmt"

	"github.com/rdmanl/rdmanl/inventory"
)

const nodeDir = "/dev/infiniband/"

// NewNode returns the nth node of a kind, with the numbers that the kernel gives it.
func NewNode(kind inventory.NodeKind, n int) inventory.Node {
	node := inventory.Node{Kind: kind, Path: fmt.Sprint(nodeDir, kind, n), Major: 231, Minor: uint32(n)}
	// Each kind has a fixed range of minors under major 231. Further nodes get a major
	// that is chosen at run time.
	switch {
	case kind == inventory.NodeRDMACM:
		node.Path, node.Major, node.Minor = nodeDir+"rdma_cm", 10, 260
	case kind == inventory.NodeUverbs && n < 32:
		node.Minor += 192
	case kind == inventory.NodeUverbs:
		node.Major, node.Minor = 511, node.Minor-32
	case kind == inventory.NodeISSM && n < 64:
		node.Minor += 64
	case kind == inventory.NodeISSM:
		node.Major, node.Minor = 510, node.Minor+896
	case n >= 64:
		node.Major, node.Minor = 510, node.Minor-64
	}
	return node
}

// hasNode reports whether a device has a node at path.
func (m *Machine) hasNode(path string) bool {
	_, ok := m.nodes[path]
	return ok
}

func (m *Machine) freeUverbs() inventory.Node {
	for n := 0; ; n++ {
		if node := NewNode(inventory.NodeUverbs, n); !m.hasNode(node.Path) {
			return node
		}
	}
}

// IsMissing reports whether a node was described as missing from /dev.
func (m *Machine) IsMissing(path string) bool {
	return m.nodes[path].Missing || m.RDMACM != nil && m.RDMACM.Path == path && m.RDMACM.Missing
}
