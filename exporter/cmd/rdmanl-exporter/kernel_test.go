//go:build linux && integration

package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/rtnl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/test/holder"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// scrapeOwners returns a scrape whose owners were read after the call began. After a reading
// that was slow, as in a busy guest, the exporter serves that one for a while.
func (s *server) scrapeOwners(t *testing.T) (got scrape) {
	t.Helper()
	start := time.Now()
	test.Eventually(t, "a new reading of the owners", func() bool {
		fresh := time.Since(start).Seconds()
		got = s.scrape(t)
		ages := got.values("rdma_device_owners_age_seconds")
		return got.values("rdma_scrape_success", "collector=owners")[0] == 1 && len(ages) == int(got.values("rdma_devices")[0]) &&
			!slices.ContainsFunc(ages, func(age float64) bool { return age > fresh })
	})
	return got
}

func TestLifeOfADevice(t *testing.T) {
	s := startExporter(t)
	s.scrape(t).want(t, 0, "rdma_devices")

	dev := rdmatest.New(t)
	dev.Hold(t, rdmatest.QPs, 7)
	dev.Send(t, 5, 1000)
	device := label("device", dev.Name)
	got := s.scrape(t)
	got.want(t, 1, "rdma_devices")
	got.want(t, 1, "rdma_device_scrape_success", device)
	got.want(t, 1, "rdma_device_info", device, "protocol=roce", "node_type=ca")
	got.want(t, 1, "rdma_port_info", device, "port=1", "link_layer=ethernet", label("netdev", dev.Netdev))
	got.want(t, 4, "rdma_port_state", device, "port=1")
	got.want(t, 5, "rdma_port_physical_state", device, "port=1")
	got.want(t, 2.5e9/8, "rdma_port_rate_bytes_per_second", device)
	got.want(t, 7+1, "rdma_resource_used", device, "resource=qp") // and the kernel's QP 1
	got.want(t, 5, "rdma_port_hw_stat", device, "counter=rdma_sends")
	got.wantNone(t, "rdma_owner_queue_pairs")
	counters := kernelCounters(t, dev.Index, 1)
	for name, value := range counters {
		got.want(t, value, "rdma_port_hw_stat", device, "port=1", label("counter", name))
	}
	got.want(t, counters["sent_pkts"], "rdma_port_transmit_packets_total", device)
	got.want(t, counters["rcvd_pkts"], "rdma_port_receive_packets_total", device)
	if guest.KernelAtLeast(7, 3) {
		got.want(t, counters["sent_bytes"], "rdma_port_transmit_bytes_total", device)
		got.want(t, counters["rcvd_bytes"], "rdma_port_receive_bytes_total", device)
		attr, err := dev.Open(t).QueryDevice()
		test.Check(t, err)
		got.want(t, float64(attr.MaxQP), "rdma_resource_limit", device, "resource=qp")
	} else if !guest.KernelAtLeast(6, 13) {
		got.wantNone(t, "rdma_port_transmit_bytes_total")
		got.wantNone(t, "rdma_resource_limit")
	}

	dev.PortDown(t)
	got = s.scrape(t)
	got.want(t, 1, "rdma_port_state", device)
	got.wantNone(t, "rdma_port_rate_bytes_per_second")
}

func TestFiltersAndRoots(t *testing.T) {
	devs := rdmatest.NewDevices(t, rdmatest.RXE, 3)
	devs[0].Hold(t, rdmatest.QPs, 3)
	empty := publicDir(t)
	s := startExporter(t, "--device.include="+devs[0].Name, "--device.include="+devs[1].Name, "--device.exclude="+devs[1].Name,
		"--path.sysfs="+empty, "--path.procfs="+empty, "--collector.owners", "--web.disable-exporter-metrics")
	got := s.scrape(t)
	got.want(t, 1, "rdma_devices")
	got.want(t, 1, "rdma_device_scrape_success", "collector=owners")
	got.want(t, 4, "rdma_port_state", label("device", devs[0].Name))
	got.wantNone(t, "rdma_port_rate_bytes_per_second")
	got.want(t, 3, "rdma_owner_queue_pairs", "kind=process", "command=")
	got.wantNone(t, "go_goroutines")
}

