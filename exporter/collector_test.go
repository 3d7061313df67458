package exporter

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

// A handBuiltHost stands for hardware and faults that no guest has. The tests
// on real kernels are those of cmd/rdmanl-exporter.
type handBuiltHost struct {
	devices   []inventory.Device
	owners    []inventory.DeviceOwners
	elsewhere []string // if there are any, the mode is exclusive
	err       error
	slow      bool // Snapshot lasts until its context ends
	closed    atomic.Bool
}

func (h *handBuiltHost) Snapshot(ctx context.Context) (*inventory.Snapshot, error) {
	if h.slow {
		<-ctx.Done()
	}
	if h.devices == nil && h.err != nil {
		return nil, h.err
	}
	return &inventory.Snapshot{Time: time.Now(), Devices: h.devices, Exclusive: h.elsewhere != nil, Elsewhere: h.elsewhere}, h.err
}

func (h *handBuiltHost) Owners(ctx context.Context) ([]inventory.DeviceOwners, error) {
	return h.owners, ctx.Err()
}

func (h *handBuiltHost) Close() error {
	h.closed.Store(true)
	return nil
}

func collectorOf(t *testing.T, config Config, h host) *Collector {
	t.Helper()
	c, err := newCollector(config, func(*inventory.Config) (host, error) { return h, nil })
	test.Check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// series returns the lines of a scrape that start with a match of pattern,
// without empty labels. It fails on anything that a registry would refuse.
func series(t *testing.T, c prometheus.Collector, pattern string) []string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(c)
	gathered, err := registry.Gather()
	test.Check(t, err)
	var text bytes.Buffer
	for _, f := range gathered {
		test.Check(t, test.ErrOf(expfmt.MetricFamilyToText(&text, f)))
	}
	short := regexp.MustCompile(`\w+="",|,\w+=""`).ReplaceAllString(text.String(), "")
	return regexp.MustCompile(`(?m)^(?:`+pattern+`).*`).FindAllString(short, -1)
}

func expect(t *testing.T, c prometheus.Collector, pattern string, want ...string) {
	t.Helper()
	test.Equal(t, "series "+pattern, series(t, c, pattern), want)
}

// infiniBand has every part that a Device can have. As a sub-device, its port has
// no faults of its own.
func infiniBand() inventory.Device {
	return inventory.Device{
		Name: "mlx5_0", NodeType: rdmanl.NodeTypeCA, Protocol: "ib", Firmware: "28.39.1002",
		NodeGUID: 0x0002c90300a1b2c3, SysImageGUID: 0x0002c90300a1b2c0, Parent: "mlx5_9", Duration: 250 * time.Millisecond,
		BoardID: "MT_0000000838", AdapterType: "MT4129", NodeDescription: "node1 HCA-1", SubFunction: "mlx5_core.sf.4",
		Counters: map[string]uint64{"out_of_buffer": 12},
		PCI: &inventory.PCI{
			Address: "0000:3b:00.2", VendorID: "15b3", DeviceID: "101e", Driver: "mlx5_core",
			NUMANode: test.Ptr(0), VF: true, PFAddress: "0000:3b:00.0",
			LinkSpeed: 16e9, MaxLinkSpeed: 32e9, LinkWidth: 8, MaxLinkWidth: 16,
		},
		Resources: map[string]inventory.Resource{"qp": {Used: 3, Limit: test.Ptr[uint64](1000)}, "cm_id": {Used: 2}},
		Ports: []inventory.Port{{
			Number: 1, State: rdmanl.PortStateActive, PhysState: rdmanl.PhysStateLinkUp,
			LinkLayer: inventory.LinkLayerInfiniBand, Rate: test.Ptr[uint64](400e9), Width: 4, Speed: "NDR", Netdev: "ib0",
			Subnet:           &inventory.Subnet{Prefix: 0xfe80 << 48, LID: 7, SMLID: 1, LMC: 2},
			Traffic:          inventory.Traffic{TxBytes: test.Ptr[uint64](400), RxBytes: test.Ptr[uint64](800), TxPackets: test.Ptr[uint64](5), RxPackets: test.Ptr[uint64](6)},
			Counters:         map[string]uint64{"RNR sent": 8, "RNR_sent": 9},
			StandardCounters: map[string]uint64{"port_xmit_data": 100, "link_downed": 255},
			NetdevCounters:   map[string]uint64{"rx_prio3_pause": 13, "rx0_packets": 14},
			QPCounters: []inventory.QPCounter{
				{ID: 4, Auto: true, QPType: test.Ptr(rdmanl.QPTypeRC), ThreadID: 77, QPs: []uint32{20, 21}, Counters: map[string]uint64{"out_of_buffer": 11}},
				{ID: 5, QPs: []uint32{22, 22}},
			},
		}, {Number: 2, State: rdmanl.PortStateDown, Unused: true}},
	}
}

