//go:build linux

package inventory

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

const (
	pfPath = "pci0000:3a/0000:3a:00.0/0000:3b:00.0"
	vfPath = "pci0000:3a/0000:3a:00.0/0000:3b:0a.2"
)

// mellanox is a host with a PF, a VF, a sub-function and an InfiniBand card.
func mellanox(t *testing.T, config Config) (*Host, *fakeKernel) {
	sys := newTree(t)
	pf, vf, sf, ib := roce(0, "mlx5_0", "eth0"), roce(1, "mlx5_1", "eth1"), roce(2, "mlx5_2", "eth2"), roce(3, "ibp1s0", "")
	pf.FWVersion = "22.39.1002"
	pf.counters = map[string]uint64{"out_of_buffer": 7, "rdma_tx_bytes": 1}
	pf.resources = []rdmanl.ResourceCount{{Name: "qp", Curr: 3, Max: 131072}, {Name: "ctx"}}
	pf.qpCounters = []rdmanl.QPCounter{{
		Port: 1, ID: 4, Mode: rdmanl.CounterModeAuto, QPType: pointerTo(uint8(rdmanl.QPTypeRC)), PID: 77,
		QPs: []uint32{8, 9}, Counters: []rdmanl.Counter{{Name: "out_of_buffer", Value: 2}},
	}}
	sys.put("devices/"+pfPath, "vendor", "0x15b3", "device", "0x101d", "numa_node", "0",
		"driver", "-> ../../../../bus/pci/drivers/mlx5_core", "uevent", "DRIVER=mlx5_core\nPCI_SLOT_NAME=0000:3b:00.0\nMODALIAS=pci:v000015B3")
	sys.card(pfPath, pf, "ports/1/link_layer", "Ethernet", "ports/1/rate", "100 Gb/sec (2X HDR)",
		"ports/1/counters/port_xmit_data", "250", "ports/1/counters/port_rcv_data", "0",
		"ports/1/counters/port_xmit_packets", "5", "ports/1/counters/port_rcv_packets", "N/A (no PMA)",
		"ports/1/counters/symbol_error/unreadable", "")
	sys.put("class/infiniband_verbs", "abi_version", "6", "uverbs0/ibdev", "mlx5_0", "uverbs0/dev", "231:192",
		"uverbs1/ibdev", "mlx5_1", "uverbs1/dev", "garbage")
	sys.put("class/infiniband_mad", "umad0/ibdev", "mlx5_0", "umad0/port", "1", "umad0/dev", "231:0")
	sys.put("class/misc/rdma_cm", "dev", "10:122")

	vf.ports[0].State = uint8(rdmanl.PortStateDown)
	sys.put("devices/"+vfPath, "numa_node", "-1", "physfn", "-> ../0000:3b:00.0")
	sys.card(vfPath, vf, "ports/1/rate", "40 Gb/sec (4X QDR)")
	sys.card(pfPath+"/mlx5_core.sf.2", sf)

	ib.Protocol, ib.Ports = "ib", 2
	ib.ports = []rdmanl.Port{
		{Index: 1, State: uint8(rdmanl.PortStateActive), LID: 12, SMLID: 1, SubnetPrefix: 0xfe80 << 48},
		{Index: 2, State: uint8(rdmanl.PortStateActive)},
	}
	sys.card("pci10000:01/10000:01:00.0", ib, "ports/1/link_layer", "InfiniBand", "ports/1/rate", "2.5 Gb/sec (1X SDR)",
		"ports/2/link_layer", "Ethernet")
	sys.put("devices/pci10000:01/10000:01:00.0/net",
		"a.8001/type", "32", "a.8001/dev_port", "0", "a.8001/ifindex", "9", "a.8001/iflink", "5",
		"ib0/type", "32", "ib0/dev_port", "0", "ib0/ifindex", "5", "ib0/iflink", "5")

	config.SysRoot = sys.root
	return fakeHost(t, config, pf, vf, sf, ib)
}

