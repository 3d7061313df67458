package inventory

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/internal/sysfs"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// This file decides which devices a stack of network interfaces leads to.

// A candidate is a device with the GIDs of all its ports. They tie it to interfaces that netlink
// does not name: IPoIB, and those of other namespaces.
type candidate struct {
	Device
	gids []GID // with only Addr and Netdev
}

// readCandidates reads the ports of one namespace's devices, and their GIDs if the stack needs them.
func (h *Host) readCandidates(ctx context.Context, listed []locate.Device, stack netdev.Stack) []candidate {
	links := slices.Clone(stack.Links)
	for _, bond := range stack.Bonds {
		links = append(links, bond.Others...)
	}
	hasIPoIB := slices.ContainsFunc(links, func(l netdev.Link) bool { return l.IPoIB })
	hasForeign := stack.Hidden != nil || slices.ContainsFunc(links, isForeign)
	parts := PartLink | PartPCI | PartRate | PartIPoIB
	if hasIPoIB || hasForeign {
		parts |= PartGIDs
	}
	candidates := make([]candidate, len(listed))
	for i, d := range h.describe(ctx, kindFindNetdev, listed, parts) {
		c := &candidates[i]
		if c.Device = d; knowsEveryNetdev(d) && !errors.Is(d.Err, os.ErrNotExist) {
			c.Err = nil // Whatever else failed cannot change the answer, except for the GIDs.
		}
		for _, p := range d.Ports {
			foreign := hasForeign && p.LinkLayer == LinkLayerEthernet
			if !foreign && (!hasIPoIB || !canHaveIPoIB(d, p)) {
				continue
			}
			for _, g := range p.GIDs {
				c.gids = append(c.gids, GID{Addr: g.Addr, Netdev: g.Netdev})
			}
			if u := d.UnreadOf(PartGIDs, p.Number); u != nil && (u.Kind != UnreadHidden || foreign && p.Netdev == "") {
				c.Err = cmp.Or(c.Err, deviceError(listed[i], fmt.Errorf("the interface can only be found by the GID table: %w", u.Err)))
			}
		}
	}
	return candidates
}

func isForeign(l netdev.Link) bool {
	_, local := l.Index()
	return !local
}

// isOn reports whether one of the device's ports is directly on the interface.
func (c candidate) isOn(l netdev.Link) bool {
	index, local := l.Index()
	// Indices from sysfs count only with the name, since it may be another namespace's sysfs.
	if local && slices.ContainsFunc(c.Ports, func(p Port) bool {
		return p.NetdevIndex == index && (p.LinkLayer != LinkLayerInfiniBand || p.Netdev == l.Name)
	}) {
		return true
	}
	return slices.ContainsFunc(c.gids, func(g GID) bool {
		return (l.IPoIB || !local && g.Netdev == l.Name) && madeFrom(g.Addr, l.HardwareAddr)
	})
}

// madeFrom reports whether a GID and a hardware address belong to the same port.
func madeFrom(gid netip.Addr, hardware net.HardwareAddr) bool {
	g := gid.As16()
	switch len(hardware) {
	case 20: // An IPoIB address ends with the port's GUID.
		return bytes.Equal(g[8:], hardware[12:])
	case 6:
		// RoCE's default GID is the link-local address that addrconf_ifid_eui48 makes,
		// with its two middle bytes left open. iWARP's only GID starts with the MAC.
		roce := gid.IsLinkLocalUnicast() && bytes.Equal([]byte{g[8] ^ 2, g[9], g[10], g[13], g[14], g[15]}, hardware)
		return roce || [10]byte(g[6:]) == [10]byte{} && bytes.Equal(g[:6], hardware)
	}
	return false
}

