package inventory

import (
	"cmp"
	"context"
	"os"

	"github.com/rdmanl/rdmanl/internal/errs"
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
//   - A device's name and a port's number, as "mlx5_0:1" or "mlx5_0/1". The device then has only
//     that port, as in [Device.Select]. No other kind of query leaves ports out.
//   - A GUID as ibstat, ibv_devices, sysfs or ip prints it: first as a node GUID, then as a port's,
//     which is the lower half of its GID 0, and then as a system image GUID. Zero names no device.
//   - An IP address, with or without brackets, a zone and a prefix length. It stands for the
//     interfaces that have it. If none does, it is looked for in the GID tables.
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
	q := parseQuery(query, h.match)
	var wanted locate.Wanted
	if h.match.tries(MatchName) {
		wanted.Name = query
	}
	if q.canBeBusName() {
		wanted.OnBus = func(address, subFunction string) bool {
			return subFunction == query || sysfs.MatchPCIAddress(address, query)
		}
	}
	return h.find(ctx, q, wanted)
}

// find is Find with a guess at the devices that match, which can save listing the others.
func (h *Host) find(ctx context.Context, q query, wanted locate.Wanted) ([]Device, error) {
	listed, listErr := h.list(ctx, locate.Options{Sysfs: h.withSysfs, Wanted: wanted})
	defer listed.close()
	if listFailed(listErr) {
		return nil, listErr
	}
	var err error
	var s search
	found := withName(listed.Devices, q.text)
	if len(found) == 0 || !h.match.tries(MatchName) {
		if s = h.searchBus(ctx, listed.Devices, q); !s.isOver() && listed.Partial {
			return h.find(ctx, q, locate.Wanted{})
		}
		s = h.search(ctx, listed.Devices, q, s)
		if found, err = s.found, cmp.Or(s.err(q.text), listErr); len(found) == 0 {
			if err == nil {
				err = h.notFound(ctx, q, s, listed.Exclusive)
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
	if s.onePort {
		for i, d := range devices {
			devices[i] = d.WithPorts(q.port)
		}
	}
	return devices, err
}

// search goes on from the result of searchBus, and tries the other readings of the query.
func (h *Host) search(ctx context.Context, listed []locate.Device, q query, onBus search) search {
	if onBus.isOver() || !q.match.tries(MatchNetdev) {
		return onBus
	}
	// An alternative name can look like any other kind of query.
	all := h.searchNetdevs(ctx, listed, q, stackOfName)
	all.unknown = append(onBus.unknown, all.unknown...)
	if all.isOver() {
		return all
	}
	for _, way := range []struct {
		possible bool
		search   func() search
	}{
		{len(withName(listed, q.device)) > 0, func() search { return searchNamedPort(listed, q) }},
		{q.guid != 0, func() search { return searchListed(listed, q.isNodeGUIDOf) }},
		{q.guid != 0, func() search { return h.searchPortGUID(ctx, listed, q) }},
		{q.guid != 0, func() search { return searchListed(listed, q.isSysImageGUIDOf) }},
		{q.addr.IsValid(), func() search { return h.searchNetdevs(ctx, listed, q, stacksOfAddress) }},
		{q.addr.IsValid(), func() search { return h.searchGIDs(ctx, listed, q, q.isGIDOf) }},
	} {
		if !way.possible {
			continue
		}
		s := way.search()
		if s.isOver() {
			return s // It is clear now what the query is, so earlier doubts do not matter.
		}
		all.merge(s)
	}
	return all
}
