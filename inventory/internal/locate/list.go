package locate

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"sync"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/platform"
)

// A Device is a device with the means to read it.
type Device struct {
	rdmanl.Device
	Sockets *Sockets
	NetNS   *NetNS // nil in the host's namespace, and unless all namespaces are read
	Sysfs   *Sysfs // nil if sysfs is missing or not wanted
	// Addrs is [netdev.Reader.Addrs] for the device's namespace. One listing reads them at most once.
	Addrs func() (map[netip.Addr][]uint32, error)
}

// Text names the device in an error.
func (d Device) Text() string {
	if d.NetNS == nil {
		return errs.Printable(d.Name)
	}
	return errs.Printable(d.Name) + " in " + d.NetNS.Text()
}

// A Listing holds the devices that one call of a Host works on.
type Listing struct {
	// Devices is in index order. Names are distinct within a namespace.
	Devices   []Device
	Exclusive bool // the kernel shows each device to one namespace only
	// Elsewhere holds the sorted names of the devices in namespaces that were not read.
	Elsewhere []string
	Initial   bool // the initial network namespace is known to have been read
	Partial   bool // Devices has only those of Options.Wanted
}

// Options say which optional fields of a Listing to fill in.
type Options struct {
	Sysfs     bool // Device.Sysfs
	Elsewhere bool // Listing.Elsewhere
	Initial   bool // Listing.Initial
	// Wanted lets a list of all namespaces leave out the other devices, if it knows where these are.
	Wanted Wanted
}

// List finds the devices. With [rdmanl.ErrIncomplete] it returns those it is sure of. It
// adds what it opens to opened, which keeps the devices' namespaces alive until it is closed.
func (l *Locator) List(step func() error, opened *Closers, options Options) (Listing, error) {
	list := lister{locator: l, step: step, opened: opened, options: options}
	err := list.run()
	replay := platform.ReplayOf(l.System)
	return Listing{list.devices, list.exclusive, list.elsewhere, list.initial && !replay.SavedInPod(), list.partial}, cmp.Or(err, replay.RecordedOfHost(0))
}

// A lister makes one listing.
type lister struct {
	locator *Locator
	step    func() error
	opened  *Closers
	options Options

	// seqnum is the number of the last uevent before anything was listed, or "" if it
	// is not known.
	seqnum string
	// nodes reads the device nodes once. It is nil until they are first needed.
	nodes func() (*hostNodes, error)

	exclusive bool
	initial   bool
	partial   bool
	devices   []Device
	elsewhere []string
}

func (l *lister) run() error {
	all := l.locator.config.AllNamespaces
	if l.options.Sysfs || all {
		l.seqnum, _ = l.locator.AnySysfs().UeventSeqnum() // If that fails, so does Sysfs.Open.
	}
	home, err := l.locator.OpenHome(l.opened)
	if err != nil {
		return err
	}
	settings, err := home.Conn.Sys()
	if err != nil {
		return err
	}
	l.exclusive = !settings.NetNSShared
	if l.exclusive && l.options.Elsewhere {
		l.hostNodes() // unlisted needs the nodes from before the list.
	}
	if all {
		err = l.addAllNamespaces(home)
	} else {
		_, err = l.add(home, nil)
		l.initial = l.options.Initial && home.IsInitial()
	}
	if l.exclusive && l.options.Elsewhere && (err == nil || errors.Is(err, rdmanl.ErrIncomplete)) {
		l.elsewhere = l.unlisted()
	}
	return err
}

// add adds the devices of one namespace to l.devices, and reports whether it has any.
func (l *lister) add(sockets *Sockets, netNS *NetNS) (found bool, _ error) {
	devices, err := listDevices(sockets.Conn, l.step)
	l.addDevices(sockets, netNS, devices)
	return len(devices) > 0, err
}

func (l *lister) addDevices(sockets *Sockets, netNS *NetNS, devices []rdmanl.Device) {
	if len(devices) == 0 {
		return
	}
	sys := l.joinSysfs(sockets)
	addrs := sync.OnceValues(func() (map[netip.Addr][]uint32, error) { return sockets.Netdevs().Addrs() })
	for _, d := range devices {
		entry := Device{d, sockets, netNS, sys, addrs}
		i, moved := slices.BinarySearchFunc(l.devices, d.Index, func(e Device, index uint32) int { return cmp.Compare(e.Index, index) })
		if moved { // It has just left a namespace that was added earlier.
			l.devices[i] = entry
		} else {
			l.devices = slices.Insert(l.devices, i, entry)
		}
	}
}

// getDevices returns those of the devices that still have their index and name.
func getDevices(conn platform.Conn, known []rdmanl.Device) (devices []rdmanl.Device) {
	for _, was := range known {
		if d, err := conn.Device(rdmanl.DeviceReq{DevIndex: was.Index}); err == nil && d.Name == was.Name {
			devices = append(devices, d)
		}
	}
	return devices
}

// ListTries limits how often an incomplete list of devices is fetched.
const ListTries = 8

func listDevices(conn platform.Conn, step func() error) ([]rdmanl.Device, error) {
	for try := 1; ; try++ {
		devices, err := conn.WithStep(step).Devices()
		devices, clash := distinctNames(devices)
		err = cmp.Or(err, clash)
		if !errors.Is(err, rdmanl.ErrIncomplete) || try == ListTries {
			return devices, err
		}
	}
}

// distinctNames drops a device whose name a later one in the list also has. The
// kernel lists one device at a time, so a name can pass from one to the next.
func distinctNames(devices []rdmanl.Device) ([]rdmanl.Device, error) {
	lastWithName := make(map[string]uint32, len(devices))
	for _, d := range devices {
		lastWithName[d.Name] = d.Index
	}
	if len(lastWithName) == len(devices) {
		return devices, nil
	}
	return slices.DeleteFunc(devices, func(d rdmanl.Device) bool { return lastWithName[d.Name] != d.Index }),
		fmt.Errorf("devices keep being renamed: %w", rdmanl.ErrIncomplete)
}

// PortNumbers returns the numbers of the device's ports. A switch reports no
// ports and has one, numbered 0.
func (d Device) PortNumbers() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		if d.Ports == 0 {
			yield(0)
		}
		for i := range d.Ports {
			if !yield(i + 1) {
				return
			}
		}
	}
}
