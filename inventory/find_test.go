//go:build linux

package inventory

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestHandBuiltFind(t *testing.T) {
	h, k := mellanox(t, Config{})
	k.devices[1].ports[0].NdevName = "mlx5_2"
	for query, want := range map[string]string{
		"mlx5_1": "mlx5_1", "mlx5_2": "mlx5_2", "eth0": "mlx5_0", "ib0": "ibp1s0",
		"0000:3b:00.0": "mlx5_0 mlx5_2", "3B:00.0": "mlx5_0 mlx5_2",
		"3b:0A.2": "mlx5_1", "00000000:3B:0A.2": "mlx5_1", "pci/0000:3b:0a.2": "mlx5_1", "0:3b:a.2": "mlx5_1",
		"01:00.0": "ibp1s0", "10000:01:00.0": "ibp1s0",
	} {
		found, err := h.Find(t.Context(), query)
		test.Check(t, err)
		test.Equal(t, query, strings.Join(names(found), " "), want)
		test.Equal(t, query+": the last node", found[0].Nodes[len(found[0].Nodes)-1].Kind, NodeRDMACM)
	}
	for _, query := range []string{"", "MLX5_0", "0001:3b:00.0", "3b:00.1", "3b:00", "0000:01:00.0", "\x1b[2J"} {
		_, err := h.Find(t.Context(), query)
		fails(t, err, os.ErrNotExist, fmt.Sprintf("%q", query), "mlx5_0 (eth0, 0000:3b:00.0)", "ibp1s0 (ib0, 10000:01:00.0)")
	}

	k.hook = func(op string, device uint32) error {
		if op != "Devices" && device != 1 {
			t.Errorf("Find by name sent %s to device %d", op, device)
		}
		return nil
	}
	_, err := h.Find(t.Context(), "mlx5_1")
	test.Check(t, err)

	h, _ = fakeHost(t, Config{}, roce(0, "mlx5_0", "eth0"))
	_, err = h.Find(t.Context(), "3b:00.0")
	fails(t, err, os.ErrNotExist, "without sysfs", "mlx5_0 (eth0)")
}

// vishvananda/netlink 822: the netdev of a link could not be read.
func TestFindFollowsTheNetdev(t *testing.T) {
	dev := rdmatest.New(t)
	h := openHost(t, Config{})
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
	h, k := mellanox(t, Config{})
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
	k.hook = func(op string, device uint32) error {
		if op == "Port" && device == 0 {
			return syscall.ENOENT
		}
		return nil
	}
	fails(t, find("eth0"), syscall.ENOENT, "mlx5_0")
	// mlx5_2 is on the failing device's PCI function, and mlx5_1 is on another.
	fails(t, find("eth2", "mlx5_2"), rdmanl.ErrIncomplete)
	test.Check(t, find("eth1", "mlx5_1"), find("3b:00.0", "mlx5_0", "mlx5_2"))
	fails(t, test.ErrOf(h.Find(t.Context(), "3b:00.7")), os.ErrNotExist)

	k.hook = func(op string, device uint32) error {
		if op != "Devices" && device == 0 {
			return os.ErrNotExist
		}
		return nil
	}
	fails(t, test.ErrOf(h.Find(t.Context(), "eth0")), os.ErrNotExist) // It is gone.
}

func TestHandBuiltFindBesideAHungDevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, k := mellanox(t, Config{})
		k.hook = hanging(t, "Port", 3)
		fails(t, test.ErrOf(h.Find(t.Context(), "ib0")), os.ErrDeadlineExceeded)
		test.Equal(t, "devices", names(test.Must(h.Find(t.Context(), "eth0"))(t)), []string{"mlx5_0"})
	})
}

func TestHandBuiltFindBesideAnUnreadableFile(t *testing.T) {
	h, _ := mellanox(t, Config{})
	filetree.At(t, h.config.SysRoot).Put("class/infiniband/mlx5_0", "ports/1/rate", filetree.FailsEIO)
	test.Equal(t, "devices", names(test.Must(h.Find(t.Context(), "eth2"))(t)), []string{"mlx5_2"})
	fails(t, test.ErrOf(h.Find(t.Context(), "eth9")), os.ErrNotExist)
}
