package locate

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// Nodes returns a device's own nodes, and then the one that all devices share. With an
// error it returns those that it could read. e must have been opened with its nodes.
//
// Nodes come from sysfs because asking netlink for one makes the kernel load its
// module.
func (s *Sysfs) Nodes(device rdmanl.Device, e SysfsEntry) (nodes []sysfs.Node, _ error) {
	firstErr := e.nodesErr
	add := func(n *sysfs.Node, err error) {
		if firstErr = cmp.Or(firstErr, err); n != nil {
			nodes = append(nodes, *n)
		}
	}
	for _, dir := range e.nodeDirs {
		n, err := dir.Read()
		if n != nil && s.Exclusive {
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
func (s *Sysfs) ifNodeOf(device rdmanl.Device, n *sysfs.Node) (*sysfs.Node, error) {
	if device.Ports == 0 && sysfs.NodeKind(n.Name) != sysfs.Uverbs && n.Port == 0 {
		return n, nil // Chardev cannot ask about a switch's port 0.
	}
	// ib_issm_get_nl_info always fails. But a port's issm node has the number of its umad node.
	name := strings.Replace(n.Name, "issm", "umad", 1)
	own, err := s.sockets.Conn.Chardev(rdmanl.ChardevReq{DevIndex: &device.Index, PortIndex: n.Port, ChardevType: sysfs.NodeKind(name)})
	switch {
	case err == nil && own.Name == name:
		return n, nil
	case errors.Is(err, errors.ErrUnsupported), errors.Is(err, os.ErrNotExist), errors.Is(err, os.ErrInvalid):
		return nil, nil // The device has no such node, or no such port.
	}
	return nil, err
}
