//go:build unix

package exporter

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// everyPart returns devices that between them have every part that a Device can have.
func everyPart() []inventory.Device {
	return []inventory.Device{{
		Name: "mlx5_0", NodeType: rdmanl.NodeTypeCA, Protocol: "ib", Firmware: "28.39.1002",
		NodeGUID: 0x0002c90300a1b2c3, SysImageGUID: 0x0002c90300a1b2c0,
		BoardID: "MT_0000000838", AdapterType: "MT4129", NodeDescription: "node1 HCA-1",
		Counters: map[string]uint64{"out_of_buffer": 12},
		PCI: &inventory.PCI{
			Address: "0000:3b:00.0", VendorID: "15b3", DeviceID: "1021", Driver: "mlx5_core", NUMANode: test.Ptr(0),
			LinkSpeed: 16e9, MaxLinkSpeed: 32e9, LinkWidth: 8, MaxLinkWidth: 16,
		},
		Resources: map[string]inventory.Resource{"qp": {Used: 3, Limit: test.Ptr[uint64](1000)}, "cm_id": {Used: 2}},
		Ports: []inventory.Port{{
			State: rdmanl.PortStateActive, PhysState: rdmanl.PhysStateLinkUp,
			LinkLayer: inventory.LinkLayerInfiniBand, Rate: test.Ptr[uint64](400e9), Width: 4, Speed: "NDR", Netdev: "ib0",
			Subnet:   &inventory.Subnet{Prefix: 0xfe80 << 48, LID: 7, SMLID: 1, LMC: 2},
			Counters: map[string]uint64{"RNR sent": 8, "RNR_sent": 9},
			StandardCounters: map[string]uint64{
				"port_xmit_data": 100, "port_rcv_data": 200, "port_xmit_packets": 5, "port_rcv_packets": 6, "link_downed": 255,
			},
			QPCounters: []inventory.QPCounter{
				{ID: 4, Auto: true, QPType: test.Ptr(rdmanl.QPTypeRC), ThreadID: 77, QPs: []uint32{20, 21}, Counters: map[string]uint64{"out_of_buffer": 11}},
				{ID: 5, QPs: []uint32{22, 22}},
			},
		}},
	}, {
		// As a sub-device, its port has no faults of its own.
		Name: "smi0", NodeType: rdmanl.NodeTypeCA, Parent: "mlx5_0", Ports: []inventory.Port{{Counters: map[string]uint64{"out_of_buffer": 1}}},
	}, {
		// With several ports and no protocol, it is in switchdev mode.
		Name: "switchdev", NodeType: rdmanl.NodeTypeCA, SubFunction: "mlx5_core.sf.4",
		PCI: &inventory.PCI{Address: "0000:3b:00.2", VF: true, PFAddress: "0000:3b:00.0"},
		Ports: []inventory.Port{
			{LinkLayer: inventory.LinkLayerEthernet, Netdev: "eth0", Uplink: true, Bond: &inventory.Bond{Name: "bond0", Members: []inventory.BondMember{{Name: "eth0", Up: true}, {Name: "eth1"}}}, NetdevCounters: map[string]uint64{"rx_prio3_pause": 13, "rx0_packets": 14}},
			{State: rdmanl.PortStateDown},
		},
	}}
}

