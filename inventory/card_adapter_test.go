//go:build linux && integration && adapter

package inventory_test

import (
	"strconv"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func findCard(t *testing.T, h *inventory.Host, card *rdmatest.Card) inventory.Device {
	t.Helper()
	d := test.Must(h.Find(t.Context(), card.Name))(t)[0]
	test.Check(t, d.Err)
	return d
}

func TestCardAudit(t *testing.T) {
	card, h := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand), openHost(t, inventory.Config{})
	card.SetLink(t, 1, adaptertest.Width2X, adaptertest.HDR)
	card.SetPCIeLink(t, 1, 8)
	d := findCard(t, h, card.Card)
	test.Equal(t, "card", []string{d.BoardID, d.AdapterType, d.NodeDescription, d.SubFunction}, []string{"MT_0000000838", "MT4129", "node1 HCA-1", ""})
	port := d.Ports[0]
	test.Equal(t, "link", inventory.Port{Rate: port.Rate, Width: port.Width, Speed: port.Speed}, inventory.Port{Rate: test.Ptr[uint64](100e9), Width: 2, Speed: "HDR"})
	link := func(p *inventory.PCI) [4]uint64 {
		return [4]uint64{p.LinkSpeed, p.MaxLinkSpeed, uint64(p.LinkWidth), uint64(p.MaxLinkWidth)}
	}
	test.Equal(t, "PCIe link", link(d.PCI), [4]uint64{2.5e9, 32e9, 8, 16})
	test.Equal(t, "PCIe link of a VF", link(findCard(t, h, card.AddVF(t)).PCI), [4]uint64{})
}

func TestCardSubFunctions(t *testing.T) {
	card, h := adaptertest.NewCard(t, rdmatest.MLX5RoCE), openHost(t, inventory.Config{})
	a, b := card.AddSubFunction(t, 88), card.AddSubFunction(t, 89)
	answers{
		card.PCIAddress: card.Name + " " + a.Name + " " + b.Name,
		a.SubFunction:   a.Name, b.SubFunction: b.Name, b.Netdev: b.Name, "mlx5_core.sf.88": miss,
	}.check(t, h)
	for _, c := range []*adaptertest.Card{card, a, b} {
		test.Equal(t, "sub-function", findCard(t, h, c.Card).SubFunction, c.SubFunction)
	}
}

func TestCardBond(t *testing.T) {
	card, other := adaptertest.NewCard(t, adaptertest.MLX5Bond), rdmatest.NewCard(t, rdmatest.MLX5RoCE)
	addLinks(t, "storage link "+card.Bond+" type vlan id 10")
	guest.IP(t, "link set "+other.Netdev+" down", "link set "+other.Netdev+" master "+card.Bond)
	both := card.Name + " " + other.Name
	h := openHost(t, inventory.Config{NetdevCounters: true})
	answers{card.Bond: both, "storage": both, card.Netdevs[0]: card.Name, card.Netdevs[1]: card.Name, other.Netdev: other.Name}.check(t, h)
	// To this Host, the third member is on a card without RDMA.
	answers{other.Netdev: miss, card.Bond: card.Name}.check(t, openHost(t, inventory.Config{Filter: only(card.Name)}))

	card.SetEthtoolCounter(t, card.Netdevs[0], "rx_prio3_pause", 1<<40)
	card.SetEthtoolCounter(t, card.Netdevs[1], "rx_prio3_pause", 5)
	test.Equal(t, "pause frames", findCard(t, h, card.Card).Ports[0].NetdevCounters["rx_prio3_pause"], 1<<40)
}

func TestCardIPoIB(t *testing.T) {
	if checkedForParent(t) {
		return
	}
	card, other := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand), rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
	partition, smi, h := card.AddPartition(t, 0x8001), card.AddSMI(t, "smi0"), openHost(t, inventory.Config{})
	answers{card.Netdev: card.Name, partition: card.Name, other.Netdev: other.Name}.check(t, h)
	test.Equal(t, "netdev beside a partition", findCard(t, h, card.Card).Ports[0].Netdev, card.Netdev)
	test.Equal(t, "netdev of the sub-device", findCard(t, h, smi.Card).Ports[0].Netdev, "")

	// In the pod, another interface has the index that the partition gives as its link.
	p := newPod(t)
	guest.IP(t, "link set "+partition+" netns "+p.path+" name net1")
	test.Check(t, openRoute(t).Move(other.NetdevIndex, int(p.ns.Fd())))
	p.ip("link add name impostor index " + strconv.Itoa(int(card.NetdevIndex)) + " type dummy")
	want := answers{"net1": card.Name, other.Netdev: other.Name, "impostor": miss}
	inPod := openHost(t, p.config())
	want.check(t, inPod)
	want.checkAsNobody(p)
	test.Equal(t, "netdev in the pod", findCard(t, inPod, card.Card).Ports[0].Netdev, "net1")
}
