//go:build linux

package inventory_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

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