func TestEveryPartOfADevice(t *testing.T) {
	k := hostWith(t, everyPart()...)
	k.Device("mlx5_0").AddOwner(inventory.Owner{PID: 77, PDs: 1}) // the thread of the automatic set
	expect(t, collectorOf(t, Config{}, k), `rdma_(devices|device_([^s]|scrape_[se])|link|port|qp|res|owner)`,
		`rdma_device_card_info{device="switchdev",sub_function="mlx5_core.sf.4"} 1`,
		`rdma_device_card_info{adapter_type="MT4129",board_id="MT_0000000838",device="mlx5_0",node_description="node1 HCA-1"} 1`,
		`rdma_device_faults_total{class="not_ready",counter="out_of_buffer",device="mlx5_0"} 0`,
		`rdma_device_hw_stat{counter="out_of_buffer",device="mlx5_0"} 12`,
		`rdma_device_index{device="mlx5_0"} 0`,
		`rdma_device_index{device="smi0"} 1`,
		`rdma_device_index{device="switchdev"} 2`,
		`rdma_device_info{device="mlx5_0",firmware="28.39.1002",node_guid="0002:c903:00a1:b2c3",node_type="ca",protocol="ib",sys_image_guid="0002:c903:00a1:b2c0"} 1`,
		`rdma_device_info{device="smi0",node_type="ca",parent="mlx5_0"} 1`,
		`rdma_device_info{device="switchdev",node_type="ca"} 1`,
		`rdma_device_pci_info{device="mlx5_0",device_id="1021",driver="mlx5_core",numa_node="0",pci_address="0000:3b:00.0",vendor_id="15b3"} 1`,
		`rdma_device_pci_info{device="switchdev",pci_address="0000:3b:00.2",pf_address="0000:3b:00.0"} 1`,
		`rdma_device_pcie_lanes{device="mlx5_0"} 8`,
		`rdma_device_pcie_max_lanes{device="mlx5_0"} 16`,
		`rdma_device_pcie_max_transfers_per_second{device="mlx5_0"} 3.2e+10`,
		`rdma_device_pcie_transfers_per_second{device="mlx5_0"} 1.6e+10`,
		`rdma_device_scrape_success{collector="devices",device="mlx5_0"} 1`,
		`rdma_device_scrape_success{collector="devices",device="smi0"} 1`,
		`rdma_device_scrape_success{collector="devices",device="switchdev"} 1`,
		`rdma_device_unused_ports{device="switchdev"} 1`,
		`rdma_devices 3`,
		`rdma_link_active{device="mlx5_0",pci_address="0000:3b:00.0",port="1"} 1`,
		`rdma_port_bond_member_up{bond="bond0",device="switchdev",member="eth0",port="1"} 1`,
		`rdma_port_bond_member_up{bond="bond0",device="switchdev",member="eth1",port="1"} 0`,
		`rdma_port_faults_total{class="link_fault",counter="link_downed",device="mlx5_0",port="1",source="standard"} 0`,
		`rdma_port_faults_total{class="not_ready",counter="RNR sent",device="mlx5_0",port="1",source="hw"} 0`,
		`rdma_port_faults_total{class="not_ready",counter="RNR_sent",device="mlx5_0",port="1",source="hw"} 0`,
		`rdma_port_hw_stat{counter="RNR sent",device="mlx5_0",port="1"} 8`,
		`rdma_port_hw_stat{counter="RNR_sent",device="mlx5_0",port="1"} 9`,
		`rdma_port_hw_stat{counter="out_of_buffer",device="smi0",port="1"} 1`,
		`rdma_port_info{device="mlx5_0",link_layer="infiniband",netdev="ib0",port="1"} 1`,
		`rdma_port_info{device="smi0",port="1"} 1`,
		`rdma_port_info{device="switchdev",link_layer="ethernet",netdev="eth0",port="1"} 1`,
		`rdma_port_lanes{device="mlx5_0",port="1"} 4`,
		`rdma_port_netdev_stat{counter="rx_prio3_pause",device="switchdev",netdev="eth0",port="1"} 13`,
		`rdma_port_physical_state{device="mlx5_0",port="1"} 5`,
		`rdma_port_rate_bytes_per_second{device="mlx5_0",port="1"} 5e+10`,
		`rdma_port_receive_bytes_total{device="mlx5_0",port="1"} 800`,
		`rdma_port_receive_packets_total{device="mlx5_0",port="1"} 6`,
		`rdma_port_speed_info{device="mlx5_0",port="1",speed="NDR"} 1`,
		`rdma_port_standard_stat_total{counter="link_downed",device="mlx5_0",port="1"} 255`,
		`rdma_port_standard_stat_total{counter="port_rcv_data",device="mlx5_0",port="1"} 200`,
		`rdma_port_standard_stat_total{counter="port_rcv_packets",device="mlx5_0",port="1"} 6`,
		`rdma_port_standard_stat_total{counter="port_xmit_data",device="mlx5_0",port="1"} 100`,
		`rdma_port_standard_stat_total{counter="port_xmit_packets",device="mlx5_0",port="1"} 5`,
		`rdma_port_stat_stopped{class="link_fault",counter="link_downed",device="mlx5_0",port="1",source="standard"} 1`,
		`rdma_port_state{device="mlx5_0",port="1"} 4`,
		`rdma_port_subnet_info{device="mlx5_0",lid="7",lmc="2",port="1",sm_lid="1",subnet_prefix="fe80:0000:0000:0000"} 1`,
		`rdma_port_transmit_bytes_total{device="mlx5_0",port="1"} 400`,
		`rdma_port_transmit_packets_total{device="mlx5_0",port="1"} 5`,
		`rdma_port_uplink{device="switchdev",port="1"} 1`,
		`rdma_qp_set_hw_stat{counter="out_of_buffer",device="mlx5_0",port="1",set="4"} 11`,
		`rdma_qp_set_info{device="mlx5_0",mode="auto",port="1",qp_type="RC",set="4",thread_id="77"} 1`,
		`rdma_qp_set_info{device="mlx5_0",mode="manual",port="1",set="5"} 1`,
		`rdma_qp_set_member{device="mlx5_0",port="1",qp="22",set="5"} 1`,
		`rdma_qp_set_size{device="mlx5_0",port="1",set="4"} 2`,
		`rdma_qp_set_size{device="mlx5_0",port="1",set="5"} 1`,
		`rdma_resource_limit{device="mlx5_0",resource="qp"} 1000`,
		`rdma_resource_used{device="mlx5_0",resource="cm_id"} 2`,
		`rdma_resource_used{device="mlx5_0",resource="pd"} 1`,
		`rdma_resource_used{device="mlx5_0",resource="qp"} 3`,
	)
}

