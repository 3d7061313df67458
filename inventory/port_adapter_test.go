//go:build linux && integration && adapter

package inventory_test

import (
	"cmp"
	"fmt"
	"os"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// These tests run on a real kernel, with the test driver's imitations of real cards.

func TestAdapterPortFacts(t *testing.T) {
	const parts = inventory.PartNetdev | inventory.PartIPoIB | inventory.PartPKeys | inventory.PartGIDTable
	up, defaultKey := test.Ptr(true), []inventory.PKey{{Index: 0, Key: 0xffff}}
	for model, want := range map[rdmatest.Model]inventory.Port{
		rdmatest.MLX5InfiniBand:   {NetdevUp: up, PKeys: defaultKey, GIDTable: &inventory.GIDTable{Size: 8}},
		rdmatest.MLX5RoCE:         {NetdevUp: up, MTU: 1024, GIDTable: &inventory.GIDTable{Size: 255, Usable: true}},
		adaptertest.MLX5Bond:      {NetdevUp: up, MTU: 1024, GIDTable: &inventory.GIDTable{Size: 255, Usable: true}},
		adaptertest.MLX5Switchdev: {NetdevUp: up, MTU: 1024, PhysPortName: "p0"},
		rdmatest.EFA:              {GIDTable: &inventory.GIDTable{Size: 1}},
	} {
		t.Run(string(model), func(t *testing.T) {
			card := adaptertest.NewCard(t, model)
			if netdev := cmp.Or(card.Bond, card.Netdev); want.GIDTable != nil && want.GIDTable.Usable {
				guest.IP(t, "address add 192.0.2.1/32 dev "+netdev)
				awaitGID(t, openHost(t, inventory.Config{}), card.Name, netdev, "192.0.2.1")
			}
			d := readParts(t, inventory.Config{}, card.Name, parts)
			p := d.Ports[len(d.Ports)-1]
			test.Equal(t, "unread", d.Unread, nil)
			test.Equal(t, "port", inventory.Port{NetdevUp: p.NetdevUp, MTU: p.MTU, PhysPortName: p.PhysPortName, PKeys: p.PKeys, GIDTable: p.GIDTable}, want)
		})
	}
}

func TestAdapterCapabilities(t *testing.T) {
	dev := adaptertest.New(t)
	text := test.Must(os.ReadFile("/sys/class/infiniband/" + dev.Name + "/ports/1/cap_mask"))(t)
	test.Equal(t, "mask", fmt.Sprintf("0x%08x\n", netdevFacts(t, dev.Name).Capabilities), string(text))
}

func TestAdapterIPoIBSetDown(t *testing.T) {
	card := rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
	guest.IP(t, "link set "+card.Netdev+" down")
	p := netdevFacts(t, card.Name)
	test.Equal(t, "state and NetdevUp", []any{p.State, p.NetdevUp}, []any{rdmanl.PortStateActive, test.Ptr(false)})
}

func TestAdapterPortFollowsWhatDecidesItsState(t *testing.T) {
	check := func(what, device string, up bool, mtu int) {
		t.Helper()
		p := netdevFacts(t, device)
		test.Equal(t, what, []any{p.State == rdmanl.PortStateActive, p.NetdevUp, p.MTU}, []any{up, &up, mtu})
	}
	lag := adaptertest.NewCard(t, adaptertest.MLX5Bond)
	guest.IP(t, "link set "+lag.Netdev+" down mtu 9000")
	check("one device, a member set down", lag.Name, true, 1024)
	guest.IP(t, "link set "+lag.Netdev+" up", "link set "+lag.Bond+" down mtu 2200")
	check("one device, the bond set down", lag.Name, false, 2048)

	addLinks(t, "lag0 up type bond mode active-backup")
	a, b := rdmatest.NewCard(t, rdmatest.MLX5RoCE), rdmatest.NewCard(t, rdmatest.MLX5RoCE)
	for _, member := range []string{a.Netdev, b.Netdev} {
		guest.IP(t, "link set "+member+" down", "link set "+member+" master lag0")
	}
	guest.IP(t, "link set "+a.Netdev+" down", "link set lag0 down")
	check("two devices, the bond set down", b.Name, true, 1024)
	guest.IP(t, "link set lag0 up")
	check("two devices, a member set down", a.Name, false, 1024)
}

func TestAdapterGIDTableFills(t *testing.T) {
	card, h := adaptertest.NewCard(t, adaptertest.Ionic), openHost(t, inventory.Config{})
	guest.IP(t, "link set "+card.Netdev+" down", "link set "+card.Netdev+" addrgenmode none", "link set "+card.Netdev+" up")
	entries := func() []inventory.GID { return test.Must(h.GIDs(t.Context(), card.Name, 1))(t) }
	each := len(entries()) // An address takes as many slots as the default GID.
	size := gidTableOf(t, inventory.Config{}, card.Name).Size
	for used := each; used < size; used += each {
		test.Equal(t, fmt.Sprint("with ", used, " entries"), gidTableOf(t, inventory.Config{}, card.Name), &inventory.GIDTable{Size: size, Usable: used > each})
		guest.IP(t, fmt.Sprintf("address add 192.0.2.%d/32 dev %s", used, card.Netdev))
		test.Eventually(t, "the address has its GIDs", func() bool { return len(entries()) == used+each })
	}
	test.Equal(t, "when full", gidTableOf(t, inventory.Config{}, card.Name), &inventory.GIDTable{Size: size, Full: true, Usable: true})
	guest.IP(t, fmt.Sprintf("address delete 192.0.2.%d/32 dev %s", each, card.Netdev))
	test.Eventually(t, "the first address leaves a hole", func() bool { return !gidTableOf(t, inventory.Config{}, card.Name).Full })
	guest.IP(t, "link set "+card.Netdev+" down")
	wantUsable(t, "on a port that is down", inventory.Config{}, card.Name, false)
}
