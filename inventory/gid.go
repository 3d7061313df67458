package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/platform"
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
	// Usable says whether a program in the device's network namespace can use the entry.
	// [UsableGIDs] chooses by it.
	Usable Usability `json:"usable,omitzero"`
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
// If only their [Usability] cannot be told, that is unknown, and there is no error.
func (h *Host) GIDs(ctx context.Context, device string, port uint32) ([]GID, error) {
	var table atomic.Pointer[[]GID] // It is the result even if judging it hangs.
	_, err := readPort(ctx, h, kindGIDs, device, port, locate.Options{Sysfs: true}, func(step stepFunc, d locate.Device) (none struct{}, _ error) {
		gids, err := h.readWholeGIDs(step, d, port)
		if err != nil {
			return none, err
		}
		if table.Store(&gids); len(gids) == 0 {
			return none, nil
		}
		if err := h.watchdog.Switch(readKey{kind: kindGIDs, id: d.Index}, readKey{kindGIDs, d.Index, stageNetdevs}); err != nil {
			return none, err
		}
		judge, err := h.queryGIDJudge(step, d, port, gids)
		if err != nil {
			return none, err
		}
		marked, err := judge.markUsable()
		table.Store(&marked)
		return none, err
	})
	if gids := table.Load(); gids != nil {
		return *gids, nil
	}
	return nil, err
}

// RoCEv2Index returns the index of the RoCE v2 GID that a program in the device's network
// namespace should use for an IPv4 or IPv6 address. If several of its interfaces have the
// address, an IPv6 zone chooses one by name or alternative name, and otherwise the lowest
// index wins. For an address that the namespace lacks, the initial namespace gets any GID that
// has it, and another namespace only a GID of the port's own netdev. Such a GID is not [Usable],
// nor is one of a port that is down. To choose without naming an address, use [UsableGIDs].
//
// The error matches [os.ErrNotExist] if there is no such GID; the kernel adds one a moment
// after the address. It matches [rdmanl.ErrIncomplete] if [Host.Find] could not tell whether
// the address's interface is on this device, and [errors.ErrUnsupported] if another namespace
// has the same address on an interface of the same name. Other errors are as in [Host.GIDs].
func (h *Host) RoCEv2Index(ctx context.Context, device string, port uint32, addr netip.Addr) (int, error) {
	if !addr.IsValid() {
		return 0, errs.New(os.ErrInvalid, "inventory: RoCEv2Index needs an address")
	}
	return readPort(ctx, h, kindRoCEv2Index, device, port, locate.Options{Sysfs: true}, func(step stepFunc, d locate.Device) (int, error) {
		gids, err := h.readWholeGIDs(step, d, port)
		if err != nil {
			return 0, err
		}
		judge, err := h.queryGIDJudge(step, d, port, gids)
		if err != nil {
			return 0, checkGone(d, err)
		}
		return chooseGID(judge, addr, d.Sockets)
	})
}