func TestEachDeviceHasItsOwnDuration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := hostWith(t, inventory.Device{Name: "fast"}, inventory.Device{Name: "slow"})
		slow := k.Device("slow")
		slow.Hang()
		time.AfterFunc(250*time.Millisecond, slow.Recover)
		expect(t, collectorOf(t, Config{}, k), "rdma_device_scrape_duration",
			`rdma_device_scrape_duration_seconds{collector="devices",device="fast"} 0`,
			`rdma_device_scrape_duration_seconds{collector="devices",device="slow"} 0.25`)
	})
}

func TestUnreportedValuesHaveNoSeries(t *testing.T) {
	bare := inventory.Device{Name: "d", NodeType: rdmanl.NodeTypeSwitch, Ports: []inventory.Port{{}}}
	expect(t, collectorOf(t, Config{}, hostWith(t, bare)), "rdma_(.*info|port|qp|res)",
		`rdma_device_info{device="d",node_type="switch"} 1`,
		`rdma_port_info{device="d",port="0"} 1`)
}

func TestFailingDevicesCostOnlyTheirOwnSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := hostWith(t)
		// A device's Err makes its snapshot fail. These make its list of MRs fail too. The fake's
		// lists never skip an object, so ErrIncomplete stands for MRs that come and go too fast.
		listErrors := make(map[uint32]error)
		for name, fault := range map[string]struct{ device, list error }{
			"fine": {}, "gone": {device: os.ErrNotExist}, "hung": {}, "busy": {rdmanl.ErrIncomplete, rdmanl.ErrIncomplete},
			"broken": {syscall.EIO, syscall.EIO},
		} {
			port := inventory.Port{State: rdmanl.PortStateDown, Counters: map[string]uint64{"sent": 1}}
			d := k.AddDevice(inventory.Device{Name: name, Err: fault.device, Ports: []inventory.Port{port}})
			d.AddOwner(inventory.Owner{Kind: inventory.OwnerUnknown, QPs: 2})
			listErrors[d.Index()] = fault.list
		}
		k.Device("hung").Hang()
		hook.Intercept(k, func(r hook.Request) error {
			if r.Command == nldev.CmdResMRGet && r.Device != nil {
				return listErrors[*r.Device]
			}
			return nil
		})
		c := collectorOf(t, Config{Owners: true, Inventory: inventory.Config{Timeout: time.Second}}, k)
		expect(t, c, `rdma_(device_scrape_error|devices|scrape_success|owner_queue_pairs.*unknown|port_state.*(gone|broken))`,
			`rdma_device_scrape_error{collector="devices",device="broken",reason="other"} 1`,
			`rdma_device_scrape_error{collector="devices",device="busy",reason="incomplete"} 1`,
			`rdma_device_scrape_error{collector="devices",device="gone",reason="gone"} 1`,
			`rdma_device_scrape_error{collector="devices",device="hung",reason="timeout"} 1`,
			`rdma_device_scrape_error{collector="owners",device="broken",reason="other"} 1`,
			`rdma_device_scrape_error{collector="owners",device="busy",reason="incomplete"} 1`,
			`rdma_device_scrape_error{collector="owners",device="gone",reason="gone"} 1`,
			`rdma_device_scrape_error{collector="owners",device="hung",reason="timeout"} 1`,
			`rdma_devices 4`,
			`rdma_owner_queue_pairs{device="fine",kind="unknown"} 2`,
			`rdma_port_state{device="broken",port="1"} 1`,
			`rdma_scrape_success{collector="devices"} 1`,
			`rdma_scrape_success{collector="owners"} 1`)
		expect(t, c, `rdma_device_scrape_success.* 1`,
			`rdma_device_scrape_success{collector="devices",device="fine"} 1`,
			`rdma_device_scrape_success{collector="owners",device="fine"} 1`)
	})
}

