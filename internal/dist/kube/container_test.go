//go:build linux && integration

package kube

import (
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
)

var unpacked = flag.String("unpacked", "", "the `directory` in which TestRelease left a release")

// exporterCgroup has the same parent as the workloads' pod, so the exporter sees
// that pod's path without the word kubepods.
var exporterCgroup = "/kubepods/burstable/pod00000000-0000-4000-8000-000000000000/" + strings.Repeat("e", 64)

// shipped returns a manifest from the release's archive.
func shipped(t *testing.T, name string) *manifest {
	t.Helper()
	guest.Require(t)
	if *unpacked == "" {
		t.Skip("needs a release: run make test-dist")
	}
	return load(t, filepath.Join(*unpacked, "deploy"), name)
}

// A container is the exporter's image, running under runc.
type container struct {
	runc    *exec.Cmd
	exited  chan struct{}
	logFile string
	address string
}

// start runs a manifest's container, and waits until its readiness probe
// succeeds or it has exited.
func start(t *testing.T, m *manifest) *container {
	t.Helper()
	var image v1.ConfigFile
	test.Check(t, json.Unmarshal(test.Must(os.ReadFile(filepath.Join(*unpacked, "image.json")))(t), &image))
	spec := runtimeSpec(t, m, image.Config, filepath.Join(*unpacked, "rootfs"), exporterCgroup)
	bundle := t.TempDir()
	test.Check(t, os.WriteFile(bundle+"/config.json", test.Must(json.Marshal(spec))(t), 0o600))

	c := &container{
		// Older kernels refuse pivot_root where the root is an initramfs, as in a guest.
		runc:    exec.Command("runc", "run", "--no-pivot", "--bundle", bundle, "exporter"),
		exited:  make(chan struct{}),
		logFile: bundle + "/log",
		address: net.JoinHostPort(nodeIP, fmt.Sprint(m.container().Ports[0].ContainerPort)),
	}
	log := test.Must(os.Create(c.logFile))(t)
	defer log.Close()
	c.runc.Stdout, c.runc.Stderr = log, log
	test.Check(t, c.runc.Start())
	go func() {
		defer close(c.exited)
		_ = c.runc.Wait() // The status stays in ProcessState.
	}()
	t.Cleanup(func() {
		if !c.hasExited() {
			test.ErrorIs(t, "SIGTERM", c.runc.Process.Signal(syscall.SIGTERM), nil) // runc passes it on.
			<-c.exited
			test.Equal(t, "the status after SIGTERM", c.runc.ProcessState.ExitCode(), 0)
		}
		if t.Failed() {
			t.Logf("the container said:\n%s", c.log(t))
		}
	})
	test.Eventually(t, "the container to listen or exit", func() bool {
		conn, err := net.Dial("tcp", c.address)
		return err == nil && conn.Close() == nil || c.hasExited()
	})
	return c
}

func (c *container) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

func (c *container) log(t *testing.T) string {
	t.Helper()
	return string(test.Must(os.ReadFile(c.logFile))(t))
}

// statuses returns /proc/PID/status of each of the container's processes, oldest first.
func (c *container) statuses(t *testing.T) (statuses []string) {
	t.Helper()
	var pids []int
	for _, pid := range strings.Fields(string(test.Must(os.ReadFile("/sys/fs/cgroup" + exporterCgroup + "/cgroup.procs"))(t))) {
		pids = append(pids, test.Must(strconv.Atoi(pid))(t))
	}
	slices.Sort(pids)
	for _, pid := range pids {
		statuses = append(statuses, string(test.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))(t)))
	}
	return statuses
}

// A scrape is the samples of one response.
type scrape model.Vector

func (c *container) scrape(t *testing.T) scrape {
	t.Helper()
	request := test.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+c.address+"/metrics", nil))(t)
	request.Header.Set("X-Prometheus-Scrape-Timeout-Seconds", fmt.Sprint(test.WaitLimit.Seconds()))
	request.SetBasicAuth("prometheus", "secret")
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	test.Check(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatal(response.Status)
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	var samples scrape
	for _, family := range test.Must(parser.TextToMetricFamilies(response.Body))(t) {
		samples = append(samples, test.Must(expfmt.ExtractSamples(new(expfmt.DecodeOptions), family))(t)...)
	}
	return samples
}

// scrapeUntil scrapes until so many series of a metric have the labels. Owners are read in the
// background, so a scrape can have older ones.
func (c *container) scrapeUntil(t *testing.T, metric string, labels model.LabelSet, series int) (s scrape) {
	t.Helper()
	test.Eventually(t, metric, func() bool {
		s = c.scrape(t)
		return len(s.values(metric, labels)) == series
	})
	return s
}

// values returns the values of a metric's series that have the labels. As in
// PromQL, an empty value also matches a label that is absent.
func (s scrape) values(metric string, labels model.LabelSet) (values []float64) {
	for _, sample := range s {
		matches := string(sample.Metric[model.MetricNameLabel]) == metric
		for name, value := range labels {
			matches = matches && sample.Metric[name] == value
		}
		if matches {
			values = append(values, float64(sample.Value))
		}
	}
	return values
}

// want checks that the series of a metric that have the labels have these values.
func (s scrape) want(t *testing.T, metric string, labels model.LabelSet, values ...float64) {
	t.Helper()
	test.Equal(t, metric+labels.String(), s.values(metric, labels), values)
}
