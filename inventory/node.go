package inventory

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/sysfs"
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
func (s *sysfsJoin) readNodes(device rdmanl.Device, e sysfsEntry) ([]Node, error) {
	var nodes []Node
	firstErr := e.nodesErr
	add := func(n *sysfs.Node, err error) {
		if firstErr = cmp.Or(firstErr, err); n != nil {
			nodes = append(nodes, Node{Kind: kindOfNode(n.Name), Path: "/dev/infiniband/" + n.Name, Major: n.Major, Minor: n.Minor, Port: n.Port})
		}
	}
	for _, dir := range e.nodeDirs {
		n, err := dir.Read()
		if n != nil && s.exclusive {
			n, err = s.ifNodeOf(device, n)
		}
		add(n, err)
	}
	add(s.rdmaCM())
	return nodes, firstErr
}

// ifNodeOf returns n if it is the device's node, and otherwise nil. sysfs shows the nodes
// of all namespaces, and ties each to its device only by a name, which devices in two
// namespaces can share. So this asks netlink. That loads no module, because the node
// would not exist unless its module were loaded.
func (s *sysfsJoin) ifNodeOf(device rdmanl.Device, n *sysfs.Node) (*sysfs.Node, error) {
	if device.Ports == 0 && kindOfNode(n.Name) != NodeUverbs && n.Port == 0 {
		return n, nil // Chardev cannot ask about a switch's port 0.
	}
	// ib_issm_get_nl_info always fails. But a port's issm node has the number of its umad node.
	name := strings.Replace(n.Name, string(NodeISSM), string(NodeUMAD), 1)
	own, err := s.kernel.Chardev(rdmanl.ChardevReq{DevIndex: &device.Index, PortIndex: n.Port, ChardevType: string(kindOfNode(name))})
	switch {
	case err == nil && own.Name == name:
		return n, nil
	case errors.Is(err, errors.ErrUnsupported), errors.Is(err, os.ErrNotExist), errors.Is(err, os.ErrInvalid):
		return nil, nil // The device has no such node, or no such port.
	}
	return nil, err
}

func kindOfNode(name string) NodeKind { return NodeKind(strings.TrimRight(name, "0123456789")) }
