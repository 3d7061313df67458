package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/internal/sysfs"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// Find returns the devices that query names, read as for [Host.Snapshot]. [Host.WithParts]
// makes that cheaper. The search itself reads what it needs.
//
// The query is tried as each of these in turn, until one matches a device. A program that
// knows what its query is should say so with [Host.WithMatch].
//
//   - The name of a device, which is then the only one queried.
//   - A PCI address, in upper or lower case, with or without the domain. It also names
//     the devices of the function's sub-functions; see [Device.SubFunction].
//   - The name of a sub-function, such as "mlx5_core.sf.4".
//   - A name or alternative name of a network interface in the Host's namespace: a
//     port's netdev, an IPoIB partition, a bond or one of its members, or whatever is
//     stacked above those, such as a VLAN, a macvlan or a bridge.
//
// With [Config.AllNamespaces], Find looks in each namespace that has devices, and returns
// the matches from all of them.
//
// Without an error there is at least one device. The error matches [os.ErrNotExist] only if
// every device was ruled out. It then lists the devices, or says that the one asked for is in
// another namespace. If a device that might match could not be listed, read or seen, the
// error matches [rdmanl.ErrIncomplete] and the cause, and comes with the devices that do match.
func (h *Host) Find(ctx context.Context, query string) ([]Device, error) {
	if matchTexts[h.match] == "" {
		return nil, errs.New(os.ErrInvalid, "inventory: %d is not a kind of Match", h.match)
	}
	listed, listErr := h.list(ctx, locate.Options{Sysfs: h.withSysfs})
	defer listed.close()
	if listFailed(listErr) {
		return nil, listErr
	}
	var err error
	found := withName(listed.Devices, query)
	if len(found) == 0 || !h.match.tries(MatchName) {
		s := h.search(ctx, listed.Devices, query)
		if found, err = s.found, cmp.Or(s.err(query), listErr); len(found) == 0 {
			if err == nil {
				err = h.notFound(ctx, query, s.read, listed.Exclusive)
			}
			return nil, cmp.Or(h.ended(ctx), err)
		}
	} else if h.config.AllNamespaces {
		err = listErr // A namespace that was not read may have the name too.
	}
	devices := h.describe(ctx, kindSnapshot, found, h.parts)
	if err := h.cancelled(ctx); err != nil {
		return nil, err
	}
	return devices, err
}

// search tries the query as anything but the name of a device.
func (h *Host) search(ctx context.Context, listed []locate.Device, query string) search {
	onBus := h.searchBus(ctx, listed, query)
	if len(onBus.found) > 0 || !h.match.tries(MatchNetdev) {
		return onBus
	}
	// An alternative name can look like a PCI address.
	s := h.searchNetdevs(ctx, listed, query)
	s.unknown = append(onBus.unknown, s.unknown...)
	return s
}

// A search is the result of looking at every device for a netdev or an address.
type search struct {
	read    []Device // what was read of each device
	found   []locate.Device
	unknown []Device // those that may match, but could not be read
	// stackErr is the failure to read the network interfaces.
	stackErr error
}

// add records a device as found, ruled out or unknown. It skips one that has gone.
func (s *search) add(listed locate.Device, d Device, matches bool) {
	if errors.Is(d.Err, os.ErrNotExist) {
		return
	}
	s.read = append(s.read, d)
	if matches {
		s.found = append(s.found, listed)
	} else if d.Err != nil {
		s.unknown = append(s.unknown, d)
	}
}

func (s *search) err(query string) error {
	if s.stackErr != nil {
		return errs.Matching(fmt.Sprintf("inventory: cannot tell which interfaces are below %q: %v", query, s.stackErr), rdmanl.ErrIncomplete, s.stackErr)
	}
	if len(s.unknown) == 0 {
		return nil
	}
	d := s.unknown[0]
	return errs.Matching(fmt.Sprintf("inventory: cannot tell whether %q names %s: %v", query, errs.Printable(d.Name), errors.Unwrap(d.Err)), rdmanl.ErrIncomplete, d.Err)
}

// describePCI reads only what does not reach the devices' drivers.
func (h *Host) describePCI(ctx context.Context, listed []locate.Device) []Device {
	return h.describe(ctx, kindFindPCI, listed, PartPCI)
}

// searchBus looks for a PCI address or a sub-function, if the query can be one.
func (h *Host) searchBus(ctx context.Context, listed []locate.Device, query string) (s search) {
	if !h.namesBusDevice(query) {
		for _, d := range listed {
			s.read = append(s.read, newDevice(d))
		}
		return s
	}
	for i, d := range h.describePCI(ctx, listed) {
		if hidden := d.UnreadOf(PartPCI, 0); hidden != nil && d.Err == nil {
			d.Err = deviceError(listed[i], hidden.Err)
		}
		s.add(listed[i], d, h.hasBusName(d, query))
	}
	return s
}

func (h *Host) namesBusDevice(query string) bool {
	return h.match.tries(MatchPCIAddress) && sysfs.IsPCIAddress(query) || h.match.tries(MatchSubFunction) && sysfs.IsSubFunction(query)
}

func (h *Host) hasBusName(d Device, query string) bool {
	if h.match == MatchPCIAddress && d.SubFunction+d.Parent != "" {
		return false
	}
	return d.SubFunction == query || d.PCI != nil && sysfs.MatchPCIAddress(d.PCI.Address, query)
}

