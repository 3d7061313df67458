package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// A search is the result of looking at every device for one reading of a query.
type search struct {
	read    []Device // what was read of each device
	found   []locate.Device
	unknown []Device // those that may match, but could not be read
	// stackErr is the failure to read the network interfaces.
	stackErr error
	// isInterface is true if the query stands for an interface, and onePort if it has the
	// form of a port of a listed device. Either settles what it means, even if nothing is found.
	isInterface, onePort bool
}

func (s *search) isOver() bool { return len(s.found) > 0 || s.isInterface || s.onePort }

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

// merge adds the results of other searches, which can be of the same devices.
func (s *search) merge(others ...search) {
	for _, other := range others {
		s.read, s.found, s.unknown = append(s.read, other.read...), append(s.found, other.found...), append(s.unknown, other.unknown...)
		s.stackErr, s.isInterface = cmp.Or(s.stackErr, other.stackErr), s.isInterface || other.isInterface
	}
	s.read = distinct(s.read, func(d *Device) uint32 { return d.Index })
	s.found = distinct(s.found, func(d *locate.Device) uint32 { return d.Index })
	s.unknown = slices.DeleteFunc(s.unknown, func(d Device) bool {
		return slices.ContainsFunc(s.found, func(found locate.Device) bool { return found.Index == d.Index })
	})
}

// distinct returns the first entry with each index, in index order.
func distinct[T any](all []T, index func(*T) uint32) (sorted []T) {
	first := make(map[uint32]int, len(all))
	for i := len(all) - 1; i >= 0; i-- {
		first[index(&all[i])] = i
	}
	for _, key := range slices.Sorted(maps.Keys(first)) {
		sorted = append(sorted, all[first[key]])
	}
	return sorted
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

// searchListed goes by what the list of devices says, and so asks no driver.
func searchListed(listed []locate.Device, matches func(Device) bool) (s search) {
	for _, l := range listed {
		d := newDeviceWithPorts(l)
		s.add(l, d, matches(d))
	}
	return s
}

func searchNamedPort(listed []locate.Device, q query) search {
	s := searchListed(listed, q.isPortOf)
	s.onePort = true
	return s
}

// searchBus looks for a PCI address or a sub-function, if the query can be one.
func (h *Host) searchBus(ctx context.Context, listed []locate.Device, q query) (s search) {
	if !q.canBeBusName() {
		return searchListed(listed, q.isBusNameOf)
	}
	for i, d := range h.describePCI(ctx, listed) {
		if hidden := d.UnreadOf(PartPCI, 0); hidden != nil && d.Err == nil {
			d.Err = deviceError(listed[i], hidden.Err)
		}
		s.add(listed[i], d, q.isBusNameOf(d))
	}
	return s
}

func (h *Host) searchPortGUID(ctx context.Context, listed []locate.Device, q query) search {
	s := h.searchGIDs(ctx, listed, q, q.isPortGUIDOf)
	if len(s.found) > 0 {
		s.unknown = nil // The GUID belongs to one port, so a device that fails is not it.
	}
	return s
}

// searchGIDs can rule out only a device whose GID tables it has read.
func (h *Host) searchGIDs(ctx context.Context, listed []locate.Device, q query, matches func(Device) bool) (s search) {
	// PartLink says which ports are unused, so that their tables are skipped.
	for i, d := range h.describe(ctx, kindFindNetdev, listed, PartLink|PartGIDs) {
		if !errors.Is(d.Err, os.ErrNotExist) {
			d.Err = nil
		}
		for _, u := range d.Unread {
			// An IPv4 address is no GID, so where the tables are hidden the interfaces decide.
			if u.Part == PartGIDs && (u.Kind != UnreadHidden || !q.addr.Is4()) {
				d.Err = cmp.Or(d.Err, deviceError(listed[i], u.Err))
			}
		}
		s.add(listed[i], d, matches(d))
	}
	return s
}
