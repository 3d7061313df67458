package files

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

var (
	linkLayers = map[inventory.LinkLayer]string{inventory.LinkLayerInfiniBand: "InfiniBand", inventory.LinkLayerEthernet: "Ethernet"}
	physStates = map[rdmanl.PhysState]string{
		rdmanl.PhysStateSleep: "Sleep", rdmanl.PhysStatePolling: "Polling", rdmanl.PhysStateDisabled: "Disabled",
		rdmanl.PhysStateTraining: "PortConfigurationTraining", rdmanl.PhysStateLinkUp: "LinkUp",
		rdmanl.PhysStateLinkErrorRecovery: "LinkErrorRecovery", rdmanl.PhysStatePhyTest: "Phy Test",
	}
	gidTypes = map[inventory.GIDType]string{
		inventory.GIDTypeInfiniBand: "IB/RoCE v1", inventory.GIDTypeRoCEv1: "IB/RoCE v1", inventory.GIDTypeRoCEv2: "RoCE v2",
	}
)

func (l listing) addPort(dir string, p *machine.Port) {
	info := p.Info
	l.file(dir+"/state", fmt.Sprintf("%d: %[1]v", info.State))
	l.file(dir+"/phys_state", fmt.Sprintf("%d: %s", info.PhysState, cmp.Or(physStates[info.PhysState], "<unknown>")))
	l.file(dir+"/link_layer", cmp.Or(linkLayers[info.LinkLayer], "Unknown"))
	if info.Rate != nil {
		rate := giga(*info.Rate) + " Gb/sec"
		if info.Width != 0 {
			rate += " (" + strings.TrimSpace(fmt.Sprint(info.Width, "X ", info.Speed)) + ")"
		}
		l.file(dir+"/rate", rate)
	}
	if p.GIDs != nil {
		l.addGIDs(dir, p.GIDs)
	}
}

func (l listing) addGIDs(dir string, gids []inventory.GID) {
	l.dir(dir + "/gids")
	// The table is never full: it has two slots for the default GIDs, and two spare ones at its end.
	size := 4
	for _, g := range gids {
		size = max(size, g.Index+3)
	}
	for i := range size {
		l.file(fmt.Sprint(dir, "/gids/", i), netip.IPv6Unspecified().StringExpanded())
	}
	for _, g := range gids {
		l.file(fmt.Sprint(dir, "/gids/", g.Index), netip.AddrFrom16(g.Addr.As16()).StringExpanded())
		l.optional(fmt.Sprint(dir, "/gid_attrs/types/", g.Index), gidTypes[g.Type])
		l.optional(fmt.Sprint(dir, "/gid_attrs/ndevs/", g.Index), g.Netdev)
	}
}

// addPKeys takes keys in index order, and adds no table for nil.
func (l listing) addPKeys(dir string, keys []inventory.PKey) {
	if keys == nil {
		return
	}
	table := []uint16{0}
	for _, k := range keys {
		table = append(table, make([]uint16, k.Index+1-len(table))...)
		table[k.Index] = k.Key
	}
	for i, key := range table {
		l.file(fmt.Sprint(dir, "/pkeys/", i), fmt.Sprintf("0x%04x", key))
	}
}

// addPortCounters leaves out the optional counters, as the kernel does. If the device has
// counters of its own, the port gets a directory of counters even if it is empty, because
// inventory reads the device's counters only if a port has such a directory.
func (l listing) addPortCounters(dir string, p *machine.Port, deviceHasCounters bool) {
	for name, value := range p.Info.StandardCounters {
		l.file(dir+"/counters/"+name, fmt.Sprint(value))
	}
	if len(p.Info.Counters) > 0 {
		counters := maps.Clone(p.Info.Counters)
		maps.DeleteFunc(counters, func(name string, _ uint64) bool { return slices.Contains(p.Optional, name) })
		l.addHardwareCounters(dir, counters)
	} else if deviceHasCounters {
		l.dir(dir + "/counters")
	}
}

func (l listing) addHardwareCounters(dir string, counters map[string]uint64) {
	l.file(dir+"/hw_counters/lifespan", "10")
	for name, value := range counters {
		l.file(dir+"/hw_counters/"+name, fmt.Sprint(value))
	}
}

func (l listing) addIPoIB(dir string, p *machine.Port) {
	l.file(dir+"/type", "32") // ARPHRD_INFINIBAND
	l.file(dir+"/dev_port", fmt.Sprint(p.Info.Number-1))
	l.file(dir+"/ifindex", fmt.Sprint(p.Netdev.Index))
	l.file(dir+"/iflink", fmt.Sprint(p.Netdev.Index))
	if s := p.Netdev.Details.Settings; s != nil {
		l.file(dir+"/flags", map[bool]string{false: "0x1002", true: "0x1003"}[s.Up]) // IFF_UP is the lowest bit.
	}
}