func TestEveryPartOfADevice(t *testing.T) {
	c := collectorOf(t, Config{}, &handBuiltHost{devices: []inventory.Device{infiniBand()}})
	expect(t, c, "rdma_(dev|port|qp|res|owner)",
		`rdma_device_card_info{adapter_type="MT4129",board_id="MT_0000000838",device="mlx5_0",node_description="node1 HCA-1",sub_function="mlx5_core.sf.4"} 1`,
		`rdma_device_faults_total{class="not_ready",counter="out_of_buffer",device="mlx5_0"} 0`,
		`rdma_device_hw_stat{counter="out_of_buffer",device="mlx5_0"} 12`,
		`rdma_device_info{device="mlx5_0",firmware="28.39.1002",node_guid="0002:c903:00a1:b2c3",node_type="ca",parent="mlx5_9",protocol="ib",sys_image_guid="0002:c903:00a1:b2c0"} 1`,
		`rdma_device_pci_info{device="mlx5_0",device_id="101e",driver="mlx5_core",numa_node="0",pci_address="0000:3b:00.2",pf_address="0000:3b:00.0",vendor_id="15b3"} 1`,
		`rdma_device_pcie_lanes{device="mlx5_0"} 8`,
		`rdma_device_pcie_max_lanes{device="mlx5_0"} 16`,
		`rdma_device_pcie_max_transfers_per_second{device="mlx5_0"} 3.2e+10`,
		`rdma_device_pcie_transfers_per_second{device="mlx5_0"} 1.6e+10`,
		`rdma_device_scrape_duration_seconds{collector="devices",device="mlx5_0"} 0.25`,
		`rdma_device_scrape_success{collector="devices",device="mlx5_0"} 1`,
		`rdma_device_unused_ports{device="mlx5_0"} 1`,
		`rdma_devices 1`,
		`rdma_port_hw_stat{counter="RNR sent",device="mlx5_0",port="1"} 8`,
		`rdma_port_hw_stat{counter="RNR_sent",device="mlx5_0",port="1"} 9`,
		`rdma_port_info{device="mlx5_0",port="2"} 1`,
		`rdma_port_info{device="mlx5_0",link_layer="infiniband",netdev="ib0",port="1"} 1`,
		`rdma_port_lanes{device="mlx5_0",port="1"} 4`,
		`rdma_port_netdev_stat{counter="rx_prio3_pause",device="mlx5_0",netdev="ib0",port="1"} 13`,
		`rdma_port_physical_state{device="mlx5_0",port="1"} 5`,
		`rdma_port_rate_bytes_per_second{device="mlx5_0",port="1"} 5e+10`,
		`rdma_port_receive_bytes_total{device="mlx5_0",port="1"} 800`,
		`rdma_port_receive_packets_total{device="mlx5_0",port="1"} 6`,
		`rdma_port_speed_info{device="mlx5_0",port="1",speed="NDR"} 1`,
		`rdma_port_standard_stat_total{counter="link_downed",device="mlx5_0",port="1"} 255`,
		`rdma_port_standard_stat_total{counter="port_xmit_data",device="mlx5_0",port="1"} 100`,
		`rdma_port_stat_stopped{class="link_fault",counter="link_downed",device="mlx5_0",port="1",source="standard"} 1`,
		`rdma_port_state{device="mlx5_0",port="1"} 4`,
		`rdma_port_state{device="mlx5_0",port="2"} 1`,
		`rdma_port_subnet_info{device="mlx5_0",lid="7",lmc="2",port="1",sm_lid="1",subnet_prefix="fe80:0000:0000:0000"} 1`,
		`rdma_port_transmit_bytes_total{device="mlx5_0",port="1"} 400`,
		`rdma_port_transmit_packets_total{device="mlx5_0",port="1"} 5`,
		`rdma_qp_set_hw_stat{counter="out_of_buffer",device="mlx5_0",port="1",set="4"} 11`,
		`rdma_qp_set_info{device="mlx5_0",mode="auto",port="1",qp_type="RC",set="4",thread_id="77"} 1`,
		`rdma_qp_set_info{device="mlx5_0",mode="manual",port="1",set="5"} 1`,
		`rdma_qp_set_member{device="mlx5_0",port="1",qp="22",set="5"} 1`,
		`rdma_qp_set_size{device="mlx5_0",port="1",set="4"} 2`,
		`rdma_qp_set_size{device="mlx5_0",port="1",set="5"} 1`,
		`rdma_resource_limit{device="mlx5_0",resource="qp"} 1000`,
		`rdma_resource_used{device="mlx5_0",resource="cm_id"} 2`,
		`rdma_resource_used{device="mlx5_0",resource="qp"} 3`,
	)
}