func TestMissingRootsAreUnread(t *testing.T) {
	rdmatest.New(t).Hold(t, rdmatest.QPs, 1)
	s := startExporter(t, "--path.sysfs=/no/sysfs", "--path.procfs=/no/procfs", "--collector.owners")
	got := s.scrape(t)
	got.want(t, 1, "rdma_device_unread", "part=standard_counters", "kind=hidden")
	got.want(t, 0, "rdma_device_scrape_success", "collector=owners")
	test.Contains(t, s.log(), "path=/no/sysfs", "path=/no/procfs")
}

func TestOwnerLimit(t *testing.T) {
	dev := rdmatest.New(t)
	// Each has an MR, because Linux 5.10 reports a QP under the thread of its PD,
	// which in a holder has exited.
	holder.Start(t, dev, "workers", 6, 1)
	holder.Start(t, dev, "workers", 5, 1)
	holder.Start(t, dev, "memory", 1, 9)
	holder.Start(t, dev, "small", 7, 2)
	got := startExporter(t, "--collector.owners", "--collector.owners.limit=2").scrape(t)
	got.want(t, 11, "rdma_owner_queue_pairs", "command=workers")
	got.want(t, 9, "rdma_owner_memory_regions", "command=memory")
	got.want(t, 9*mrSize, "rdma_owner_registered_bytes", "command=memory")
	got.want(t, 7+1, "rdma_owner_queue_pairs", "kind=other") // and the kernel's QP 1
	got.want(t, 2*mrSize, "rdma_owner_registered_bytes", "kind=other")
	got.want(t, 11+1+8, "rdma_resource_used", "resource=qp")
	got.want(t, 4, "rdma_resource_used", "resource=ctx")
	got.want(t, 1, "rdma_device_scrape_success", "collector=owners")
	if rows := got.values("rdma_owner_queue_pairs"); len(rows) != 3 {
		t.Errorf("rows %v, want 2 and the rest", rows)
	}
}

func TestNetdevCountersOfAVeth(t *testing.T) {
	conn := guest.OpenConn(t)
	guest.IP(t, "link add v0 type veth peer name v1")
	t.Cleanup(func() { guest.IP(t, "link delete v0") })
	test.Check(t, conn.NewLink(rdmanl.NewLinkReq{DevName: "on_veth", LinkType: "rxe", NdevName: "v0"}))
	index := test.Must(conn.DeviceByName("on_veth"))(t).Index
	t.Cleanup(func() { test.Check(t, conn.DelLink(rdmanl.DelLinkReq{DevIndex: index})) })

	got := startExporter(t, "--collector.netdev-counters").scrape(t)
	got.want(t, 0, "rdma_port_netdev_stat", "device=on_veth", "port=1", "netdev=v0", "counter=rx_queue_0_drops")
	got.wantNone(t, "rdma_port_netdev_stat", "counter=peer_ifindex")
	startExporter(t).scrape(t).wantNone(t, "rdma_port_netdev_stat")
}

// The limit on descriptors rises until a scrape succeeds. On the way there, netlink
// can be read and sysfs cannot, which must not pass for a device without a rate.
func TestTooFewDescriptors(t *testing.T) {
	rdmatest.New(t)
	s := startExporter(t, "--web.disable-exporter-metrics")
	s.scrape(t) // later scrapes reuse its connection
	failedInSysfs := false
	for limit := uint64(4); limit < 64; limit++ {
		test.Check(t, unix.Prlimit(s.cmd.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: 64}, nil))
		got := s.scrape(t)
		if got.values("rdma_port_rate_bytes_per_second") != nil {
			break
		}
		if got.values("rdma_port_state") != nil {
			failedInSysfs = true
			got.want(t, 0, "rdma_device_scrape_success")
		}
	}
	test.Equal(t, "a scrape failed in sysfs alone", failedInSysfs, true)
}

