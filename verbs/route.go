package verbs

import (
	"cmp"
	"errors"
	"math"
	"net/netip"
	"slices"
)

// A Route says how packets reach a peer or a multicast group.
type Route struct {
	Dst netip.Addr
	// Src is one of the port's [GID] addresses. If it is zero, the source is Dst if
	// the port has that address, or else the port's first address of the same family
	// and scope as Dst.
	Src netip.Addr
	// HopLimit applies to multicast, where 0 means 64. For a peer the kernel takes
	// it from the routing table.
	HopLimit     uint8
	TrafficClass uint8
	FlowLabel    uint32 // 20 bits
}

const (
	defaultHopLimit = 64
	maxFlowLabel    = 1<<20 - 1
)

// resolve encodes r, finding its source in the GID table.
func (r Route) resolve(gids []GID) (qpDest, error) {
	dst, src := normalizeAddr(r.Dst), normalizeAddr(r.Src)
	switch {
	case !dst.IsValid() || dst.IsUnspecified():
		return qpDest{}, invalid("the route has no destination")
	case src.IsValid() && src.Is4() != dst.Is4():
		return qpDest{}, invalid("%v and %v are of different families", src, dst)
	case r.FlowLabel > maxFlowLabel:
		return qpDest{}, invalid("flow label %#x has more than 20 bits", r.FlowLabel)
	}
	i := slices.IndexFunc(gids, func(g GID) bool { return g.Addr == cmp.Or(src, dst) })
	if i < 0 && src.IsValid() {
		return qpDest{}, invalid("%v is not an address of the port", src)
	}
	if i < 0 {
		i = slices.IndexFunc(gids, func(g GID) bool {
			return g.Addr.Is4() == dst.Is4() && g.Addr.IsLinkLocalUnicast() == dst.IsLinkLocalUnicast()
		})
	}
	if i < 0 && dst.IsMulticast() { // for a group, a source of any scope will do
		i = slices.IndexFunc(gids, func(g GID) bool { return g.Addr.Is4() == dst.Is4() })
	}
	if i < 0 {
		return qpDest{}, invalid("the port has no address from which to reach %v", dst)
	}
	if err := checkRanges(rangeCheck{"the source's GID index", gids[i].Index, 0, math.MaxUint8}); err != nil {
		return qpDest{}, err
	}
	return qpDest{
		gid: dst.As16(), gidIndex: uint8(gids[i].Index), global: 1, port: rxePort,
		hopLimit: cmp.Or(r.HopLimit, defaultHopLimit), trafficClass: r.TrafficClass, flowLabel: r.FlowLabel,
	}, nil
}

// normalizeAddr returns addr as a [GID] would hold it: unmapped, and with no
// zone.
func normalizeAddr(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

// An AH is an address handle: a route for a UD QP's datagrams.
type AH struct {
	object
	pd     *PD
	number uint32
}

// CreateAH makes an address handle. The kernel looks up the destination's MAC
// address now, which fails after a second if nothing answers. It needs
// Linux 5.16.
func (pd *PD) CreateAH(route Route) (*AH, error) {
	ah := &AH{pd: pd}
	return create(&orZero(pd).object, "AH", ah, func() error {
		gids, err := pd.ctx.gids()
		if err != nil {
			return err
		}
		dest, err := route.resolve(gids)
		if err != nil {
			return err
		}
		cmd := createAHCmd{
			pd: pd.handle, gid: dest.gid, gidIndex: dest.gidIndex, global: dest.global, port: dest.port,
			hopLimit: dest.hopLimit, trafficClass: dest.trafficClass, flowLabel: dest.flowLabel,
		}
		var resp rxeCreateAHResp
		err = pd.ctx.command(cmdCreateAH, buffers{in: bytesOf(&cmd), out: bytesOf(&ah.handle), driverOut: bytesOf(&resp)})
		if ah.number = resp.number; err == nil && ah.number == 0 {
			// An older rxe wants the whole address in each request, and would
			// silently lose a datagram that names a handle.
			return errors.Join(unsupported("numbered address handles, which datagrams need"), ah.destroy())
		}
		return err
	})
}

// Close destroys the handle. A datagram that still needs it fails.
func (ah *AH) Close() error { return closeResource(orZero(ah)) }

func (ah *AH) destroy() error { return ah.destroyNoReply(cmdDestroyAH) }