// chooseGID returns the index of the GID for addr that a program should use. sockets are
// those of that program's namespace.
func chooseGID(judge *gidJudge, addr netip.Addr, sockets *locate.Sockets) (int, error) {
	gids := slices.DeleteFunc(slices.Clone(judge.device.gids), func(g GID) bool { return g.Type != GIDTypeRoCEv2 })
	zone := addr.Zone()
	if zone != "" {
		// The table has each netdev's main name, and also netdevs of other namespaces.
		link, err := sockets.Netdevs().Lookup(zone)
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
	chosen, err := chooseAmong(judge, matches, sockets)
	if err != nil {
		return 0, err
	}
	if twin := judge.twinOf(chosen); twin != nil {
		return 0, errs.New(errors.ErrUnsupported, "GIDs %d and %d are both for %s on an interface named %s, in different network namespaces, "+
			"and sysfs does not say which is whose (ibv_query_gid_ex gives the interface's index)", chosen.Index, twin.Index, twin.Addr.Unmap(), errs.Printable(twin.Netdev))
	}
	return chosen.Index, nil
}

// chooseAmong chooses among GIDs of one address.
func chooseAmong(judge *gidJudge, matches []GID, sockets *locate.Sockets) (GID, error) {
	var doubt error
	for _, g := range matches {
		own, unseen, err := judge.isOwn(g)
		if own || err != nil && g.Netdev == judge.port.Netdev { // Without rtnetlink, the name must do.
			return g, nil
		}
		if err = cmp.Or(err, unseen); err != nil && doubt == nil {
			doubt = errs.Matching(fmt.Sprintf("cannot tell whether GID %d is this network namespace's: %v", g.Index, err), rdmanl.ErrIncomplete, errs.AsFailure(err))
		}
	}
	g := matches[0]
	hasAddress, err := sockets.Netdevs().HasAddress(g.Addr)
	// The host may ask for a pod's GID, and a pod for one of the port's own netdev, which is first in the table.
	mayBorrow := g.Netdev == judge.device.gids[0].Netdev || sockets.IsInitial()
	switch err = cmp.Or(doubt, err); {
	case mayBorrow && !hasAddress && (err == nil || sockets.IsInitial()): // The host can do without rtnetlink.
		return g, nil
	case err != nil:
		return GID{}, err
	}
	return GID{}, errs.New(os.ErrNotExist, "no RoCE v2 GID for %s in this network namespace; GID %d is another namespace's", g.Addr.Unmap(), g.Index)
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
	if err != nil {
		return err
	}
	// Find needs only the addresses.
	if port.GIDs = append([]GID{}, gids...); len(gids) == 0 || r.key.kind != kindSnapshot {
		return nil
	}
	var judge *gidJudge
	if r.parts&PartLink != 0 && r.device.UnreadOf(PartLink, port.Number) == nil {
		judge = r.host.newGIDJudge(r.step, r.listed, *port, gids)
	} else if judge, err = r.host.queryGIDJudge(r.step, r.listed, port.Number, gids); err != nil {
		return err
	}
	port.GIDs, err = judge.markUsable()
	return err
}

func readGIDTable(step stepFunc, d locate.Device, dir *sysfs.Device, port uint32) (gids []GID, _ error) {
	table, err := openGIDTable(step, d, dir, port)
	if err != nil {
		return nil, err
	}
	err = table.each(func(g GID) bool {
		gids = append(gids, g)
		return true
	})
	return gids, err
}

// A gidFiles reads a port's GID table as the device's network namespace sees it.
type gidFiles struct {
	*sysfs.GIDTable
	namespace platform.Namespace
	types     map[sysfs.GIDType]GIDType
	isRoCE    bool
}

func openGIDTable(step stepFunc, d locate.Device, dir *sysfs.Device, port uint32) (*gidFiles, error) {
	table, err := dir.GIDTable(port, step)
	if table == nil {
		return nil, cmp.Or(err, errs.New(errs.ErrHidden, "sysfs does not show the port's GID table"))
	}
	linkLayer, err := dir.LinkLayer(port)
	if err != nil {
		return nil, err
	}
	// sysfs has one name for two types, and uses it on iWARP too.
	f := &gidFiles{GIDTable: table, namespace: d.Sockets.Namespace, types: map[sysfs.GIDType]GIDType{sysfs.GIDTypeRoCEv2: GIDTypeRoCEv2}}
	switch {
	case linkLayer == sysfs.InfiniBand:
		f.types[sysfs.GIDTypeIBOrRoCEv1] = GIDTypeInfiniBand
	case d.Protocol == "roce" || d.Protocol == "ib":
		f.types[sysfs.GIDTypeIBOrRoCEv1], f.isRoCE = GIDTypeRoCEv1, true
	}
	return f, nil
}

// each calls visit for the entries in use, in index order, until it returns false.
func (f *gidFiles) each(visit func(GID) bool) error {
	// NVIDIA's OFED shows a GID as zeros to a thread outside the namespace of the GID's netdev.
	return f.namespace.Enter(func() error {
		return f.Each(func(g sysfs.GID) bool {
			return visit(GID{Index: g.Index, Addr: g.Addr, Type: f.types[g.Type], Netdev: g.Netdev})
		})
	})
}