// The keys are promised to stay, so they are spelt out.
func TestHandBuiltSnapshotAsJSON(t *testing.T) {
	h, _ := mellanox(t, Config{})
	d := snapshot(t, h)[0]
	if d.Duration <= 0 {
		t.Errorf("Duration is %v", d.Duration)
	}
	d.Duration, d.Err = 1500*time.Millisecond, errGone
	encoded, err := json.Marshal(d)
	test.Check(t, err)
	var got, want any
	test.Check(t, json.Unmarshal(encoded, &got))
	test.Check(t, json.Unmarshal([]byte(`{
		"index": 0, "name": "mlx5_0", "node_type": "ca", "protocol": "roce", "firmware": "22.39.1002",
		"node_guid": "0000:0000:0000:1000",
		"pci": {"address": "0000:3b:00.0", "vendor_id": "15b3", "device_id": "101d", "driver": "mlx5_core", "numa_node": 0, "vf": false},
		"nodes": [
			{"kind": "uverbs", "path": "/dev/infiniband/uverbs0", "major": 231, "minor": 192},
			{"kind": "umad", "path": "/dev/infiniband/umad0", "major": 231, "minor": 0, "port": 1},
			{"kind": "rdma_cm", "path": "/dev/infiniband/rdma_cm", "major": 10, "minor": 122}],
		"resources": {"qp": {"used": 3, "limit": 131072}, "ctx": {"used": 0}},
		"ports": [{
			"number": 1, "state": "ACTIVE", "phys_state": "LINK_UP", "link_layer": "ethernet",
			"rate_bits_per_second": 100000000000, "netdev": "eth0",
			"traffic": {"tx_bytes": 1000, "rx_bytes": 0, "tx_packets": 5},
			"counters": {"out_of_buffer": 7, "rdma_tx_bytes": 1},
			"standard_counters": {"port_xmit_data": 250, "port_rcv_data": 0, "port_xmit_packets": 5},
			"qp_counters": [{"id": 4, "auto": true, "qp_type": "RC", "thread_id": 77, "qps": [8, 9], "counters": {"out_of_buffer": 2}}]}],
		"duration_seconds": 1.5, "error": "the device is gone", "gone": true}`), &want))
	test.Equal(t, "JSON", got, want)
}

func TestHandBuiltCards(t *testing.T) {
	h, _ := mellanox(t, Config{})
	devices := snapshot(t, h)
	pf, vf, sf, ib := devices[0], devices[1], devices[2], devices[3]
	for _, d := range devices {
		test.Check(t, d.Err)
	}
	test.Equal(t, "VF", vf.PCI, &PCI{Address: "0000:3b:0a.2", VF: true, PFAddress: "0000:3b:00.0"})
	test.Equal(t, "rate of a down port", vf.Ports[0].Rate, nil)
	test.Equal(t, "nodes beside a garbled one", vf.Nodes, pf.Nodes[2:])
	test.Equal(t, "sub-function", sf.PCI, pf.PCI)
	test.Equal(t, "ports of a mixed card", ib.Ports, []Port{
		{
			Number: 1, State: rdmanl.PortStateActive, LinkLayer: LinkLayerInfiniBand, Rate: pointerTo[uint64](2.5e9),
			Netdev: "ib0", NetdevIndex: 5, Subnet: &Subnet{Prefix: 0xfe80 << 48, LID: 12, SMLID: 1},
		},
		{Number: 2, State: rdmanl.PortStateActive, LinkLayer: LinkLayerEthernet},
	})
}

