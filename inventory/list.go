package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// A listedDevice is a device with the means to read it.
type listedDevice struct {
	rdmanl.Device
	network *network
	netNS   *NetNS     // as in Device
	sys     *sysfsJoin // nil if sysfs is missing or not wanted
}

// text names the device in an error.
func (d listedDevice) text() string {
	if d.netNS == nil {
		return errs.Printable(d.Name)
	}
	return errs.Printable(d.Name) + " in " + d.netNS.text()
}

// A listing holds the devices that one call of a Host works on, and the sockets that were
// opened to reach them. It keeps their namespaces alive until it is closed.
type listing struct {
	// devices holds those that pass the filter, in index order. Names are distinct
	// within a namespace.
	devices   []listedDevice
	exclusive bool
	elsewhere []string // as in Snapshot
	opened    *closers
}

// close ignores errors, since nothing was written.
func (l listing) close() { _ = l.opened.Close() }

// listOptions say which optional fields of a listing to fill in.
type listOptions struct {
	withSysfs     bool // listedDevice.sys
	withElsewhere bool // listing.elsewhere
}

// list finds the devices. With [rdmanl.ErrIncomplete] it returns those it is sure of.
// The caller must close the listing, even after an error.
func (h *Host) list(ctx context.Context, options listOptions) (listing, error) {
	opened := new(closers)
	// The list needs the watchdog too: ib_enum_all_devs waits for devices_rwsem,
	// which a stuck driver can hold.
	found, err := readDevice(ctx, h, jobList, listedDevice{}, func(step stepFunc, _ listedDevice) (listing, error) {
		l := lister{host: h, step: step, opened: opened, listOptions: options}
		err := l.run()
		return listing{devices: l.devices, exclusive: l.exclusive, elsewhere: l.elsewhere}, err
	})
	if err != nil {
		err = fmt.Errorf("inventory: list devices: %w", err)
	}
	found.opened = opened
	found.devices = slices.DeleteFunc(found.devices, func(d listedDevice) bool { return h.filtersOut(d.Name) })
	found.elsewhere = slices.DeleteFunc(found.elsewhere, h.filtersOut)
	if len(found.elsewhere) == 0 {
		found.elsewhere = nil
	}
	return found, err
}

func (h *Host) filtersOut(name string) bool { return h.config.Filter != nil && !h.config.Filter(name) }

// A lister makes one listing.
type lister struct {
	host   *Host
	step   stepFunc
	opened *closers
	listOptions

	// seqnum is the number of the last uevent before anything was listed, or "" if it
	// is not known.
	seqnum string
	// nodeDirs finds the device nodes of all namespaces, which every sysfs shows.
	nodeDirs func() (map[string][]sysfs.NodeDir, error)

	exclusive bool
	devices   []listedDevice
	elsewhere []string
}

func (l *lister) run() error {
	all := l.host.config.AllNamespaces
	if l.withSysfs || all {
		l.seqnum, _ = l.host.anySysfs().UeventSeqnum() // sysfsJoin.open meets the same error, and reports it.
	}
	home, err := l.host.openHome(l.opened)
	if err != nil {
		return err
	}
	settings, err := home.kernel.Sys()
	if err != nil {
		return err
	}
	l.exclusive = !settings.NetNSShared
	if l.exclusive && l.withElsewhere {
		l.readNodeDirs() // unlisted needs the nodes from before the list.
	}
	if all {
		err = l.addAllNamespaces(home)
	} else {
		_, err = l.add(home, nil)
	}
	if l.exclusive && l.withElsewhere && !listFailed(err) {
		l.elsewhere = l.unlisted()
	}
	return err
}

// add adds the devices of one namespace to l.devices, and reports whether it has any.
func (l *lister) add(n *network, netNS *NetNS) (found bool, _ error) {
	devices, err := listDevices(n.kernel, l.step)
	if len(devices) == 0 {
		return false, err
	}
	sys := l.joinSysfs(n, devices)
	for _, d := range devices {
		entry := listedDevice{d, n, netNS, sys}
		i, moved := slices.BinarySearchFunc(l.devices, d.Index, func(e listedDevice, index uint32) int { return cmp.Compare(e.Index, index) })
		if moved { // It has just left a namespace that was added earlier.
			l.devices[i] = entry
		} else {
			l.devices = slices.Insert(l.devices, i, entry)
		}
	}
	return true, err
}

// listTries limits how often an incomplete list of devices is fetched.
const listTries = 8

func listDevices(k platform.Conn, step stepFunc) ([]rdmanl.Device, error) {
	for try := 1; ; try++ {
		devices, err := k.WithStep(step).Devices()
		devices, clash := distinctNames(devices)
		err = cmp.Or(err, clash)
		if !errors.Is(err, rdmanl.ErrIncomplete) || try == listTries {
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

// listFailed reports whether an error of list comes without a usable result.
func listFailed(listErr error) bool {
	return listErr != nil && !errors.Is(listErr, rdmanl.ErrIncomplete)
}

var errAmbiguousName = errs.New(os.ErrInvalid, "to choose one, open a Host with Config.NetNS in place of AllNamespaces")

// lookup returns the device of that name. The caller must call done, even after an error.
func (h *Host) lookup(ctx context.Context, name string, options listOptions) (_ listedDevice, done func(), _ error) {
	l, err := h.list(ctx, options)
	named := withName(l.devices, name)
	switch {
	case len(named) > 1:
		err = fmt.Errorf("inventory: both %s and %s have a device named %q: %w", named[0].netNS.text(), named[1].netNS.text(), name, errAmbiguousName)
	case len(named) == 1 && (err == nil || !h.config.AllNamespaces): // A namespace that was not read may have the name too.
		return named[0], l.close, nil
	case err == nil:
		names := make([]string, len(l.devices))
		for i, d := range l.devices {
			names[i] = errs.Printable(d.Name)
		}
		err = errs.New(os.ErrNotExist, "inventory: no RDMA device is named %q; %s", name, listChoices("devices", names))
	}
	return listedDevice{}, l.close, err
}

func withName(devices []listedDevice, name string) []listedDevice {
	return slices.DeleteFunc(slices.Clone(devices), func(d listedDevice) bool { return d.Name != name })
}

// portNumbers returns the numbers of a device's ports. A switch reports no
// ports and has one, numbered 0.
func portNumbers(d rdmanl.Device) iter.Seq[uint32] {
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

func checkPort(d rdmanl.Device, port uint32) error {
	if first := min(d.Ports, 1); port < first || port > d.Ports {
		return errs.New(os.ErrNotExist, "inventory: %s has no port %d; its ports are %v", errs.Printable(d.Name), port, slices.Collect(portNumbers(d)))
	}
	return nil
}
