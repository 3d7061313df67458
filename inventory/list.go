package inventory

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// A listing holds the devices of one call that pass the filter. It keeps their namespaces
// alive until it is closed.
type listing struct {
	locate.Listing
	opened *locate.Closers
}

// close ignores errors, since nothing was written.
func (l listing) close() { _ = l.opened.Close() }

// list finds the devices. With [rdmanl.ErrIncomplete] it returns those it is sure of.
// The caller must close the listing, even after an error.
func (h *Host) list(ctx context.Context, options locate.Options) (listing, error) {
	opened := new(locate.Closers)
	// The list needs the watchdog too: ib_enum_all_devs waits for devices_rwsem,
	// which a stuck driver can hold.
	found, err := readDevice(ctx, h, kindList, locate.Device{}, func(step stepFunc, _ locate.Device) (locate.Listing, error) {
		return h.locator.List(step, opened, options)
	})
	if err != nil {
		err = fmt.Errorf("inventory: list devices: %w", err)
	}
	found.Devices = slices.DeleteFunc(found.Devices, func(d locate.Device) bool { return h.filtersOut(d.Name) })
	found.Elsewhere = slices.DeleteFunc(found.Elsewhere, h.filtersOut)
	if len(found.Elsewhere) == 0 {
		found.Elsewhere = nil
	}
	return listing{found, opened}, err
}

func (h *Host) filtersOut(name string) bool { return h.config.Filter != nil && !h.config.Filter(name) }

// listFailed reports whether an error of list comes without a usable result.
func listFailed(listErr error) bool {
	return listErr != nil && !errors.Is(listErr, rdmanl.ErrIncomplete)
}

func withName(devices []locate.Device, name string) []locate.Device {
	return only(devices, func(d locate.Device) bool { return d.Name == name })
}

var (
	errAmbiguousName = errs.New(os.ErrInvalid, "to choose one, open a Host with Config.NetNS in place of AllNamespaces")
	errNoPort        = errs.New(os.ErrNotExist, "there is no such port")
)

// readPort is readDevice for the device of that name, if it has the port.
func readPort[T any](ctx context.Context, h *Host, kind readKind, name string, port uint32, options locate.Options, read func(stepFunc, locate.Device) (T, error)) (value T, _ error) {
	if !h.filtersOut(name) { // The error would have to name the other devices.
		options.Wanted.Name = name
	}
	l, err := h.list(ctx, options)
	defer l.close()
	named := withName(l.Devices, name)
	switch {
	case len(named) > 1:
		return value, fmt.Errorf("inventory: both %s and %s have a device named %q: %w", named[0].NetNS.Text(), named[1].NetNS.Text(), name, errAmbiguousName)
	case err != nil && (len(named) == 0 || h.config.AllNamespaces): // A namespace that was not read may have the name too.
		return value, err
	case len(named) == 0:
		var names []string
		for _, d := range l.Devices {
			names = append(names, errs.Printable(d.Name))
		}
		return value, errs.New(os.ErrNotExist, "inventory: no RDMA device is named %q; %s", name, listChoices("devices", names))
	}
	d := named[0]
	if ports := slices.Collect(d.PortNumbers()); !slices.Contains(ports, port) {
		return value, errs.New(errNoPort, "inventory: %s has no port %d; its ports are %v", errs.Printable(d.Name), port, ports)
	}
	if value, err = readDevice(ctx, h, kind, d, read); err != nil {
		err = fmt.Errorf("inventory: %s port %d: %w", d.Text(), port, err)
	}
	return value, err
}
