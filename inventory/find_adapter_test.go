//go:build linux && integration && adapter

package inventory_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestFindOneKindOnCards(t *testing.T) {
	pf, ib, bond := adaptertest.NewCard(t, rdmatest.MLX5RoCE), adaptertest.NewCard(t, rdmatest.MLX5InfiniBand), adaptertest.NewCard(t, adaptertest.MLX5Bond)
	sf, partition := pf.AddSubFunction(t, 7), ib.AddPartition(t, 0x8001)
	ib.AddSMI(t, "smi")
	h := openHost(t, inventory.Config{})
	answers{pf.PCIAddress: pf.Name, ib.PCIAddress: ib.Name, pf.Name: miss}.check(t, h.WithMatch(inventory.MatchPCIAddress))
	answers{sf.Netdev: sf.Name, ib.Netdev: ib.Name, partition: miss, bond.Bond: miss}.check(t, h.WithMatch(inventory.MatchNetdev))
}

func TestFindByGUIDAndAddressOnCards(t *testing.T) {
	ib, bond := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand), adaptertest.NewCard(t, adaptertest.MLX5Bond)
	// Neither of these may keep a search from ruling it out.
	switchdev := adaptertest.NewCard(t, adaptertest.MLX5Switchdev)
	rdmatest.NewCard(t, rdmatest.EFA)
	guest.IP(t, "address add 192.0.2.1/24 dev "+ib.AddPartition(t, 0x8001), "address add 192.0.2.2/24 dev "+bond.Bond)
	fromSysfs := func(path string) string {
		return strings.TrimSpace(string(test.Must(os.ReadFile("/sys/class/" + path))(t)))
	}
	h := openHost(t, inventory.Config{})
	answers{
		fromSysfs("infiniband/" + bond.Name + "/node_guid"):    bond.Name,
		fromSysfs("infiniband/" + ib.Name + "/ports/1/gids/0"): ib.Name,
		fromSysfs("net/" + ib.Netdev + "/address"):             ib.Name,
		"192.0.2.1": ib.Name, "192.0.2.2": bond.Name, switchdev.Name + ":255": switchdev.Name,
		"0x1": miss, "192.0.2.3": miss, "2001:db8::1": miss, switchdev.Name + ":256": miss,
	}.check(t, h)
}

func TestFindWithHiddenSysfs(t *testing.T) {
	roce, ib := rdmatest.NewCard(t, rdmatest.MLX5RoCE), adaptertest.NewCard(t, rdmatest.MLX5InfiniBand)
	partition := ib.AddPartition(t, 0x8001)
	for _, config := range []inventory.Config{{SysRoot: missing(t)}, {Omit: inventory.PartSysfs}} {
		h := openHost(t, config)
		answers{roce.Netdev: roce.Name, "lo": miss, "eth99": miss, "192.0.2.3": miss}.check(t, h)
		for _, query := range []string{roce.PCIAddress, "mlx5_core.sf.1", ib.Netdev, partition, "0x1", "2001:db8::1"} {
			_, err := h.Find(t.Context(), query)
			fails(t, err, rdmanl.ErrIncomplete)
			test.Equal(t, query+" is a miss", errors.Is(err, os.ErrNotExist), false)
		}
	}
}

func TestFindSaysThatADeviceIsInAPod(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	pf, p := adaptertest.NewCard(t, rdmatest.MLX5RoCE), guest.NewPod(t)
	vf, sf := pf.AddVF(t), pf.AddSubFunction(t, 7)
	h := openHost(t, inventory.Config{})
	subFunction := test.Must(h.Find(t.Context(), sf.Name))(t)[0].SubFunction
	guest.Move(t, vf.Index, p.NetNS, "")
	guest.Move(t, sf.Index, p.NetNS, "")
	const elsewhere = "another network namespace"
	for query, name := range map[string]string{vf.PCIAddress: vf.Name, vf.Name: vf.Name, vf.Name + ":1": vf.Name, subFunction: sf.Name} {
		fails(t, test.ErrOf(h.Find(t.Context(), query)), os.ErrNotExist, name, elsewhere)
	}
	for _, err := range []error{
		test.ErrOf(h.Find(t.Context(), "0002:00:00.0")),
		test.ErrOf(openHost(t, inventory.Config{Filter: only(pf.Name)}).Find(t.Context(), vf.PCIAddress)),
	} {
		fails(t, err, os.ErrNotExist)
		test.Equal(t, err.Error(), strings.Contains(err.Error(), elsewhere), false)
	}
}
