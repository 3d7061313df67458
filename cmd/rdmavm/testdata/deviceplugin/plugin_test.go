// Package deviceplugin stands for a device plugin's module, which finds devices with rdmamap.
package deviceplugin

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/Mellanox/rdmamap"

	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestFindsAVF(t *testing.T) {
	card := rdmatest.NewCard(t, rdmatest.MLX5RoCE)
	vf := card.AddVF(t)

	wantFound(t, vf, "umad", "uverbs", "rdma_cm")
	if text, err := os.ReadFile("/sys/bus/pci/devices/" + card.PCIAddress + "/sriov_numvfs"); string(text) != "1\n" {
		t.Errorf("sriov_numvfs reads %q, %v", text, err)
	}
}

func TestFindsTheOtherModels(t *testing.T) {
	wantFound(t, rdmatest.NewCard(t, rdmatest.MLX5InfiniBand).AddVF(t), "issm", "umad", "uverbs", "rdma_cm")
	wantFound(t, rdmatest.NewCard(t, rdmatest.EFA), "uverbs", "rdma_cm")
}

func TestReadsCounters(t *testing.T) {
	card := rdmatest.NewCard(t, rdmatest.MLX5RoCE)
	card.SetCounter(t, 1, "link_downed", 3)
	card.SetCounter(t, 1, "out_of_buffer", 4)
	got, err := rdmamap.GetRdmaSysfsAllStats(card.Name, 1)
	if !slices.Contains(got.Stats, rdmamap.RdmaStatEntry{Name: "link_downed", Value: 3}) ||
		!slices.Contains(got.HwStats, rdmamap.RdmaStatEntry{Name: "out_of_buffer", Value: 4}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func wantFound(t *testing.T, c *rdmatest.Card, nodes ...string) {
	t.Helper()
	if got := rdmamap.GetRdmaDevicesForPcidev(c.PCIAddress); !slices.Equal(got, []string{c.Name}) {
		t.Errorf("%s has the devices %q, want %s", c.PCIAddress, got, c.Name)
	}
	var kinds []string
	for _, path := range rdmamap.GetRdmaCharDevices(c.Name) {
		if info, err := os.Stat(path); err != nil || info.Mode()&os.ModeCharDevice == 0 {
			t.Errorf("%s is no character device: %v", path, err)
		}
		kinds = append(kinds, strings.TrimRight(filepath.Base(path), "0123456789"))
	}
	if !slices.Equal(kinds, nodes) {
		t.Errorf("%s has the nodes %q, want %q", c.Name, kinds, nodes)
	}
	if c.Netdev != "" {
		if got, err := rdmamap.GetRdmaDeviceForNetdevice(c.Netdev); got != c.Name {
			t.Errorf("%s belongs to %q, %v; want %s", c.Netdev, got, err, c.Name)
		}
	}
}
