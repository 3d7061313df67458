package rdmafake_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func TestPresets(t *testing.T) {
	exclusive := rdmafake.GPUNode(2)
	exclusive.Exclusive = true
	for name, s := range map[string]*inventory.Snapshot{
		"GPUNode": rdmafake.GPUNode(8), "EFA": rdmafake.EFA(4), "SRIOV": rdmafake.SRIOV(7), "no cards": rdmafake.GPUNode(-1),
		// In exclusive mode inventory asks netlink whose each node is, and Chardev never gives an issm node.
		"exclusive GPUNode": exclusive,
	} {
		t.Run(name, func(t *testing.T) { test.Equal(t, "snapshot", imitate(t, s), s, alike) })
	}
}

func TestLargePresetsHaveDistinctAddressesAndNodes(t *testing.T) {
	for _, s := range []*inventory.Snapshot{rdmafake.GPUNode(300), rdmafake.EFA(300), rdmafake.SRIOV(299)} {
		test.Equal(t, "devices", len(test.Must(rdmafake.New(t, s).Conn().Devices())(t)), 300)
		distinct := make(map[string]bool)
		for _, d := range s.Devices {
			distinct[d.PCI.Address] = true
			for _, n := range d.Nodes {
				distinct[fmt.Sprint(n.Major, ":", n.Minor)] = true
			}
		}
		test.Equal(t, "addresses and nodes", len(distinct), 300*len(s.Devices[0].Nodes)+1)
	}
}

// TestReports takes the output of `rdmanl show -json`.
func TestReports(t *testing.T) {
	paths := test.Must(filepath.Glob("testdata/reports/*.json"))(t)
	for _, path := range append(paths, test.Must(filepath.Glob("../inventory/testdata/*/show.json"))(t)...) {
		t.Run(path, func(t *testing.T) {
			want := rdmafake.ReadSnapshot(t, path)
			got := imitate(t, want)
			if want.Parts == 0 {
				withoutUnread(got, want)
			}
			test.Equal(t, "snapshot", got, want, alike)
		})
	}
}

// withoutUnread makes got like the output of a release that left out what it could not read.
func withoutUnread(got, want *inventory.Snapshot) {
	got.Parts = 0
	for i := range got.Devices {
		d := &got.Devices[i]
		d.Ports = slices.DeleteFunc(d.Ports, func(p inventory.Port) bool { return d.UnreadOf(inventory.PartLink, p.Number) != nil })
		if d.Unread = nil; want.Devices[i].Ports == nil {
			d.Ports, d.Nodes = nil, nil // The only node is rdma_cm, which all devices share.
		}
	}
}

// Each part in turn is unread in each way. The JSON is built by hand.
func TestEachUnreadPartComesBack(t *testing.T) {
	for _, kind := range []string{`"hidden"`, `"failed", "errno": 13`, `"failed", "errno": 22`, `"malformed"`, `"incomplete", "errno": 5`, `"unsupported"`, `"hung"`} {
		for part := range strings.SplitSeq(inventory.DefaultParts().String(), ", ") {
			s := rdmafake.GPUNode(1)
			test.Check(t, json.Unmarshal(fmt.Appendf(nil, `[{"part": %q, "error": "by hand", "kind": %s}]`, part, kind), &s.Devices[0].Unread))
			want, first := s.Devices[0].Unread[0], throughJSON(t, imitate(t, s))
			got := first.Devices[0].Unread[0]
			test.Equal(t, "part, kind and errno", fmt.Sprintln(got.Part, got.Kind, kindOf(got.Err)), fmt.Sprintln(want.Part, want.Kind, kindOf(want.Err)))
			test.Equal(t, part+" "+kind+" is a failure", first.Devices[0].Err != nil, want.Kind != inventory.UnreadHidden)
			test.Equal(t, part+" "+kind, throughJSON(t, imitate(t, first)), first, alike)

			k := rdmafake.New(t, first)
			k.Device("mlx5_0").Recover()
			test.Equal(t, "after Recover", snapshotOf(t, k.Config()).Devices[0].Unread, nil)
		}
	}
}

func TestAnErrWithoutUnreadPartsComesBack(t *testing.T) {
	for _, err := range []error{syscall.EIO, syscall.EINVAL, os.ErrNotExist, os.ErrDeadlineExceeded, rdmanl.ErrIncomplete, errors.ErrUnsupported} {
		s := rdmafake.GPUNode(1)
		s.Devices[0].Err = err
		test.Equal(t, err.Error(), imitate(t, s), s, alike, cmpopts.IgnoreFields(inventory.Device{}, "Unread"))
	}
}

