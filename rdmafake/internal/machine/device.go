package machine

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"syscall"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

// A Device is an RDMA device.
type Device struct {
	// Info describes the device. Its NetNS, Ports, Unread and Err are nil, and its Nodes lack
	// rdma_cm. For the kinds in listedKinds, Used in its Resources is only the number at the
	// start: [Device.Count] gives the current one.
	Info    inventory.Device
	NetNS   *NetNS
	Ports   []*Port
	Objects map[Kind][]Run

	// Dim is true if dynamic interrupt moderation is on.
	Dim bool
	// NamedByUser is true for a device that NewLink made.
	NamedByUser bool

	machine  *Machine
	parent   *Device // nil if the parent is not on the Machine
	pfNetdev *Netdev // that a VF's description names
	holdings []*Holding
	nextID   map[Kind]uint32
	faults   map[faultKey]error
	// unread and err are what Recorded returns.
	unread []inventory.Unread
	err    error
}

// A Port is a port of a Device.
type Port struct {
	// Info describes the port. Its fields about the netdev are zero: see Netdev instead.
	Info   inventory.Port
	Netdev *Netdev
	// HasCounters is false if the driver has no hardware counters for the port.
	HasCounters bool
	// Optional names the optional counters. Those that are on are in Info.Counters.
	Optional []string
	// GIDs is nil until a test gives the port a table.
	GIDs []inventory.GID
}

// ErrRemoved is the error for the use of a device that was removed.
var ErrRemoved = errors.New("the device has been removed")

// Has reports whether d is still on the Machine.
func (m *Machine) Has(d *Device) bool { return m.Device(d.Info.Index) == d }

// Visible returns the devices that a namespace can see, in index order.
func (m *Machine) Visible(ns *NetNS) []*Device {
	return slices.DeleteFunc(slices.Clone(m.Devices), func(d *Device) bool { return !m.sees(ns, d) })
}

func (m *Machine) sees(ns *NetNS, d *Device) bool { return !m.Exclusive || d.NetNS == ns }

// ByIndex returns the device with that index if ns can see it, or else nil.
func (m *Machine) ByIndex(ns *NetNS, index uint32) *Device {
	if d := m.Device(index); d != nil && m.sees(ns, d) {
		return d
	}
	return nil
}

// Device returns the device with that index, or nil.
func (m *Machine) Device(index uint32) *Device {
	if i, found := m.position(index); found {
		return m.Devices[i]
	}
	return nil
}

func (m *Machine) position(index uint32) (int, bool) {
	return slices.BinarySearchFunc(m.Devices, index, func(d *Device, index uint32) int { return cmp.Compare(d.Info.Index, index) })
}

// ByName returns the device of that name which ns can see, or nil.
func (m *Machine) ByName(ns *NetNS, name string) *Device {
	if name == "" { // as is the Parent of most devices
		return nil
	}
	return find(m.Devices, func(d *Device) bool { return d.Info.Name == name && m.sees(ns, d) })
}

// find returns the first element that matches, or nil.
func find[T any](all []*T, matches func(*T) bool) *T {
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return all[i]
	}
	return nil
}

// Port returns the port with that number, or nil.
func (d *Device) Port(number uint32) *Port {
	if i := number - d.Ports[0].Info.Number; uint64(i) < uint64(len(d.Ports)) {
		return d.Ports[i]
	}
	return nil
}

// port is Port with an error for the author of a test.
func (d *Device) port(number uint32) (*Port, error) {
	if p := d.Port(number); p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("%q has no port %d", d.Info.Name, number)
}

// ParentName returns the name that the device's parent has now, or "".
func (d *Device) ParentName() string {
	if d.parent != nil {
		return d.parent.Info.Name
	}
	return d.Info.Parent
}

// Add gives a device the next index and registers it.
func (m *Machine) Add(info inventory.Device) (*Device, error) {
	if !m.hasIndexLeft() {
		return nil, errors.New("no index is left for another device")
	}
	info.Index = uint32(m.nextIndex)
	d, err := m.prepare("Device", info)
	if err != nil {
		return nil, err
	}
	m.numberNetdevs()
	m.register(d)
	return d, nil
}

