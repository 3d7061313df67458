//go:build linux && prometheus

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/model"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/exporter"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// These tests run the queries of deploy/dashboard.json on a real Prometheus, from PATH. It
// scrapes the exporter's Collector on rdmafake, so the hosts are built by hand. The tests stand
// in for Grafana, and fill in its variables.

func TestDashboardQueriesReturnData(t *testing.T) {
	t.Parallel()
	d := readDashboard(t)
	p := scrapeFleet(t, map[string]*fakeExporter{
		"plain": troubledHost(t, nil),
		// With --netns.all, two devices of one name.
		"pods":   troubledHost(t, &inventory.NetNS{Inode: 7, PodUID: "0b9f6f6e-3c5d-4b1a-9d3e-7a1c2b3d4e5f"}),
		"silent": silentHost(t),
	})
	p.await(t, `count(up == 1 and sum_over_time(up[1m]) > 2 and on (instance) rdma_owner_queue_pairs{command="train"}) == 2`)

	for host, devices := range map[string][]string{"plain": {"mlx5_0", "mlx5_1", "mlx5_2"}, "pods": {"mlx5_0", "mlx5_2"}} {
		fill := strings.NewReplacer("$host", host, "$device", ".*", "$__rate_interval", "1m", "$__range", "3h").Replace
		values := map[string][]string{}
		for _, v := range d.Templating.List {
			if v.Type == "query" {
				values[v.Name] = p.labelValues(t, fill(v.Query))
			}
		}
		test.Equal(t, host+": variables", values, map[string][]string{"host": {"plain", "pods"}, "device": devices})

		lines := map[string]int{}
		for _, panel := range d.Panels {
			for _, target := range panel.Targets {
				result := p.query(t, fill(target.Expr))
				if lines[panel.Title] = len(result); len(result) == 0 {
					t.Errorf("%s: %q has no data: %s", host, panel.Title, fill(target.Expr))
				}
				if legends := legendsOf(target.LegendFormat, result); panel.Type == "timeseries" && len(legends) != len(result) {
					t.Errorf("%s: %q has %d lines, and the legends %q", host, panel.Title, len(result), legends)
				}
				// One side of an "or" can have data while the other is misspelt.
				for _, metric := range regexp.MustCompile(`\brdma_\w+`).FindAllString(target.Expr, -1) {
					if len(p.query(t, metric)) == 0 {
						t.Errorf("%q names %s, which has no series", panel.Title, metric)
					}
				}
			}
			if panel.Type != "row" && len(panel.Targets) == 0 {
				t.Errorf("%q has no query", panel.Title)
			}
		}
		// Of the three ports, one is down and another has stopped counting its waits.
		for title, want := range map[string]int{"Sent": 3, "Share of the link": 2, "Waiting to send": 2, "Pause frames": 1} {
			test.Equal(t, host+": lines of "+title, lines[title], want)
		}
	}
}

func TestDashboardTellsHealthFromSilence(t *testing.T) {
	t.Parallel()
	d := readDashboard(t)
	hostOf := func(change func(*inventory.Device)) *fakeExporter {
		s := rdmafake.GPUNode(2)
		change(&s.Devices[0])
		return serveFake(t, rdmafake.New(t, s), func() {})
	}
	hosts := map[string]*fakeExporter{
		"fit":     hostOf(func(*inventory.Device) {}),
		"warned":  hostOf(func(d *inventory.Device) { d.Firmware = "28.36.1010" }),
		"unfit":   hostOf(func(d *inventory.Device) { d.Ports[0].State = rdmanl.PortStateInit }),
		"unknown": hostOf(hideNodes),
		"silent":  silentHost(t),
	}
	p := scrapeFleet(t, hosts)
	numbers := func() map[string]model.SampleValue {
		shown := map[string]model.SampleValue{}
		for _, panel := range d.Panels {
			if panel.Type == "stat" {
				for _, sample := range p.query(t, panel.Targets[0].Expr) {
					shown[panel.Title] = sample.Value
				}
			}
		}
		return shown
	}

	p.await(t, `sum(up) == 4`)
	test.Equal(t, "a mixed fleet", numbers(), map[string]model.SampleValue{"Fit": 2, "Unfit": 1, "Unknown": 1, "Not reporting": 1, "With warnings": 1})

	for _, name := range []string{"warned", "unfit", "unknown"} {
		hosts[name].down.Store(true)
	}
	p.await(t, `sum(up) == 1 and on () up{instance="fit"} == 1`)
	test.Equal(t, "one healthy host", numbers(), map[string]model.SampleValue{"Fit": 1, "Unfit": 0, "Unknown": 0, "Not reporting": 4, "With warnings": 0})

	hosts["fit"].down.Store(true)
	p.await(t, `sum(up) == 0`)
	test.Equal(t, "no host", numbers(), map[string]model.SampleValue{"Not reporting": 5})
}