// sharesBond reports whether the device is on another member of the bond, and can send
// through this one. A software device sends through the bond, and so through any
// member. A card can only use its own ports.
func (c candidate) sharesBond(bond netdev.Bond) bool {
	otherCard := c.PCI != nil && sysfs.IsPCIAddress(bond.MemberBus) && !sysfs.SameSlot(c.PCI.Address, bond.MemberBus)
	return !otherCard && slices.ContainsFunc(bond.Others, c.isOn)
}

// matchStack reports for each candidate whether the stack leads to it. It sets the Err
// of those for which it cannot tell.
func matchStack(stack netdev.Stack, candidates []candidate) []bool {
	matches := make([]bool, len(candidates))
	if stack.Hidden != nil {
		matches = matchHidden(stack, candidates)
	}
	mayHaveOwn := false
	for i, c := range candidates {
		matches[i] = matches[i] || slices.ContainsFunc(stack.Links, c.isOn)
		mayHaveOwn = mayHaveOwn || matches[i] || c.Err != nil && !errors.Is(c.Err, os.ErrNotExist)
	}
	for i, c := range candidates {
		for _, bond := range stack.Bonds {
			// A member that has a device of its own does not name the other members' devices.
			matches[i] = matches[i] || c.isOn(bond.Link) || !mayHaveOwn && c.sharesBond(bond)
		}
	}
	return matches
}

// matchHidden is matchStack for the part of a stack that the caller lacks the privilege
// to read. It goes by two facts. A VLAN or an ipvlan has the MAC of the interface below it.
// And the kernel gives a RoCE port a GID for each address of each interface above it,
// in any namespace.
func matchHidden(stack netdev.Stack, candidates []candidate) []bool {
	hidden := stack.Hidden
	// Two pods often have the same interface name and IP address. A link-local address
	// comes from the MAC and so differs: if the interface has one, no other counts.
	linkLocal := func(a netip.Addr) bool { return a.Is6() && a.IsLinkLocalUnicast() }
	hasAddress := func(g GID) bool {
		addrs := hidden.Addrs[g.Netdev]
		return slices.Contains(addrs, g.Addr.Unmap()) && (linkLocal(g.Addr) || !slices.ContainsFunc(addrs, linkLocal))
	}
	matches := make([]bool, len(candidates))
	holders := make(map[GID][]int) // the candidates with each GID that may be another pod's
	for i, c := range candidates {
		for _, g := range c.gids {
			switch {
			case slices.ContainsFunc(hidden.Above, func(l netdev.Link) bool { return madeFrom(g.Addr, l.HardwareAddr) }),
				hasAddress(g) && linkLocal(g.Addr):
				matches[i] = true
			case hasAddress(g) && !slices.Contains(holders[g], i):
				holders[g] = append(holders[g], i)
			}
		}
	}
	inDoubt := make([]bool, len(candidates))
	foundByMAC := slices.Contains(matches, true) && len(hidden.Above) == 1
	for _, devices := range holders {
		for _, i := range devices {
			matches[i] = matches[i] || len(devices) == 1 && !foundByMAC
			inDoubt[i] = !foundByMAC
		}
	}
	// A RoCE device that lacks the GIDs is ruled out, if there is an address to make them from.
	addressed := hidden.Addrs[stack.Links[0].Name] != nil ||
		!slices.ContainsFunc(hidden.Above, func(l netdev.Link) bool { return isForeign(l) || hidden.Addrs[l.Name] == nil })
	for i, c := range candidates {
		elsewhere := len(c.gids) > 0 && slices.ContainsFunc(c.Ports, func(p Port) bool { return p.LinkLayer == LinkLayerEthernet && p.Netdev == "" })
		undecided := elsewhere && !foundByMAC && (!addressed || c.Protocol == "iw")
		if !matches[i] && c.Err == nil && (inDoubt[i] || undecided) {
			candidates[i].Err = fmt.Errorf("inventory: %s: %w", errs.Printable(c.Name), errs.New(hidden.Err,
				"the interface is stacked on one in another namespace, which takes CAP_NET_ADMIN to read, and its addresses do not show which device is below it"))
		}
	}
	return matches
}