func TestHandBuiltOmit(t *testing.T) {
	whole, _ := mellanox(t, Config{})
	for part, remove := range map[Part]func(*Device, *Port){
		PartCounters:         func(_ *Device, p *Port) { p.Counters, p.QPCounters, p.Traffic = nil, nil, Traffic{} },
		PartStandardCounters: func(_ *Device, p *Port) { p.StandardCounters, p.Traffic = nil, Traffic{} },
		PartQPCounters:       func(_ *Device, p *Port) { p.QPCounters = nil },
		PartResources:        func(d *Device, _ *Port) { d.Resources = nil },
		PartNodes:            func(d *Device, _ *Port) { d.Nodes = nil },
		PartLink: func(_ *Device, p *Port) {
			p.State, p.PhysState, p.LinkLayer, p.Rate, p.Netdev = 0, 0, "", nil, ""
		},
		PartSysfs: func(d *Device, p *Port) {
			d.PCI, d.Nodes, p.Rate, p.StandardCounters, p.Traffic = nil, nil, nil, nil, Traffic{}
		},
	} {
		h, _ := mellanox(t, Config{Omit: part})
		got, want := snapshot(t, h)[0], snapshot(t, whole)[0]
		remove(&want, &want.Ports[0])
		got.Duration = want.Duration
		test.Equal(t, fmt.Sprintf("without part %#x", part), got, want)
	}
}

func TestHandBuiltVendorTraffic(t *testing.T) {
	standard := []string{
		"ports/1/counters/port_xmit_data", "1000", "ports/1/counters/port_rcv_data", "2000",
		"ports/1/counters/port_xmit_packets", "30", "ports/1/counters/port_rcv_packets", "40",
	}
	all := Traffic{pointerTo[uint64](4000), pointerTo[uint64](8000), pointerTo[uint64](30), pointerTo[uint64](40)}
	type counters = map[string]uint64
	for driver, tt := range map[string]struct {
		counters counters
		files    []string
		want     Traffic
	}{
		"mlx5":    {counters{"rx_write_requests": 9, "rdma_tx_bytes": 1, "rdma_tx_packets": 1}, standard, all},
		"mlx4 VF": {nil, standard, all},
		"bnxt_re": {counters{"tx_bytes": 4000, "rx_bytes": 8000, "tx_pkts": 30, "rx_pkts": 40, "tx_roce_only_bytes": 1}, []string{standard[0], "1"}, all},
		"efa":     {counters{"tx_bytes": 4000, "rx_bytes": 8000, "tx_pkts": 30, "rx_pkts": 40, "send_bytes": 1}, nil, all},
		"erdma":   {counters{"tx_bytes_cnt": 4000, "rx_bytes_cnt": 8000, "tx_packets_cnt": 30, "rx_packets_cnt": 40}, nil, all},
		"mana":    {counters{"tx_bytes": 4000, "rx_bytes": 8000, "tx_packets": 30, "rx_packets": 40}, nil, all},
		"hns":     {counters{"tx_pkt": 30, "rx_pkt": 40, "tx_rc_pkt": 1}, nil, Traffic{TxPackets: all.TxPackets, RxPackets: all.RxPackets}},
		"irdma": {counters{
			"ip4OutOctets": 3000, "ip6OutOctets": 1000, "ip4InOctets": 7000, "ip6InOctets": 1000,
			"ip4OutPkts": 20, "ip6OutPkts": 10, "ip4InPkts": 30, "ip6InPkts": 10,
		}, nil, all},
		"rxe 7.3":  {counters{"sent_bytes": 4000, "rcvd_bytes": 8000, "sent_pkts": 30, "rcvd_pkts": 40}, standard, all},
		"rxe 6.12": {counters{"sent_pkts": 30, "rcvd_pkts": 40}, nil, Traffic{TxPackets: all.TxPackets, RxPackets: all.RxPackets}},
		"siw":      {},
	} {
		sys, d := newTree(t), roce(0, "dev0", "eth0")
		d.counters = tt.counters
		sys.card(pfPath, d, tt.files...)
		h, k := fakeHost(t, Config{SysRoot: sys.root}, d)
		got := snapshot(t, h)[0]
		test.Check(t, got.Err)
		test.Equal(t, driver, got.Ports[0].Traffic, tt.want)

		k.hook = failing("Counters", 0)
		test.Equal(t, driver+" while netlink fails", snapshot(t, h)[0].Ports[0].Traffic, Traffic{})
	}
}

