//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func TestShowTable(t *testing.T) {
	onFake(t, withDevices(
		inventory.Device{
			Name: "mlx5_0", Resources: map[string]inventory.Resource{"qp": {Used: 1200}},
			PCI: &inventory.PCI{Address: "0000:3b:00.0", NUMANode: test.Ptr(0)},
			Ports: []inventory.Port{
				{
					State: rdmanl.PortStateActive, LinkLayer: inventory.LinkLayerEthernet, Rate: test.Ptr[uint64](100e9), Netdev: "eth0",
					Traffic: inventory.Traffic{TxBytes: test.Ptr[uint64](5 << 30), RxPackets: test.Ptr[uint64](0)},
				},
				{State: rdmanl.PortStateDown, PhysState: 2},
			},
		},
		inventory.Device{Name: "卡\n", Err: syscall.EIO},
	), func(_ *testing.T, h fakeHost) {
		h.run("").exits(exitFailure, syscall.EIO.Error()).prints(
			`DEVICE  PORT  STATE           LINK          RATE  NETDEV  PCI           NUMA   QPS   SENT  RECEIVED`,
			`mlx5_0     1  ACTIVE          ethernet  100 Gb/s  eth0    0000:3b:00.0     0  1200  5 GiB    0 pkts`,
			`mlx5_0     2  DOWN (POLLING)  -                -  -       0000:3b:00.0     0  1200      -         -`,
			`卡\n       1  -               -                -  -       -                -     -      -         -`,
		)
	})
}

func TestDetailsOfLittleKnownDevices(t *testing.T) {
	onFake(t, withDevices(
		inventory.Device{Name: "a", Err: syscall.EIO},
		inventory.Device{
			Name: "b", NodeDescription: "\x1b", PCI: &inventory.PCI{Address: "0000:3b:00.0", LinkWidth: 8},
			Counters: map[string]uint64{"x": 0, "y": 0}, Ports: []inventory.Port{{}},
		},
	), func(_ *testing.T, h fakeHost) {
		h.run("show -details").exits(exitFailure, syscall.EIO.Error()).prints(
			`a`,
			`  Port 1`,
			`    State  -`,
			``,
			`b`,
			`  Node description  \x1b`,
			`  PCI address       0000:3b:00.0`,
			`  PCIe link         x8`,
			`  PCIe path from pci0000:3b`,
			`    PCI           LINK`,
			`    0000:3b:00.0  x8`,
			`  Device-wide counters (2 at zero)`,
			`  Port 1`,
			`    State  -`,
		)
	})
}

// The device and the functions are built by hand.
func TestDetailsOfPortsAndPCIe(t *testing.T) {
	d := inventory.Device{
		Name: "a",
		PCI: &inventory.PCI{Address: "0000:3b:00.0", TotalVFs: 8, Path: &inventory.PCIePath{Root: "pci0000:3a", Hops: []inventory.PCIeHop{
			{Address: "0000:3a:00.0", LinkSpeed: 2.5e9, LinkWidth: 8, MaxLinkSpeed: 16e9, MaxLinkWidth: 16, AER: &inventory.AER{Correctable: 3, Fatal: 1}},
			{Address: "0000:3b:00.0", VendorID: "15b3", DeviceID: "1021"},
		}}},
		Nodes: []inventory.Node{{Path: "/dev/infiniband/uverbs0", Missing: true}, {Path: "/dev/infiniband/rdma_cm"}},
		Ports: []inventory.Port{{
			Number: 1, MTU: 1024, NetdevUp: test.Ptr(false), PhysPortName: "p0", Capabilities: 0x4010000,
			PKeys: []inventory.PKey{{Key: 0xffff}, {Index: 2, Key: 1}}, GIDTable: &inventory.GIDTable{Size: 8, Full: true, Usable: true},
		}},
	}
	vf := inventory.Device{Name: "b", PCI: &inventory.PCI{PFNetdev: "eth0"}}
	test.Equal(t, "details", showDetails([]inventory.Device{d, vf}, inventory.Function{PCI: inventory.PCI{Address: "0000:5e:00.0", VendorID: "15b3", DeviceID: "1021"}}), []string{
		`a`,
		`  PCI address    0000:3b:00.0`,
		`  VFs            0 of 8`,
		`  Missing nodes  /dev/infiniband/uverbs0`,
		`  PCIe path from pci0000:3a`,
		`    PCI           ID         LINK         GREATEST     AER ERRORS`,
		`    0000:3a:00.0  -          2.5 GT/s x8  16 GT/s x16  3 correctable, 0 non-fatal, 1 fatal`,
		`    0000:3b:00.0  15b3:1021  -            -            -`,
		`  Port 1`,
		`    State               -`,
		`    MTU                 1024`,
		`    Netdev admin state  down`,
		`    Physical port       p0`,
		`    Capability mask     0x04010000`,
		`    P_Keys              0xffff (index 0), 0x0001 (index 2)`,
		`    GID table           8 slots, full`,
		``,
		`b`,
		`  PF netdev  eth0`,
		``,
		`Cards without an RDMA device`,
		`  PCI           ID         DRIVER`,
		`  0000:5e:00.0  15b3:1021  -`,
	})
}

