package inventory

import (
	"net/netip"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// A gidJudge tells which entries of one port's table are the device's network namespace's own.
// In shared mode the table has those of every namespace, and sysfs gives only the name of each
// one's netdev. The judge takes the namespace's addresses, and asks about an interface only
// if one of them is in the table, so the entries of other namespaces cost nothing.
type gidJudge struct {
	step     stepFunc
	links    netdev.Reader
	port     Port
	device   candidate    // with that port alone, and the entries that have been read
	recorded map[int]bool // what a saved snapshot says, by index

	addrs  func() (map[netip.Addr][]uint32, error) // the indices of the interfaces that have each
	stacks map[string]netdev.Stack
}

// newGIDJudge takes a port that has its [PartLink].
func (h *Host) newGIDJudge(step stepFunc, d locate.Device, p Port, gids []GID) *gidJudge {
	p.LinkLayer = LinkLayerEthernet // Only RoCE's entries are matched with interfaces.
	device := candidate{newDevice(d), gids}
	device.Ports = []Port{p}
	return &gidJudge{
		step: step, links: d.Sockets.Netdevs(), port: p, device: device, addrs: d.Addrs,
		recorded: platform.ReplayOf(h.locator.System).UsableGIDs(d.Index, p.Number), stacks: make(map[string]netdev.Stack),
	}
}

// queryGIDJudge is newGIDJudge for a port that has not been read.
func (h *Host) queryGIDJudge(step stepFunc, d locate.Device, port uint32, gids []GID) (*gidJudge, error) {
	p, err := d.Sockets.Conn.Port(rdmanl.PortReq{DevIndex: d.Index, PortIndex: port})
	if err != nil {
		return nil, err
	}
	return h.newGIDJudge(step, d, Port{Number: port, State: rdmanl.PortState(p.State), Netdev: p.NdevName, NetdevIndex: p.NdevIndex}, gids), nil
}

// markUsable returns a copy of the table that has its usabilities. After an error the rest are unknown.
func (j *gidJudge) markUsable() (gids []GID, err error) {
	gids = slices.Clone(j.device.gids)
	for i := 0; i < len(gids) && err == nil; i++ {
		gids[i].Usable, err = j.usability(gids[i])
	}
	return gids, explainSandbox(err)
}

func (j *gidJudge) usability(g GID) (Usability, error) {
	usable, isRecorded := j.recorded[g.Index]
	switch {
	case j.recorded != nil && !isRecorded:
		return UsabilityUnknown, nil
	case j.port.State == rdmanl.PortStateDown:
		return Unusable, nil
	case isRecorded:
		return usableIf(usable), nil
	case g.Type == GIDTypeInfiniBand:
		return Usable, nil // It belongs to no namespace.
	case g.Type == "":
		// iWARP's and EFA's GIDs are no addresses to look for. On RoCE, sysfs has left something out.
		if j.device.Protocol == "" && g.Netdev == "" || j.device.Protocol == "iw" && j.port.Netdev != "" {
			return Usable, nil
		}
		return UsabilityUnknown, nil
	}
	own, doubt, err := j.isOwn(g)
	if err == nil && j.isOnLinkThatIsDown(g) {
		return Unusable, nil
	}
	if err != nil || doubt != nil || own && j.twinOf(g) != nil {
		return UsabilityUnknown, err
	}
	return usableIf(own), nil
}

// isOwn reports whether the namespace has an interface with the GID's netdev name and address, and
// that interface is on the port. doubt is not nil if there is such an interface, but what is
// below it cannot be seen from here.
func (j *gidJudge) isOwn(g GID) (own bool, doubt, err error) {
	if usable, ok := j.recorded[g.Index]; ok {
		return usable, nil, nil
	}
	addrs, err := j.addrs()
	if err != nil {
		return false, nil, err
	}
	ifindexes := addrs[g.Addr.Unmap()]
	if len(ifindexes) == 0 || g.Netdev == j.port.Netdev {
		return slices.Contains(ifindexes, j.port.NetdevIndex), nil, nil
	}
	stack, known := j.stacks[g.Netdev]
	if !known {
		if stack, err = j.links.Stack(g.Netdev, j.step); err != nil {
			return false, nil, err
		}
		j.stacks[g.Netdev] = stack
	}
	if len(stack.Links) == 0 {
		return false, nil, nil
	}
	if index, _ := stack.Links[0].Index(); !slices.Contains(ifindexes, index) {
		return false, nil, nil
	}
	matches, doubts := matchStack(stack, []candidate{j.device})
	return matches[0], doubts[0], nil
}

// isOnLinkThatIsDown is for an entry that isOwn has seen. An interface that is set down keeps its
// IPv4 addresses, and their GIDs.
func (j *gidJudge) isOnLinkThatIsDown(g GID) bool {
	links := j.stacks[g.Netdev].Links
	return len(links) > 0 && !links[0].IsUp()
}

// twinOf returns another namespace's entry that sysfs shows just like g, or nil.
func (j *gidJudge) twinOf(g GID) *GID {
	for i, other := range j.device.gids {
		if other.Index != g.Index && other.Addr == g.Addr && other.Type == g.Type && other.Netdev == g.Netdev {
			return &j.device.gids[i]
		}
	}
	return nil
}
