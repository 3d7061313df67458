package inventory

import (
	"context"
	"errors"
	"net/netip"
	"os"

	"github.com/rdmanl/rdmanl"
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
// sysfs has the table: without it the error matches [errors.ErrUnsupported].
// A missing device or port matches [os.ErrNotExist].
func (h *Host) GIDs(ctx context.Context, device string, port uint32) ([]GID, error) {
	sys := h.sysfs(PartNodes)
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
		printable(device), port, printable(addr.String()), listChoices("RoCE v2 addresses", others))
}

func (h *Host) readGIDs(step stepFunc, sys *sysfsJoin, d rdmanl.Device, port uint32) ([]GID, error) {
	var files *sysfs.Dir
	if sys != nil {
		home, _, err := sys.open(step, d)
		if err != nil {
			return nil, err
		}
		if home != nil {
			files = home.Open(sysfs.PortPath(port))
			home.Close()
		}
	}
	if files == nil {
		return nil, errorOf(errors.ErrUnsupported, "GIDs need sysfs, and %s does not show the port", printable(h.config.SysRoot))
	}
	defer files.Close()

	// sysfs has one name for two types.
	types := map[string]string{"RoCE v2": string(GIDTypeRoCEv2)}
	switch {
	case files.Text("link_layer") == "InfiniBand":
		types["IB/RoCE v1"] = string(GIDTypeInfiniBand)
	case d.Protocol == "roce" || d.Protocol == "ib":
		types["IB/RoCE v1"] = string(GIDTypeRoCEv1)
	}
	var gids []GID
	for index := range len(files.List("gids")) {
		if err := step(); err != nil {
			return nil, err
		}
		if gid, ok := sysfs.ReadGID(files, index, types); ok {
			gids = append(gids, GID{gid.Index, gid.Addr, GIDType(gid.Type), gid.Netdev})
		}
	}
	return gids, nil
}
