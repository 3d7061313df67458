package inventory

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"strconv"

	"github.com/rdmanl/rdmanl"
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
// sysfs has the table: without it the error matches [errors.ErrUnsupported].
// A missing device or port matches [os.ErrNotExist].
func (h *Host) GIDs(ctx context.Context, device string, port uint32) ([]GID, error) {
	sys := h.sysfs(PartNodes)
	return visitPort(ctx, h, jobGIDs, device, port, func(v *visit, d rdmanl.Device) ([]GID, error) {
		gids, err := h.readGIDs(v, sys, d, port)
		if err = h.explain(d, err); err != nil {
			return nil, err
		}
		return gids, nil
	})
}

// RoCEv2Index returns the index of the RoCE v2 GID for an IPv4 or IPv6 address
// of a port. If several netdevs have the address, an IPv6 zone chooses among
// them by name; otherwise the lowest index wins. A miss matches
// [os.ErrNotExist] and lists the addresses that there are. The kernel adds a
// GID a moment after the address.
func (h *Host) RoCEv2Index(ctx context.Context, device string, port uint32, addr netip.Addr) (int, error) {
	if !addr.IsValid() {
		return 0, errorOf(os.ErrInvalid, "inventory: RoCEv2Index needs an address")
	}
	gids, err := h.GIDs(ctx, device, port)
	if err != nil {
		return 0, err
	}
	var others []string
	for _, gid := range gids {
		if gid.Type != GIDTypeRoCEv2 {
			continue
		}
		if gid.Addr.As16() == addr.As16() && (addr.Zone() == "" || addr.Zone() == gid.Netdev) {
			return gid.Index, nil
		}
		others = append(others, gid.Addr.Unmap().String())
	}
	return 0, errorOf(os.ErrNotExist, "inventory: %s port %d has no RoCE v2 GID for %s; %s",
		printable(device), port, printable(addr.String()), present("RoCE v2 addresses", others))
}

func (h *Host) readGIDs(v *visit, sys *sysfs, d rdmanl.Device, port uint32) ([]GID, error) {
	var files *dir
	if sys != nil {
		home, _, err := sys.open(v, d)
		if err != nil {
			return nil, err
		}
		if home != nil {
			files = home.open(portPath(port))
			home.close()
		}
	}
	if files == nil {
		return nil, errorOf(errors.ErrUnsupported, "GIDs need sysfs, and %s does not show the port", printable(h.config.SysRoot))
	}
	defer files.close()

	// sysfs has one name for two types.
	types := map[string]GIDType{"RoCE v2": GIDTypeRoCEv2}
	switch {
	case files.text("link_layer") == "InfiniBand":
		types["IB/RoCE v1"] = GIDTypeInfiniBand
	case d.Protocol == "roce" || d.Protocol == "ib":
		types["IB/RoCE v1"] = GIDTypeRoCEv1
	}
	var gids []GID
	for index := range len(files.list("gids")) {
		if err := v.step(); err != nil {
			return nil, err
		}
		if gid, ok := readGID(files, index, types); ok {
			gids = append(gids, gid)
		}
	}
	return gids, nil
}

// unassignedGID is what some InfiniBand drivers show for an empty entry.
var unassignedGID = netip.MustParseAddr("fe80::")

// readGID reports false for an empty entry, and for one that changed between
// its three files.
func readGID(files *dir, index int, types map[string]GIDType) (GID, bool) {
	name := strconv.Itoa(index)
	text := files.text("gids/" + name)
	addr, err := netip.ParseAddr(text)
	if err != nil || addr.IsUnspecified() || addr == unassignedGID {
		return GID{}, false
	}
	gid := GID{
		Index:  index,
		Addr:   addr,
		Type:   types[files.text("gid_attrs/types/"+name)],
		Netdev: files.text("gid_attrs/ndevs/" + name),
	}
	return gid, files.text("gids/"+name) == text
}
