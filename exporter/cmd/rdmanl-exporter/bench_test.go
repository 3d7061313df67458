//go:build linux && integration

package main

import (
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/rdmatest"
)

// BenchmarkScrape times whole HTTP scrapes of 64 devices, gzipped as Prometheus
// asks for them. The exporters take turns, each serving RDMA metrics alone.
func BenchmarkScrape(b *testing.B) {
	const devices = 64
	rdmatest.NewDevices(b, rdmatest.RXE, devices)
	contestants := []struct {
		name, state string
		server      *server
		millis      []float64
	}{
		{name: "rdmanl", state: "rdma_port_state", server: startExporter(b, "--web.disable-exporter-metrics")},
		{name: "node_exporter", state: "node_infiniband_state_id", server: startServer(b, exec.Command("prometheus-node-exporter",
			"--collector.disable-defaults", "--collector.infiniband", "--web.disable-exporter-metrics"))},
	}
	series := make(map[string]int)
	for _, c := range contestants {
		for _, family := range c.server.scrape(b) {
			series[c.name] += len(family.GetMetric())
		}
	}
	for b.Loop() {
		for i := range contestants {
			c := &contestants[i]
			start := time.Now()
			text := c.server.text(b, longTimeout)
			c.millis = append(c.millis, time.Since(start).Seconds()*1000)
			// Neither may win by doing less.
			if ports := len(parse(b, text).values(c.state)); ports != devices {
				b.Fatalf("%s reports %d ports of %d:\n%.2000s", c.name, ports, devices, text)
			}
		}
	}
	var medians []float64
	for i, c := range contestants {
		slices.Sort(c.millis)
		medians = append(medians, c.millis[len(c.millis)/2])
		b.ReportMetric(medians[i], c.name+"-ms")
		b.ReportMetric(float64(series[c.name]), c.name+"-series")
		b.ReportMetric(float64(peakMemory(b, c.server.cmd.Process.Pid))/1e6, c.name+"-peak-MB")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medians[0]/medians[1], "rdmanl/node_exporter")
}
