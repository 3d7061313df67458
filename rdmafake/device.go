package rdmafake

import (
	"errors"
	"os"
	"syscall"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

// A Device controls one of a Kernel's devices. It keeps referring to that device when the
// device is renamed or moves to another namespace. Each change is complete when its method
// returns. The zero value is not usable: get one from [Kernel.Device], [Kernel.AddDevice] or
// [NetNS.Device].
type Device struct {
	kernel *Kernel
	device *machine.Device
}

// change is [Kernel.change], but also fails the test if the device has been removed.
func (d *Device) change(f func(*machine.Machine) error) {
	d.kernel.tb.Helper()
	d.kernel.change(func(m *machine.Machine) error {
		if !m.Has(d.device) {
			return machine.ErrRemoved
		}
		return f(m)
	})
}

// undo is like change, but does not fail the test if the device has been removed or the
// Kernel is closed. A test may defer the call, which can then run after either.
func (d *Device) undo(f func()) {
	d.kernel.tb.Helper()
	if err := d.kernel.machine.Change(func() error { f(); return nil }); !errors.Is(err, os.ErrClosed) {
		d.kernel.check(err)
	}
}

// Index returns the device's index, for the DevIndex of a request. Zero is a valid index.
func (d *Device) Index() uint32 { return d.device.Info.Index }

// Remove removes the device and its sub-devices. Removing a card also removes the netdevs that
// no other card uses, and any rxe or siw devices on those. Calls that hang in the device
// return as they would for a device that does not exist.
//
// Afterwards Index and Recover can still be called. The other methods fail the test.
func (d *Device) Remove() {
	d.kernel.tb.Helper()
	d.change(func(m *machine.Machine) error { m.Remove(d.device); return nil })
}

// SetPortState sets a port's state, and a physical state to match. The zero state fails the
// test. If the snapshot gave an Ethernet port's NetdevUp, making the port active sets that and
// raises CarrierUps.
//
// As on a real host, a Monitor gets no event. [inventory.Host.Watch] sees the change at once
// if the port is not InfiniBand and its netdev is in the device's namespace, and otherwise
// when it next polls.
func (d *Device) SetPortState(port uint32, state rdmanl.PortState) {
	d.kernel.tb.Helper()
	d.change(func(m *machine.Machine) error { return m.SetPortState(d.device, port, state) })
}

// SetCounter sets each of a port's hardware, standard and netdev counters that has that
// name. It fails the test if there is none. Port 0 means the counters of the whole device,
// and on a switch also those of its port 0.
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

// SetGIDs gives a port its GID table. With no gids, the table is empty. The port's GIDTable
// then follows from them, and is never full.
//
// If a GID's Netdev names an interface of the host, that interface gets the GID's address.
// SetGIDs adds no interface: for that, use [Kernel.AddNetdev].
//
// A GID's Usable is read back as it is given, so one without it is of unknown usability. While
// the port is down, a usable one is unusable.
func (d *Device) SetGIDs(port uint32, gids ...inventory.GID) {
	d.kernel.tb.Helper()
	d.change(func(*machine.Machine) error { return d.device.SetGIDs(port, gids) })
}

// AddOwner creates as many contexts, PDs, CQs, QPs, MRs and CM IDs as owner says, so that
// [inventory.Host.Owners] reports that owner. Calling release destroys them, and is harmless
// if they are already gone or the Kernel is closed. A process's objects are also destroyed
// when the device moves to another namespace.
//
// An empty Kind means the kernel if Module is set, and otherwise a process, which needs a PID.
// It is enough to set one of QPs and QPStates; with QPs alone, all are in state RTS. An empty
// Cgroup is built from JobID, PodUID and ContainerID. CMIDs of zero means one for each address
// in Listening. A process that has no Command, Cgroup, UID, State or limit does not appear in
// procfs, as if procfs hid it. The same process can be added several times, and on several devices.
func (d *Device) AddOwner(owner inventory.Owner) (release func()) {
	d.kernel.tb.Helper()
	var holding *machine.Holding
	d.change(func(m *machine.Machine) (err error) {
		holding, err = m.AddOwner(d.device, owner)
		return err
	})
	return func() { d.undo(func() { d.device.Release(holding) }) }
}

// AdvanceQPs advances both sequence numbers of a process's QPs in state RTS on the device, as
// if each had sent and received that many packets. It fails the test if there is no such QP.
// The numbers have 24 bits, and wrap.
func (d *Device) AdvanceQPs(pid int, packets uint32) {
	d.kernel.tb.Helper()
	d.change(func(*machine.Machine) error { return d.device.AdvanceQPs(pid, packets) })
}

// SetProcessState changes the state of a process that [Device.AddOwner] has added, as SIGSTOP
// does with [inventory.ProcessStopped]. It fails the test if there is no such process or state.
func (k *Kernel) SetProcessState(pid int, state inventory.ProcessState) {
	k.tb.Helper()
	k.change(func(m *machine.Machine) error { return m.SetProcessState(pid, state) })
}

// A Query is something that the kernel has to ask a device's driver. The kernel answers
// everything else from its own memory, however broken the device is. Zero is not a Query, and
// fails the test.
type Query uint8

// The queries that [Device.Fail] and [Device.Hang] take. Neither method affects the files in sysfs.
const (
	QueryPort     = Query(machine.QueryPort)     // the state of a port
	QueryCounters = Query(machine.QueryCounters) // a port's hardware counters, whose failure the kernel reports as EINVAL
	QueryQP       = Query(machine.QueryQP)       // the state of a QP, whose failure ends a list of QPs
)

// Fail makes the driver answer the given queries with errno, until [Device.Recover]. With no
// queries, it fails all of them. An errno of zero fails the test.
func (d *Device) Fail(errno syscall.Errno, queries ...Query) {
	d.kernel.tb.Helper()
	d.inject(errno, queries)
}

// Hang is like [Device.Fail], but the driver does not answer. Calls that need its answer
// hang until [Device.Recover], [Device.Remove] or [Kernel.Close], or until Fail replaces the hang.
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

// Recover ends the device's failures and hangs, including those that reproduce its Err and Unread in the
// snapshot. Calls that hang get their answers. Recover is harmless if there is nothing to
// end or the Kernel is closed, so a test can defer it.
func (d *Device) Recover() {
	d.kernel.tb.Helper()
	d.undo(d.device.Recover)
}