func TestUnreportedValuesHaveNoSeries(t *testing.T) {
	bare := inventory.Device{Name: "d", NodeType: rdmanl.NodeTypeSwitch, Ports: []inventory.Port{{}}}
	expect(t, collectorOf(t, Config{}, &handBuiltHost{devices: []inventory.Device{bare}}), "rdma_(.*info|port|qp|res)",
		`rdma_device_info{device="d",node_type="switch"} 1`,
		`rdma_port_info{device="d",port="0"} 1`)
}

func TestFailingDevicesCostOnlyTheirOwnSeries(t *testing.T) {
	h := &handBuiltHost{}
	for name, err := range map[string]error{
		"fine": nil, "gone": os.ErrNotExist, "hung": os.ErrDeadlineExceeded, "late": context.DeadlineExceeded,
		"busy": rdmanl.ErrIncomplete, "broken": errors.New("I/O error"),
	} {
		h.devices = append(h.devices, inventory.Device{Name: name, Err: err, Ports: []inventory.Port{{Number: 1, State: rdmanl.PortStateDown}}})
		h.owners = append(h.owners, inventory.DeviceOwners{Name: name, Err: err, Owners: []inventory.Owner{{Kind: inventory.OwnerUnknown, QPs: 2}}})
	}
	c := collectorOf(t, Config{Owners: true}, h)
	expect(t, c, `rdma_(device_scrape_error{collector="devices"|devices|scrape_success|owner_queue_pairs.*unknown|port_state.*(gone|broken))`,
		`rdma_device_scrape_error{collector="devices",device="broken",reason="other"} 1`,
		`rdma_device_scrape_error{collector="devices",device="busy",reason="incomplete"} 1`,
		`rdma_device_scrape_error{collector="devices",device="gone",reason="gone"} 1`,
		`rdma_device_scrape_error{collector="devices",device="hung",reason="timeout"} 1`,
		`rdma_device_scrape_error{collector="devices",device="late",reason="timeout"} 1`,
		`rdma_devices 5`,
		`rdma_owner_queue_pairs{device="busy",kind="unknown"} 2`,
		`rdma_owner_queue_pairs{device="fine",kind="unknown"} 2`,
		`rdma_port_state{device="broken",port="1"} 1`,
		`rdma_scrape_success{collector="devices"} 1`,
		`rdma_scrape_success{collector="owners"} 1`)
	expect(t, c, `rdma_device_scrape_success.* 1`,
		`rdma_device_scrape_success{collector="devices",device="fine"} 1`,
		`rdma_device_scrape_success{collector="owners",device="fine"} 1`)
}

func TestFailingList(t *testing.T) {
	const pattern = "rdma_(devices|kernel|scrape_success)"
	expect(t, collectorOf(t, Config{}, &handBuiltHost{err: os.ErrDeadlineExceeded}), pattern,
		`rdma_kernel_supported 1`, `rdma_scrape_success{collector="devices"} 0`)
	expect(t, collectorOf(t, Config{}, &handBuiltHost{err: rdmanl.ErrIncomplete, devices: []inventory.Device{{Name: "d"}}}), pattern,
		`rdma_devices 1`, `rdma_kernel_supported 1`, `rdma_scrape_success{collector="devices"} 0`)
}