func TestDownUplinkWhoseNetdevIsNotSeen(t *testing.T) {
	card := inventory.Device{Name: "d", NodeType: rdmanl.NodeTypeCA, Ports: []inventory.Port{{State: rdmanl.PortStateActive}, {State: rdmanl.PortStateDown}}}
	expect(t, collectorOf(t, Config{}, hostWith(t, card)), `rdma_port.*port="2"`, `rdma_port_state{device="d",port="2"} 1`)
}

func TestUnreadParts(t *testing.T) {
	k := hostWith(t, inventory.Device{Name: "hidden", Unread: []inventory.Unread{{Part: inventory.PartDeviceCounters, Kind: inventory.UnreadHidden}}}, withFaults(3))
	k.Device("d").Fail(syscall.EIO, rdmafake.QueryPort)
	expect(t, collectorOf(t, Config{}, k), `rdma_(device_unread|device_scrape_success|port_(info|hw).*"d")`,
		`rdma_device_scrape_success{collector="devices",device="d"} 0`,
		`rdma_device_scrape_success{collector="devices",device="hidden"} 1`,
		`rdma_device_unread{device="d",kind="failed",part="ipoib",port="1"} 1`,
		`rdma_device_unread{device="d",kind="failed",part="link",port="1"} 1`,
		`rdma_device_unread{device="d",kind="failed",part="netdev",port="1"} 1`,
		`rdma_device_unread{device="d",kind="failed",part="rate",port="1"} 1`,
		`rdma_device_unread{device="hidden",kind="hidden",part="device_counters"} 1`,
		`rdma_port_hw_stat{counter="out_of_buffer",device="d",port="1"} 3`)
}

func TestFailingList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pattern = "rdma_(devices|kernel|scrape_success)"
		k := hostWith(t, inventory.Device{Name: "d"})
		hook.Intercept(k, func(hook.Request) error { <-t.Context().Done(); return nil })
		expect(t, collectorOf(t, Config{Inventory: inventory.Config{Timeout: time.Second}}, k), pattern,
			`rdma_kernel_supported 1`, `rdma_scrape_success{collector="devices"} 0`)

		// A list of devices takes two passes. An ErrIncomplete in place of the second stands
		// for devices that come and go too fast.
		passes := 0
		hook.Intercept(k, func(r hook.Request) error {
			if r.Command == nldev.CmdGet && r.Dump {
				if passes++; passes%2 == 0 {
					return rdmanl.ErrIncomplete
				}
			}
			return nil
		})
		c := collectorOf(t, Config{}, k)
		expect(t, c, pattern, `rdma_devices 1`, `rdma_kernel_supported 1`, `rdma_scrape_success{collector="devices"} 0`)
	})
}

func TestRDMAComesAndGoes(t *testing.T) {
	const pattern = "rdma_(devices|kernel|netns|scrape_success)"
	const failed = `rdma_scrape_success{collector="devices"} 0`
	k := hostWith(t)
	c := collectorOf(t, Config{}, k)
	for range 2 {
		failEveryRequest(k, syscall.EOPNOTSUPP)
		expect(t, c, pattern, `rdma_devices 0`, `rdma_kernel_supported 0`, failed)
		failEveryRequest(k, nil)
		expect(t, c, pattern, `rdma_devices 0`, `rdma_kernel_supported 1`, `rdma_netns_exclusive 0`, `rdma_scrape_success{collector="devices"} 1`)
	}

	// These failures say nothing about the kernel.
	failEveryRequest(k, syscall.EMFILE)
	expect(t, c, pattern, failed)
	failEveryRequest(k, nil)
	late, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	expect(t, c.WithContext(late), pattern, failed)
	test.Check(t, c.Close())
	expect(t, c, pattern, failed)
}

func TestTimeLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := hostWith(t, inventory.Device{Name: "d"})
		k.Device("d").Hang(rdmafake.QueryPort)
		config := Config{Owners: true, Inventory: *k.Config()}
		config.Inventory.Timeout = time.Hour
		lasts := func(c prometheus.Collector, seconds string) {
			t.Helper()
			expect(t, c, `rdma_(device_scrape_error|scrape_duration_seconds{collector="devices"|scrape_success{collector="owners")`,
				`rdma_device_scrape_error{collector="devices",device="d",reason="timeout"} 1`,
				`rdma_scrape_duration_seconds{collector="devices"} `+seconds,
				`rdma_scrape_success{collector="owners"} 1`)
		}
		byDefault := test.Must(NewCollector(&config))(t)
		defer byDefault.Close()
		lasts(byDefault, "9")

		config.Timeout = 2 * time.Second
		c := collectorOf(t, config, k)
		lasts(c.WithContext(t.Context()), "2")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		lasts(c.WithContext(ctx), "60")
	})
}

func TestLogsChangesOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		k := hostWith(t, inventory.Device{Name: "d"})
		d := k.Device("d")
		c := collectorOf(t, Config{Logger: slog.New(slog.NewTextHandler(&log, nil)), Inventory: inventory.Config{Timeout: time.Second}}, k)
		scrape := func(reason ...string) {
			t.Helper()
			synctest.Wait() // for a request that hung to return
			var want []string
			for _, r := range reason {
				want = append(want, `rdma_device_scrape_error{collector="devices",device="d",reason="`+r+`"} 1`)
			}
			expect(t, c, "rdma_device_scrape_error", want...)
		}
		scrape()
		d.Hang()
		scrape("timeout")
		scrape("timeout")
		d.Recover()
		scrape()
		scrape()
		d.Hang()
		time.AfterFunc(time.Millisecond, d.Remove)
		scrape("gone")
		k.AddDevice(inventory.Device{Name: "d"})
		scrape()
		test.Equal(t, "log", logLines(&log), []string{
			`level=WARN msg="Reading failed" collector=devices device=d err="inventory: d`,
			`level=INFO msg="Reading works again" collector=devices device=d`,
		})
	})
}

func TestBadConfig(t *testing.T) {
	for _, config := range []Config{{OwnerLimit: -1}, {Timeout: -1}, {Inventory: inventory.Config{Timeout: -1}}} {
		test.ErrorIs(t, fmt.Sprintf("%+v", config), test.ErrOf(NewCollector(&config)), os.ErrInvalid)
	}
}

// collectorOfEveryMetric yields at least one series of each family. Its devices are in podA.
func collectorOfEveryMetric(t *testing.T) *Collector {
	devices := append(everyPart(), inventory.Device{Name: "gone", Err: os.ErrNotExist})
	devices[0].Unread = []inventory.Unread{{Part: inventory.PartNodes, Kind: inventory.UnreadHidden}}
	devices[1].Unread = []inventory.Unread{{Part: inventory.PartStandardCounters, Kind: inventory.UnreadHidden}}
	for i := range devices {
		devices[i].NetNS = &inventory.NetNS{Inode: 7, PodUID: podA, ContainerID: "sandbox"}
	}
	k := rdmafake.New(t, &inventory.Snapshot{Devices: devices, Exclusive: true, Elsewhere: []string{"away"}})
	k.NetNS(devices[0].NetNS).Device("mlx5_0").AddOwner(inventory.Owner{PID: 42, Contexts: 1, LockedMemoryUnlimited: true})
	return collectorOf(t, Config{QPStates: true}, k)
}

func typeOf(f *family) string { return strings.ToLower(f.plain.valueType.ToDTO().String()) }

func TestLint(t *testing.T) {
	c := collectorOfEveryMetric(t)
	for _, f := range families {
		if want := "# TYPE " + f.name + " " + typeOf(f); len(series(t, c, want)) != 1 {
			t.Errorf("the scrape lacks %q", want)
		}
	}
	if problems, err := testutil.CollectAndLint(c); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}
}

func TestManualAndRulesMatchTheMetrics(t *testing.T) {
	manual := string(test.Must(os.ReadFile("../docs/exporter.md"))(t))
	rules := string(test.Must(os.ReadFile("deploy/alerts.yml"))(t))
	known := []string{"rdma_exporter_build_info"}
	for _, f := range families {
		known = append(known, f.name)
		if row := fmt.Sprintf("| `%s` | %s | %s |", f.name, typeOf(f), strings.Join(f.plain.labels, ", ")); !strings.Contains(manual, strings.ReplaceAll(row, "|  |", "| |")) {
			t.Errorf("the manual lacks the row %s", row)
		}
	}
	for _, name := range regexp.MustCompile(`\brdma_\w+`).FindAllString(manual+rules, -1) {
		if !slices.Contains(known, name) {
			t.Errorf("the manual or a rule names %s, which is no metric", name)
		}
	}
}
