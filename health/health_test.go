package health_test

import (
	"context"
	"slices"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func TestOneSnapshot(t *testing.T) {
	for _, c := range []struct {
		name   string
		host   host
		change func(host)
		want   string
	}{
		{"like cards", ibHost(8), func(host) {}, "fit"},
		{"RoCE", roceHost(8), func(host) {}, "fit"},
		{"no device", ibHost(0), func(host) {}, "unfit, critical no_device host"},
		{"armed", ibHost(2), func(h host) { h.port(1).State = rdmanl.PortStateArmed }, "unfit, critical no_subnet_manager mlx5_1"},
		{"no subnet manager, and second ports", ibHost(1), func(h host) { h.addSecondPorts(0); h.port(0).State = rdmanl.PortStateInit }, "unfit, critical no_subnet_manager mlx5_0"},
		{"never came up", ibHost(2), func(h host) { h.down(1) }, "unfit, critical port_down mlx5_1"},
		{"most never came up", ibHost(4), func(h host) { h.down(1); h.down(2); h.down(3) }, "unfit, critical port_down mlx5_1, critical port_down mlx5_2, critical port_down mlx5_3"},
		{"the only port is down", ibHost(1), func(h host) { h.down(0) }, "unfit, critical port_down mlx5_0"},
		{"a spare card", ibHost(3), func(h host) { h.down(2); h.Devices[2].BoardID = "other" }, "fit"},
		{"a spare card that has carried traffic", ibHost(3), func(h host) { h.down(2); h.Devices[2].BoardID = "other"; *h.port(2).Traffic.RxBytes = 1 }, "unfit, critical port_down mlx5_2"},
		{"a spare card whose traffic is hidden", ibHost(3), func(h host) { h.down(2); h.Devices[2].BoardID = "other"; h.hide(2, inventory.PartStandardCounters) }, "unknown"},
		{"second ports", ibHost(4), func(h host) { h.addSecondPorts(0) }, "fit"},
		{"one second port in use", ibHost(4), func(h host) { h.addSecondPorts(1) }, "fit"},
		{"one second port down", ibHost(4), func(h host) { h.addSecondPorts(3) }, "unfit, critical port_down mlx5_7"},
		{"cables in different ports", ibHost(2), func(h host) { h.addSecondPorts(1); h.down(0) }, "fit"},
		{"idle VFs", ibHost(1), func(h host) { h.addVF(); h.addVF().Ports[0].State = rdmanl.PortStateInit }, "fit"},
		{"a VF in use", ibHost(1), func(h host) { h.addVF().Resources["ctx"] = inventory.Resource{Used: 1} }, "unfit, critical port_down mlx5_1"},
		{"a pod's only VF", ibHost(0), func(h host) { h.addVF() }, "unfit, critical port_down mlx5_0"},
		{"representors", roceHost(1), func(h host) {
			h.port(0).Uplink, h.Devices[0].Protocol = true, ""
			h.Devices[0].Ports = append(h.Devices[0].Ports, inventory.Port{Number: 2, State: rdmanl.PortStateDown, NetdevUp: ptr(false), CarrierUps: 9, Traffic: inventory.Traffic{TxBytes: ptr[uint64](1)}})
		}, "fit"},
		{"set down", roceHost(2), func(h host) { h.setDown(1); *h.port(1).Traffic.TxBytes = 1 }, "fit, warning netdev_down mlx5_1"},
		{"the only netdev set down", roceHost(1), func(h host) { h.setDown(0) }, "fit, warning netdev_down mlx5_0"},
		{"the only netdev never configured", roceHost(1), func(h host) { h.setDown(0); h.port(0).CarrierUps = 0 }, "unfit, critical port_down mlx5_0"},
		{"a spare netdev never configured", roceHost(2), func(h host) { h.setDown(1); h.port(1).CarrierUps, h.Devices[1].BoardID = 0, "other" }, "fit"},

		{"slower", ibHost(3), func(h host) { h.port(0).Rate = ptr[uint64](200e9) }, "unfit, critical link_slower mlx5_0"},
		{"narrower", ibHost(3), func(h host) { h.port(1).Width = 2 }, "unfit, critical link_slower mlx5_1"},
		{"Ethernet's made-up width", roceHost(3), func(h host) { h.port(1).Width = 2 }, "fit"},
		{"another model", ibHost(3), func(h host) {
			h.port(0).Rate, h.Devices[0].BoardID, h.Devices[0].Firmware = ptr[uint64](100e9), "other", "1.2.3"
		}, "fit"},
		{"a bond beside single ports", roceHost(2), func(h host) { h.bond(0, true, true); h.port(0).Rate = ptr[uint64](800e9) }, "fit"},
		{"a member down", roceHost(2), func(h host) { h.bond(0, true, true); h.bond(1, true, false); h.port(0).Rate = ptr[uint64](800e9) }, "unfit, critical bond_member_down mlx5_1"},
		{"a member gone", roceHost(2), func(h host) { h.bond(0, true, true); h.bond(1, true) }, "unfit, critical bond_member_down mlx5_1"},

		{"a hang", ibHost(2), func(h host) { h.hang(0) }, "unfit, critical device_hung mlx5_0"},
		{"out of time", ibHost(2), func(h host) { h.hang(0); h.Devices[0].Err = context.DeadlineExceeded }, "unknown"},
		{"a port that fails", ibHost(2), func(h host) { h.Devices[0].Err, h.port(0).State = syscall.EIO, 0 }, "unfit, critical device_unreadable mlx5_0"},
		{"counters that fail", ibHost(2), func(h host) { h.Devices[0].Err = syscall.EIO }, "fit, warning device_unreadable mlx5_0"},
		{"an incomplete list", ibHost(2), func(h host) { h.Incomplete = true }, "unknown"},
		{"never probed", ibHost(2), func(h host) { h.dropDevice(1, "") }, "unfit, critical card_without_device 0000:11:00.0"},
		{"crashed", ibHost(2), func(h host) { h.dropDevice(1, "mlx5_core") }, "unfit, critical card_without_device 0000:11:00.0"},
		{"vfio", ibHost(2), func(h host) { h.dropDevice(1, "vfio-pci") }, "fit"},
		{"a bond's second function", roceHost(1), func(h host) { h.addSecondPorts(1); h.bond(0, true, true); h.dropDevice(1, "mlx5_core") }, "fit"},
		{"a second function that crashed", roceHost(1), func(h host) { h.addSecondPorts(1); h.dropDevice(1, "mlx5_core") }, "unfit, critical card_without_device 0000:10:00.1"},
		{"Socket Direct in switchdev mode", roceHost(2), func(h host) {
			h.port(0).Uplink, h.Devices[0].Protocol = true, ""
			h.Devices[0].Ports = append(h.Devices[0].Ports, inventory.Port{Number: 2, Unused: true})
			h.dropDevice(1, "mlx5_core")
		}, "unknown"},
		{"a crash beside a function in switchdev mode", roceHost(2), func(h host) {
			h.addSecondPorts(2)
			h.port(0).Uplink, h.Devices[0].Protocol = true, ""
			h.Devices[0].Ports = append(h.Devices[0].Ports, inventory.Port{Number: 2, Unused: true})
			h.dropDevice(2, "mlx5_core")
		}, "unfit, critical card_without_device 0000:10:00.1"},
		{"a crash beside a bond of two cards", roceHost(2), func(h host) {
			h.addSecondPorts(2)
			h.port(0).Bond = &inventory.Bond{Name: "bond0", Members: []inventory.BondMember{{Name: "eth0", Up: true}, {Name: "eth1", Up: true}}}
			h.dropDevice(2, "mlx5_core")
		}, "unfit, critical card_without_device 0000:10:00.1"},
		{"no link, and a VF in a pod", ibHost(1), func(h host) { h.addVF(); h.lend(1); h.down(0) }, "unfit, critical port_down mlx5_0"},
		{"a spare, and a card in a pod", ibHost(2), func(h host) { h.lend(1); h.down(0) }, "fit"},
		{"a switchdev card with no port in sight", roceHost(1), func(h host) { h.port(0).Unused = true }, "unknown"},
		{"a link that has failed", ibHost(2), func(h host) { h.down(1); h.Devices[1].BoardID, h.port(1).StandardCounters["link_downed"] = "other", 1 }, "unfit, critical port_down mlx5_1"},
		{"a netdev that never came up", roceHost(2), func(h host) { h.setDown(1); h.port(1).CarrierUps = 0 }, "unfit, critical port_down mlx5_1"},
		{"a card in a pod", ibHost(2), func(h host) { h.lend(1) }, "fit"},
		{"every card in a pod", ibHost(1), func(h host) { h.lend(0) }, "unknown"},
		{"a pod without a device", ibHost(1), func(h host) { h.lend(0); h.InitialNetNS = false }, "unfit, critical no_device host"},

		{"no uverbs", ibHost(2), func(h host) { h.Devices[1].Nodes = nil }, "unfit, critical no_uverbs mlx5_1"},
		{"nodes hidden", ibHost(2), func(h host) { h.Devices[1].Nodes = nil; h.hide(1, inventory.PartNodes) }, "unknown"},
		{"no node", ibHost(2), func(h host) { h.Devices[1].Nodes[0].Missing = true }, "fit, warning dev_node_missing mlx5_1"},
		{"no GID", roceHost(2), func(h host) { h.port(1).GIDTable.Usable = false }, "fit, warning no_usable_gid mlx5_1"},
		{"a netdev in a pod", roceHost(2), func(h host) { h.port(1).GIDTable.Usable, h.port(1).Netdev = false, ""; h.hide(1, inventory.PartNetdev) }, "fit"},
		{"a pod without a netdev", roceHost(1), func(h host) { h.port(0).GIDTable.Usable, h.port(0).Netdev, h.InitialNetNS = false, "", false }, "fit, warning no_usable_gid mlx5_0"},
		{"GIDs used up", roceHost(2), func(h host) { h.port(1).GIDTable.Full = true }, "fit, warning gid_table_full mlx5_1"},
		{"QPs used up", ibHost(1), func(h host) { h.Devices[0].Resources["qp"] = inventory.Resource{Used: 91, Limit: ptr[uint64](100)} }, "fit, warning resource_near_limit mlx5_0"},

		{"PCIe too slow for the port", ibHost(1), func(h host) { h.setPCIe(0, 2.5e9, 16) }, "unfit, critical pcie_degraded mlx5_0"},
		{"PCIe narrow but enough", ibHost(1), func(h host) { h.setPCIe(0, 32e9, 8); h.port(0).Rate = ptr[uint64](100e9) }, "fit, warning pcie_degraded mlx5_0"},
		{"a slower slot", ibHost(2), func(h host) { h.setPCIe(0, 16e9, 16); h.Devices[0].PCI.Path.Hops[0].MaxLinkSpeed = 16e9 }, "fit"},
		{"above the card's own switch", ibHost(1), func(h host) {
			path := h.Devices[0].PCI.Path
			path.Hops = slices.Insert(path.Hops, 1, hop("0000:01:00.0"), hop("0000:02:00.0"))
			path.Hops[1].LinkWidth = 4
		}, "unfit, critical pcie_degraded mlx5_0"},
		{"hidden slots", ibHost(2), func(h host) { h.hideSlots(); h.setPCIe(0, 16e9, 16); h.setPCIe(1, 16e9, 16) }, "fit"},
		{"hidden slots, one worse", ibHost(2), func(h host) { h.hideSlots(); h.setPCIe(1, 2.5e9, 16) }, "fit, warning pcie_degraded mlx5_1"},

		{"stopped", ibHost(1), func(h host) { h.port(0).StandardCounters["symbol_error"] = 65535 }, "fit, warning counter_stopped mlx5_0"},
		{"old errors, and waits at their limit", ibHost(1), func(h host) {
			h.port(0).StandardCounters["symbol_error"], h.port(0).StandardCounters["port_xmit_wait"] = 2000, 1<<32-1
		}, "fit"},
		{"firmware", ibHost(3), func(h host) { h.Devices[0].Firmware = "28.99.1" }, "fit, warning firmware_differs mlx5_0"},
		{"MTU", roceHost(2), func(h host) { h.port(0).MTU = 1024 }, "fit, warning mtu_differs mlx5_0"},
	} {
		c.change(c.host)
		if report := health.Check(c.host.Snapshot, nil, nil); summary(report) != c.want {
			t.Errorf("%s: got %q, want %q\n%v", c.name, summary(report), c.want, report)
		}
	}
}

func TestExpectations(t *testing.T) {
	good := ibHost(3).Snapshot
	for _, c := range []struct {
		name   string
		expect health.Expect
		change func(host)
		want   string
	}{
		{"enough ports", health.Expect{Ports: 3, Rate: 400e9}, func(host) {}, "fit"},
		{"VFs are no ports", health.Expect{Ports: 4}, func(h host) { h.addVF().Ports[0].State = rdmanl.PortStateActive }, "unfit, critical too_few_ports host"},
		{"the NVSwitches' functions are no ports", health.Expect{Ports: 4}, func(h host) { h.addCard("0000:05:00.2").Ports[0].Capabilities = 1 << 10 }, "unfit, critical too_few_ports host"},
		{"too slow", health.Expect{Ports: 1, Rate: 800e9}, func(host) {}, "unfit, critical too_few_ports host"},
		{"a rate alone", health.Expect{Rate: 400e9}, func(h host) { h.port(0).Rate, h.Devices[0].BoardID = ptr[uint64](100e9), "other" }, "unfit, critical link_slower mlx5_0"},
		{"rates hidden", health.Expect{Ports: 3, Rate: 400e9}, func(h host) { h.port(0).Rate = nil }, "unknown"},
		{"ports in pods", health.Expect{Ports: 3}, func(h host) { h.lend(0) }, "unknown"},
		{"excluded", health.Expect{Exclude: []string{"mlx5_0", "absent"}}, func(h host) { h.hang(0) }, "fit"},
		{"excluded, so no peer", health.Expect{Exclude: []string{"10:00.0"}}, func(h host) { h.port(0).Rate = ptr[uint64](800e9) }, "fit"},
		{"excluded without a device", health.Expect{Exclude: []string{"10:00.0"}}, func(h host) { h.dropDevice(0, "") }, "fit"},
		{"another is named", health.Expect{Only: []string{"mlx5_1:1"}}, func(h host) { h.down(2); h.dropDevice(0, "") }, "fit"},
		{"named, and compared", health.Expect{Only: []string{"mlx5_1"}}, func(h host) { h.port(1).Width = 1 }, "unfit, critical link_slower mlx5_1"},
		{"a named VF", health.Expect{Only: []string{"mlx5_0", "mlx5_3"}}, func(h host) { h.addVF() }, "unfit, critical port_down mlx5_3"},
		{"named and absent", health.Expect{Only: []string{"mlx5_9"}}, func(host) {}, "unfit, critical device_missing mlx5_9"},
		{"strict", health.Expect{Strict: true}, func(h host) { h.Devices[0].Firmware = "1" }, "unfit, critical firmware_differs mlx5_0"},
		{"strict and hidden", health.Expect{Strict: true}, func(h host) { h.hide(0, inventory.PartStandardCounters) }, "unknown"},
		{"like itself", health.Expect{Like: good}, func(host) {}, "fit"},
		{"like, in other slots", health.Expect{Like: good}, func(h host) { h.unplug(0); h.addCard("0000:80:00.0").Name = "ibp128s0" }, "fit"},
		{"like, but Ethernet", health.Expect{Like: good}, func(h host) { h.Devices[1].Protocol = "roce" }, "unfit, critical device_missing mlx5_1"},
		{"one port's netdev excluded", health.Expect{Exclude: []string{"eth2"}}, func(h host) {
			h.Devices[0].Ports = append(h.Devices[0].Ports, inventory.Port{Number: 2, Netdev: "eth2"})
			h.port(0).State = rdmanl.PortStateInit
		}, "unfit, critical no_subnet_manager mlx5_0"},
		{"like, less a card", health.Expect{Like: good}, func(h host) { h.unplug(1) }, "unfit, critical device_missing mlx5_1"},
		{"like, with a card in a pod", health.Expect{Like: good}, func(h host) { h.lend(1) }, "fit"},
		{"like, but down", health.Expect{Like: good}, func(h host) { h.down(1); h.Devices[1].BoardID = "other" }, "unfit, critical port_down mlx5_1"},
		{"like, but slower", health.Expect{Like: good}, func(h host) { h.port(1).Rate, h.Devices[1].BoardID = ptr[uint64](100e9), "other" }, "unfit, critical link_slower mlx5_1"},
	} {
		h := ibHost(3)
		c.change(h)
		if report := health.Check(h.Snapshot, nil, &c.expect); summary(report) != c.want {
			t.Errorf("%s: got %q, want %q\n%v", c.name, summary(report), c.want, report)
		}
	}
}

func TestNothingToJudgeIsNeverFit(t *testing.T) {
	if got := summary(health.Check(nil, nil, nil)); got != "unfit, critical no_device host" {
		t.Errorf("no snapshot: %s", got)
	}
	names := &inventory.Snapshot{Devices: []inventory.Device{{Name: "mlx5_0", Ports: []inventory.Port{{Number: 1}}}, {Name: "mlx5_1"}}}
	for _, report := range []health.Report{{}, health.Check(names, nil, nil), health.Check(&inventory.Snapshot{Devices: names.Devices[1:]}, nil, nil)} {
		if report.Verdict() != health.Unknown {
			t.Errorf("%v: %v", report.Verdict(), report)
		}
	}
}

func TestSavedOutputOfReleases(t *testing.T) {
	for _, release := range []string{"e97acda", "86abc5a"} {
		saved := rdmafake.ReadSnapshot(t, "../inventory/testdata/"+release+"/show.json")
		if report := health.Check(saved, nil, &health.Expect{Exclude: []string{"whole0", "failing0", "hung0"}, Strict: true}); summary(report) != "fit" ||
			!slices.ContainsFunc(report.Unchecked, func(u health.Unchecked) bool { return u.Kind == health.CardWithoutDevice && u.Reason == health.NotRead }) {
			t.Errorf("%s, the healthy devices: %v", release, report)
		}
		for _, name := range []string{"whole0", "failing0", "hung0"} {
			if report := health.Check(saved, nil, &health.Expect{Only: []string{name}}); report.Verdict() != health.Unfit {
				t.Errorf("%s, %s: %v", release, name, report)
			}
		}
	}
}
