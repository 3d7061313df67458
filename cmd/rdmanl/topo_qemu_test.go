//go:build linux && integration && adapter && topo

package main

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// disguise mounts other content over files of a PCI function, given as pairs of name and text.
func disguise(t *testing.T, address string, pairs ...string) {
	dir := t.TempDir() + "/"
	for i := 0; i < len(pairs); i += 2 {
		file, content := "/sys/bus/pci/devices/"+address+"/"+pairs[i], dir+pairs[i]
		test.Check(t, os.WriteFile(content, []byte(pairs[i+1]+"\n"), 0o644), syscall.Mount(content, file, "", syscall.MS_BIND, ""))
		t.Cleanup(func() { test.Check(t, syscall.Unmount(file, 0)) })
	}
}

// TestTopoOnQEMU needs the machine of testdata/topo.qemu, as `make test-topo` gives it. QEMU makes the
// bridges, switches and NUMA nodes. Its test devices are disguised as GPUs, or carry imitated cards.
func TestTopoOnQEMU(t *testing.T) {
	for _, address := range []string{"0000:23:00.0", "0000:81:00.0"} {
		disguise(t, address, "vendor", "0x10de", "device", "0x2330", "class", "0x030200")
	}
	var cards []*adaptertest.Card
	for _, address := range []string{"0000:24:00.0", "0000:27:00.0", "0000:28:00.0", "0000:41:00.0", "0000:82:00.0"} {
		card := adaptertest.NewCardOn(t, rdmatest.MLX5RoCE, address)
		guest.IP(t, "address add 10.0.0."+address[5:7]+"/32 dev "+card.Netdev)
		awaitIPv4GID(t, card)
		cards = append(cards, card)
	}
	check := func(want ...string) {
		t.Helper()
		_, stdout, _ := invoke(t, "topo", "-json")
		test.Equal(t, "distances and choices", summarizeTopo(t, stdout), want)
	}
	check("PIX PXB PHB NODE SYS =mlx5_0:1", "SYS SYS SYS SYS PHB =mlx5_4:1")
	t.Log("\n" + succeed(t, "topo"))

	for _, p := range decode[topoReport](t, "topo", "-json").Ports {
		gid := test.Must(os.ReadFile("/sys/class/infiniband/" + p.Device + "/ports/1/gids/" + strconv.Itoa(*p.GIDIndex)))(t)
		kind := test.Must(os.ReadFile("/sys/class/infiniband/" + p.Device + "/ports/1/gid_attrs/types/" + strconv.Itoa(*p.GIDIndex)))(t)
		test.Equal(t, "an IPv4 GID of RoCE v2", []any{strings.Contains(string(gid), ":ffff:0a00:"), string(kind)}, []any{true, "RoCE v2\n"})
	}

	cards[0].SetPortState(t, 1, rdmanl.PortStateDown)
	check("PIX PXB PHB NODE SYS =mlx5_1:1", "SYS SYS SYS SYS PHB =mlx5_4:1")

	disguise(t, "0000:21:00.0", "vendor", "0x1000", "device", "0xc030", "subsystem_vendor", "0x1000", "subsystem_device", "0x0030")
	disguise(t, "0000:25:00.0", "vendor", "0x1000", "device", "0xc030", "subsystem_vendor", "0x1000", "subsystem_device", "0x100b")
	check("PIX PIX PHB NODE SYS =mlx5_1:1", "SYS SYS SYS SYS PHB =mlx5_4:1")

	onRootBus := adaptertest.NewCardOn(t, rdmatest.MLX5RoCE, "0000:00:10.0")
	guest.IP(t, "address add 10.0.0.1/32 dev "+onRootBus.Netdev)
	awaitIPv4GID(t, onRootBus)
	check("PIX PIX PHB NODE SYS unknown =mlx5_1:1", "SYS SYS SYS SYS PHB unknown")

	test.Equal(t, "GPUs of show", len(decode[inventory.Snapshot](t, "show", "-json").GPUs), 2)
}

// awaitIPv4GID waits for the kernel, which adds a GID a moment after its address.
func awaitIPv4GID(t *testing.T, card *adaptertest.Card) {
	host := test.Must(inventory.Open(nil))(t)
	defer host.Close()
	test.Eventually(t, "an IPv4 GID", func() bool {
		return slices.ContainsFunc(test.Must(host.GIDs(t.Context(), card.Name, 1))(t), func(g inventory.GID) bool {
			return g.Addr.Is4In6() && g.Type == inventory.GIDTypeRoCEv2
		})
	})
}