func TestRDMAComesAndGoes(t *testing.T) {
	const pattern = "rdma_(devices|kernel|netns|scrape_success)"
	const failed = `rdma_scrape_success{collector="devices"} 0`
	h := &handBuiltHost{}
	c := collectorOf(t, Config{}, h)
	for range 2 {
		h.err = errors.ErrUnsupported
		expect(t, c, pattern, `rdma_kernel_supported 0`, failed)
		h.err = nil
		expect(t, c, pattern, `rdma_devices 0`, `rdma_kernel_supported 1`, `rdma_netns_exclusive 0`, `rdma_scrape_success{collector="devices"} 1`)
	}

	// These failures say nothing about the kernel.
	h.err = syscall.EMFILE
	expect(t, c, pattern, failed)
	late, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	h.err = late.Err()
	expect(t, c.WithContext(late), pattern, failed)

	test.Check(t, c.Close())
	test.Equal(t, "the host is closed", h.closed.Load(), true)
}

func TestTimeLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := &handBuiltHost{slow: true}
		const pattern = `rdma_scrape_(duration_seconds{collector="devices"|success{collector="owners")`
		const ownersInTime = `rdma_scrape_success{collector="owners"} 1`
		expect(t, collectorOf(t, Config{Owners: true}, h), pattern, `rdma_scrape_duration_seconds{collector="devices"} 9`, ownersInTime)

		c := collectorOf(t, Config{Owners: true, Timeout: 2 * time.Second}, h)
		expect(t, c.WithContext(t.Context()), pattern, `rdma_scrape_duration_seconds{collector="devices"} 2`, ownersInTime)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		expect(t, c.WithContext(ctx), pattern, `rdma_scrape_duration_seconds{collector="devices"} 60`, ownersInTime)
	})
}

func TestLogsChangesOnly(t *testing.T) {
	var log bytes.Buffer
	h := &handBuiltHost{devices: []inventory.Device{{Name: "d"}}}
	c := collectorOf(t, Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, h)
	for _, err := range []error{nil, os.ErrDeadlineExceeded, os.ErrDeadlineExceeded, nil, nil, os.ErrNotExist, nil} {
		h.devices[0].Err = err
		series(t, c, "")
	}
	want := []string{
		`level=WARN msg="Reading failed" collector=devices device=d err="i/o timeout"`,
		`level=INFO msg="Reading works again" collector=devices device=d`,
	}
	test.Equal(t, "log", regexp.MustCompile(`level=.*`).FindAllString(log.String(), -1), want)
}

func TestBadConfig(t *testing.T) {
	for _, config := range []Config{{OwnerLimit: -1}, {Timeout: -1}, {Inventory: inventory.Config{Timeout: -1}}} {
		test.ErrorIs(t, fmt.Sprintf("%+v", config), test.ErrOf(NewCollector(&config)), os.ErrInvalid)
	}
}

func process(command string, qps, mrs int, bytes uint64) inventory.Owner {
	return inventory.Owner{Kind: inventory.OwnerProcess, Command: command, QPs: qps, MRs: mrs, RegisteredBytes: bytes}
}

func collectorOfOwners(t *testing.T, limit int, owners ...inventory.Owner) *Collector {
	t.Helper()
	return collectorOf(t, Config{Owners: true, OwnerLimit: limit}, &handBuiltHost{owners: []inventory.DeviceOwners{{Name: "d", Owners: owners}}})
}

func TestOwnersAreGrouped(t *testing.T) {
	contained := process("train", 4, 0, 0)
	contained.ContainerID, contained.PodUID = "c1", "p1"
	c := collectorOfOwners(t, 0, process("train", 1, 1, math.MaxUint64), process("train", 2, 1, math.MaxUint64), contained,
		process("other", 5, 0, 0), process("idle", 0, 0, 0), inventory.Owner{Kind: inventory.OwnerKernel, Module: "ib_core", QPs: 1})
	expect(t, c, `rdma_owner_(queue_pairs|.* [^0])`,
		`rdma_owner_memory_regions{command="train",device="d",kind="process"} 2`,
		`rdma_owner_queue_pairs{device="d",kind="other"} 0`,
		`rdma_owner_queue_pairs{command="ib_core",device="d",kind="kernel"} 1`,
		`rdma_owner_queue_pairs{command="other",device="d",kind="process"} 5`,
		`rdma_owner_queue_pairs{command="train",device="d",kind="process"} 3`,
		`rdma_owner_queue_pairs{command="train",container_id="c1",device="d",kind="process",pod_uid="p1"} 4`,
		`rdma_owner_registered_bytes{command="train",device="d",kind="process"} 3.6893488147419103e+19`)
}

