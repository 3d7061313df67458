package sysfs

import (
	"cmp"
	"errors"
	"net/netip"
	"sort"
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

// A GIDTable is the GID table of a port. Its methods call step before each slot, and stop if
// that fails.
type GIDTable struct {
	Size int // the number of slots, which can be zero
	dir  *dir
	port uint32
	step func() error
}

// GIDTable returns nil if the device does not show the port's table. It reads no slot.
func (d *Device) GIDTable(port uint32, step func() error) (*GIDTable, error) {
	gids, err := d.dir.open(portPath(port, "gids"))
	if gids == nil {
		return nil, err
	}
	defer gids.close()
	// The files are named 0, 1, 2 and so on. Looking for the last costs less than listing hundreds.
	lacks := func(index int) bool {
		found, failure := gids.exists(strconv.Itoa(index))
		err = cmp.Or(err, failure)
		return !found
	}
	limit := 256
	for !lacks(limit) {
		limit *= 16
	}
	size := sort.Search(limit, lacks)
	if err != nil {
		return nil, err
	}
	return &GIDTable{size, d.dir, port, step}, nil
}

// Each calls visit for the entries in use, in index order, until it returns false.
func (t *GIDTable) Each(visit func(GID) bool) error {
	for index := range t.Size {
		if err := t.step(); err != nil {
			return err
		}
		if gid, err := t.read(index); err != nil || gid != nil && !visit(*gid) {
			return err
		}
	}
	return nil
}

// IsFull reports whether a RoCE port lacks the slots for another address, which takes one for
// each type of GID. gid_table_reserve_default keeps as many at the start for the default GIDs.
// find_gid fills the rest from the lowest up, so the last two usually give the answer.
func (t *GIDTable) IsFull() (bool, error) {
	const mostTypes = 2
	var free []int
	types := make(map[string]bool)
	for index := t.Size - 1; index >= 0; index-- {
		if err := t.step(); err != nil {
			return false, err
		}
		// _show_port_gid_attr gives EINVAL for an empty slot.
		gidType, err := t.dir.text(t.path("gid_attrs/types/", index), syscall.EINVAL)
		if err != nil {
			return false, err
		}
		if gidType != "" {
			types[gidType] = true
		} else if free = append(free, index); len(free) == mostTypes && index >= mostTypes {
			return false, nil
		}
	}
	needed := max(len(types), 1)
	return len(free) < needed || free[needed-1] < needed, nil
}

func (t *GIDTable) path(dir string, index int) string {
	return portPath(t.port, dir+strconv.Itoa(index))
}

// unassignedGID is what some InfiniBand drivers show for an empty entry.
var unassignedGID = netip.MustParseAddr("fe80::")

// read returns nil for an empty entry, and for one that changed while its
// three files were read.
func (t *GIDTable) read(index int) (*GID, error) {
	path := func(dir string) string { return t.path(dir, index) }
	text, err := t.dir.text(path("gids/"))
	if text == "" {
		return nil, err
	}
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return nil, t.dir.malformed(path("gids/"), text)
	}
	if addr.IsUnspecified() || addr == unassignedGID {
		return nil, nil
	}
	// _show_port_gid_attr gives EINVAL for an empty entry, and print_ndev also for
	// one that has no netdev.
	netdev, netdevErr := t.dir.text(path("gid_attrs/ndevs/"), syscall.EINVAL)
	gidType, typeErr := t.dir.text(path("gid_attrs/types/"))
	if errors.Is(typeErr, syscall.EINVAL) {
		return nil, nil
	}
	again, err := t.dir.text(path("gids/"))
	if err = cmp.Or(netdevErr, typeErr, err); err != nil || again != text {
		return nil, err
	}
	return &GID{index, addr, GIDType(gidType), netdev}, nil
}
