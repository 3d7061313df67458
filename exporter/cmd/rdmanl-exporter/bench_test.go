//go:build linux && integration

package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test/race"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// BenchmarkScrape times whole HTTP scrapes of 64 devices, gzipped as Prometheus
// asks for them. The exporters take turns, each serving RDMA metrics alone.
func BenchmarkScrape(b *testing.B) {
	const devices = 64
	rdmatest.NewDevices(b, rdmatest.RXE, devices)
	exporters := []struct {
		name, stateMetric string
		server            *server
	}{
		{"node_exporter", "node_infiniband_state_id", startServer(b, exec.Command("prometheus-node-exporter",
			"--collector.disable-defaults", "--collector.infiniband", "--web.disable-exporter-metrics"))},
		{"rdmanl", "rdma_port_state", startExporter(b, "--web.disable-exporter-metrics")},
	}
	var contestants []race.Contestant
	for _, e := range exporters {
		contestants = append(contestants, race.Contestant{Name: e.name, Want: devices, Run: func() (int, error) {
			return strings.Count(e.server.text(b, longTimeout), "\n"+e.stateMetric+"{"), nil
		}})
	}
	race.Run(b, contestants...)

	for _, e := range exporters {
		series := 0
		for _, family := range e.server.scrape(b) {
			series += len(family.GetMetric())
		}
		b.ReportMetric(float64(series), e.name+"-series")
		b.ReportMetric(float64(peakMemory(b, e.server.cmd.Process.Pid))/1e6, e.name+"-peak-MB")
	}
}
