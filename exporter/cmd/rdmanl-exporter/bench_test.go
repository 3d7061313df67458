//go:build linux && integration && adapter

package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/race"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// BenchmarkScrape times whole HTTP scrapes beside node_exporter's. The exporters take turns,
// each serving RDMA metrics alone.
func BenchmarkScrape(b *testing.B) {
	for _, devices := range []int{8, 64} {
		b.Run(fmt.Sprint("rxe-", devices), func(b *testing.B) {
			rdmatest.NewDevices(b, rdmatest.RXE, devices)
			raceNodeExporter(b, devices)
		})
	}
	for _, devices := range []int{8, 32} { // The test adapter has no more slots.
		b.Run(fmt.Sprint("mlx5-", devices), func(b *testing.B) {
			for range devices {
				adaptertest.NewCard(b, rdmatest.MLX5RoCE)
			}
			raceNodeExporter(b, devices)
		})
	}
}

func raceNodeExporter(b *testing.B, devices int) {
	for _, encoding := range []string{"gzip", "identity"} {
		b.Run(encoding, func(b *testing.B) {
			theirs := startServer(b, exec.Command("prometheus-node-exporter",
				"--collector.disable-defaults", "--collector.infiniband", "--web.disable-exporter-metrics"))
			ours := startExporter(b, "--web.disable-exporter-metrics")
			race.Run(b,
				scraper(b, "node_exporter", theirs, encoding, "node_infiniband_state_id", devices),
				scraper(b, "rdmanl", ours, encoding, "rdma_port_state", devices))
			peak := func(s *server) float64 { return float64(peakMemory(b, s.cmd.Process.Pid)) }
			b.ReportMetric(peak(ours)/1e6, "rdmanl-peak-MB")
			b.ReportMetric(peak(ours)/peak(theirs), "peak/node_exporter")
		})
	}
}

// BenchmarkScrapeAtScale compares a host of 160 devices with one of 16.
func BenchmarkScrapeAtScale(b *testing.B) {
	var usual time.Duration
	for _, devices := range []int{16, 160} {
		b.Run(fmt.Sprint(devices), func(b *testing.B) {
			rdmatest.NewDevices(b, rdmatest.RXE, devices)
			s := startExporter(b, "--web.disable-exporter-metrics")
			took := race.Run(b, scraper(b, "rdmanl", s, "gzip", "rdma_port_state", devices))[0].Time
			if usual == 0 {
				usual = took
			} else {
				b.ReportMetric(float64(took)/float64(usual), "160/16")
			}
		})
	}
}

// scraper asks as Prometheus 3 does. Its time includes unpacking the page, to count the
// series of metric. A turn has several scrapes, so that its share of garbage collections is fair.
func scraper(b *testing.B, name string, s *server, encoding, metric string, want int) race.Contestant {
	request := test.Must(http.NewRequestWithContext(b.Context(), http.MethodGet, s.url+"/metrics", nil))(b)
	request.Header = http.Header{"Accept": {prometheusAccepts}, "Accept-Encoding": {encoding}, timeoutHeader: {longTimeout}}
	var page bytes.Buffer
	var unpacker gzip.Reader
	return race.Contestant{Name: name, Want: want, Repeats: max(2, 64/want), Run: func() (int, error) {
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		var body io.Reader = response.Body
		if encoding == "gzip" {
			if err := unpacker.Reset(body); err != nil {
				return 0, err
			}
			body = &unpacker
		}
		page.Reset()
		_, err = page.ReadFrom(body)
		return bytes.Count(page.Bytes(), []byte("\n"+metric+"{")), err
	}}
}
