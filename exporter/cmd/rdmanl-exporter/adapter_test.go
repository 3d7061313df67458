//go:build linux && integration && adapter

package main

import (
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestBoundQPCounters(t *testing.T) {
	dev, conn := adaptertest.New(t), guest.OpenConn(t)
	s := startExporter(t)
	got := s.scrape(t)
	got.wantNone(t, "rdma_qp_set_info")
	got.want(t, 1, "rdma_port_subnet_info", "port=2")
	got.want(t, 2e10+1, "rdma_port_hw_stat", "port=2", "counter=tx_requests")
	got.wantNone(t, "rdma_port_hw_stat", "counter=opt_a") // it is off, and stays so

	// The adapter numbers its sets from 0, and set N counts from 1000 * (N + 1).
	test.Check(t, conn.SetAutoCounterMode(rdmanl.SetAutoCounterModeReq{DevIndex: dev.Index, PortIndex: 1, Mask: rdmanl.CounterMaskQPType}))
	dev.AddQPs(t, adaptertest.QPs{First: 5000, Count: 3, Stride: 1, Port: 1, User: true})
	dev.AddQPs(t, adaptertest.QPs{First: 6000, Count: 1, Stride: 1, Port: 2, User: true})
	_, err := conn.BindQP(rdmanl.BindQPReq{DevIndex: dev.Index, PortIndex: 2, LQPN: 6000})
	test.Check(t, err)

	got = s.scrape(t)
	got.want(t, 1, "rdma_qp_set_info", "port=1", "set=0", "mode=auto", "qp_type=RC")
	got.want(t, 3, "rdma_qp_set_size", "port=1", "set=0")
	got.want(t, 1001, "rdma_qp_set_hw_stat", "port=1", "set=0", "counter=tx_requests")
	got.wantNone(t, "rdma_qp_set_member", "set=0")
	got.want(t, 1, "rdma_qp_set_info", "port=2", "set=1", "mode=manual")
	got.want(t, 1, "rdma_qp_set_member", "port=2", "set=1", "qp=6000")
	got.want(t, 2000, "rdma_qp_set_hw_stat", "port=2", "set=1", "counter=rx_requests")
}

func TestFailingDevice(t *testing.T) {
	good, bad := rdmatest.New(t), adaptertest.New(t)
	bad.Inject(t, adaptertest.FailGetStats, 1)
	got := startExporter(t).scrape(t)
	device := label("device", bad.Name)
	got.want(t, 1, "rdma_device_scrape_success", label("device", good.Name))
	got.want(t, 1, "rdma_device_scrape_error", device, "reason=other")
	got.wantNone(t, "rdma_port_hw_stat", device, "port=1")
	got.want(t, 2e10, "rdma_port_hw_stat", device, "port=2", "counter=rx_requests")
}

// wantNoPileUp fails if scrapes leave goroutines or descriptors behind. A few of those
// come and go with each scrape, so it waits for a count that is not far above the first.
func wantNoPileUp(t *testing.T, s *server) {
	const scrapes = 12
	before := s.scrape(t)
	for range scrapes {
		s.scrape(t)
	}
	for _, name := range []string{"go_goroutines", "process_open_fds"} {
		test.Eventually(t, name+" to settle", func() bool { return s.scrape(t).values(name)[0] < before.values(name)[0]+scrapes/2 })
	}
}

// The driver never answers and every other limit is an hour, so that a scrape
// can end only by the limit under test.
func TestHungDevice(t *testing.T) {
	for name, c := range map[string]struct{ header, deviceTimeout string }{
		"scrape timeout": {"3", "1h"},
		"device timeout": {"", "2s"},
	} {
		t.Run(name, func(t *testing.T) {
			hung, good := adaptertest.New(t), rdmatest.New(t) // the hung one is read first
			s := startExporter(t, "--collector.owners", "--collector.timeout=1h", "--device.timeout="+c.deviceTimeout)
			s.scrape(t)
			release := hung.Inject(t, adaptertest.BlockGetStats, 1)
			stuck := []string{"collector=devices", label("device", hung.Name)}

			for range 2 {
				got := parse(t, s.text(t, c.header))
				got.want(t, 1, "rdma_scrape_success", "collector=devices")
				got.want(t, 0, "rdma_device_scrape_success", stuck...)
				got.want(t, 1, "rdma_device_scrape_error", append(stuck, "reason=timeout")...)
				got.want(t, 1, "rdma_device_scrape_success", "collector=owners", label("device", hung.Name))
				got.want(t, 1, "rdma_device_scrape_success", "collector=devices", label("device", good.Name))
				got.want(t, 4, "rdma_port_state", label("device", good.Name))
			}
			if c.header == "" { // These scrapes skip the device, and so are quick.
				wantNoPileUp(t, s)
			}
			if n := adaptertest.Blocked(t); n != 1 {
				t.Errorf("%d threads are in the driver, want 1", n)
			}

			release()
			test.Eventually(t, "the device to recover", func() bool { return s.scrape(t).values("rdma_device_scrape_success", stuck...)[0] == 1 })
			s.stop(t)
			if log := s.log(); strings.Count(log, "Reading failed") != 1 || strings.Count(log, "Reading works again") != 1 {
				t.Error("want the fault and its end logged once each")
			}
		})
	}
}
