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
	gids []GID
}

// readCandidates reads the ports of one namespace's devices, and their GIDs if the stack needs them.
func (h *Host) readCandidates(ctx context.Context, listed []locate.Device, stack netdev.Stack) []candidate {
	links := slices.Clone(stack.Links)
	for _, bond := range stack.Bonds {
		links = append(links, bond.Others...)
	}
	hasIPoIB := slices.ContainsFunc(links, func(l netdev.Link) bool { return l.IPoIB })
	hasForeign := stack.Hidden != nil || slices.ContainsFunc(links, isForeign)
	parts := PartLink | PartPCI | PartIPoIB
	// The rate is a further query of each port, and is read only for the link layers that netlink does not give.
	if slices.ContainsFunc(listed, func(d locate.Device) bool { return d.Ports != 1 || d.Protocol == "" }) {
		parts |= PartRate
	}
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
			c.gids = append(c.gids, p.GIDs...)
			if u := d.UnreadOf(PartGIDs, p.Number); u != nil && (u.Kind != UnreadHidden || !foreign || p.Netdev == "") {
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

// matchStack reports for each candidate whether the stack leads to it, and if that cannot be
// told, why not.
func matchStack(stack netdev.Stack, candidates []candidate) (matches []bool, doubts []error) {
	matches, doubts = matchUnseen(stack, candidates)
	mayHaveOwn := false
	for i, c := range candidates {
		matches[i] = matches[i] || slices.ContainsFunc(stack.Links, c.isOn)
		mayHaveOwn = mayHaveOwn || matches[i] || doubts[i] != nil || c.Err != nil && !errors.Is(c.Err, os.ErrNotExist)
	}
	for i, c := range candidates {
		for _, bond := range stack.Bonds {
			// A member that has a device of its own does not name the other members' devices.
			matches[i] = matches[i] || c.isOn(bond.Link) || !mayHaveOwn && c.sharesBond(bond)
		}
	}
	return matches, doubts
}

// matchUnseen is matchStack for the part of a stack that is in another namespace, where the
// caller may see neither the interfaces nor their GIDs. A GID can then prove a match. The
// lack of one proves nothing, since a GID comes late, or never if the table is full.
func matchUnseen(stack netdev.Stack, candidates []candidate) (matches []bool, doubts []error) {
	matches, doubts = make([]bool, len(candidates)), make([]error, len(candidates))
	foreign := slices.DeleteFunc(slices.Clone(stack.Links), func(l netdev.Link) bool { return !isForeign(l) })
	unexplained := min(len(foreign), 1) // how many more devices it takes to account for that part
	if stack.Hidden != nil {
		unexplained = len(stack.Hidden.Above)
	}
	if unexplained == 0 {
		return matches, doubts
	}
	for i, c := range candidates {
		if matches[i] = slices.ContainsFunc(foreign, c.isOn) || c.hasGIDOf(stack); matches[i] {
			unexplained--
		}
	}
	for i, c := range candidates {
		netdevElsewhere := slices.ContainsFunc(c.Ports, func(p Port) bool { return p.LinkLayer == LinkLayerEthernet && p.Netdev == "" })
		switch {
		case unexplained <= 0, matches[i], !netdevElsewhere, c.Protocol == "": // Without a protocol, as in switchdev mode, it has no GIDs.
		case stack.Hidden != nil:
			doubts[i] = errs.New(stack.Hidden.Err, "the interface is stacked on one in another namespace, which takes CAP_NET_ADMIN to read, and no GID has its MAC or its link-local address")
		case c.showsOnlyOwnGIDs():
			doubts[i] = errs.New(errors.ErrUnsupported, "the interface has no GID, and is stacked on one in another namespace, whose GIDs this kernel hides")
		}
	}
	return matches, doubts
}

// hasGIDOf reports whether the device has a GID that can only come from the stack's interfaces
// in the caller's namespace. The kernel gives a RoCE port a GID for each address of each
// interface above it, in any namespace.
func (c candidate) hasGIDOf(stack netdev.Stack) bool {
	hidden, onlyOwn := cmp.Or(stack.Hidden, &netdev.Hidden{}), c.showsOnlyOwnGIDs()
	return slices.ContainsFunc(c.gids, func(g GID) bool {
		if onlyOwn {
			return slices.ContainsFunc(stack.Links, func(l netdev.Link) bool { return !isForeign(l) && l.Name == g.Netdev })
		}
		// A VLAN or an ipvlan has the MAC of the interface below it. Two pods often have the same
		// interface name and IP address, but a link-local address comes from the MAC.
		return slices.ContainsFunc(hidden.Above, func(l netdev.Link) bool { return madeFrom(g.Addr, l.HardwareAddr) }) ||
			!g.Addr.Is4In6() && g.Addr.IsLinkLocalUnicast() && slices.Contains(hidden.Addrs[g.Netdev], g.Addr)
	})
}

// showsOnlyOwnGIDs reports whether the kernel hides the GIDs of other namespaces, as NVIDIA's
// OFED does. Any other shows the default GID of the port's netdev, at index 0.
func (c candidate) showsOnlyOwnGIDs() bool {
	return !slices.ContainsFunc(c.gids, func(g GID) bool { return g.Index == 0 })
}
