package inventory

import (
	"context"
	"maps"
	"os"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// SetOptionalCounters turns the named optional counters of a port on (true) or
// off (false), and leaves the others as they are. A change needs
// CAP_NET_ADMIN in the initial user namespace. With [Config.AllNamespaces], a
// device name that several devices have matches [os.ErrInvalid].
//
// A name that the port does not have matches [os.ErrNotExist] and lists those
// it has; turning off a counter that is not optional matches [os.ErrInvalid].
// Either way nothing changes. If the driver refuses one counter, the others are set back.
// Before Linux 5.16 the error matches [errors.ErrUnsupported].
//
// The kernel takes only the whole set, so a change that another process makes to the
// port at the same moment can be lost. If ctx ends or the device hangs, a request
// already sent can still take effect.
func (h *Host) SetOptionalCounters(ctx context.Context, device string, port uint32, on map[string]bool) error {
	on = maps.Clone(on) // the read can outlive this call
	_, err := readPort(ctx, h, kindOptionalCounters, device, port, locate.Options{}, func(step stepFunc, d locate.Device) (struct{}, error) {
		return struct{}{}, setOptionalCounters(step, d, port, on)
	})
	return err
}

func setOptionalCounters(step stepFunc, d locate.Device, port uint32, on map[string]bool) error {
	counters, err := d.Sockets.Conn.CounterStatus(rdmanl.CounterStatusReq{DevIndex: d.Index, PortIndex: port})
	if err != nil {
		return err
	}
	var optional []string
	var before, after []uint32
	for _, c := range counters {
		want, named := on[c.Name]
		if !c.Optional {
			if named && !want {
				return errs.New(os.ErrInvalid, "counter %q is not optional and cannot be turned off", c.Name)
			}
			continue
		}
		optional = append(optional, errs.Printable(c.Name))
		if c.Enabled {
			before = append(before, c.Index)
		}
		if want || c.Enabled && !named {
			after = append(after, c.Index)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(on)) {
		if !slices.ContainsFunc(counters, func(c rdmanl.CounterStatus) bool { return c.Name == name }) {
			return errs.New(os.ErrNotExist, "no counter is named %q; %s", name, listChoices("optional counters", optional))
		}
	}
	if err := step(); err != nil || slices.Equal(before, after) {
		return err
	}
	// If the driver refuses a counter, EnableCounters restores the others.
	return d.Sockets.Conn.EnableCounters(rdmanl.EnableCountersReq{DevIndex: d.Index, PortIndex: port, Indices: after})
}