func TestOwnerLimitKeepsTheLargestOfEachMeasure(t *testing.T) {
	owners := []inventory.Owner{process("memory", 0, 1, 1<<40), process("regions", 0, 900, 900), process("leak", 5000, 0, 0)}
	for i := range 100 {
		owners = append(owners, process(fmt.Sprintf("job%02d", 99-i), 10, 2, 30))
	}
	expect(t, collectorOfOwners(t, 4, owners...), `rdma_owner_(queue_pairs|.*"other")`,
		`rdma_owner_memory_regions{device="d",kind="other"} 198`,
		`rdma_owner_queue_pairs{device="d",kind="other"} 990`,
		`rdma_owner_queue_pairs{command="job00",device="d",kind="process"} 10`,
		`rdma_owner_queue_pairs{command="leak",device="d",kind="process"} 5000`,
		`rdma_owner_queue_pairs{command="memory",device="d",kind="process"} 0`,
		`rdma_owner_queue_pairs{command="regions",device="d",kind="process"} 0`,
		`rdma_owner_registered_bytes{device="d",kind="other"} 2970`)
	if got, want := len(series(t, collectorOfOwners(t, 0, owners...), "rdma_owner_")), 3*(DefaultOwnerLimit+1); got != want {
		t.Errorf("%d series by default, want %d", got, want)
	}
}

func TestEachJobHasItsOwnSeries(t *testing.T) {
	inJob := func(job string, qps int) inventory.Owner {
		o := process("train", qps, 0, 0)
		o.JobID = job
		return o
	}
	expect(t, collectorOfOwners(t, 0, inJob("77", 1), inJob("78", 2), inJob("77", 4)), `rdma_owner_queue_pairs.*"train"`,
		`rdma_owner_queue_pairs{command="train",device="d",job_id="77",kind="process"} 5`,
		`rdma_owner_queue_pairs{command="train",device="d",job_id="78",kind="process"} 2`)
}

func TestQPsByState(t *testing.T) {
	withStates := func(command string, ready, failed int) inventory.Owner {
		o := process(command, ready+failed, ready, uint64(ready))
		o.QPStates = map[rdmanl.QPState]int{rdmanl.QPStateRTS: ready}
		if failed > 0 {
			o.QPStates[rdmanl.QPStateErr] = failed
		}
		return o
	}
	h := &handBuiltHost{owners: []inventory.DeviceOwners{{Name: "d", Owners: []inventory.Owner{
		withStates("large", 900, 0), withStates("medium", 90, 0), withStates("small", 1, 1), withStates("small", 2, 1),
	}}}}
	// Even a limit of one keeps the small owner.
	c := collectorOf(t, Config{QPStates: true, OwnerLimit: 1}, h)
	for range 2 { // Adding up must not change the host's maps.
		expect(t, c, "rdma_owner_queue_pairs",
			`rdma_owner_queue_pairs{device="d",kind="other"} 990`,
			`rdma_owner_queue_pairs{command="small",device="d",kind="process"} 5`,
			`rdma_owner_queue_pairs_by_state{device="d",kind="other",state="ERR"} 0`,
			`rdma_owner_queue_pairs_by_state{device="d",kind="other",state="RTS"} 990`,
			`rdma_owner_queue_pairs_by_state{command="small",device="d",kind="process",state="ERR"} 2`,
			`rdma_owner_queue_pairs_by_state{command="small",device="d",kind="process",state="RTS"} 3`)
	}
	expect(t, collectorOf(t, Config{Owners: true, OwnerLimit: 1}, h), "rdma_owner_queue_pairs",
		`rdma_owner_queue_pairs{device="d",kind="other"} 95`,
		`rdma_owner_queue_pairs{command="large",device="d",kind="process"} 900`)
}

