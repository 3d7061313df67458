package inventory

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// A stackFunc returns the stacks of the interfaces that a query stands for.
type stackFunc func(stepFunc, netdev.Reader, query) ([]netdev.Stack, error)

func stackOfName(step stepFunc, links netdev.Reader, q query) ([]netdev.Stack, error) {
	stack, err := links.Stack(q.text, step)
	if len(stack.Links) == 0 {
		return nil, err
	}
	return []netdev.Stack{stack}, err
}

// stacksOfAddress takes a zone for an interface's name, alternative name or index.
func stacksOfAddress(step stepFunc, links netdev.Reader, q query) (stacks []netdev.Stack, _ error) {
	holders, err := links.WithAddress(q.addr)
	if err != nil {
		return nil, err
	}
	zone, err := links.Lookup(q.zone)
	if err != nil {
		return nil, err
	}
	for _, l := range holders {
		if index, _ := l.Index(); q.zone != "" && q.zone != fmt.Sprint(index) && (zone == nil || zone.Name != l.Name) {
			continue
		}
		stack, err := stackOfName(step, links, query{text: l.Name})
		if err != nil {
			return nil, err
		}
		stacks = append(stacks, stack...)
	}
	return stacks, nil
}

// searchNetdevs looks for interfaces in each namespace that has devices.
func (h *Host) searchNetdevs(ctx context.Context, listed []locate.Device, q query, stacksOf stackFunc) (all search) {
	byNamespace := make(map[*locate.Sockets][]locate.Device)
	for _, d := range listed {
		byNamespace[d.Sockets] = append(byNamespace[d.Sockets], d)
	}
	// Without a stack every driver is asked, which a port, a GUID or an address should not wait for.
	askPorts := q.guid == 0 && !q.addr.IsValid() && len(withName(listed, q.device)) == 0
	var searches []search
	for _, d := range listed {
		devices := byNamespace[d.Sockets]
		if devices[0].Index != d.Index {
			continue
		}
		// A stuck driver can hold the rtnl lock.
		stacks, err := readDevice(ctx, h, kindNetdevs, locate.Device{}, func(step stepFunc, _ locate.Device) ([]netdev.Stack, error) {
			return stacksOf(step, d.Sockets.Netdevs(), q)
		})
		searches = append(searches, search{stackErr: errs.AsFailure(err), isInterface: len(stacks) > 0})
		for _, stack := range stacks {
			searches = append(searches, h.searchStack(ctx, devices, stack))
		}
		if len(stacks) == 0 && askPorts {
			searches = append(searches, h.searchPortNetdevs(ctx, devices, q))
		}
	}
	all.merge(searches...)
	return all
}

// searchStack looks for the devices below an interface, among those of its namespace.
func (h *Host) searchStack(ctx context.Context, listed []locate.Device, stack netdev.Stack) (s search) {
	if h.match == MatchNetdev {
		stack = netdev.Stack{Links: stack.Links[:1]}
	}
	candidates := h.readCandidates(ctx, listed, stack)
	matched, doubts := matchStack(stack, candidates)
	for i, matches := range matched {
		d := candidates[i].Device
		d.Err = cmp.Or(d.Err, deviceError(listed[i], doubts[i]))
		if h.match == MatchNetdev && matches {
			matches = !stack.Links[0].Secondary && hasNetdev(d, stack.Links[0].Name)
		}
		s.add(listed[i], d, matches)
	}
	if !stack.Branches() {
		h.ruleOutOtherFunctions(ctx, listed, &s)
	}
	return s
}

// searchPortNetdevs is for when there is no stack to go by. A port can still have a netdev of the name.
func (h *Host) searchPortNetdevs(ctx context.Context, listed []locate.Device, q query) (s search) {
	for i, c := range h.readCandidates(ctx, listed, netdev.Stack{}) {
		s.add(listed[i], c.Device, q.isNetdevOf(c.Device))
	}
	if q.canBeBusName() {
		s.unknown = nil // The query is no interface, so searchBus decides.
	}
	h.ruleOutOtherFunctions(ctx, listed, &s)
	return s
}

// ruleOutOtherFunctions is for a search for one netdev. That belongs to one PCI function, so a failing
// device on another function need not fail the search. A software device can sit on any netdev.
func (h *Host) ruleOutOtherFunctions(ctx context.Context, listed []locate.Device, s *search) {
	if len(s.found) == 0 || len(s.unknown) == 0 {
		return
	}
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
}

// knowsEveryNetdev reports whether each port of a device was read, and has a netdev.
func knowsEveryNetdev(d Device) bool {
	return d.Ports != nil && !slices.ContainsFunc(d.Ports, func(p Port) bool { return p.Netdev == "" })
}