func failing(op string, device uint32) func(string, uint32) error {
	return func(o string, d uint32) error {
		if o == op && d == device {
			return errDriver
		}
		return nil
	}
}

func TestHandBuiltFailureCostsLittle(t *testing.T) {
	h, k := mellanox(t, Config{})
	k.hook = failing("Resources", 0)
	k.devices[3].ports = k.devices[3].ports[1:]
	devices := snapshot(t, h)
	fails(t, devices[0].Err, errDriver, "mlx5_0")
	if d := devices[0]; d.Resources != nil || d.PCI == nil || d.Ports[0].QPCounters == nil {
		t.Errorf("a failure of Resources should cost only those: %+v", d)
	}
	test.Check(t, devices[1].Err)
	fails(t, devices[3].Err, errDriver)
	test.Equal(t, "the port that answers", devices[3].Ports[0].Number, 2)

	k.hook = failing("Devices", ^uint32(0))
	_, err := h.Snapshot(t.Context())
	fails(t, err, errDriver, "list devices")
}

func TestHandBuiltDriverErrnoIsNotGone(t *testing.T) {
	h, k := fakeHost(t, Config{}, roce(0, "dev0", "eth0"))
	k.hook = func(op string, _ uint32) error {
		if op == "Counters" || op == "QPs" {
			return unix.ENOENT
		}
		return nil
	}
	owners, err := h.Owners(t.Context())
	test.Check(t, err)
	for _, err := range []error{snapshot(t, h)[0].Err, owners[0].Err} {
		if err == nil || errors.Is(err, os.ErrNotExist) {
			t.Errorf("got %v, want an error that does not say gone", err)
		}
	}
}

// A scraper's deadline can be shorter than the timeout.
func TestHandBuiltSilenceAddsUpOverCalls(t *testing.T) {
	h, k := fakeHost(t, Config{Timeout: time.Second}, roce(0, "dev0", "eth0"))
	release := make(chan struct{})
	defer close(release)
	k.hook = func(op string, _ uint32) error {
		if op == "Counters" {
			<-release
		}
		return nil
	}
	test.Eventually(t, "the device counts as hung", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), h.config.Timeout/4)
		defer cancel()
		s, err := h.Snapshot(ctx)
		return err == nil && errors.Is(s.Devices[0].Err, os.ErrDeadlineExceeded)
	})
	fails(t, snapshot(t, h)[0].Err, os.ErrDeadlineExceeded, "earlier request")
}

func TestHandBuiltHungDevices(t *testing.T) {
	// More of them than there are workers, and ahead of the healthy one.
	const hung = 3 * maxWorkers
	var devices []*fakeDevice
	for i := range uint32(hung + 1) {
		devices = append(devices, roce(i, fmt.Sprint("dev", i), "eth0"))
	}
	h, k := fakeHost(t, Config{Timeout: time.Second}, devices...)
	release := make(chan struct{})
	var stuck atomic.Int32
	k.hook = func(op string, device uint32) error {
		if op == "Counters" && device < hung {
			stuck.Add(1)
			<-release
		}
		return nil
	}
	before := runtime.NumGoroutine()
	var scrapes sync.WaitGroup
	for range 4 {
		scrapes.Go(func() {
			for range 25 {
				s, err := h.Snapshot(t.Context())
				if err != nil || s.Devices[hung].Err != nil || s.Devices[0].Err == nil {
					t.Errorf("snapshot beside hung devices: %+v, %v", s, err)
					return
				}
			}
		})
	}
	scrapes.Wait()
	fails(t, snapshot(t, h)[hung-1].Err, os.ErrDeadlineExceeded, "no answer")
	test.Equal(t, "requests stuck in the kernel", stuck.Load(), hung)
	settlesAtGoroutines(t, before+hung)

	close(release)
	settlesAtGoroutines(t, before)
	for _, d := range snapshot(t, h) {
		test.Check(t, d.Err)
	}
	test.Equal(t, "gates left", len(h.gates.byKey), 0)
}

