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
)

// listTries limits how often an incomplete list of devices is fetched.
const listTries = 8

// list returns the devices that pass the filter, in index order and with
// distinct names. With [rdmanl.ErrIncomplete] it returns those it is sure of.
func (h *Host) list(ctx context.Context) ([]rdmanl.Device, error) {
	// The list needs the watchdog too: ib_enum_all_devs waits for devices_rwsem,
	// which a stuck driver can hold.
	devices, err := readDevice(ctx, h, jobList, rdmanl.Device{}, func(step stepFunc, _ rdmanl.Device) ([]rdmanl.Device, error) {
		for try := 1; ; try++ {
			devices, err := h.kernel.withStep(step).Devices()
			devices, clash := distinctNames(devices)
			err = cmp.Or(err, clash)
			if !errors.Is(err, rdmanl.ErrIncomplete) || try == listTries {
				return devices, err
			}
		}
	})
	if err != nil {
		err = fmt.Errorf("inventory: list devices: %w", err)
	}
	if h.config.Filter != nil {
		devices = slices.DeleteFunc(devices, func(d rdmanl.Device) bool { return !h.config.Filter(d.Name) })
	}
	return devices, err
}

// distinctNames drops a device whose name a later one in the list also has. The
// kernel lists one device at a time, so a name can pass from one to the next.
func distinctNames(devices []rdmanl.Device) ([]rdmanl.Device, error) {
	holder := make(map[string]uint32, len(devices))
	for _, d := range devices {
		holder[d.Name] = d.Index
	}
	if len(holder) == len(devices) {
		return devices, nil
	}
	return slices.DeleteFunc(devices, func(d rdmanl.Device) bool { return holder[d.Name] != d.Index }),
		fmt.Errorf("devices keep being renamed: %w", rdmanl.ErrIncomplete)
}

// listFailed reports whether an error of list comes without a usable result.
func listFailed(listErr error) bool {
	return listErr != nil && !errors.Is(listErr, rdmanl.ErrIncomplete)
}

// lookup returns the device of that name.
func (h *Host) lookup(ctx context.Context, name string) (rdmanl.Device, error) {
	devices, err := h.list(ctx)
	names := make([]string, len(devices))
	for i, d := range devices {
		if d.Name == name {
			return d, nil
		}
		names[i] = printable(d.Name)
	}
	if err != nil {
		return rdmanl.Device{}, err
	}
	return rdmanl.Device{}, errorOf(os.ErrNotExist, "inventory: no RDMA device is named %q; %s", name, listChoices("devices", names))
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
		return errorOf(os.ErrNotExist, "inventory: %s has no port %d; its ports are %v", printable(d.Name), port, slices.Collect(portNumbers(d)))
	}
	return nil
}
