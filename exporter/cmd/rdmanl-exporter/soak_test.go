//go:build linux && integration

package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/rtnl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// replug adds and deletes a device, with a new name each time, until ctx ends.
func replug(ctx context.Context, conn *rdmanl.Conn, netdev string) (cycles int, err error) {
	for ; ctx.Err() == nil; cycles++ {
		name := fmt.Sprint("plug", cycles)
		if err := conn.NewLink(rdmanl.NewLinkReq{DevName: name, LinkType: "rxe", NdevName: netdev}); err != nil {
			return cycles, err
		}
		devices, err := conn.Devices()
		if err != nil {
			return cycles, err
		}
		i := slices.IndexFunc(devices, func(d rdmanl.Device) bool { return d.Name == name })
		if err := conn.DelLink(rdmanl.DelLinkReq{DevIndex: devices[i].Index}); err != nil {
			return cycles, err
		}
	}
	return cycles, nil
}

// peakMemory returns the most that a process has had resident, in bytes.
func peakMemory(tb testing.TB, pid int) (bytes int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	test.Check(tb, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscanf(rest, "%d kB", &bytes)
	test.Check(tb, err)
	return bytes << 10
}

func TestScrapesDuringHotPlug(t *testing.T) {
	scrapes, lasting := test.Scale(24, 1000), test.Scale(2, 4)
	devs := rdmatest.NewDevices(t, rdmatest.RXE, lasting)
	s := startExporter(t, "--collector.owners", "--device.timeout=2m")

	links, err := rtnl.Open(0)
	test.Check(t, err)
	defer links.Close()
	netdev, err := links.AddDummy("replug", 0)
	test.Check(t, err)
	defer func() { test.Check(t, links.Delete(netdev)) }()
	ctx, stop := context.WithCancel(t.Context())
	conn, stopped := guest.OpenConn(t), make(chan struct{})
	go func() {
		defer close(stopped)
		cycles, err := replug(ctx, conn, "replug")
		if t.Logf("%d devices came and went", cycles); err != nil {
			t.Error(err)
		}
	}()
	defer func() { stop(); <-stopped }()

	var descriptors []int
	var listed, vanished int
	for len(descriptors) < scrapes || listed == 0 && !t.Failed() {
		got := s.scrape(t)
		for _, dev := range devs {
			got.want(t, 4, "rdma_port_state", label("device", dev.Name))
			got.want(t, 1, "rdma_device_scrape_success", "collector=devices", label("device", dev.Name))
			got.want(t, 1, "rdma_device_scrape_success", "collector=owners", label("device", dev.Name))
		}
		listed += len(got.values("rdma_device_scrape_success", "collector=devices")) - lasting
		vanished += len(got.values("rdma_device_scrape_error", "collector=devices", "reason=gone"))
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.cmd.Process.Pid))
		test.Check(t, err)
		descriptors = append(descriptors, len(open))
	}

	// The pool of sockets varies by a few; a leak would add one a scrape or a device.
	const pool = 4
	early, late := slices.Max(descriptors[:scrapes/4]), slices.Max(descriptors[scrapes*3/4:])
	memory := peakMemory(t, s.cmd.Process.Pid)
	t.Logf("%d scrapes of %d devices listed a hot-plugged one %d times, and saw it vanish %d times; peak memory %.1f MB; descriptors %d early, %d late",
		len(descriptors), lasting, listed, vanished, float64(memory)/1e6, early, late)
	if memory >= 50e6 || late > early+pool {
		t.Error("want under 50 MB, and flat descriptors")
	}
}
