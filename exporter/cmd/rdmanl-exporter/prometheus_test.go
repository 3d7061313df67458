//go:build linux && integration

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/common/model"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/test/holder"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func startPrometheus(t *testing.T, target *server) *server {
	dir := t.TempDir()
	config := writeFile(t, dir, "prometheus.yml", fmt.Appendf(nil, `
scrape_configs:
  - job_name: rdma
    scrape_interval: 1s
    static_configs: [targets: [%q]]
`, strings.TrimPrefix(target.url, "http://")))
	return startServer(t, exec.Command("prometheus", "--config.file="+config, "--storage.tsdb.path="+filepath.Join(dir, "data"),
		"--scrape.discovery-reload-interval=100ms"))
}

// query waits until an expression has a result, and returns its only sample.
func query(t *testing.T, prometheus *server, expression string) *model.Sample {
	t.Helper()
	var answer struct{ Data struct{ Result model.Vector } }
	test.Eventually(t, expression, func() bool {
		status, body := get(t, http.DefaultClient, prometheus.url+"/api/v1/query?query="+url.QueryEscape(expression), "")
		if status == http.StatusServiceUnavailable { // still starting
			return false
		}
		if err := json.Unmarshal([]byte(body), &answer); err != nil || status != http.StatusOK {
			t.Fatalf("%s: status %d: %s", expression, status, body)
		}
		return len(answer.Data.Result) > 0
	})
	if len(answer.Data.Result) != 1 {
		t.Fatalf("%s = %v, want one sample", expression, answer.Data.Result)
	}
	return answer.Data.Result[0]
}

func TestPrometheusShowsTrafficAndTheLeak(t *testing.T) {
	const (
		messages, size = 50, 4096
		pod            = "0b9f6f6e-3c5d-4b1a-9d3e-7a1c2b3d4e5f"
	)
	container := strings.Repeat("c0", 32)
	dev := rdmatest.New(t)
	holder.Start(t, dev, "steady\xff", 40, 0) // it holds more, but does not grow
	leaker := holder.Start(t, dev, "leaker", 1, 0)
	guest.JoinCgroup(t, leaker.PID, guest.PodCgroup(pod, container))
	prometheus := startPrometheus(t, startExporter(t, "--collector.owners"))
	query(t, prometheus, `rdma_owner_queue_pairs{command="steady\\xff"} == 40 and on () rdma_owner_queue_pairs{pod_uid="`+pod+`"} == 1
		and on () rdma_port_hw_stat{counter="rdma_sends"} == 0`)

	dev.Send(t, messages, size)
	leaker.Add(t, 30, 0)
	// Once a scrape has seen this last change, the next has seen them all.
	seen := query(t, prometheus, `timestamp(rdma_owner_queue_pairs) and rdma_owner_queue_pairs == 31`)
	query(t, prometheus, fmt.Sprintf(`timestamp(rdma_port_transmit_packets_total) > %v`, seen.Value))

	growth := func(selector string) string {
		return fmt.Sprintf("(last_over_time(%[1]s[10m]) - min_over_time(%[1]s[10m]))", selector)
	}
	if got := query(t, prometheus, growth(`rdma_port_hw_stat{counter="rdma_sends"}`)); got.Value != messages {
		t.Errorf("messages sent: %v, want %d", got, messages)
	}
	if got := query(t, prometheus, growth("rdma_port_transmit_packets_total")); got.Value < messages {
		t.Errorf("packets sent: %v, want %d or more", got, messages)
	}
	if guest.KernelAtLeast(7, 3) {
		got := query(t, prometheus, growth("rdma_port_transmit_bytes_total"))
		if want := kernelCounters(t, dev.Index, 1)["sent_bytes"]; got.Value < messages*size || float64(got.Value) != want {
			t.Errorf("bytes sent: %v, want %v: a payload of %d, and headers", got, want, messages*size)
		}
	}

	got := query(t, prometheus, `topk(1, sum by (device, command, container_id, pod_uid) (delta(rdma_owner_queue_pairs[1h])))`)
	want := model.Metric{"device": model.LabelValue(dev.Name), "command": "leaker", "container_id": model.LabelValue(container), "pod_uid": pod}
	if !got.Metric.Equal(want) || got.Value < 30 {
		t.Errorf("the leak is %v, want %v with 30 or more", got, want)
	}
}