func (m *Machine) hasIndexLeft() bool { return m.nextIndex <= math.MaxUint32 }

// register follows ib_device_notify_register.
func (m *Machine) register(d *Device) {
	i, _ := m.position(d.Info.Index)
	m.Devices = slices.Insert(m.Devices, i, d)
	m.nextIndex = max(m.nextIndex, uint64(d.Info.Index)+1)
	for _, n := range d.Info.Nodes {
		m.nodes[n.Path] = n
	}
	m.touchFunction(d)
	m.raiseUevent(d, "add")
	m.announce(d, rdmanl.Event{Type: rdmanl.EventRegister})
	for _, p := range d.Ports {
		if n := d.AttachedNetdev(p, d.NetNS); n != nil {
			m.announce(d, rdmanl.Event{Type: rdmanl.EventNetdevAttach, Port: p.Info.Number, NdevIndex: n.Index, NdevName: n.Name})
		}
	}
}

// Remove unregisters a device, after its sub-devices. Removing a card also removes its
// netdevs, and with them any software devices on those netdevs.
func (m *Machine) Remove(d *Device) {
	for _, sub := range slices.Clone(m.Devices) {
		if sub.parent == d {
			m.Remove(sub)
		}
	}
	m.Devices = slices.DeleteFunc(m.Devices, func(other *Device) bool { return other == d })
	for _, h := range d.holdings {
		m.forget(h)
	}
	for _, n := range d.Info.Nodes {
		delete(m.nodes, n.Path)
	}
	m.touchFunction(d)
	m.raiseUevent(d, "remove")
	m.announce(d, rdmanl.Event{Type: rdmanl.EventUnregister})
	for _, p := range d.Ports {
		if p.Netdev != nil && d.linkType() == "" {
			m.removeNetdev(p.Netdev)
		}
	}
}

// RemoveSubDevice follows ib_del_sub_device_and_put.
func (m *Machine) RemoveSubDevice(d *Device) error {
	if d.Info.Parent == "" {
		return syscall.EOPNOTSUPP
	}
	m.Remove(d)
	return nil
}

// Rename follows ib_device_rename.
func (m *Machine) Rename(d *Device, name string) error {
	switch m.ByName(d.NetNS, name) {
	case d:
		return nil
	case nil:
		d.Info.Name = name
		m.raiseUevent(d, "move")
		m.announce(d, rdmanl.Event{Type: rdmanl.EventRename})
		return nil
	}
	return syscall.EEXIST
}

// SetPortState sets a port's state, and the physical state that mlx5 gives with it.
func (m *Machine) SetPortState(d *Device, number uint32, state rdmanl.PortState) error {
	p, err := d.port(number)
	if err != nil {
		return err
	}
	switch {
	case state < rdmanl.PortStateDown || state > rdmanl.PortStateActiveDefer:
		return fmt.Errorf("%v is not a state that a port can have", state)
	case state != rdmanl.PortStateDown:
		p.Info.PhysState = rdmanl.PhysStateLinkUp
	case p.Info.LinkLayer == inventory.LinkLayerInfiniBand:
		p.Info.PhysState = rdmanl.PhysStatePolling
	default:
		p.Info.PhysState = rdmanl.PhysStateDisabled
	}
	cameUp := state == rdmanl.PortStateActive && p.Info.State != state
	p.Info.State = state
	d.touch()
	if p.Netdev != nil {
		if cameUp && !d.isInfiniBand(p) {
			p.Netdev.gainCarrier()
			m.touchNetdev(p.Netdev)
		}
		m.announceLink(p.Netdev)
	}
	return nil
}

// SetGIDs replaces a port's GID table.
func (d *Device) SetGIDs(number uint32, gids []inventory.GID) error {
	p, err := d.port(number)
	if err = cmp.Or(err, checkGIDs("gids", gids)); err == nil {
		p.GIDs, p.Info.GIDTable = append([]inventory.GID{}, gids...), nil
		d.touch()
	}
	return err
}
