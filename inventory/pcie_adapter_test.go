//go:build linux && integration && adapter

package inventory_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

const pciAndHostParts = inventory.PartPCIePath | inventory.PartSRIOV | inventory.PartFunctions | inventory.PartHost

// readPCI insists that nothing is unread, and returns each device's PCI by its name too.
func readPCI(t *testing.T, h *inventory.Host) (*inventory.Snapshot, map[string]*inventory.PCI) {
	t.Helper()
	s := test.Must(h.WithParts(pciAndHostParts).Snapshot(t.Context()))(t)
	test.Equal(t, "unread", s.Unread, nil)
	byName := make(map[string]*inventory.PCI)
	for _, d := range s.Devices {
		test.Equal(t, "unread of "+d.Name, d.Unread, nil)
		byName[d.Name] = d.PCI
	}
	return s, byName
}

func TestCardPCIePath(t *testing.T) {
	plain := adaptertest.NewCardIn(t, rdmatest.MLX5InfiniBand, adaptertest.Slot{Generation: 4})
	card := adaptertest.NewCardIn(t, rdmatest.MLX5RoCE, adaptertest.Slot{Switch: true})
	vf, sf, bridges := card.AddVF(t), card.AddSubFunction(t, 7), card.Bridges(t)
	card.SetSlotLink(t, 3, 8)
	adaptertest.SetAER(t, bridges[1], 1<<40, 2, 3)
	hop := func(address, vendor, device string, speed uint64, width int) inventory.PCIeHop {
		return inventory.PCIeHop{
			Address: address, VendorID: vendor, DeviceID: device,
			LinkSpeed: speed, MaxLinkSpeed: 32e9, LinkWidth: width, MaxLinkWidth: 16, AER: new(inventory.AER),
		}
	}
	_, got := readPCI(t, openHost(t, inventory.Config{}))

	want := &inventory.PCIePath{Root: "pci0001:3a", SingleNUMANode: true, Hops: []inventory.PCIeHop{
		hop(plain.Bridges(t)[0], "8086", "352a", 16e9, 16), hop(plain.PCIAddress, "15b3", "1021", 16e9, 16),
	}}
	want.Hops[0].MaxLinkSpeed = 16e9
	test.Equal(t, "path in an older slot", got[plain.Name].Path, want)

	want.Hops = []inventory.PCIeHop{
		hop(bridges[0], "8086", "352a", 8e9, 8), hop(bridges[1], "15b3", "197b", 8e9, 8),
		hop(bridges[2], "15b3", "197b", 32e9, 16), hop(card.PCIAddress, "15b3", "1021", 32e9, 16),
	}
	want.Hops[1].AER = &inventory.AER{Correctable: 1 << 40, NonFatal: 2, Fatal: 3}
	for _, c := range []*rdmatest.Card{card.Card, vf, sf.Card} {
		test.Equal(t, "path of "+c.Name, got[c.Name].Path, want)
		got[c.Name].Path.Hops[1].AER.Fatal++ // The next has its own.
	}
}

func TestCardSRIOV(t *testing.T) {
	card, efa := adaptertest.NewCard(t, adaptertest.MLX5Switchdev), rdmatest.NewCard(t, rdmatest.EFA)
	ib := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand)
	vf, ibVF := card.AddVF(t), ib.AddVF(t)
	card.AddVF(t)
	// A representor and a partition come first by name.
	for from, to := range map[string]string{card.Netdevs[1]: "a0", ib.AddPartition(t, 0x8001): "a1"} {
		guest.IP(t, "link set "+from+" down", "link set "+from+" name "+to)
	}
	h := openHost(t, inventory.Config{})
	_, got := readPCI(t, h)
	test.Equal(t, "VFs", []int{got[card.Name].NumVFs, got[card.Name].TotalVFs, got[efa.Name].TotalVFs, got[vf.Name].TotalVFs}, []int{2, 6, 0, 0})
	test.Equal(t, "PF netdevs", []string{got[vf.Name].PFNetdev, got[ibVF.Name].PFNetdev, got[card.Name].PFNetdev}, []string{card.Netdev, ib.Netdev, ""})

	// This pod's Host reads the host's sysfs.
	p := newPod(t)
	_, got = readPCI(t, openHost(t, inventory.Config{NetNS: int(p.ns.Fd())}))
	test.Equal(t, "PF netdev in a pod", got[vf.Name].PFNetdev, "")
}