// searchNetdevs looks for an interface in each namespace that has devices.
func (h *Host) searchNetdevs(ctx context.Context, listed []locate.Device, name string) (all search) {
	byNamespace := make(map[*locate.Sockets][]locate.Device)
	for _, d := range listed {
		byNamespace[d.Sockets] = append(byNamespace[d.Sockets], d)
	}
	for _, d := range listed {
		if devices := byNamespace[d.Sockets]; devices[0].Index == d.Index {
			s := h.searchNetdev(ctx, devices, name)
			all.read, all.found = append(all.read, s.read...), append(all.found, s.found...)
			all.unknown, all.stackErr = append(all.unknown, s.unknown...), cmp.Or(all.stackErr, s.stackErr)
		}
	}
	slices.SortFunc(all.found, func(a, b locate.Device) int { return cmp.Compare(a.Index, b.Index) })
	return all
}

// searchNetdev looks for an interface in one namespace. listed holds that namespace's
// devices, and must not be empty.
func (h *Host) searchNetdev(ctx context.Context, listed []locate.Device, name string) (s search) {
	// A stuck driver can hold the rtnl lock.
	stack, err := readDevice(ctx, h, kindNetdevs, locate.Device{}, func(step stepFunc, _ locate.Device) (netdev.Stack, error) {
		return listed[0].Sockets.Netdevs().Stack(name, step)
	})
	s.stackErr = errs.AsFailure(err)
	if h.match == MatchNetdev && len(stack.Links) > 0 {
		stack = netdev.Stack{Links: stack.Links[:1]}
	}
	candidates := h.readCandidates(ctx, listed, stack)
	matched, doubts := matchStack(stack, candidates)
	for i, matches := range matched {
		d := candidates[i].Device
		d.Err = cmp.Or(d.Err, deviceError(listed[i], doubts[i]))
		if len(stack.Links) == 0 {
			// There is no stack to go by, but a port can still have a netdev of this name.
			matches = name != "" && hasNetdev(d, name)
		}
		if h.match == MatchNetdev && matches && len(stack.Links) > 0 {
			matches = !stack.Links[0].Secondary && hasNetdev(d, stack.Links[0].Name)
		}
		s.add(listed[i], d, matches)
	}
	if len(stack.Links) == 0 && h.namesBusDevice(name) {
		s.unknown = nil // The query is no interface, so searchBus decides.
	}
	if len(s.found) == 0 || len(s.unknown) == 0 || stack.Branches() {
		return s
	}
	// A netdev belongs to one PCI function, so a failing device on another function
	// need not fail the search. A software device can sit on any netdev.
	functions := make(map[uint32]string)
	for _, d := range h.describePCI(ctx, listed) {
		if d.PCI != nil {
			functions[d.Index] = d.PCI.Address
		}
	}
	s.unknown = slices.DeleteFunc(s.unknown, func(d Device) bool {
		return slices.ContainsFunc(s.found, func(match locate.Device) bool {
			a, b := functions[d.Index], functions[match.Index]
			return a != "" && b != "" && a != b
		})
	})
	return s
}

// knowsEveryNetdev reports whether each port of a device was read, and has a netdev.
func knowsEveryNetdev(d Device) bool {
	return d.Ports != nil && !slices.ContainsFunc(d.Ports, func(p Port) bool { return p.Netdev == "" })
}

// nameElsewhere returns the name of a device that the query names and that has a uverbs node,
// or "". Those nodes are visible from every namespace.
func (h *Host) nameElsewhere(ctx context.Context, query string) string {
	// This only improves the text of an error, so its own errors do not matter.
	name, _ := readDevice(ctx, h, kindFindElsewhere, locate.Device{}, func(stepFunc, locate.Device) (string, error) {
		for name, node := range h.locator.UverbsNodes() {
			if h.filtersOut(name) {
				continue
			}
			if h.match.tries(MatchName) && name == query {
				return name, nil
			}
			if h.namesBusDevice(query) {
				address, subFunction, _ := node.Function()
				if h.hasBusName(Device{PCI: &PCI{Address: address}, SubFunction: subFunction}, query) {
					return name, nil
				}
			}
		}
		return "", nil
	})
	return name
}

// notFound lists each device with what else was seen to name it.
func (h *Host) notFound(ctx context.Context, query string, devices []Device, exclusive bool) error {
	if exclusive && h.withSysfs {
		if name := h.nameElsewhere(ctx, query); name != "" {
			return errs.New(os.ErrNotExist, "inventory: %q names the RDMA device %s, which is in another network namespace", query, errs.Printable(name))
		}
	}
	items := make([]string, len(devices))
	for i, d := range devices {
		var aliases []string
		for _, p := range d.Ports {
			if p.Netdev != "" {
				aliases = append(aliases, errs.Printable(p.Netdev))
			}
		}
		if d.PCI != nil {
			aliases = append(aliases, d.PCI.Address)
		}
		if d.SubFunction != "" {
			aliases = append(aliases, d.SubFunction)
		}
		items[i] = errs.Printable(d.Name)
		if aliases != nil {
			items[i] += fmt.Sprintf(" (%s)", strings.Join(aliases, ", "))
		}
	}
	return errs.New(os.ErrNotExist, "inventory: no RDMA device has the %s %q; %s", matchTexts[h.match], query, listChoices("devices", items))
}
