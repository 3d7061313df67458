//go:build linux

package inventory_test

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestHandBuiltGIDs(t *testing.T) {
	sys, d := filetree.New(t), roce(0, "mlx5_0", "eth0")
	port := addCard(sys, pfPath, d) + "/ports/1"
	const linkLocal, mapped = "fe80:0000:0000:0000:0000:0000:0000:0001", "0000:0000:0000:0000:0000:ffff:c000:0201"
	for i, entry := range [][3]string{
		{linkLocal, "IB/RoCE v1", "eth0"},
		{linkLocal, "RoCE v2", "eth0"},
		{"0000:0000:0000:0000:0000:0000:0000:0000"},
		{"fe80:0000:0000:0000:0000:0000:0000:0000"},
		{mapped, "IB/RoCE v1", "eth0"},
		{mapped, "RoCE v2", "eth0"},
		{linkLocal, "RoCE v2", "eth0.7"},
	} {
		sys.Put(port, fmt.Sprint("gids/", i), entry[0], fmt.Sprint("gid_attrs/types/", i), entry[1], fmt.Sprint("gid_attrs/ndevs/", i), entry[2])
	}
	h, _ := fakeHost(t, inventory.Config{SysRoot: sys.Root}, d)
	h.RemoveNetdevs(nil) // rdmafake cannot say which addresses they have.
	gids, err := h.GIDs(t.Context(), "mlx5_0", 1)
	test.Check(t, err)
	test.Equal(t, "GIDs", fmt.Sprint(gids), "[{0 fe80::1 roce_v1 eth0 no} {1 fe80::1 roce_v2 eth0 no} {4 ::ffff:192.0.2.1 roce_v1 eth0 no} "+
		"{5 ::ffff:192.0.2.1 roce_v2 eth0 no} {6 fe80::1 roce_v2 eth0.7 no}]")
	for addr, want := range map[string]int{"192.0.2.1": 5, "::ffff:192.0.2.1": 5, "fe80::1": 1, "fe80::1%eth0.7": 6} {
		index, err := h.RoCEv2Index(t.Context(), "mlx5_0", 1, address(addr))
		test.Check(t, err)
		test.Equal(t, addr, index, want)
	}
	_, err = h.RoCEv2Index(t.Context(), "mlx5_0", 1, address("192.0.2.9"))
	fails(t, err, os.ErrNotExist, "192.0.2.9", "192.0.2.1")
	_, err = h.RoCEv2Index(t.Context(), "mlx5_0", 1, netip.Addr{})
	fails(t, err, os.ErrInvalid)
	_, err = h.GIDs(t.Context(), "mlx5_0", 0)
	fails(t, err, os.ErrNotExist, "no port 0", "[1]")
	_, err = h.GIDs(t.Context(), "mlx5_9", 1)
	fails(t, err, os.ErrNotExist, "mlx5_0")
}

// nccl 1573: holes in the GID table led to the wrong index.
func TestGIDTableWithHoles(t *testing.T) {
	dev := rdmatest.New(t)
	h, route, verbs := openHost(t, inventory.Config{}), openRoute(t), dev.Open(t)
	// Verbs give the expected index.
	slot := func(addr string) int {
		gids, err := verbs.GIDs()
		test.Check(t, err)
		for _, gid := range gids {
			if gid.Addr == address(addr) {
				return gid.Index
			}
		}
		return -1
	}
	const removed, v4, v6 = "198.51.100.1", "198.51.100.2", "2001:db8::1"
	for _, addr := range []string{removed, v4, v6} {
		test.Check(t, route.AddAddr(dev.NetdevIndex, address(addr)))
		test.Eventually(t, addr+" has a GID", func() bool { return slot(addr) >= 0 })
	}
	hole := slot(removed)
	test.Check(t, route.DeleteAddr(dev.NetdevIndex, address(removed)))
	test.Eventually(t, "there is a hole", func() bool { return slot(removed) < 0 })

	for _, addr := range []string{v4, v6} {
		index, err := h.RoCEv2Index(t.Context(), dev.Name, 1, address(addr))
		test.Check(t, err)
		test.Equal(t, addr, index, slot(addr))
	}
	gids, err := h.GIDs(t.Context(), dev.Name, 1)
	test.Check(t, err)
	test.Equal(t, "last GID", fmt.Sprint(gids[len(gids)-1]), fmt.Sprint(inventory.GID{slot(v6), address(v6), inventory.GIDTypeRoCEv2, dev.Netdev, inventory.Usable}))
	if hole > slot(v4) || slices.ContainsFunc(gids, func(g inventory.GID) bool { return g.Index == hole }) {
		t.Errorf("want a hole at %d: %v", hole, gids)
	}
}