func TestCardFunctions(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	var want []string
	expect := func(address, driver string, hasDevice bool) {
		want = append(want, fmt.Sprintln(address, driver, hasDevice))
	}
	inPod := rdmatest.NewCard(t, rdmatest.MLX5RoCE)
	vf := inPod.AddVF(t)
	expect(inPod.PCIAddress, "mlx5_core", true)
	expect(adaptertest.NewBareCard(t, rdmatest.MLX5InfiniBand, adaptertest.NoDriver), "", false)
	expect(adaptertest.NewBareCard(t, rdmatest.MLX5RoCE, adaptertest.VFIO), "vfio-pci", false)
	expect(adaptertest.NewBareCard(t, rdmatest.EFA, adaptertest.OwnDriver), "efa", false)
	// RDMA is optional on these two models, and only the first has it somewhere.
	expect(adaptertest.NewCardIn(t, adaptertest.Ionic, adaptertest.Slot{Switch: true}).PCIAddress, "ionic", true)
	expect(adaptertest.NewBareCard(t, adaptertest.Ionic, adaptertest.OwnDriver), "ionic", false)
	adaptertest.NewBareCard(t, adaptertest.ManyCounters, adaptertest.OwnDriver)

	p := newPod(t)
	guest.Move(t, inPod.Index, p.path, "")
	guest.Move(t, vf.Index, p.path, "")
	bootID := strings.TrimSpace(string(test.Must(os.ReadFile("/proc/sys/kernel/random/boot_id"))(t)))
	for name, config := range map[string]inventory.Config{"host": {}, "filtered": {Filter: only()}, "all": {AllNamespaces: true}, "pod": p.config()} {
		s, pci := readPCI(t, openHost(t, config))
		var got []string
		for _, f := range s.Functions {
			got = append(got, fmt.Sprintln(f.PCI.Address, f.PCI.Driver, f.HasDevice))
		}
		test.Equal(t, name+": functions", got, want)
		test.Equal(t, name+": host", []any{s.BootID, s.InitialNetNS}, []any{bootID, name != "pod"})
		if name == "pod" {
			test.Equal(t, "hops in a pod", len(pci[vf.Name].Path.Hops), 2)
		}
	}
}

// The second snapshot does not enter a namespace that the first found empty.
func TestCardlessHostIsStillInitial(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	guest.Move(t, rdmatest.NewCard(t, rdmatest.EFA).Index, guest.NewPod(t).NetNS, "")
	h := openHost(t, inventory.Config{AllNamespaces: true})
	for range 2 {
		s, _ := readPCI(t, h)
		test.Equal(t, "devices and initial namespace", []any{len(s.Devices), s.InitialNetNS}, []any{1, true})
	}
	s, _ := readPCI(t, openHost(t, inventory.Config{ProcRoot: missing(t)}))
	test.Equal(t, "without procfs", []any{s.BootID, s.InitialNetNS}, []any{"", false})
}

// In shared mode each namespace has its own copy of the device in the function's directory.
func TestCardThatCrashesLosesItsDevice(t *testing.T) {
	card, p := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand), newPod(t)
	card.AddSMI(t, "smi0")
	hosts := []*inventory.Host{openHost(t, inventory.Config{}), openHost(t, p.config())}
	check := func(want bool) {
		for _, h := range hosts {
			s := test.Must(h.WithParts(inventory.PartFunctions).Snapshot(t.Context()))(t)
			test.Equal(t, "function", []any{len(s.Functions), s.Functions[0].HasDevice}, []any{1, want})
		}
	}
	check(true)
	card.Crash(t)
	check(false)
}