func TestHandWrittenSnapshot(t *testing.T) {
	sent := inventory.Traffic{TxBytes: test.Ptr[uint64](400)}
	got := imitate(t, &inventory.Snapshot{Devices: []inventory.Device{
		{Name: "bare"},
		{Name: "two", Ports: []inventory.Port{{Netdev: "eth0", Traffic: sent}, {State: rdmanl.PortStateDown}}},
		{Name: "a/\xff\n", Ports: []inventory.Port{{Netdev: "eth1", NetdevIndex: 2}}},
		{Name: "fast", Ports: []inventory.Port{{Rate: test.Ptr[uint64](400e9)}}},
	}})
	test.Equal(t, "devices", got.Devices, []inventory.Device{
		{Name: "bare", Ports: []inventory.Port{{Number: 1, State: rdmanl.PortStateActive, PhysState: rdmanl.PhysStateLinkUp}}},
		{Index: 1, Name: "two", Protocol: "roce", Ports: []inventory.Port{
			{Number: 1, LinkLayer: inventory.LinkLayerEthernet, Netdev: "eth0", NetdevIndex: 3, Traffic: sent, Counters: map[string]uint64{"tx_bytes": 400}},
			{Number: 2, State: rdmanl.PortStateDown},
		}},
		{Index: 2, Name: "a/\xff\n", Ports: []inventory.Port{{Number: 1, Netdev: "eth1", NetdevIndex: 2}}},
		{Index: 3, Name: "fast", Ports: []inventory.Port{{Number: 1, State: rdmanl.PortStateActive, Rate: test.Ptr[uint64](400e9)}}},
	}, alike, cmpopts.IgnoreFields(inventory.Device{}, "Unread"))
	test.Equal(t, "the rate of a device that no path leads to", got.Devices[2].UnreadOf(inventory.PartRate, 1).Kind, inventory.UnreadHidden)
}

func TestEditedPresetGetsItsDerivedFields(t *testing.T) {
	s := rdmafake.GPUNode(1)
	s.Devices[0].Ports[0].StandardCounters["port_xmit_data"] = 100
	s.Devices[0].Ports[0].State = rdmanl.PortStateDown
	port := imitate(t, s).Devices[0].Ports[0]
	test.Equal(t, "bytes sent", *port.Traffic.TxBytes, 400)
	test.Equal(t, "rate", port.Rate, nil)
}

func TestFakeSharesNothingWithItsSnapshot(t *testing.T) {
	s := rdmafake.EFA(1)
	k := rdmafake.New(t, s)
	k.Device("efa_0").SetCounter(0, "cmds_err", 1)
	k.Device("efa_0").SetCounter(1, "rx_drops", 1)
	k.Device("efa_0").AddOwner(inventory.Owner{PID: 5, QPs: 1})
	test.Equal(t, "the caller's snapshot", s, rdmafake.EFA(1))

	d := &s.Devices[0]
	*d.PCI.NUMANode, *d.Resources["qp"].Limit, *d.Ports[0].Rate, d.Nodes[0].Minor = 9, 9, 9, 9
	fresh, got := rdmafake.EFA(1).Devices[0], snapshotOf(t, k.Config()).Devices[0]
	test.Equal(t, "the fake's device", []any{got.PCI, got.Resources["qp"].Limit, got.Ports[0].Rate, got.Nodes},
		[]any{fresh.PCI, fresh.Resources["qp"].Limit, fresh.Ports[0].Rate, fresh.Nodes})
}

