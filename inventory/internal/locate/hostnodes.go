package locate

import (
	"maps"
	"slices"
	"sync"

	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// A hostNodes holds the device nodes of all namespaces, which every sysfs shows. The kernel removes
// a device's nodes when it leaves a namespace, and makes new ones in the next. So while the nodes
// stay the same, no device that has one has come, gone, moved or been renamed.
type hostNodes struct {
	inodes string
	dirs   map[string][]sysfs.NodeDir // by the name of their device
	// functions is nil if the function of some node could not be read.
	functions func() []nodeFunction
}

// A nodeFunction is the PCI function and the sub-function that a device is on.
type nodeFunction struct{ device, address, subFunction string }

// A nodesReading says that the nodes were read after the uevent with that number.
type nodesReading struct {
	seqnum string
	nodes  *hostNodes
}

// readNodes reads the nodes, unless there has been no uevent since it last did. It returns the same
// pointer for as long as they are known to be the same. With an error it returns those that it could read.
func (l *Locator) readNodes(root sysfs.Root, seqnum string) (*hostNodes, error) {
	last := l.nodes.Load()
	if last != nil && seqnum != "" && seqnum == last.seqnum {
		return last.nodes, nil
	}
	nodes := new(hostNodes)
	if root == l.AnySysfs() { // Any other can be closed after the call.
		nodes.inodes = root.NodeInodes()
	}
	nodes.functions = sync.OnceValue(nodes.readFunctions)
	var err error
	if nodes.dirs, err = root.NodeDirs(); err != nil || nodes.inodes == "" {
		nodes.inodes = ""
		return nodes, err
	}
	if last != nil && last.nodes.inodes == nodes.inodes && maps.EqualFunc(last.nodes.dirs, nodes.dirs, slices.Equal) {
		nodes = last.nodes
	}
	l.nodes.Store(&nodesReading{seqnum, nodes})
	return nodes, nil
}

func (n *hostNodes) readFunctions() (all []nodeFunction) {
	for device, dirs := range n.dirs {
		for _, dir := range dirs {
			address, subFunction, err := dir.Function()
			if err != nil {
				return nil
			}
			all = append(all, nodeFunction{device, address, subFunction})
		}
	}
	return all
}

// standFor reports whether the nodes show each of the devices, and would show a new one. Every
// driver's devices have a uverbs node, except the SMI sub-devices of an InfiniBand card, which have
// only those of ib_umad.
func (n *hostNodes) standFor(devices []Device) bool {
	return n != nil && n.inodes != "" && !slices.ContainsFunc(devices, func(d Device) bool {
		return !slices.ContainsFunc(n.dirs[d.Name], func(dir sysfs.NodeDir) bool { return d.Protocol != "ib" || !dir.IsUverbs() })
	})
}
