package inventory_test

import (
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

// twoPortCard is built by hand. The counters of its second port could not be read.
func twoPortCard() inventory.Device {
	second := uint32(2)
	return inventory.Device{
		Name: "mlx4_0", NodeGUID: 0x0002c90300a1b2c0, SysImageGUID: 0x0002c90300a1b2c3,
		PCI: &inventory.PCI{Address: "0000:3b:00.0"},
		Nodes: []inventory.Node{
			{Kind: inventory.NodeUMAD, Port: 1}, {Kind: inventory.NodeUMAD, Port: 2}, {Kind: inventory.NodeUverbs},
		},
		Ports: []inventory.Port{
			{Number: 1, GIDs: []inventory.GID{{Addr: netip.MustParseAddr("fe80::2:c903:a1:b2c1")}}},
			{Number: 2, Netdev: "eth2", Bond: &inventory.Bond{Name: "bond0"}, GIDs: []inventory.GID{
				{Index: 2, Addr: netip.MustParseAddr("::ffff:192.0.2.1"), Netdev: "bond0"},
				{Index: 3, Addr: netip.MustParseAddr("fe80::7"), Netdev: "bond0"},
			}},
		},
		Unread: []inventory.Unread{{Part: inventory.PartCounters, Port: &second, Kind: inventory.UnreadFailed, Err: syscall.EIO}},
		Err:    syscall.EIO,
	}
}

func portNumbersOf(d inventory.Device) (numbers []uint32) {
	for _, p := range d.Ports {
		numbers = append(numbers, p.Number)
	}
	return numbers
}

func TestSelect(t *testing.T) {
	d := twoPortCard()
	for _, test := range []struct {
		ports   []uint32
		queries []string
	}{
		{[]uint32{1}, []string{"mlx4_0:1", "mlx4_0/1"}},
		{[]uint32{2}, []string{"mlx4_0:2", "mlx4_0/2"}},
		{[]uint32{1, 2}, []string{
			"mlx4_0", "3B:00.0", "eth2", "bond0",
			"0x0002c90300a1b2c0", "0X2C90300A1B2C0", "0002:c903:00a1:b2c0", "0002C90300A1B2C0", "00:02:c9:03:00:a1:b2:c0",
			"0x0002c90300a1b2c1", "80:00:02:08:fe:80:00:00:00:00:00:00:00:02:c9:03:00:a1:b2:c1",
			"fe80:0000:0000:0000:0002:c903:00a1:b2c1", "0000:0000:0000:0000:0000:ffff:c000:0201",
			"192.0.2.1", "192.0.2.1/24", "192.0.2.1%bond0", "[fe80::7]", "[fe80::7%bond0]", "fe80::7%bond0/64",
		}},
		{nil, []string{
			"", ":1", "mlx4_0:", "mlx4_0:0", "mlx4_0:3", "mlx4_0:+1", "mlx4_0:4294967297", "mlx4_0:1:1", "eth2:1", "3b:00.1",
			"0x0002c90300a1b2c3", "0x7", "2c90300a1b2c0", "0002c903:00a1b2c0", "0x10002c90300a1b2c0",
			"192.0.2.1/33", "192.0.2.0/24", "[192.0.2.1", "fe80::7%", "fe80::7%eth9", "::",
		}},
	} {
		for _, query := range test.queries {
			got, ok := d.Select(query)
			if ports := portNumbersOf(got); ok != (test.ports != nil) || !slices.Equal(ports, test.ports) {
				t.Errorf("Select(%q) = ports %v, %v; want %v", query, ports, ok, test.ports)
			}
		}
	}
	if !reflect.DeepEqual(d, twoPortCard()) {
		t.Errorf("Select changed its device: %+v", d)
	}
}

func TestSelectKeepsWhatConcernsThePort(t *testing.T) {
	d := twoPortCard()
	if got, _ := d.Select("mlx4_0:1"); got.Err != nil || got.Unread != nil || !slices.Equal(got.Nodes, []inventory.Node{d.Nodes[0], d.Nodes[2]}) {
		t.Errorf("port 1 has something of port 2: %+v", got)
	}
	if got, _ := d.Select("mlx4_0:2"); !errors.Is(got.Err, syscall.EIO) || len(got.Unread) != 1 {
		t.Errorf("port 2 lost its failure: %+v", got)
	}
	silent := inventory.Device{Name: "mlx4_0", Err: syscall.EIO}
	if got, ok := silent.Select("mlx4_0:1"); !ok || !errors.Is(got.Err, syscall.EIO) {
		t.Errorf("a device that gave no answer: %+v, %v", got, ok)
	}
}

func TestSelectTakesNoZeroGUID(t *testing.T) {
	vf := inventory.Device{Name: "mlx5_2", Ports: []inventory.Port{{Number: 1, GIDs: []inventory.GID{{Addr: netip.MustParseAddr("fe80::")}}}}}
	for _, query := range []string{"0x0", "0000:0000:0000:0000", "00:00:00:00:00:00:00:00"} {
		if _, ok := vf.Select(query); ok {
			t.Errorf("%q names a device that has no GUID", query)
		}
	}
}

func TestWithPorts(t *testing.T) {
	d := twoPortCard()
	test.Equal(t, "whole with both ports", reflect.DeepEqual(d.WithPorts(2, 1, 2), d), true)
	got := d.WithPorts(1, 3)
	test.Equal(t, "ports", portNumbersOf(got), []uint32{1})
	test.Equal(t, "the other port's failure", got.Err, nil)
	test.Equal(t, "without ports", d.WithPorts().Nodes, d.Nodes[2:])
}

func TestRolesOfHandBuiltPorts(t *testing.T) {
	const ib, ethernet = inventory.LinkLayerInfiniBand, inventory.LinkLayerEthernet
	for _, c := range []struct {
		protocol string
		layer    inventory.LinkLayer
		roce     bool
	}{
		{"roce", ethernet, true}, {"roce", "", true}, {"roce", ib, false},
		{"ib", ethernet, true}, {"ib", "", false}, {"ib", ib, false},
		{"iw", ethernet, false}, {"usnic", ethernet, false}, {"", ethernet, false},
	} {
		test.Equal(t, c.protocol+" on "+string(c.layer), inventory.Device{Protocol: c.protocol}.IsRoCE(inventory.Port{LinkLayer: c.layer}), c.roce)
	}
	uplink, other := inventory.Port{Number: 1, Uplink: true}, inventory.Port{Number: 2}
	switchdev, plain := inventory.Device{Ports: []inventory.Port{uplink, other}}, inventory.Device{Protocol: "roce", Ports: []inventory.Port{other}}
	test.Equal(t, "representors", []bool{switchdev.MayBeRepresentor(uplink), switchdev.MayBeRepresentor(other), plain.MayBeRepresentor(other)}, []bool{false, true, false})
}