func TestNonsenseNamesItsField(t *testing.T) {
	type device = inventory.Device
	for _, c := range []struct {
		field string
		spoil func(*device)
	}{
		{"Name", func(d *device) { d.Name = "" }},
		{"Name", func(d *device) { d.Name = "mlx5_0" }},
		{"Name", func(d *device) { d.Name = "a\x00b" }},
		{"Name", func(d *device) { d.Name = "../../x" }},
		{"Name", func(d *device) { d.Name = someContainer }},
		{"Index", func(d *device) { d.Index = 2 }},
		{"NetNS", func(d *device) { d.NetNS = &inventory.NetNS{Inode: 5} }},
		{"NetNS.PodUID", func(d *device) { d.NetNS = &inventory.NetNS{PodUID: "web"} }},
		{"Protocol", func(d *device) { d.Protocol = "RoCE" }},
		{"Parent", func(d *device) { d.Parent = d.Name }},
		{"SubFunction", func(d *device) { d.SubFunction = "../sf" }},
		{"PCI.Address", func(d *device) { d.PCI.Address = "../.." }},
		{"PCI.VendorID", func(d *device) { d.PCI.VendorID = "0x15b3" }},
		{"PCI.Driver", func(d *device) { d.PCI.Driver = "a/b" }},
		{"PCI.NUMANode", func(d *device) { d.PCI.NUMANode = test.Ptr(-1) }},
		{"PCI.PFAddress", func(d *device) { d.PCI.VF = true }},
		{"PCI.PFAddress", func(d *device) { d.PCI.PFAddress = "0000:01:00.0" }},
		{"PCI.VF", func(d *device) { d.PCI.VF, d.PCI.PFAddress = true, "0000:01:00.0" }},
		{"PCI.LinkWidth", func(d *device) { d.PCI.LinkWidth = 64 }},
		{"Nodes[0].Path", func(d *device) { d.Nodes[0].Path = "/dev/infiniband/uverbs0" }},
		{"Nodes[0].Path", func(d *device) { d.Nodes[0].Path = "/dev/infiniband/../null" }},
		{"Nodes[0].Kind", func(d *device) { d.Nodes[0].Kind = inventory.NodeUMAD }},
		{"Nodes[3]", func(d *device) { d.Nodes[3].Minor++ }},
		{`Resources["qp"].Used`, func(d *device) { d.Resources["qp"] = inventory.Resource{Used: 1 << 40} }},
		{`Resources["qp"].Limit`, func(d *device) { d.Resources["qp"] = inventory.Resource{Limit: new(uint64)} }},
		{`Counters["../x"]`, func(d *device) { d.Counters = map[string]uint64{"../x": 1} }},
		{"Ports[0].Number", func(d *device) { d.Ports[0].Number = 2 }},
		{"Ports[0].Number", func(d *device) { d.Ports[0].Number, d.Err = 1<<31, syscall.EIO }},
		{"Ports[0].Number", func(d *device) { d.NodeType = rdmanl.NodeTypeSwitch }},
		{"Ports[1].Number", func(d *device) { d.Ports = append(d.Ports, d.Ports[0]) }},
		{"Ports[0].State", func(d *device) { d.Ports[0].State = 9 }},
		{"Ports[0].LinkLayer", func(d *device) { d.Ports[0].LinkLayer = "InfiniBand" }},
		{"Ports[0].LinkLayer", func(d *device) { d.Protocol = "roce" }},
		{"Ports[0].Subnet", func(d *device) { d.Ports[0].LinkLayer = inventory.LinkLayerEthernet }},
		{"Ports[0].Rate", func(d *device) { *d.Ports[0].Rate = 0 }},
		{"Ports[0].Width", func(d *device) { d.Ports[0].Rate = nil }},
		{"Ports[0].Speed", func(d *device) { d.Ports[0].Width = 0 }},
		{"Ports[0].MTU", func(d *device) { d.Ports[0].MTU = 1500 }},
		{"Ports[0].PKeys[0].Index", func(d *device) { d.Ports[0].PKeys = []inventory.PKey{{Index: -1, Key: 1}} }},
		{"Ports[0].PKeys[1].Index", func(d *device) { d.Ports[0].PKeys = []inventory.PKey{{Index: 1, Key: 1}, {Index: 0, Key: 2}} }},
		{"Ports[0].PKeys[0].Key", func(d *device) { d.Ports[0].PKeys = []inventory.PKey{{Key: 0x8000}} }},
		{"Ports[0].GIDTable.Size", func(d *device) { d.Ports[0].GIDTable = &inventory.GIDTable{} }},
		{"Ports[0].Netdev", func(d *device) { d.Ports[0].Netdev = "../x" }},
		{"Ports[0].NetdevIndex", func(d *device) { d.Ports[0].Netdev = "ib0" }},
		{"Ports[0].NetdevIndex", func(d *device) { d.Ports[0].Netdev = "" }},
		{"Ports[0].NetdevCounters", func(d *device) { d.Ports[0].NetdevCounters = map[string]uint64{"x": 1} }},
		{`Ports[0].Counters[""]`, func(d *device) { d.Ports[0].Counters[""] = 1 }},
		{`Ports[0].StandardCounters[".."]`, func(d *device) { d.Ports[0].StandardCounters[".."] = 1 }},
		{"Ports[0].QPCounters[1].ID", func(d *device) { d.Ports[0].QPCounters = make([]inventory.QPCounter, 2) }},
		{"Ports[0].QPCounters[0].Auto", func(d *device) { d.Ports[0].QPCounters = []inventory.QPCounter{{ThreadID: 5}} }},
		{"Ports[0].QPCounters[0].QPs[0]", func(d *device) { d.Ports[0].QPCounters = []inventory.QPCounter{{QPs: []uint32{1 << 24}}} }},
	} {
		s := rdmafake.GPUNode(4)
		c.spoil(&s.Devices[3])
		r := &fatalRecorder{T: t}
		test.Contains(t, r.failureOf(func() { rdmafake.New(r, s) }), " Devices[3]."+c.field+": ")
	}
	r := &fatalRecorder{T: t}
	test.Contains(t, r.failureOf(func() { rdmafake.New(r, &inventory.Snapshot{Elsewhere: []string{"a"}}) }), " Elsewhere[0]: ")
}
