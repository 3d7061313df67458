package machine

import (
	"path"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

// A Listener is told of the events of one namespace. Its functions are called with
// the Machine locked, and must not block.
type Listener struct {
	NetNS  *NetNS
	Closed func()

	// Any of these can be nil. Link is told of the netdevs of every namespace.
	Event  func(rdmanl.Event)
	Uevent func(Uevent)
	Link   func(*Netdev)
}

// A Uevent says that an entry of sysfs was added, removed or renamed.
type Uevent struct{ Action, Subsystem, Name string }

// Subscribe starts to tell l of events.
func (m *Machine) Subscribe(l *Listener) { m.listeners[l] = true }

// Unsubscribe undoes Subscribe.
func (m *Machine) Unsubscribe(l *Listener) { delete(m.listeners, l) }

// announce follows rdma_nl_notify_event, which tells only the device's own namespace.
func (m *Machine) announce(d *Device, e rdmanl.Event) {
	e.DevIndex, e.DevName = d.Info.Index, d.Info.Name
	for l := range m.listeners {
		if l.Event != nil && l.NetNS == d.NetNS {
			l.Event(e)
		}
	}
}

// raiseUevent sends a uevent about d to the namespaces that see it, and one about its uverbs
// node to all namespaces. The action "move" is a rename, which leaves the node as it is.
func (m *Machine) raiseUevent(d *Device, action string) {
	m.Uevents++
	d.touch()
	for l := range m.listeners {
		if l.Uevent == nil {
			continue
		}
		if m.sees(l.NetNS, d) {
			l.Uevent(Uevent{action, "infiniband", d.Info.Name})
		}
		for _, node := range d.Info.Nodes {
			if node.Kind == inventory.NodeUverbs && action != "move" {
				l.Uevent(Uevent{action, "infiniband_verbs", path.Base(node.Path)})
			}
		}
	}
}

// announceLink follows rtmsg_ifinfo, but tells the listeners of every namespace. Each chooses
// the namespaces that it hears.
func (m *Machine) announceLink(n *Netdev) {
	for l := range m.listeners {
		if l.Link != nil {
			l.Link(n)
		}
	}
}