// The exporter has the host's /proc, but a PID namespace of its own.
func TestOwnersFromAContainer(t *testing.T) {
	rdmatest.New(t).Hold(t, rdmatest.QPs, 3)
	cmd := exporterCommand(t, "--collector.owners")
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWPID
	got := startServer(t, cmd).scrape(t)
	got.want(t, 3, "rdma_owner_queue_pairs", "kind=unknown")
	got.wantNone(t, "rdma_owner_queue_pairs", "kind=process")
}

func TestHostileNames(t *testing.T) {
	names := [][2]string{ // and their label values
		{"a\xff", `a\xff`}, {"a\xfe", `a\xfe`}, {`a\xff`, `a\x5cxff`}, {"\"} 1\n#\x1b[2Jé", `"} 1\x0a#\x1b[2Jé`},
	}
	devs, conn := rdmatest.NewDevices(t, rdmatest.RXE, len(names)), guest.OpenConn(t)
	for i, name := range names {
		holder.Start(t, devs[0], name[0], i+1, 0)
	}
	for i, name := range names {
		test.Check(t, conn.Rename(rdmanl.RenameReq{DevIndex: devs[i].Index, DevName: name[0]}))
	}
	links, err := rtnl.Open(0)
	test.Check(t, err)
	defer links.Close()
	devs[1].PortDown(t) // older kernels rename no netdev that is up
	test.Check(t, links.Rename(devs[1].NetdevIndex, "n\xff\""))

	text := startExporter(t, "--collector.owners").text(t, longTimeout)
	got := parse(t, text)
	for i, name := range names {
		got.want(t, 1, "rdma_device_scrape_success", "collector=devices", label("device", name[1]))
		got.want(t, float64(i+1), "rdma_owner_queue_pairs", label("command", name[1]))
	}
	got.want(t, 1, "rdma_port_info", `netdev=n\xff"`)

	promtool := exec.Command("promtool", "check", "metrics")
	promtool.Stdin = strings.NewReader(text)
	if output, err := promtool.CombinedOutput(); err != nil || len(output) > 0 {
		t.Errorf("promtool check metrics: %v\n%s", err, output)
	}
}

// The device is deleted after it was listed and before it has been read. To hold
// the scrape at that point, one of the device's sysfs files is a named pipe.
func TestVanishingDevice(t *testing.T) {
	devs := rdmatest.NewDevices(t, rdmatest.RXE, 2)
	root := publicDir(t)
	home := filepath.Join(root, "class/infiniband", devs[1].Name)
	test.Check(t, os.MkdirAll(home, 0o755))
	pipe := filepath.Join(home, "node_guid")
	test.Check(t, syscall.Mkfifo(pipe, 0o644))
	s := startExporter(t, "--path.sysfs="+root, "--device.timeout=2m")

	conn, deleted := guest.OpenConn(t), make(chan error, 1)
	go func() {
		writer, err := os.OpenFile(pipe, os.O_WRONLY, 0) // waits for the scrape
		if err == nil {
			err = errors.Join(os.Remove(pipe), conn.DelLink(rdmanl.DelLinkReq{DevIndex: devs[1].Index}), writer.Close())
		}
		deleted <- err
	}()
	got := s.scrape(t)
	test.Check(t, <-deleted)
	stays, goes := label("device", devs[0].Name), label("device", devs[1].Name)
	got.want(t, 1, "rdma_scrape_success")
	got.want(t, 1, "rdma_devices")
	got.want(t, 1, "rdma_device_scrape_success", stays)
	got.want(t, 4, "rdma_port_state", stays)
	got.want(t, 0, "rdma_device_scrape_success", goes)
	got.want(t, 1, "rdma_device_scrape_error", goes, "reason=gone")
	got.wantNone(t, "rdma_port_state", goes)
	s.scrape(t).wantNone(t, "rdma_device_scrape_success", goes)
}