func TestShortListOfQPs(t *testing.T) {
	h := &handBuiltHost{owners: []inventory.DeviceOwners{{
		Name: "d", Err: errors.Join(rdmanl.ErrIncomplete, syscall.EIO), OnlyQPsShort: true,
		Owners: []inventory.Owner{process("queues", 9, 0, 0), process("memory", 1, 2, 30)},
	}}}
	expect(t, collectorOf(t, Config{QPStates: true, OwnerLimit: 1}, h), "rdma_(owner|device_scrape_error)",
		`rdma_device_scrape_error{collector="owners",device="d",reason="incomplete"} 1`,
		`rdma_owner_memory_regions{device="d",kind="other"} 0`,
		`rdma_owner_memory_regions{command="memory",device="d",kind="process"} 2`,
		`rdma_owner_registered_bytes{device="d",kind="other"} 0`,
		`rdma_owner_registered_bytes{command="memory",device="d",kind="process"} 30`)
}

// FuzzNames puts two names wherever the system supplies one.
func FuzzNames(f *testing.F) {
	for _, pair := range [][2]string{
		{"\xff", "\xfe"}, {"\xff", "\ufffd"}, {"\xff", `\xff`}, {`\`, `\x5c`}, {"a\n", `a\n`},
		{"\u0085", "\x85"}, {"\xe2\x82", "\xe2"}, {`"} 1`, "\x1b[2J"}, {"\ufffd\xff", "\xff\ufffd"},
	} {
		f.Add(pair[0], pair[1])
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		if a == b {
			return
		}
		h := &handBuiltHost{elsewhere: []string{a, b}}
		ns := &inventory.NetNS{Inode: 7, Path: a, PodUID: a, ContainerID: a}
		counters := map[string]uint64{a: 1, b: 2}
		for _, name := range []string{a, b} {
			h.devices = append(h.devices, inventory.Device{
				Name: name, NetNS: ns, Protocol: a, Firmware: a, Parent: a,
				BoardID: a, AdapterType: a, NodeDescription: a, SubFunction: a, Counters: counters,
				PCI:       &inventory.PCI{Address: a, VendorID: a, DeviceID: a, Driver: a, PFAddress: a},
				Resources: map[string]inventory.Resource{a: {Limit: test.Ptr[uint64](1)}, b: {}},
				Ports: []inventory.Port{{
					Netdev: a, Speed: a, NetdevCounters: map[string]uint64{a: 1, "rx_dropped": 2}, Counters: counters, StandardCounters: counters, QPCounters: []inventory.QPCounter{{Counters: counters}},
				}},
			})
			h.owners = append(h.owners, inventory.DeviceOwners{Name: name, Owners: []inventory.Owner{
				process(a, 1, 0, 0), process(b, 1, 0, 0), {Kind: inventory.OwnerKernel, Module: a, ContainerID: a, PodUID: a, JobID: a, QPs: 1},
			}})
		}
		faults := map[string]uint64{a + " error": 1, b + " error": 2}
		h.devices = append(h.devices, inventory.Device{Index: 1, Name: a + b + "x", Counters: faults, Ports: []inventory.Port{{StandardCounters: faults}}})
		const want = 2*(4*2+4) + 2*2
		if got := series(t, collectorOf(t, Config{QPStates: true, Inventory: allNamespaces}, h), `rdma_(\w+_(hw|standard)_stat|owner_queue_pairs{)`); len(got) != want {
			t.Errorf("want %d series, got %q", want, got)
		}
	})
}

// collectorOfEveryMetric yields at least one series of each family.
func collectorOfEveryMetric(t *testing.T) *Collector {
	return collectorOf(t, Config{QPStates: true, Inventory: allNamespaces}, hostOfEveryMetric(&inventory.NetNS{Inode: 7}))
}

func hostOfEveryMetric(ns *inventory.NetNS) *handBuiltHost {
	h := &handBuiltHost{
		devices:   []inventory.Device{infiniBand(), withFaults(0), {Index: 2, Name: "gone", Err: os.ErrNotExist}},
		owners:    []inventory.DeviceOwners{{Name: "mlx5_0", NetNS: ns}},
		elsewhere: []string{"away"},
	}
	for i := range h.devices {
		h.devices[i].NetNS = ns
	}
	return h
}

func typeOf(f *family) string { return strings.ToLower(f.valueType.ToDTO().String()) }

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
