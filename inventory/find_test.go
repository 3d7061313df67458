//go:build linux

package inventory_test

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestHandBuiltFind(t *testing.T) {
	sys, cards := mellanoxCards(t)
	cards[1].Ports[0].Netdev = "mlx5_2"
	h, k := fakeHost(t, inventory.Config{SysRoot: sys.Root}, cards...)
	for query, want := range map[string]string{
		"mlx5_1": "mlx5_1", "mlx5_2": "mlx5_2", "eth0": "mlx5_0", "ib0": "ibp1s0",
		"0000:3b:00.0": "mlx5_0 mlx5_2", "3B:00.0": "mlx5_0 mlx5_2",
		"3b:0A.2": "mlx5_1", "00000000:3B:0A.2": "mlx5_1", "pci/0000:3b:0a.2": "mlx5_1", "0:3b:a.2": "mlx5_1",
		"01:00.0": "ibp1s0", "10000:01:00.0": "ibp1s0",
	} {
		found, err := h.Find(t.Context(), query)
		test.Check(t, err)
		test.Equal(t, query, strings.Join(names(found), " "), want)
		test.Equal(t, query+": the last node", found[0].Nodes[len(found[0].Nodes)-1].Kind, inventory.NodeRDMACM)
	}
	for _, query := range []string{"", "MLX5_0", "0001:3b:00.0", "3b:00.1", "3b:00", "0000:01:00.0", "\x1b[2J"} {
		_, err := h.Find(t.Context(), query)
		fails(t, err, os.ErrNotExist, fmt.Sprintf("%q", query), "mlx5_0 (eth0, 0000:3b:00.0)", "ibp1s0 (ib0, 10000:01:00.0)")
	}

	intercept(k, func(r request, device uint32) error {
		if device != noDevice && device != 1 {
			t.Errorf("Find by name sent %+v to device %d", r, device)
		}
		return nil
	})
	_, err := h.Find(t.Context(), "mlx5_1")
	test.Check(t, err)

	h, _ = fakeHost(t, inventory.Config{SysRoot: missing(t)}, roce(0, "mlx5_0", "eth0"))
	_, err = h.Find(t.Context(), "3b:00.0")
	fails(t, err, rdmanl.ErrIncomplete, "mount sysfs")
	test.Equal(t, "an address without sysfs is a miss", errors.Is(err, os.ErrNotExist), false)
	fails(t, test.ErrOf(h.Find(t.Context(), "eth9")), os.ErrNotExist)
}

func TestHandBuiltFindOneKind(t *testing.T) {
	sys, cards := mellanoxCards(t)
	cards[1].Ports[0].Netdev = "mlx5_2"
	h, _ := fakeHost(t, inventory.Config{SysRoot: sys.Root}, cards...)
	for match, want := range map[inventory.Match]map[string]string{
		inventory.MatchName:        {"mlx5_2": "mlx5_2"},
		inventory.MatchPCIAddress:  {"3b:00.0": "mlx5_0"},
		inventory.MatchSubFunction: {"mlx5_core.sf.2": "mlx5_2"},
		inventory.MatchNetdev:      {"mlx5_2": "mlx5_1", "eth0": "mlx5_0", "ib0": "ibp1s0"},
	} {
		for _, query := range []string{"mlx5_2", "3b:00.0", "mlx5_core.sf.2", "eth0", "ib0", ""} {
			found, err := h.WithMatch(match).Find(t.Context(), query)
			test.Equal(t, fmt.Sprint("match ", match, " of ", query), strings.Join(names(found), " "), want[query])
			if want[query] == "" {
				fails(t, err, os.ErrNotExist, "mlx5_0")
			} else {
				test.Check(t, err)
			}
		}
	}
	fails(t, test.ErrOf(h.WithMatch(200).Find(t.Context(), "mlx5_2")), os.ErrInvalid)
}

// guidCards returns two devices of one card, a card with two ports, and a VF that has no GUID yet.
func guidCards() []inventory.Device {
	first, second, old, vf := roce(0, "mlx5_0", "eth0"), roce(1, "mlx5_1", "eth1"), roce(2, "mlx4_0", ""), roce(3, "mlx5_2", "eth2")
	first.SysImageGUID, second.SysImageGUID, vf.NodeGUID = first.NodeGUID, first.NodeGUID, 0
	second.Ports[0].GIDs = []inventory.GID{{Addr: netip.MustParseAddr("::ffff:192.0.2.1"), Type: inventory.GIDTypeRoCEv2, Netdev: "eth1"}}
	for _, d := range []inventory.Device{first, vf} {
		d.Ports[0].GIDs = []inventory.GID{{Addr: netip.MustParseAddr(fmt.Sprint("fe80::300", d.Index))}}
	}
	old.Protocol, old.NodeGUID, old.SysImageGUID, old.Ports = "ib", 0x2000, 0x2003, nil
	for number := uint32(1); number <= 2; number++ {
		old.Ports = append(old.Ports, inventory.Port{
			Number: number, State: rdmanl.PortStateActive, LinkLayer: inventory.LinkLayerInfiniBand,
			GIDs: []inventory.GID{{Addr: netip.MustParseAddr(fmt.Sprint("fe80::200", number)), Type: inventory.GIDTypeInfiniBand}},
		})
	}
	return []inventory.Device{first, second, old, vf}
}

