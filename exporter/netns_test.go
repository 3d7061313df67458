//go:build unix

package exporter

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

const podA, podB = "aaaaaaaa-1111-2222-3333-444455556666", "bbbbbbbb-1111-2222-3333-444455556666"

func TestEverySeriesOfADeviceNamesItsNamespace(t *testing.T) {
	c := collectorOfEveryMetric(t)
	for _, line := range series(t, c, `rdma_.*\bdevice=`) {
		ofDevice := !strings.HasPrefix(line, "rdma_device_elsewhere")
		test.Equal(t, "netns in "+line, strings.Contains(line, `netns="7"`), ofDevice)
		test.Equal(t, "the device's pod in "+line, strings.Contains(line, `pod_uid="`+podA+`"`), ofDevice && !strings.HasPrefix(line, "rdma_owner_"))
	}
}

func TestNoLabelsOfNamespacesByDefault(t *testing.T) {
	for _, f := range families {
		test.Equal(t, "netns in "+f.name, slices.Contains(f.plain.labels, "netns"), false)
		test.Equal(t, "pod_uid in "+f.name, slices.Contains(f.plain.labels, "pod_uid"), strings.HasPrefix(f.name, "rdma_owner_"))
	}
}

func TestDevicesElsewhere(t *testing.T) {
	k := rdmafake.New(t, &inventory.Snapshot{Exclusive: true, Elsewhere: []string{"a", "b", "b"}})
	expect(t, collectorOf(t, Config{}, k), "rdma_(netns|device)",
		`rdma_device_elsewhere{device="a"} 1`, `rdma_device_elsewhere{device="b"} 2`, `rdma_devices 0`, `rdma_netns_exclusive 1`)
}

func TestTwoDevicesOfOneName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ns := &inventory.NetNS{Inode: 7, Path: "/run/netns/x"}
		host := func(onHost, inPod uint64) *rdmafake.Kernel {
			devices := []inventory.Device{withFaults(onHost), withFaults(inPod)}
			devices[1].Index, devices[1].NetNS = 2, ns
			// The pod's device fails, but only after its counters have been read.
			devices[1].Err = syscall.EIO
			return rdmafake.New(t, &inventory.Snapshot{Devices: devices, Exclusive: true})
		}
		var log bytes.Buffer
		c := collectorOf(t, Config{Owners: true, Logger: slog.New(slog.NewTextHandler(&log, nil))}, host(10, 500))
		series(t, c, "")

		// The pod's first process starts.
		time.Sleep(time.Second)
		ns.PodUID, ns.ContainerID = podA, "sandbox"
		k := host(11, 502)
		replaceHost(t, c, k)
		onHost, inPod := k.Device("d"), k.NetNS(ns).Device("d")
		inPod.AddOwner(inventory.Owner{PID: 42, Command: "train", PodUID: podB, ContainerID: "guest", QPs: 3})
		const podFaults = `rdma_port_faults_total{class="not_ready",counter="out_of_buffer",device="d",netns="7",pod_uid="` + podA + `",port="1",source="hw"} 2`
		expect(t, c, `rdma_(devices|device_netns|port_faults|owner_queue_pairs.*train)`,
			`rdma_device_netns_info{container_id="sandbox",device="d",netns="7",path="/run/netns/x",pod_uid="`+podA+`"} 1`,
			`rdma_devices 2`,
			`rdma_owner_queue_pairs{command="train",container_id="guest",device="d",kind="process",netns="7",pod_uid="`+podB+`"} 3`,
			`rdma_port_faults_total{class="not_ready",counter="out_of_buffer",device="d",port="1",source="hw"} 1`,
			podFaults)

		// The host's device goes during the scrape.
		inPod.Recover()
		onHost.Hang()
		time.AfterFunc(time.Millisecond, onHost.Remove)
		expect(t, c, `rdma_(devices|port_faults)`, `rdma_devices 1`, podFaults)
		test.Equal(t, "log", logLines(&log), []string{
			`level=WARN msg="Reading failed" collector=devices device=d netns=7 err="inventory: d`,
			`level=INFO msg="Reading works again" collector=devices device=d netns=7 pod_uid=` + podA,
		})
	})
}