// troubledHost has something to show in every panel. Unless pod is nil, its second device is
// in that namespace, under the name of the first.
func troubledHost(t *testing.T, pod *inventory.NetNS) *fakeExporter {
	s := rdmafake.GPUNode(3)
	s.Devices[0].Counters = map[string]uint64{"sent_cnps": 0, "total_fatal_error": 0}
	roce := &s.Devices[1]
	roce.Protocol, roce.Ports[0].LinkLayer, roce.Ports[0].Subnet = "roce", inventory.LinkLayerEthernet, nil
	roce.Ports[0].NetdevCounters = map[string]uint64{"rx_prio3_pause": 0, "rx_prio3_pause_duration": 0}
	s.Devices[0].Ports[0].StandardCounters["port_xmit_wait"] = 1<<32 - 1
	s.Devices[2].Ports[0].State = rdmanl.PortStateDown
	hideNodes(&s.Devices[0])
	if pod != nil {
		s.Exclusive, roce.Name, roce.NetNS = true, "mlx5_0", pod
	}
	k := rdmafake.New(t, s)
	first := k.Device("mlx5_0")
	first.AddOwner(inventory.Owner{PID: 42, Command: "train", JobID: "77", QPs: 4, MRs: 1, RegisteredBytes: 4096})
	return serveFake(t, k, func() { first.AdvanceCounter(1, "packet_seq_err", 1) })
}

// hideNodes leaves it unknown whether programs can open the device.
func hideNodes(d *inventory.Device) {
	d.Nodes, d.Unread = nil, []inventory.Unread{{Part: inventory.PartNodes, Kind: inventory.UnreadHidden}}
}

// A fakeExporter serves the metrics of a fake host, until down is set.
type fakeExporter struct {
	address string
	down    atomic.Bool
}

func serveFake(t *testing.T, k *rdmafake.Kernel, beforeScrape func()) *fakeExporter {
	config := exporter.Config{Owners: true, Inventory: *k.Config(), Timeout: test.WaitLimit}
	config.Inventory.Timeout = test.WaitLimit
	collector := test.Must(exporter.NewCollector(&config))(t)
	t.Cleanup(func() { collector.Close() })
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector)

	e := new(fakeExporter)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if e.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		beforeScrape()
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	e.address = server.Listener.Addr().String()
	return e
}

func silentHost(t *testing.T) *fakeExporter {
	e := serveFake(t, rdmafake.New(t, nil), func() {})
	e.down.Store(true)
	return e
}

type dashboard struct {
	Panels []struct {
		Type, Title string
		Targets     []struct{ Expr, LegendFormat string }
	}
	Templating struct {
		List []struct{ Type, Name, Query string }
	}
}

func readDashboard(t *testing.T) (d dashboard) {
	test.Check(t, json.Unmarshal(test.Must(os.ReadFile("../../deploy/dashboard.json"))(t), &d))
	return d
}

// legendsOf returns the different legends that a format gives to the samples.
func legendsOf(format string, samples model.Vector) []string {
	var legends []string
	for _, s := range samples {
		legends = append(legends, regexp.MustCompile(`{{\w+}}`).ReplaceAllStringFunc(format, func(name string) string {
			return string(s.Metric[model.LabelName(strings.Trim(name, "{}"))])
		}))
	}
	slices.Sort(legends)
	return slices.Compact(legends)
}

// A fleet is a Prometheus that scrapes several hosts. It answers as of the moment that await last found.
type fleet struct {
	url   string
	hosts int
	time  string // empty for the present
}

func scrapeFleet(t *testing.T, hosts map[string]*fakeExporter) *fleet {
	config := []byte("scrape_configs:\n- job_name: rdma\n  scrape_interval: 500ms\n  static_configs:\n")
	for name, e := range hosts {
		config = fmt.Appendf(config, "  - {targets: [%q], labels: {instance: %q}}\n", e.address, name)
	}
	dir := t.TempDir()
	s := startServer(t, exec.Command("prometheus", "--config.file="+writeFile(t, dir, "prometheus.yml", config),
		"--storage.tsdb.path="+filepath.Join(dir, "data"), "--scrape.discovery-reload-interval=100ms"))
	test.Eventually(t, "Prometheus to be ready", func() bool {
		status, _ := get(t, http.DefaultClient, s.url+"/-/ready", "")
		return status == http.StatusOK
	})
	return &fleet{url: s.url, hosts: len(hosts)}
}

func (f *fleet) ask(t *testing.T, path string, params url.Values, answer any) {
	t.Helper()
	status, body := get(t, http.DefaultClient, f.url+"/api/v1/"+path+"?"+params.Encode(), "")
	if err := json.Unmarshal([]byte(body), answer); err != nil || status != http.StatusOK {
		t.Fatalf("%s %v: status %d: %s", path, params, status, body)
	}
}

func (f *fleet) query(t *testing.T, expression string) model.Vector {
	t.Helper()
	var answer struct{ Data struct{ Result model.Vector } }
	f.ask(t, "query", url.Values{"query": {expression}, "time": {f.time}}, &answer)
	return answer.Data.Result
}

// await finds a moment at which a condition holds. Every host has been scraped since then, so
// the answers for that moment cannot change.
func (f *fleet) await(t *testing.T, condition string) {
	t.Helper()
	test.Eventually(t, condition, func() bool {
		moment := model.Now()
		f.time = ""
		test.Eventually(t, "a scrape of every host", func() bool {
			return len(f.query(t, fmt.Sprintf("count(timestamp(up) > %v) == %d", moment, f.hosts))) > 0
		})
		f.time = moment.String()
		return len(f.query(t, fmt.Sprintf("count(up) == %d and (%s)", f.hosts, condition))) > 0
	})
}

// labelValues answers a variable's query, which is Grafana's own syntax.
func (f *fleet) labelValues(t *testing.T, query string) []string {
	t.Helper()
	parts := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).FindStringSubmatch(query)
	if parts == nil {
		t.Fatalf("cannot answer the variable's query %s", query)
	}
	var answer struct{ Data []string }
	f.ask(t, "label/"+parts[2]+"/values", url.Values{"match[]": {parts[1]}}, &answer)
	return answer.Data
}
