//go:build linux

package inventory_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// Tell NCCL which GID to use, on a port that also has another pod's.
func ExampleUsableGIDs() {
	fake := rdmafake.New(nil, rdmafake.SRIOV(1))
	defer fake.Close()
	fake.Device("mlx5_2").SetGIDs(1,
		inventory.GID{Index: 3, Addr: netip.MustParseAddr("192.0.2.7"), Type: inventory.GIDTypeRoCEv2, Usable: inventory.Unusable},
		inventory.GID{Index: 4, Addr: netip.MustParseAddr("192.0.2.8"), Type: inventory.GIDTypeRoCEv1, Usable: inventory.Usable},
		inventory.GID{Index: 5, Addr: netip.MustParseAddr("192.0.2.8"), Type: inventory.GIDTypeRoCEv2, Usable: inventory.Usable})

	host, err := inventory.Open(fake.Config()) // On a real host, pass nil.
	if err != nil {
		log.Print(err)
		return
	}
	defer host.Close()

	gids, err := host.GIDs(context.Background(), "mlx5_2", 1)
	if err != nil {
		log.Print(err)
		return
	}
	if usable := inventory.UsableGIDs(gids); len(usable) > 0 {
		fmt.Printf("NCCL_IB_GID_INDEX=%d\n", usable[0].Index)
	}
	// Output:
	// NCCL_IB_GID_INDEX=5
}

func TestUsableGIDsOrder(t *testing.T) {
	const v1, v2, yes = inventory.GIDTypeRoCEv1, inventory.GIDTypeRoCEv2, inventory.Usable
	want := []inventory.GID{ // a hand-built table
		{7, address("::ffff:192.0.2.2"), v2, "", yes}, {8, address("::ffff:192.0.2.1"), v2, "", yes}, {6, address("::ffff:169.254.0.1"), v2, "", yes},
		{5, address("2001:db8::1"), v2, "", yes}, {4, address("fe80::1"), v2, "", yes},
		{3, address("::ffff:192.0.2.1"), v1, "", yes}, {2, address("fe80::1"), v1, "", yes},
	}
	gids := append(slices.Clone(want), inventory.GID{Index: 1, Type: v2, Usable: inventory.Unusable}, inventory.GID{Type: v2})
	slices.Reverse(gids)
	before := slices.Clone(gids)
	test.Equal(t, "order", fmt.Sprint(inventory.UsableGIDs(gids)), fmt.Sprint(want))
	test.Equal(t, "the argument is unchanged", slices.Equal(gids, before), true)
	test.Equal(t, "none", inventory.UsableGIDs(gids[:2]) == nil, true)
	test.Equal(t, "through JSON", slices.Equal(readBack(t, gids), gids), true)
	test.Equal(t, "a word in JSON is refused", json.Unmarshal([]byte(`{"usable": "yes"}`), new(inventory.GID)) != nil, true)
}

// countingNetdevs has one address, on the interface with index 1.
type countingNetdevs struct {
	netdev.Reader
	requests *int
}

func (c countingNetdevs) Addrs() (map[netip.Addr][]uint32, error) {
	*c.requests++
	return map[netip.Addr][]uint32{address("192.0.2.7"): {1}}, nil
}

func (c countingNetdevs) Stack(name string, _ func() error) (netdev.Stack, error) {
	*c.requests++
	return netdev.Stack{Links: []netdev.Link{netdev.LocalLink(name, 1), netdev.LocalLink("eth0", 2)}}, nil
}

func TestOtherNamespacesGIDsCostNoRequests(t *testing.T) {
	sys, d := filetree.New(t), roce(0, "mlx5_0", "eth0")
	d.Ports[0].NetdevIndex = 2
	port := addCard(sys, pfPath, d) + "/ports/1"
	for i := range 100 { // a hand-built table, with both types for each address
		sys.Put(port, fmt.Sprint("gids/", i), fmt.Sprint("::ffff:192.0.2.", i/2),
			fmt.Sprint("gid_attrs/types/", i), []string{"IB/RoCE v1", "RoCE v2"}[i%2], fmt.Sprint("gid_attrs/ndevs/", i), fmt.Sprint("net", i/2))
	}
	h, _ := fakeHost(t, inventory.Config{SysRoot: sys.Root}, d)
	requests := 0
	h.SetNetdevs(countingNetdevs{netdev.Failing(syscall.EIO), &requests})
	usable := inventory.UsableGIDs(test.Must(h.GIDs(t.Context(), "mlx5_0", 1))(t))
	test.Equal(t, "usable", fmt.Sprint(usable), "[{15 ::ffff:192.0.2.7 roce_v2 net7 yes} {14 ::ffff:192.0.2.7 roce_v1 net7 yes}]")
	test.Equal(t, "requests", requests, 2)
}

// Only sysfs is needed for the table, so a driver that fails or hangs costs only the usability.
func TestGIDsOutliveThePortQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := rdmafake.New(t, rdmafake.SRIOV(0))
		d, config := k.Device("mlx5_bond_0"), k.Config()
		d.SetGIDs(1, inventory.GID{Addr: address("fe80::1"), Type: inventory.GIDTypeRoCEv2, Usable: inventory.Usable})
		h := openHost(t, *config)
		for _, harm := range []func(){func() { d.Fail(syscall.EIO) }, func() { d.Hang() }, func() {}} {
			harm()
			test.Equal(t, "GIDs", fmt.Sprint(test.Must(h.GIDs(t.Context(), "mlx5_bond_0", 1))(t)), "[{0 fe80::1 roce_v2  unknown}]")
		}
	})
}