func TestHandBuiltFindPortsGUIDsAndAddresses(t *testing.T) {
	h, k := fakeHost(t, inventory.Config{}, guidCards()...)
	check := func(want map[string]string) {
		t.Helper()
		for query, want := range want {
			var got []string
			for _, d := range test.Must(h.Find(t.Context(), query))(t) {
				got = append(got, fmt.Sprint(d.Name, portNumbersOf(d)))
			}
			test.Equal(t, query, strings.Join(got, " "), want)
			fails(t, test.ErrOf(h.WithMatch(inventory.MatchNetdev).Find(t.Context(), query)), os.ErrNotExist)
		}
	}
	check(map[string]string{
		"mlx4_0:2": "mlx4_0[2]", "mlx4_0/1": "mlx4_0[1]",
		"0x1000": "mlx5_0[1]", "00:00:00:00:00:00:10:01": "mlx5_1[1]", "0x2002": "mlx4_0[1 2]", "0x2003": "mlx4_0[1 2]",
		"fe80::2001": "mlx4_0[1 2]", "192.0.2.1": "mlx5_1[1]",
	})
	fails(t, test.ErrOf(h.Find(t.Context(), "mlx4_0:3")), os.ErrNotExist, "1, 2")
	for _, query := range []string{"0x0", "0000:0000:0000:0000", "0x2004", "mlx4_1:1", "eth0:1", "192.0.2.2", "fe80::2003"} {
		fails(t, test.ErrOf(h.Find(t.Context(), query)), os.ErrNotExist, "mlx5_2")
	}
	rename(t, k, 3, "mlx4_0:2")
	check(map[string]string{"mlx4_0:2": "mlx4_0:2[1]", "mlx4_0:2:1": "mlx4_0:2[1]", "mlx4_0/2": "mlx4_0[2]"})
}

func TestHandBuiltFindAGUIDBesideAHungDevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, k := fakeHost(t, inventory.Config{}, guidCards()...)
		k.Device("mlx4_0").Hang(rdmafake.QueryPort)
		start := time.Now()
		for _, query := range []string{"mlx5_1:1", "0x1001"} {
			test.Equal(t, query, names(test.Must(h.Find(t.Context(), query))(t)), []string{"mlx5_1"})
		}
		test.Equal(t, "the wait on synctest's clock", time.Since(start), 0)
		test.Equal(t, "by a port's GUID", names(test.Must(h.Find(t.Context(), "0x3003"))(t)), []string{"mlx5_2"})
		for _, query := range []string{"0x2001", "fe80::2001", "192.0.2.2"} {
			_, err := h.Find(t.Context(), query)
			fails(t, err, rdmanl.ErrIncomplete, "mlx4_0")
			test.Equal(t, query+" is a miss", errors.Is(err, os.ErrNotExist), false)
		}
	})
}

// vishvananda/netlink 822: the netdev of a link could not be read.
func TestFindFollowsTheNetdev(t *testing.T) {
	dev := rdmatest.New(t)
	h := openHost(t, inventory.Config{})
	find := func(query string) {
		t.Helper()
		found, err := h.Find(t.Context(), query)
		test.Check(t, err)
		test.Equal(t, query, names(found), []string{dev.Name})
	}
	find(dev.Name)
	find(dev.Netdev)
	dev.PortDown(t)
	test.Check(t, openRoute(t).Rename(dev.NetdevIndex, dev.Netdev+"x"))
	find(dev.Netdev + "x")
	_, err := h.Find(t.Context(), dev.Netdev)
	fails(t, err, os.ErrNotExist, fmt.Sprintf("%s (%sx)", dev.Name, dev.Netdev))
}

func TestHandBuiltFindBesideAFailingDevice(t *testing.T) {
	h, k := mellanox(t, inventory.Config{})
	find := func(query string, want ...string) error {
		t.Helper()
		found, err := h.Find(t.Context(), query)
		test.Equal(t, query, names(found), want)
		if errors.Is(err, os.ErrNotExist) {
			t.Errorf("%s: a failure reads as a miss: %v", query, err)
		}
		return err
	}
	// ENOENT is the errno that most easily passes for a miss.
	broken := k.Device("mlx5_0")
	broken.Fail(syscall.ENOENT, rdmafake.QueryPort)
	fails(t, find("eth0"), syscall.ENOENT, "mlx5_0")
	// mlx5_2 is on the failing device's PCI function, and mlx5_1 is on another.
	fails(t, find("eth2", "mlx5_2"), rdmanl.ErrIncomplete)
	test.Check(t, find("eth1", "mlx5_1"), find("3b:00.0", "mlx5_0", "mlx5_2"))
	fails(t, test.ErrOf(h.Find(t.Context(), "3b:00.7")), os.ErrNotExist)

	remove := sync.OnceFunc(broken.Remove)
	intercept(k, func(_ request, device uint32) error {
		if device == broken.Index() {
			remove()
		}
		return nil
	})
	fails(t, test.ErrOf(h.Find(t.Context(), "eth0")), os.ErrNotExist) // It is gone.
}

func TestHandBuiltFindBesideAHungDevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, k := mellanox(t, inventory.Config{})
		k.Device("ibp1s0").Hang(rdmafake.QueryPort)
		fails(t, test.ErrOf(h.Find(t.Context(), "ib0")), os.ErrDeadlineExceeded)
		test.Equal(t, "devices", names(test.Must(h.Find(t.Context(), "eth0"))(t)), []string{"mlx5_0"})
	})
}

func TestHandBuiltFindBesideAnUnreadableFile(t *testing.T) {
	sys, cards := mellanoxCards(t)
	h, _ := fakeHost(t, inventory.Config{SysRoot: sys.Root}, cards...)
	sys.Put("class/infiniband/mlx5_0", "ports/1/rate", filetree.FailsEIO)
	test.Equal(t, "devices", names(test.Must(h.Find(t.Context(), "eth2"))(t)), []string{"mlx5_2"})
	fails(t, test.ErrOf(h.Find(t.Context(), "eth9")), os.ErrNotExist)
}
