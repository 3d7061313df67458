package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory/internal/netdev"
	"github.com/rdmanl/rdmanl/inventory/internal/sysfs"
)

// A GID is an entry of a port's GID table.
type GID struct {
	// Index is what verbs take as the source GID index. Removing addresses
	// leaves holes, so it is not the entry's position in a list.
	Index int `json:"index"`
	// Addr is the GID as an IPv6 address; Unmap gives the IPv4 address of a
	// RoCE entry that has one.
	Addr netip.Addr `json:"addr"`
	// Type is empty if sysfs does not say, and on iWARP.
	Type GIDType `json:"type,omitzero"`
	// Netdev is the interface that has the address, which can be a VLAN or a
	// bond above the port's own. It is empty on InfiniBand.
	Netdev string `json:"netdev,omitzero"`
}

// A GIDType is the protocol that a [GID] is for.
type GIDType string

// The types of GID.
const (
	GIDTypeInfiniBand GIDType = "ib"
	GIDTypeRoCEv1     GIDType = "roce_v1"
	GIDTypeRoCEv2     GIDType = "roce_v2"
)

// GIDs returns the entries in use of a port's GID table, in index order. Only
// sysfs has the table: if that is missing or does not show the port, the error
// matches [errors.ErrUnsupported]. A missing device or port matches
// [os.ErrNotExist]. If any entry cannot be read, no entry is returned.
func (h *Host) GIDs(ctx context.Context, device string, port uint32) ([]GID, error) {
	sys := h.joinSysfs(0)
	return readPort(ctx, h, jobGIDs, device, port, func(step stepFunc, d rdmanl.Device) ([]GID, error) {
		gids, err := h.readGIDs(step, sys, d, port)
		if err = h.checkGone(d, err); err != nil {
			return nil, err
		}
		return gids, nil
	})
}

// RoCEv2Index returns the index of the RoCE v2 GID for an IPv4 or IPv6 address
// of a port. If several netdevs have the address, an IPv6 zone chooses among
// them by name or alternative name; otherwise the lowest index wins. If the port
// has no such GID, the error matches [os.ErrNotExist] and lists the addresses that
// it has. The kernel adds a GID a moment after the address.
func (h *Host) RoCEv2Index(ctx context.Context, device string, port uint32, addr netip.Addr) (int, error) {
	if !addr.IsValid() {
		return 0, errorOf(os.ErrInvalid, "inventory: RoCEv2Index needs an address")
	}
	gids, err := h.GIDs(ctx, device, port)
	if err != nil {
		return 0, err
	}
	zone := addr.Zone()
	if zone != "" {
		// The table has each netdev's main name, and also netdevs of other namespaces.
		link, err := readNetdevs(ctx, h, func(stepFunc) (*netdev.Link, error) { return h.netdevs.Lookup(addr.Zone()) })
		if err != nil && !slices.ContainsFunc(gids, func(g GID) bool { return g.Netdev == zone }) {
			return 0, fmt.Errorf("inventory: look up %s: %w", printable(zone), err)
		}
		if link != nil {
			zone = link.Name
		}
	}
	var others []string
	for _, gid := range gids {
		if gid.Type != GIDTypeRoCEv2 {
			continue
		}
		if gid.Addr.As16() == addr.As16() && (zone == "" || zone == gid.Netdev) {
			return gid.Index, nil
		}
		others = append(others, gid.Addr.Unmap().String())
	}
	return 0, errorOf(os.ErrNotExist, "inventory: %s port %d has no RoCE v2 GID for %s; %s",
		printable(device), port, printable(addr.String()), listChoices("RoCE v2 addresses", others))
}

// readGIDs takes a nil sys for a missing sysfs.
func (h *Host) readGIDs(step stepFunc, sys *sysfsJoin, d rdmanl.Device, port uint32) ([]GID, error) {
	errNotShown := errorOf(errors.ErrUnsupported, "GIDs need sysfs, and %s does not show the port", printable(h.config.SysRoot))
	if sys == nil {
		return nil, errNotShown
	}
	entry, err := sys.open(step, d, false)
	if entry.dir == nil {
		return nil, cmp.Or(err, errNotShown)
	}
	defer entry.dir.Close()
	if shown, err := entry.dir.HasPort(port); !shown {
		return nil, cmp.Or(err, errNotShown)
	}
	linkLayer, err := entry.dir.LinkLayer(port)
	if err != nil {
		return nil, err
	}
	// sysfs has one name for two types, and uses it on iWARP too.
	types := map[sysfs.GIDType]GIDType{sysfs.GIDTypeRoCEv2: GIDTypeRoCEv2}
	switch {
	case linkLayer == sysfs.InfiniBand:
		types[sysfs.GIDTypeIBOrRoCEv1] = GIDTypeInfiniBand
	case d.Protocol == "roce" || d.Protocol == "ib":
		types[sysfs.GIDTypeIBOrRoCEv1] = GIDTypeRoCEv1
	}
	table, err := entry.dir.GIDs(port, step)
	var gids []GID
	for _, g := range table {
		gids = append(gids, GID{Index: g.Index, Addr: g.Addr, Type: types[g.Type], Netdev: g.Netdev})
	}
	return gids, err
}
