package sysfs

import (
	"cmp"
	"errors"
	"net/netip"
	"strconv"
	"syscall"
)

// A GID is an entry of a port's GID table.
type GID struct {
	Index  int
	Addr   netip.Addr // gids/I
	Type   GIDType    // gid_attrs/types/I
	Netdev string     // gid_attrs/ndevs/I
}

// A GIDType is the text of a file in gid_attrs/types.
type GIDType string

// The types that ib_cache_gid_type_str knows.
const (
	GIDTypeIBOrRoCEv1 GIDType = "IB/RoCE v1"
	GIDTypeRoCEv2     GIDType = "RoCE v2"
)

// HasGIDs reports whether the device shows the port's GID table, which can be empty.
func (d *Device) HasGIDs(port uint32) (bool, error) { return d.dir.exists(portPath(port, "gids")) }

// GIDs returns the entries in use of a port's table, in index order. It calls
// step before each entry, and stops if that fails.
func (d *Device) GIDs(port uint32, step func() error) ([]GID, error) {
	files, err := d.dir.list(portPath(port, "gids"))
	if err != nil {
		return nil, err
	}
	var gids []GID
	for index := range files { // They are named 0, 1, 2 and so on.
		if err := step(); err != nil {
			return nil, err
		}
		gid, err := d.readGID(port, index)
		if err != nil {
			return nil, err
		}
		if gid != nil {
			gids = append(gids, *gid)
		}
	}
	return gids, nil
}

// unassignedGID is what some InfiniBand drivers show for an empty entry.
var unassignedGID = netip.MustParseAddr("fe80::")

// readGID returns nil for an empty entry, and for one that changed while its
// three files were read.
func (d *Device) readGID(port uint32, index int) (*GID, error) {
	path := func(dir string) string { return portPath(port, dir+strconv.Itoa(index)) }
	text, err := d.dir.text(path("gids/"))
	if text == "" {
		return nil, err
	}
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return nil, d.dir.malformed(path("gids/"), text)
	}
	if addr.IsUnspecified() || addr == unassignedGID {
		return nil, nil
	}
	// _show_port_gid_attr gives EINVAL for an empty entry, and print_ndev also for
	// one that has no netdev.
	netdev, netdevErr := d.dir.text(path("gid_attrs/ndevs/"), syscall.EINVAL)
	gidType, typeErr := d.dir.text(path("gid_attrs/types/"))
	if errors.Is(typeErr, syscall.EINVAL) {
		return nil, nil
	}
	again, err := d.dir.text(path("gids/"))
	if err = cmp.Or(netdevErr, typeErr, err); err != nil || again != text {
		return nil, err
	}
	return &GID{index, addr, GIDType(gidType), netdev}, nil
}
