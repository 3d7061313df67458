package sysfs

import (
	"net/netip"
	"strconv"
)

// unassignedGID is what some InfiniBand drivers show for an empty entry.
var unassignedGID = netip.MustParseAddr("fe80::")

// ReadGID reports false for an empty entry, and for one that changed between
// its three files.
func ReadGID(files *Dir, index int, types map[string]string) (GID, bool) {
	name := strconv.Itoa(index)
	text := files.Text("gids/" + name)
	addr, err := netip.ParseAddr(text)
	if err != nil || addr.IsUnspecified() || addr == unassignedGID {
		return GID{}, false
	}
	gid := GID{
		Index:  index,
		Addr:   addr,
		Type:   types[files.Text("gid_attrs/types/"+name)],
		Netdev: files.Text("gid_attrs/ndevs/" + name),
	}
	return gid, files.Text("gids/"+name) == text
}

type GID struct {
	Index        int
	Addr         netip.Addr
	Type, Netdev string
}
