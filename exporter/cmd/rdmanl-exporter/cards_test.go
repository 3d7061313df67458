//go:build linux && integration && adapter

package main

import (
	"os"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestCardAudit(t *testing.T) {
	card := adaptertest.NewCard(t, rdmatest.MLX5RoCE)
	vf, sf := card.AddVF(t), card.AddSubFunction(t, 7)
	card.SetLink(t, 1, adaptertest.Width2X, adaptertest.HDR)
	card.SetPCIeLink(t, 4, 8)
	card.SetEthtoolCounter(t, card.Netdev, "rx_prio3_pause", 1<<40)
	got, device := startExporter(t, "--collector.netdev-counters").scrape(t), label("device", card.Name)
	got.want(t, 1, "rdma_device_card_info", device, "board_id=MT_0000000838", "adapter_type=MT4129", "node_description=node1 HCA-1", "sub_function=")
	got.want(t, 1, "rdma_device_card_info", label("device", sf.Name), label("sub_function", sf.SubFunction))
	got.want(t, 2, "rdma_port_lanes", device)
	got.want(t, 1, "rdma_port_speed_info", device, "speed=HDR")
	got.want(t, 8, "rdma_device_pcie_lanes", device)
	got.want(t, 16, "rdma_device_pcie_max_lanes", device)
	got.want(t, 16e9, "rdma_device_pcie_transfers_per_second", device)
	got.want(t, 32e9, "rdma_device_pcie_max_transfers_per_second", device)
	got.wantNone(t, "rdma_device_pcie_lanes", label("device", vf.Name))
	got.want(t, 1<<40, "rdma_port_netdev_stat", device, label("netdev", card.Netdev), "counter=rx_prio3_pause")
}

func TestCardFaults(t *testing.T) {
	card, s := rdmatest.NewCard(t, rdmatest.MLX5InfiniBand), startExporter(t)
	card.SetCounter(t, 1, "out_of_buffer", 1<<32-100)
	s.scrape(t).want(t, 0, "rdma_port_faults_total", "counter=out_of_buffer")

	card.SetCounter(t, 1, "out_of_buffer", 50)
	card.SetCounter(t, 1, "req_cqe_error", 12)
	card.SetCounter(t, 1, "req_cqe_flush_error", 9)
	card.SetCounter(t, 1, "req_remote_access_errors", 2)
	card.SetCounter(t, 1, "link_downed", 255)
	got := s.scrape(t)
	got.want(t, 150, "rdma_port_faults_total", "class=not_ready", "source=hw", "counter=out_of_buffer")
	got.want(t, 1, "rdma_port_faults_total", "class=transport_fault", "counter=req_cqe_error")
	got.want(t, 2, "rdma_port_faults_total", "counter=req_remote_access_errors")
	got.wantNone(t, "rdma_port_faults_total", "counter=req_cqe_flush_error")
	got.want(t, 1, "rdma_port_stat_stopped")
	got.want(t, 1, "rdma_port_stat_stopped", "class=link_fault", "source=standard", "counter=link_downed")
}

func TestCardInSwitchdevMode(t *testing.T) {
	adaptertest.NewCard(t, adaptertest.MLX5Switchdev).SetCounter(t, 0, "out_of_buffer", 7)
	got := startExporter(t, "--web.disable-exporter-metrics").scrape(t)
	got.want(t, 7, "rdma_device_hw_stat", "counter=out_of_buffer")
	got.want(t, 252, "rdma_device_unused_ports")
	test.Equal(t, "ports with a state", len(got.values("rdma_port_state")), 3)
	for name := range got {
		got.wantNone(t, name, "port=4")
	}
}

func TestCardThatCannotQueryQPs(t *testing.T) {
	card := adaptertest.NewCard(t, adaptertest.Mana)
	card.AddProcess(t, adaptertest.Process{PDs: 1, MRs: 3, MRBytes: 4096})
	card.AddQPs(t, adaptertest.QPs{First: 5000, Count: 5, Stride: 1, Port: 1, User: true})
	got := startExporter(t, "--collector.owners").scrape(t)
	got.want(t, 3, "rdma_owner_memory_regions", "kind=process")
	got.want(t, 3*4096, "rdma_owner_registered_bytes", "kind=process")
	got.wantNone(t, "rdma_owner_queue_pairs")
	got.want(t, 5, "rdma_resource_used", "resource=qp")
	got.want(t, 0, "rdma_device_scrape_success", "collector=owners")
	got.want(t, 1, "rdma_device_scrape_error", "collector=owners", "reason=incomplete")
}

// docs/exporter.md has these numbers.
func TestCardQueriesOfAScrape(t *testing.T) {
	const qps = 1000
	card := adaptertest.NewCard(t, rdmatest.MLX5RoCE)
	card.AddProcess(t, adaptertest.Process{PDs: 1, CQs: 1})
	card.AddQPs(t, adaptertest.QPs{First: 5000, Count: qps, Stride: 1, Port: 1, PID: os.Getpid()})
	for _, c := range []struct {
		flag        string
		standard    int
		least, most int // queries of QPs
	}{
		{"--no-collector.owners", 21, 0, 0},
		{"--no-collector.standard-counters", 0, 0, 0},
		// The QP that does not fit into a message can be queried again for the next, and a
		// list whose last message may be full takes a second pass.
		{"--collector.owners", 21, qps, qps * 21 / 10},
		{"--collector.qp-states", 21, qps, qps * 21 / 10},
	} {
		s := startExporter(t, c.flag)
		card.TakeQueries(t)
		got := s.scrape(t)
		q := card.TakeQueries(t)
		t.Logf("%s: %+v", c.flag, q)
		test.Equal(t, c.flag+": queries of the port and its counters", []int{q.Port, q.HWCounters, q.StandardCounters}, []int{3, 1, c.standard})
		if q.QP < c.least || q.QP > c.most {
			t.Errorf("%s: %d queries of QPs, want %d to %d", c.flag, q.QP, c.least, c.most)
		}
		if c.flag == "--collector.owners" {
			got.want(t, qps, "rdma_owner_queue_pairs", "kind=process")
		}
		if c.most == 0 { // Only the first scrape of a minute reads the costly parts.
			s.scrape(t)
			test.Equal(t, c.flag+": queries of the next scrape", card.TakeQueries(t), adaptertest.Queries{Port: 2, HWCounters: 1, StandardCounters: c.standard})
		}
	}
}
