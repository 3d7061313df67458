package machine

import "github.com/rdmanl/rdmanl"

// A Listener is told of the events of one namespace. Its functions are called with
// the Machine locked, and must not block.
type Listener struct {
	NetNS  *NetNS
	Event  func(rdmanl.Event)
	Closed func()
}

// Subscribe starts to tell l of events.
func (m *Machine) Subscribe(l *Listener) { m.listeners[l] = true }

// Unsubscribe undoes Subscribe.
func (m *Machine) Unsubscribe(l *Listener) { delete(m.listeners, l) }

// announce follows rdma_nl_notify_event, which tells only the device's own namespace.
func (m *Machine) announce(d *Device, e rdmanl.Event) {
	e.DevIndex, e.DevName = d.Info.Index, d.Info.Name
	for l := range m.listeners {
		if l.NetNS == d.NetNS {
			l.Event(e)
		}
	}
}
