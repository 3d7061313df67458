package rdmafake_test

import (
	"net/netip"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func TestPresetsHaveHealthyTables(t *testing.T) {
	for name, c := range map[string]struct {
		preset *inventory.Snapshot
		want   inventory.Port
	}{
		"GPUNode": {rdmafake.GPUNode(1), inventory.Port{PKeys: []inventory.PKey{{Index: 0, Key: 0xffff}}, GIDTable: &inventory.GIDTable{Size: 8}}},
		"SRIOV":   {rdmafake.SRIOV(0), inventory.Port{GIDTable: &inventory.GIDTable{Size: 255, Usable: true}}},
		"EFA":     {rdmafake.EFA(1), inventory.Port{}},
	} {
		d := partsOf(t, rdmafake.New(t, c.preset).Config(), inventory.PartPKeys|inventory.PartGIDTable).Devices[0]
		test.Equal(t, name+"'s unread parts", d.Unread, nil)
		test.Equal(t, name, inventory.Port{PKeys: d.Ports[0].PKeys, GIDTable: d.Ports[0].GIDTable}, c.want)
	}
}

func TestGIDTableFollowsSetGIDs(t *testing.T) {
	s := rdmafake.SRIOV(0)
	s.Devices[0].Ports[0].GIDTable = &inventory.GIDTable{Size: 255, Full: true}
	k := rdmafake.New(t, s)
	for netdev, usable := range map[string]bool{"eth0": true, "net1": false} {
		k.Device("mlx5_bond_0").SetGIDs(1, inventory.GID{Index: 3, Addr: netip.MustParseAddr("192.0.2.1"), Type: inventory.GIDTypeRoCEv2, Netdev: netdev})
		test.Equal(t, netdev, partsOf(t, k.Config(), inventory.PartGIDTable).Devices[0].Ports[0].GIDTable, &inventory.GIDTable{Size: 6, Usable: usable})
	}
}

func TestComingUpRaisesCarrierUps(t *testing.T) {
	k := rdmafake.New(t, rdmafake.SRIOV(0))
	for _, state := range []rdmanl.PortState{rdmanl.PortStateDown, rdmanl.PortStateActive, rdmanl.PortStateActive} {
		k.Device("mlx5_bond_0").SetPortState(1, state)
	}
	test.Equal(t, "CarrierUps", snapshotOf(t, k.Config()).Devices[0].Ports[0].CarrierUps, 2)
}
