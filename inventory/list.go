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

var errAmbiguousName = errs.New(os.ErrInvalid, "to choose one, open a Host with Config.NetNS in place of AllNamespaces")

// lookup returns the device of that name. The caller must call done, even after an error.
func (h *Host) lookup(ctx context.Context, name string, options locate.Options) (_ locate.Device, done func(), _ error) {
	l, err := h.list(ctx, options)
	named := withName(l.Devices, name)
	switch {
	case len(named) > 1:
		err = fmt.Errorf("inventory: both %s and %s have a device named %q: %w", named[0].NetNS.Text(), named[1].NetNS.Text(), name, errAmbiguousName)
	case len(named) == 1 && (err == nil || !h.config.AllNamespaces): // A namespace that was not read may have the name too.
		return named[0], l.close, nil
	case err == nil:
		names := make([]string, len(l.Devices))
		for i, d := range l.Devices {
			names[i] = errs.Printable(d.Name)
		}
		err = errs.New(os.ErrNotExist, "inventory: no RDMA device is named %q; %s", name, listChoices("devices", names))
	}
	return locate.Device{}, l.close, err
}

func withName(devices []locate.Device, name string) []locate.Device {
	return slices.DeleteFunc(slices.Clone(devices), func(d locate.Device) bool { return d.Name != name })
}

func checkPort(d locate.Device, port uint32) error {
	if first := min(d.Ports, 1); port < first || port > d.Ports {
		return errs.New(os.ErrNotExist, "inventory: %s has no port %d; its ports are %v", errs.Printable(d.Name), port, slices.Collect(d.PortNumbers()))
	}
	return nil
}
