package inventory

import (
	"cmp"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// A Node is a character device through which programs use an RDMA device. A
// container needs the path, and its device cgroup the numbers.
type Node struct {
	Kind NodeKind `json:"kind"`
	// Path is where devtmpfs puts the node, such as /dev/infiniband/uverbs0.
	Path  string `json:"path"`
	Major uint32 `json:"major"`
	Minor uint32 `json:"minor"`
	// Port is the port that a umad or issm node serves, and otherwise zero.
	Port uint32 `json:"port,omitzero"`
	// Missing is true if the caller's /dev lacks a character device with these numbers at Path,
	// as in a container that was not given the device. It is false if that could not be read.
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
	var devErr error
	for _, n := range nodes {
		node := Node{Kind: NodeKind(sysfs.NodeKind(n.Name)), Path: "/dev/infiniband/" + n.Name, Major: n.Major, Minor: n.Minor, Port: n.Port}
		if present, err := r.host.locator.System.HasNode(node.Path, n.Major, n.Minor); err != nil {
			devErr = errs.New(errs.ErrHidden, "cannot tell whether /dev has the nodes (%v); allow searching /dev/infiniband", err)
		} else {
			node.Missing = !present
		}
		r.device.Nodes = append(r.device.Nodes, node)
	}
	return cmp.Or(err, devErr)
}