func TestHandBuiltHungCounterFile(t *testing.T) {
	h, _ := mellanox(t, Config{Timeout: time.Second})
	fifo := filepath.Join(h.config.SysRoot, "class/infiniband/mlx5_0/ports/1/counters/link_downed")
	test.Check(t, unix.Mkfifo(fifo, 0o600))
	devices := snapshot(t, h)
	fails(t, devices[0].Err, os.ErrDeadlineExceeded)
	test.Equal(t, "what netlink said", devices[0].Ports[0].Counters["out_of_buffer"], 7)
	test.Check(t, devices[1].Err)
	test.Check(t, os.WriteFile(fifo, []byte("0\n"), 0))
}

// expiring is a context whose deadline passes when a test says so.
type expiring struct{ context.Context }

func (e expiring) Err() error {
	if e.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

func TestHandBuiltContext(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // one worker, so "good" is done before "slow" begins
	for _, end := range []string{"deadline", "cancel", "close"} {
		t.Run(end, func(t *testing.T) {
			h, k := fakeHost(t, Config{Timeout: time.Hour}, roce(0, "good", "eth0"), roce(1, "slow", "eth1"))
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			release := make(chan struct{})
			var once sync.Once
			k.hook = func(_ string, device uint32) error {
				if device == 1 {
					once.Do(func() {
						if end == "close" {
							_ = h.Close()
						} else {
							cancel()
						}
					})
					<-release
				}
				return nil
			}
			if end == "deadline" {
				ctx = expiring{ctx}
			}
			s, err := h.Snapshot(ctx)
			close(release)
			switch end {
			case "close":
				fails(t, err, os.ErrClosed)
				_, err = h.Owners(t.Context())
				fails(t, err, os.ErrClosed)
				return
			case "cancel":
				fails(t, err, context.Canceled)
			case "deadline":
				test.Check(t, err)
				test.Check(t, s.Devices[0].Err)
				fails(t, s.Devices[1].Err, context.DeadlineExceeded, "slow")
			}
			test.Check(t, snapshot(t, h)[1].Err)
		})
	}
}

// Two VFs without GUIDs trade names after the list was made.
func TestHandBuiltNamesTradePlaces(t *testing.T) {
	for _, counted := range []bool{true, false} {
		sys := newTree(t)
		a, b := roce(0, "a", "eth0"), roce(1, "b", "eth1")
		a.NodeGUID, b.NodeGUID = 0, 0
		// The tree shows the names as they are afterwards.
		a.Name, b.Name = "b", "a"
		sys.card(pfPath, a)
		sys.card(vfPath, b)
		sys.put("class/infiniband_verbs", "uverbs0/ibdev", "b", "uverbs0/dev", "231:192", "uverbs1/ibdev", "a", "uverbs1/dev", "231:193")
		a.Name, b.Name = "a", "b"
		count := filepath.Join(sys.root, "kernel/uevent_seqnum")
		if !counted {
			test.Check(t, os.Remove(count))
		}
		h, k := fakeHost(t, Config{SysRoot: sys.root}, a, b)
		trade := sync.OnceValue(func() error {
			k.change(func() { a.Name, b.Name = "b", "a" })
			if counted {
				return os.WriteFile(count, []byte("103\n"), 0)
			}
			return nil
		})
		k.hook = func(op string, _ uint32) error {
			if op == "Port" {
				return trade()
			}
			return nil
		}
		for i, d := range snapshot(t, h) {
			test.Check(t, d.Err)
			test.Equal(t, "PCI address", d.PCI.Address, filepath.Base([]string{pfPath, vfPath}[i]))
			test.Equal(t, "node", d.Nodes[0].Minor, 192+d.Index)
		}
	}
}

func TestHandBuiltForeignSysfs(t *testing.T) {
	h, k := mellanox(t, Config{})
	k.devices[0].NodeGUID++
	k.devices[1].Name, k.devices[1].NodeGUID = "../infiniband/mlx5_2", k.devices[2].NodeGUID
	for _, d := range snapshot(t, h)[:2] {
		if d.Err != nil || d.PCI != nil || d.Nodes != nil || len(d.Ports) != 1 {
			t.Errorf("want the netlink part alone: %+v", d)
		}
	}
}

func TestHandBuiltRepeatedName(t *testing.T) {
	h, _ := fakeHost(t, Config{}, roce(0, "a", ""), roce(1, "b", ""), roce(2, "a", ""))
	s, err := h.Snapshot(t.Context())
	fails(t, err, rdmanl.ErrIncomplete)
	test.Equal(t, "names", names(s.Devices), []string{"b", "a"})
}

func TestHandBuiltFind(t *testing.T) {
	h, k := mellanox(t, Config{})
	k.devices[1].ports[0].NdevName = "mlx5_2"
	for query, want := range map[string]string{
		"mlx5_1": "mlx5_1", "mlx5_2": "mlx5_2", "eth0": "mlx5_0", "ib0": "ibp1s0",
		"0000:3b:00.0": "mlx5_0 mlx5_2", "3B:00.0": "mlx5_0 mlx5_2",
		"3b:0A.2": "mlx5_1", "00000000:3B:0A.2": "mlx5_1", "pci/0000:3b:0a.2": "mlx5_1", "0:3b:a.2": "mlx5_1",
		"01:00.0": "ibp1s0", "10000:01:00.0": "ibp1s0",
	} {
		found, err := h.Find(t.Context(), query)
		test.Check(t, err)
		test.Equal(t, query, strings.Join(names(found), " "), want)
		test.Equal(t, query+": the last node", found[0].Nodes[len(found[0].Nodes)-1].Kind, NodeRDMACM)
	}
	for _, query := range []string{"", "MLX5_0", "0001:3b:00.0", "3b:00.1", "3b:00", "0000:01:00.0", "\x1b[2J"} {
		_, err := h.Find(t.Context(), query)
		fails(t, err, os.ErrNotExist, fmt.Sprintf("%q", query), "mlx5_0 (eth0, 0000:3b:00.0)", "ibp1s0 (ib0, 10000:01:00.0)")
	}

	k.hook = func(op string, device uint32) error {
		if op != "Devices" && device != 1 {
			t.Errorf("Find by name sent %s to device %d", op, device)
		}
		return nil
	}
	_, err := h.Find(t.Context(), "mlx5_1")
	test.Check(t, err)

	h, _ = fakeHost(t, Config{}, roce(0, "mlx5_0", "eth0"))
	_, err = h.Find(t.Context(), "3b:00.0")
	fails(t, err, os.ErrNotExist, "without sysfs", "mlx5_0 (eth0)")
}

func TestHandBuiltGIDs(t *testing.T) {
	sys, d := newTree(t), roce(0, "mlx5_0", "eth0")
	port := sys.card(pfPath, d) + "/ports/1"
	const linkLocal, mapped = "fe80:0000:0000:0000:0000:0000:0000:0001", "0000:0000:0000:0000:0000:ffff:c000:0201"
	for i, entry := range [][3]string{
		{linkLocal, "IB/RoCE v1", "eth0"},
		{linkLocal, "RoCE v2", "eth0"},
		{"0000:0000:0000:0000:0000:0000:0000:0000"},
		{"fe80:0000:0000:0000:0000:0000:0000:0000"},
		{mapped, "IB/RoCE v1", "eth0"},
		{mapped, "RoCE v2", "eth0"},
		{linkLocal, "RoCE v2", "eth0.7"},
	} {
		sys.put(port, fmt.Sprint("gids/", i), entry[0], fmt.Sprint("gid_attrs/types/", i), entry[1], fmt.Sprint("gid_attrs/ndevs/", i), entry[2])
	}
	h, _ := fakeHost(t, Config{SysRoot: sys.root}, d)
	gids, err := h.GIDs(t.Context(), "mlx5_0", 1)
	test.Check(t, err)
	test.Equal(t, "GIDs", fmt.Sprint(gids), "[{0 fe80::1 roce_v1 eth0} {1 fe80::1 roce_v2 eth0} {4 ::ffff:192.0.2.1 roce_v1 eth0} "+
		"{5 ::ffff:192.0.2.1 roce_v2 eth0} {6 fe80::1 roce_v2 eth0.7}]")
	for addr, want := range map[string]int{"192.0.2.1": 5, "::ffff:192.0.2.1": 5, "fe80::1": 1, "fe80::1%eth0.7": 6} {
		index, err := h.RoCEv2Index(t.Context(), "mlx5_0", 1, address(addr))
		test.Check(t, err)
		test.Equal(t, addr, index, want)
	}
	_, err = h.RoCEv2Index(t.Context(), "mlx5_0", 1, address("192.0.2.9"))
	fails(t, err, os.ErrNotExist, "192.0.2.9", "192.0.2.1")
	_, err = h.RoCEv2Index(t.Context(), "mlx5_0", 1, netip.Addr{})
	fails(t, err, os.ErrInvalid)
	_, err = h.GIDs(t.Context(), "mlx5_0", 0)
	fails(t, err, os.ErrNotExist, "no port 0", "[1]")
	_, err = h.GIDs(t.Context(), "mlx5_9", 1)
	fails(t, err, os.ErrNotExist, "mlx5_0")
}

var address = netip.MustParseAddr

func TestHandBuiltOptionalCounters(t *testing.T) {
	d := roce(0, "mlx5_0", "eth0")
	d.status = []rdmanl.CounterStatus{
		{Name: "fixed", Index: 0, Enabled: true},
		{Name: "a", Index: 1, Optional: true},
		{Name: "b", Index: 2, Optional: true, Enabled: true},
		{Name: "broken", Index: 3, Optional: true},
	}
	h, _ := fakeHost(t, Config{}, d)
	type set = map[string]bool
	for _, step := range []struct {
		on   set
		err  error
		want string
	}{
		{nil, nil, "fixed b"},
		{set{"a": true, "broken": true}, errDriver, "fixed b"},
		{set{"a": true, "typo": true}, os.ErrNotExist, "fixed b"},
		{set{"a": true, "fixed": false}, os.ErrInvalid, "fixed b"},
		{set{"a": true, "fixed": true}, nil, "fixed a b"},
		{set{"b": false}, nil, "fixed a"},
	} {
		fails(t, h.SetOptionalCounters(t.Context(), "mlx5_0", 1, step.on), step.err)
		var on []string
		for _, c := range d.status {
			if c.Enabled {
				on = append(on, c.Name)
			}
		}
		test.Equal(t, fmt.Sprint("after ", step.on), strings.Join(on, " "), step.want)
	}
}

func TestOpenRefusesNegativeDurations(t *testing.T) {
	for _, config := range []Config{{Timeout: -1}, {PollInterval: -1}} {
		_, err := Open(&config)
		fails(t, err, os.ErrInvalid)
	}
}

func FuzzSystemText(f *testing.F) {
	for _, seed := range []string{"", "NaN Gb/sec", "-5 Gb/sec", "1e400 Gb/sec", "0 Gb/sec (1X)", "ffffffff:ff:1f.7", "0::/\n1:x", "\nTgid:"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if rate := parseRate(text); rate != nil && (*rate == 0 || *rate > 1e18) {
			t.Errorf("rate %d from %q", *rate, text)
		}
		_, valid := parsePCIAddress(text)
		test.Equal(t, "an address is at itself", (&PCI{Address: text}).isAt(text), valid)
		container, _ := containerOf(chooseCgroup(text))
		if !strings.Contains(text, container) {
			t.Errorf("container %q from %q", container, text)
		}
		if strings.ContainsAny(printable(text), "\x1b\n\u009b") {
			t.Errorf("printable(%q) has a control character", text)
		}
	})
}
