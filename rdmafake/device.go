package rdmafake

import (
	"errors"
	"os"
	"syscall"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

// A Device controls one of a Kernel's devices. It stays with that device through renames
// and moves. Each change is complete when its method returns.
type Device struct {
	kernel *Kernel
	device *machine.Device
}

// change fails the test if the device has been removed.
func (d *Device) change(f func(*machine.Machine) error) {
	d.kernel.tb.Helper()
	d.kernel.change(func(m *machine.Machine) error {
		if !m.Has(d.device) {
			return machine.ErrRemoved
		}
		return f(m)
	})
}

// undo is change for an f that a test may defer, and that may then come after the
// device's removal or the Kernel's end.
func (d *Device) undo(f func()) {
	d.kernel.tb.Helper()
	if err := d.kernel.machine.Change(func() error { f(); return nil }); !errors.Is(err, os.ErrClosed) {
		d.kernel.check(err)
	}
}

// Index returns the device's index, which requests take.
func (d *Device) Index() uint32 { return d.device.Info.Index }

// Remove takes the device away, with its sub-devices and a card's netdevs. Calls that hang
// in it return, and find that it is gone.
func (d *Device) Remove() {
	d.kernel.tb.Helper()
	d.change(func(m *machine.Machine) error { m.Remove(d.device); return nil })
}

// SetPortState sets a port's state, and a physical state to match. As on a real host, a
// Monitor gets no event, and [inventory.Host.Watch] sees the change at once only for a port
// that is not InfiniBand and has its netdev in the same namespace.
func (d *Device) SetPortState(port uint32, state rdmanl.PortState) {
	d.kernel.tb.Helper()
	d.change(func(m *machine.Machine) error { return m.SetPortState(d.device, port, state) })
}

// SetCounter sets each of a port's hardware, standard and netdev counters that has that
// name. At least one must. Port 0 means the counters of the whole device.
func (d *Device) SetCounter(port uint32, name string, value uint64) {
	d.kernel.tb.Helper()
	d.change(func(*machine.Machine) error {
		return d.device.UpdateCounter(port, name, func(uint64) uint64 { return value })
	})
}

// AdvanceCounter is like [Device.SetCounter], but adds to the value. The sum has 64 bits,
// even if the counter has fewer on a real card.
func (d *Device) AdvanceCounter(port uint32, name string, by uint64) {
	d.kernel.tb.Helper()
	d.change(func(*machine.Machine) error {
		return d.device.UpdateCounter(port, name, func(value uint64) uint64 { return value + by })
	})
}

// SetGIDs gives a port its GID table, which a snapshot lacks. No gids make an empty table.
// A netdev has the addresses of the GIDs that name it, but naming one does not add it.
func (d *Device) SetGIDs(port uint32, gids ...inventory.GID) {
	d.kernel.tb.Helper()
	d.change(func(*machine.Machine) error { return d.device.SetGIDs(port, gids) })
}

// AddOwner makes the objects that owner counts, so that [inventory.Host.Owners] has that
// row. They last until release is called, or until a process loses them by a move.
//
// An empty Kind means a process, or the kernel if Module is set. Either of QPs and QPStates
// is enough. An empty Cgroup is made up from JobID, PodUID and ContainerID. A process that
// has only a PID is one that procfs hides. The same process can be added several times, and
// on several devices.
func (d *Device) AddOwner(owner inventory.Owner) (release func()) {
	d.kernel.tb.Helper()
	var holding *machine.Holding
	d.change(func(m *machine.Machine) (err error) {
		holding, err = m.AddOwner(d.device, owner)
		return err
	})
	return func() { d.undo(func() { d.device.Release(holding) }) }
}

// A Query is something that the kernel has to ask a device's driver. It answers all else
// from its own memory, however broken the device is.
type Query uint8

// The queries. Files in sysfs are never affected.
const (
	QueryPort     = Query(machine.QueryPort)     // the state of a port
	QueryCounters = Query(machine.QueryCounters) // a port's hardware counters, whose failure the kernel reports as EINVAL
	QueryQP       = Query(machine.QueryQP)       // the state of a QP, whose failure ends a list of QPs
)

// Fail makes the driver answer the given queries with errno, until [Device.Recover]. If none
// are given, it fails all.
func (d *Device) Fail(errno syscall.Errno, queries ...Query) {
	d.kernel.tb.Helper()
	d.inject(errno, queries)
}

// Hang is like [Device.Fail], but the driver does not answer.
func (d *Device) Hang(queries ...Query) {
	d.kernel.tb.Helper()
	d.inject(machine.ErrHung, queries)
}

func (d *Device) inject(fault error, queries []Query) {
	d.kernel.tb.Helper()
	var converted []machine.Query
	for _, q := range queries {
		converted = append(converted, machine.Query(q))
	}
	d.change(func(*machine.Machine) error { return d.device.Inject(fault, converted) })
}

// Recover ends the device's failures and hangs, including that of its Err in the snapshot.
// Calls that hang get their answers.
func (d *Device) Recover() {
	d.kernel.tb.Helper()
	d.undo(d.device.Recover)
}