func TestShowReadsWhatItsOutputNeeds(t *testing.T) {
	onFake(t, rdmafake.GPUNode(1), func(t *testing.T, h fakeHost) {
		forCheck := inventory.DefaultParts() | health.Parts | inventory.PartSRIOV | inventory.PartPCIeTree | inventory.PartGPUs
		for line, want := range map[string]inventory.Part{"show -json": forCheck, "show -json -details": forCheck | inventory.PartPKeys} {
			var snapshot inventory.Snapshot
			test.Check(t, json.Unmarshal([]byte(h.run(line).stdout), &snapshot))
			test.Equal(t, line, snapshot.Parts, want)
		}
	})
	test.Equal(t, "what the table reads beyond the default", new(invocation).showParts()&^inventory.DefaultParts(), 0)
}

func TestDetailsListCardsWithoutADevice(t *testing.T) {
	card := []inventory.Function{{PCI: inventory.PCI{Address: "0000:5e:00.0", VendorID: "15b3", DeviceID: "1021"}}}
	onFake(t, &inventory.Snapshot{Functions: card}, func(t *testing.T, h fakeHost) {
		test.Contains(t, h.run("show -details").exits(exitOK).stdout, "0000:5e:00.0")
	})
	onFake(t, &inventory.Snapshot{Functions: card, Devices: []inventory.Device{{Name: "a"}}}, func(t *testing.T, h fakeHost) {
		test.Equal(t, "beside a chosen device", strings.Contains(h.run("show -details a").exits(exitOK).stdout, "5e:00.0"), false)
	})
}

func TestShowReportsThePartsOfTheHost(t *testing.T) {
	for kind, status := range map[inventory.UnreadKind]int{inventory.UnreadFailed: exitFailure, inventory.UnreadHidden: exitOK} {
		host := withDevices(inventory.Device{Name: "a"})
		host.Unread = []inventory.Unread{{Part: inventory.PartFunctions, Kind: kind, Err: errors.New("no bus")}}
		onFake(t, host, func(_ *testing.T, h fakeHost) {
			h.run("show -json").exits(status, "functions", "no bus")
			h.run("show -details").exits(status, "functions", "no bus")
			h.run("show").exits(exitOK)
		})
	}
}

func TestNetdevCountersOnlyOnRequest(t *testing.T) {
	snapshot := rdmafake.SRIOV(0)
	snapshot.Exclusive = false
	snapshot.Devices[0].Ports[0].NetdevCounters = map[string]uint64{"rx_prio3_pause": 13, "rx0_packets": 14}
	onFake(t, snapshot, func(t *testing.T, h fakeHost) {
		matches(t, h.run("show -netdev-counters").exits(exitOK).stdout, `\n    Netdev counters\n      rx_prio3_pause  13\n$`)
		test.Equal(t, "without the flag", strings.Contains(h.run("show -details").exits(exitOK).stdout, "pause"), false)
	})
}

// This is how a report from a real machine becomes a test.
func TestShowJSONDescribesTheSameHost(t *testing.T) {
	onFake(t, rdmafake.GPUNode(2), func(t *testing.T, h fakeHost) {
		h.Device("mlx5_0").AdvanceCounter(1, "port_xmit_data", 250)
		h.Device("mlx5_1").SetPortState(1, rdmanl.PortStateDown)
		report := h.run("show -json").exits(exitOK).stdout
		test.Contains(t, report, `"tx_bytes": 1000`, `"state": "DOWN"`, "/dev/infiniband/uverbs1")
		var snapshot inventory.Snapshot
		test.Check(t, json.Unmarshal([]byte(report), &snapshot))
		again := fakeHost{rdmafake.New(t, &snapshot), t}
		test.Equal(t, "the report of the copy", again.run("show -json").exits(exitOK).stdout, report)
	})
}
