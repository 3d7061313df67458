package rdmafake_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

const pciAndHostParts = inventory.PartPCIePath | inventory.PartSRIOV | inventory.PartFunctions | inventory.PartHost

func TestPresetGetsThePartsThatItLacks(t *testing.T) {
	k := rdmafake.New(t, rdmafake.SRIOV(2))
	s := partsOf(t, k.Config(), pciAndHostParts)
	pf, vf := s.Devices[0].PCI, s.Devices[2].PCI
	test.Equal(t, "boot ID, initial namespace, unread", []any{s.BootID != "", s.InitialNetNS, len(s.Unread)}, []any{true, true, 0})
	test.Equal(t, "functions", s.Functions, []inventory.Function{{
		PCI: inventory.PCI{Address: pf.Address, VendorID: "15b3", DeviceID: "1021", Driver: "mlx5_core", NUMANode: new(int)}, HasDevice: true,
	}})
	test.Equal(t, "SR-IOV", []any{pf.NumVFs, pf.TotalVFs, vf.PFNetdev}, []any{2, 2, "eth0"})
	want := &inventory.PCIePath{Root: "pci0000:18", Hops: []inventory.PCIeHop{
		{Address: pf.Address, VendorID: "15b3", DeviceID: "1021", LinkSpeed: 32e9, MaxLinkSpeed: 32e9, LinkWidth: 16, MaxLinkWidth: 16},
	}}
	test.Equal(t, "paths", []*inventory.PCIePath{pf.Path, vf.Path}, []*inventory.PCIePath{want, want})

	k.Device("mlx5_bond_0").Remove()
	test.Equal(t, "functions of a card that has gone", partsOf(t, k.Config(), pciAndHostParts).Functions, nil)
}

func TestUnreadFunctionsComeBack(t *testing.T) {
	for _, kind := range []inventory.UnreadKind{inventory.UnreadHidden, inventory.UnreadHung, inventory.UnreadFailed} {
		s := rdmafake.GPUNode(1)
		s.Parts, s.InitialNetNS = s.Parts|pciAndHostParts, true
		s.Unread = []inventory.Unread{{Part: inventory.PartFunctions, Kind: kind}}
		got := imitate(t, s)
		test.Equal(t, "unread", got.Unread, s.Unread, cmpopts.IgnoreFields(inventory.Unread{}, "Err"))
		test.Equal(t, "the other parts", []any{got.InitialNetNS, len(got.Devices[0].Unread)}, []any{true, 0})
	}
}

func TestNonsenseAboutPCINamesItsField(t *testing.T) {
	function := func(address string) inventory.Function {
		return inventory.Function{PCI: inventory.PCI{Address: address}}
	}
	path := func(root string, addresses ...string) func(*inventory.Snapshot) {
		p := &inventory.PCIePath{Root: root}
		for _, address := range addresses {
			p.Hops = append(p.Hops, inventory.PCIeHop{Address: address})
		}
		return func(s *inventory.Snapshot) { s.Devices[0].PCI.Path = p }
	}
	const own = "0000:18:00.0"
	for field, spoil := range map[string]func(*inventory.Snapshot){
		"Devices[0].PCI.Path.Root":            path("..", own),
		"Devices[0].PCI.Path.Hops":            path("pci0000:17"),
		"Devices[0].PCI.Path.Hops[0].Address": path("pci0000:17", "../..", own),
		"Devices[0].PCI.Path.Hops[1].Address": path("pci0000:17", own, own),
		"Devices[0].PCI.NumVFs":               func(s *inventory.Snapshot) { s.Devices[0].PCI.NumVFs = -1 },
		"Devices[1].PCI.TotalVFs":             func(s *inventory.Snapshot) { s.Devices[1].PCI.TotalVFs = 1 },
		"Devices[1].PCI.PFNetdev":             func(s *inventory.Snapshot) { s.Devices[1].PCI.PFNetdev = "../x" },
		"GPUs[0].PCI.Address":                 func(s *inventory.Snapshot) { s.GPUs = []inventory.GPU{{PCI: function("../..").PCI}} },
		"GPUs[1].PCI.Address":                 func(s *inventory.Snapshot) { s.GPUs = slices.Repeat([]inventory.GPU{{PCI: function(own).PCI}}, 2) },
		"Functions[0].PCI.Address":            func(s *inventory.Snapshot) { s.Functions = []inventory.Function{function("../..")} },
		"Functions[1].PCI.Address":            func(s *inventory.Snapshot) { s.Functions = []inventory.Function{function(own), function(own)} },
	} {
		s, r := rdmafake.SRIOV(1), &fatalRecorder{T: t}
		spoil(s)
		test.Contains(t, r.failureOf(func() { rdmafake.New(r, s) }), " "+field+": ")
	}
}
