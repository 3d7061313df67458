package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/internal/sysfs"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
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
// [os.ErrNotExist]. With [Config.AllNamespaces], a name that several devices have
// matches [os.ErrInvalid]. If any entry cannot be read, no entry is returned.
func (h *Host) GIDs(ctx context.Context, device string, port uint32) ([]GID, error) {
	return readPort(ctx, h, kindGIDs, device, port, locate.Options{Sysfs: true}, func(step stepFunc, d locate.Device) ([]GID, error) {
		return h.readWholeGIDs(step, d, port)
	})
}

// RoCEv2Index returns the index of the RoCE v2 GID for an IPv4 or IPv6 address
// of a port. If several netdevs have the address, an IPv6 zone chooses among
// them by name or alternative name. Of those left, it prefers a netdev in the network
// namespace where the device was found, and then the lowest index. If another
// namespace, such as another pod's, has the same address on a netdev of the same name,
// sysfs does not say which GID is whose, and the error matches [errors.ErrUnsupported].
//
// If the port has no such GID, the error matches [os.ErrNotExist] and lists the
// addresses that it has. The kernel adds a GID a moment after the address. Other
// errors are as in [Host.GIDs].
func (h *Host) RoCEv2Index(ctx context.Context, device string, port uint32, addr netip.Addr) (int, error) {
	if !addr.IsValid() {
		return 0, errs.New(os.ErrInvalid, "inventory: RoCEv2Index needs an address")
	}
	return readPort(ctx, h, kindRoCEv2Index, device, port, locate.Options{Sysfs: true}, func(step stepFunc, d locate.Device) (int, error) {
		gids, err := h.readWholeGIDs(step, d, port)
		if err != nil {
			return 0, err
		}
		return chooseGID(slices.DeleteFunc(gids, func(g GID) bool { return g.Type != GIDTypeRoCEv2 }), addr, d.Sockets)
	})
}

// chooseGID returns the index of the GID for addr that a program should use. sockets are
// those of that program's namespace.
func chooseGID(gids []GID, addr netip.Addr, sockets *locate.Sockets) (int, error) {
	links := sockets.Netdevs()
	zone := addr.Zone()
	if zone != "" {
		// The table has each netdev's main name, and also netdevs of other namespaces.
		link, err := links.Lookup(zone)
		if err != nil && !slices.ContainsFunc(gids, func(g GID) bool { return g.Netdev == zone }) {
			return 0, fmt.Errorf("look up %s: %w", errs.Printable(zone), errs.AsFailure(err))
		}
		if link != nil {
			zone = link.Name
		}
	}
	var matches []GID
	var others []string
	for _, g := range gids {
		if g.Addr.As16() == addr.As16() && (zone == "" || zone == g.Netdev) {
			matches = append(matches, g)
		}
		others = append(others, g.Addr.Unmap().String())
	}
	if len(matches) == 0 {
		return 0, errs.New(os.ErrNotExist, "no RoCE v2 GID for %s; %s", errs.Printable(addr.String()), listChoices("RoCE v2 addresses", others))
	}
	chosen, err := firstLocal(matches, links)
	if err != nil && !sockets.IsInitial() { // In the initial namespace any of the GIDs will do, so it can do without rtnetlink.
		return 0, err
	}
	for _, g := range matches {
		if g.Netdev == chosen.Netdev && g.Index != chosen.Index {
			return 0, errs.New(errors.ErrUnsupported, "GIDs %d and %d are both for %s on an interface named %s, in different network namespaces, "+
				"and sysfs does not say which is whose (ibv_query_gid_ex gives the interface's index)", chosen.Index, g.Index, g.Addr.Unmap(), errs.Printable(g.Netdev))
		}
	}
	return chosen.Index, nil
}

// firstLocal returns the first GID whose netdev is among links and has the GID's address
// there. If there is none, it returns gids[0].
func firstLocal(gids []GID, links netdev.Reader) (GID, error) {
	if !slices.ContainsFunc(gids, func(g GID) bool { return g.Netdev != gids[0].Netdev }) {
		return gids[0], nil
	}
	for _, g := range gids {
		addrs, err := links.Addrs(g.Netdev)
		if err != nil {
			return gids[0], fmt.Errorf("several interfaces have the address; look up %s: %w", errs.Printable(g.Netdev), errs.AsFailure(err))
		}
		if slices.Contains(addrs, g.Addr.Unmap()) {
			return g, nil
		}
	}
	return gids[0], nil
}

// readWholeGIDs returns a port's table, and fails if the device has gone meanwhile.
func (h *Host) readWholeGIDs(step stepFunc, d locate.Device, port uint32) (gids []GID, _ error) {
	entry, err := h.openSysfs(step, d, false)
	if err == nil {
		defer entry.Dir.Close()
		gids, err = readGIDTable(step, d, entry.Dir, port)
	}
	if err = checkGone(d, err); err != nil {
		return nil, err
	}
	return gids, nil
}

func (r *deviceReader) readGIDs(port *Port) error {
	if port.Unused {
		return nil // Its table is empty, and each of its hundreds of entries is a file.
	}
	dir, err := r.dir()
	if err != nil {
		return err
	}
	gids, err := readGIDTable(r.step, r.listed, dir, port.Number)
	if err == nil {
		port.GIDs = append([]GID{}, gids...)
	}
	return err
}

func readGIDTable(step stepFunc, d locate.Device, dir *sysfs.Device, port uint32) ([]GID, error) {
	if shown, err := dir.HasGIDs(port); !shown {
		return nil, cmp.Or(err, errs.New(errs.ErrHidden, "sysfs does not show the port's GID table"))
	}
	linkLayer, err := dir.LinkLayer(port)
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
	table, err := dir.GIDs(port, step)
	var gids []GID
	for _, g := range table {
		gids = append(gids, GID{Index: g.Index, Addr: g.Addr, Type: types[g.Type], Netdev: g.Netdev})
	}
	return gids, err
}
