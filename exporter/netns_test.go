package exporter

import (
	"bytes"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

var allNamespaces = inventory.Config{AllNamespaces: true}

func TestEverySeriesOfADeviceNamesItsNamespace(t *testing.T) {
	c := collectorOf(t, Config{QPStates: true, Inventory: allNamespaces}, hostOfEveryMetric(&inventory.NetNS{Inode: 7, PodUID: "p"}))
	for _, line := range series(t, c, `rdma_.*\bdevice=`) {
		ofDevice := !strings.HasPrefix(line, "rdma_device_elsewhere")
		test.Equal(t, "netns in "+line, strings.Contains(line, `netns="7"`), ofDevice)
		test.Equal(t, "the device's pod in "+line, strings.Contains(line, `pod_uid="p"`), ofDevice && !strings.HasPrefix(line, "rdma_owner_"))
	}
}

func TestNoLabelsOfNamespacesByDefault(t *testing.T) {
	for _, f := range families {
		test.Equal(t, "netns in "+f.name, slices.Contains(f.plain.labels, "netns"), false)
		test.Equal(t, "pod_uid in "+f.name, slices.Contains(f.plain.labels, "pod_uid"), strings.HasPrefix(f.name, "rdma_owner_"))
	}
}

func TestDevicesElsewhere(t *testing.T) {
	expect(t, collectorOf(t, Config{}, &handBuiltHost{elsewhere: []string{"a", "b", "b"}}), "rdma_(netns|device)",
		`rdma_device_elsewhere{device="a"} 1`, `rdma_device_elsewhere{device="b"} 2`, `rdma_devices 0`, `rdma_netns_exclusive 1`)
}

func TestTwoDevicesOfOneName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ns := &inventory.NetNS{Inode: 7, Path: "/run/netns/x"}
		owner := process("train", 3, 0, 0)
		owner.PodUID = "guest"
		h := &handBuiltHost{
			devices: []inventory.Device{withFaults(10), withFaults(500)},
			owners:  []inventory.DeviceOwners{{Name: "d"}, {Name: "d", NetNS: ns, Owners: []inventory.Owner{owner}}},
		}
		onHost, inPod := &h.devices[0], &h.devices[1]
		inPod.Index, inPod.NetNS, inPod.Err = 2, ns, os.ErrDeadlineExceeded
		var log bytes.Buffer
		c := collectorOf(t, Config{Owners: true, Inventory: allNamespaces, Logger: slog.New(slog.NewTextHandler(&log, nil))}, h)
		series(t, c, "")

		// The pod's first process starts.
		time.Sleep(time.Second)
		ns.PodUID, ns.ContainerID = "p", "sandbox"
		onHost.Ports, inPod.Ports = withFaults(11).Ports, withFaults(502).Ports
		expect(t, c, `rdma_(devices|device_netns|port_faults|owner_queue_pairs.*train)`,
			`rdma_device_netns_info{container_id="sandbox",device="d",netns="7",path="/run/netns/x",pod_uid="p"} 1`,
			`rdma_devices 2`,
			`rdma_owner_queue_pairs{command="train",device="d",kind="process",netns="7",pod_uid="guest"} 3`,
			`rdma_port_faults_total{class="not_ready",counter="out_of_buffer",device="d",port="1",source="hw"} 1`,
			`rdma_port_faults_total{class="not_ready",counter="out_of_buffer",device="d",netns="7",pod_uid="p",port="1",source="hw"} 2`)

		onHost.Err, inPod.Err = os.ErrNotExist, nil
		expect(t, c, `rdma_(devices|port_faults)`, `rdma_devices 1`,
			`rdma_port_faults_total{class="not_ready",counter="out_of_buffer",device="d",netns="7",pod_uid="p",port="1",source="hw"} 2`)
		test.Equal(t, "log", regexp.MustCompile(`level=.*`).FindAllString(log.String(), -1), []string{
			`level=WARN msg="Reading failed" collector=devices device=d netns=7 err="i/o timeout"`,
			`level=INFO msg="Reading works again" collector=devices device=d netns=7 pod_uid=p`,
		})
	})
}
