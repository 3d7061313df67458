package inventory

import "github.com/rdmanl/rdmanl/internal/sysfs"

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
	// Missing is true if the caller's /dev does not have this node at Path.
	Missing bool `json:"missing,omitzero"`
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

func (r *deviceReader) readNodes() error {
	if _, err := r.dir(); err != nil {
		return err
	}
	nodes, err := r.listed.Sysfs.Nodes(r.listed.Device, r.sysfs)
	for _, n := range nodes {
		r.device.Nodes = append(r.device.Nodes, Node{NodeKind(sysfs.NodeKind(n.Name)), "/dev/infiniband/" + n.Name, n.Major, n.Minor, n.Port, false})
	}
	return err
}
