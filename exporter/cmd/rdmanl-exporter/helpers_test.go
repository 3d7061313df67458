//go:build linux

package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/rdmanl/rdmanl/internal/test"
)

// beExporter, when set in the environment, makes the test binary run as the exporter.
const beExporter = "RDMANL_TEST_EXPORTER"

func TestMain(m *testing.M) {
	if os.Getenv(beExporter) != "" {
		main()
		return
	}
	m.Run()
}

// exporterCommand is replaced in integration tests, which run the real binary.
var exporterCommand = func(tb testing.TB, args ...string) *exec.Cmd {
	cmd := exec.Command(test.Must(os.Executable())(tb), args...)
	cmd.Env = append(os.Environ(), beExporter+"=1")
	return cmd
}

// A server is a child process that listens on a port of its own choice.
type server struct {
	cmd    *exec.Cmd
	exited chan struct{}
	url    string

	mu     sync.Mutex
	output bytes.Buffer
}

func (s *server) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.output.Write(p)
}

func (s *server) log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.output.String()
}

var listening = regexp.MustCompile(`msg="Listening on" address=(\S+)\s`)

// startServer starts any program that is built on exporter-toolkit.
func startServer(tb testing.TB, cmd *exec.Cmd) *server {
	tb.Helper()
	s := &server{cmd: cmd, exited: make(chan struct{})}
	cmd.Args = append(cmd.Args, "--web.listen-address=127.0.0.1:0")
	cmd.Stderr = s
	test.Check(tb, cmd.Start())
	go func() {
		_ = cmd.Wait() // the status stays in ProcessState
		close(s.exited)
	}()
	tb.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have exited
		<-s.exited
		if tb.Failed() {
			tb.Logf("%s said:\n%s", cmd.Path, s.log())
		}
	})
	test.Eventually(tb, cmd.Path+" to listen", func() bool {
		select {
		case <-s.exited:
			tb.Fatalf("%s ended: %v", cmd.Path, cmd.ProcessState)
		default:
		}
		return listening.MatchString(s.log())
	})
	s.url = "http://" + listening.FindStringSubmatch(s.log())[1]
	return s
}

func startExporter(tb testing.TB, args ...string) *server {
	tb.Helper()
	return startServer(tb, exporterCommand(tb, args...))
}

// stop asks the server to end, as systemd does.
func (s *server) stop(tb testing.TB) {
	tb.Helper()
	test.Check(tb, s.cmd.Process.Signal(syscall.SIGTERM))
	if <-s.exited; !s.cmd.ProcessState.Success() {
		tb.Errorf("after SIGTERM: %v", s.cmd.ProcessState)
	}
}

// get returns a status and a body. An empty timeout sends no header.
func get(tb testing.TB, client *http.Client, url, timeout string) (int, string) {
	tb.Helper()
	request, err := http.NewRequestWithContext(tb.Context(), http.MethodGet, url, nil)
	test.Check(tb, err)
	if timeout != "" {
		request.Header.Set(timeoutHeader, timeout)
	}
	response, err := client.Do(request)
	test.Check(tb, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	test.Check(tb, err)
	return response.StatusCode, string(body)
}

// longTimeout is a scrape timeout that no loaded machine reaches.
const longTimeout = "120"

func (s *server) text(tb testing.TB, timeout string) string {
	tb.Helper()
	status, body := get(tb, http.DefaultClient, s.url+"/metrics", timeout)
	if status != http.StatusOK {
		tb.Fatalf("status %d: %s", status, body)
	}
	// The handler would drop a duplicate or invalid series, and carry on.
	if strings.Contains(s.log(), "level=ERROR") {
		tb.Fatal("the server logged an error")
	}
	return body
}

// A scrape is a parsed response.
type scrape map[string]*dto.MetricFamily

func parse(tb testing.TB, text string) scrape {
	tb.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	test.Check(tb, err)
	return families
}

func (s *server) scrape(tb testing.TB) scrape {
	tb.Helper()
	return parse(tb, s.text(tb, longTimeout))
}

// values returns the values of the metric's series that have all the labels.
// Each label is written "name=value".
func (s scrape) values(name string, labels ...string) []float64 {
	var values []float64
	for _, m := range s[name].GetMetric() {
		has, matches := make(map[string]bool), true
		for _, l := range m.GetLabel() {
			has[l.GetName()+"="+l.GetValue()] = true
		}
		for _, l := range labels {
			matches = matches && has[l]
		}
		if matches {
			values = append(values, valueOf(m))
		}
	}
	return values
}

func valueOf(m *dto.Metric) float64 {
	return m.GetGauge().GetValue() + m.GetCounter().GetValue() + m.GetUntyped().GetValue()
}

func (s scrape) want(tb testing.TB, value float64, name string, labels ...string) {
	tb.Helper()
	if got := s.values(name, labels...); len(got) != 1 || got[0] != value {
		tb.Errorf("%s%q = %v, want [%v]", name, labels, got, value)
	}
}

func (s scrape) wantNone(tb testing.TB, name string, labels ...string) {
	tb.Helper()
	if got := s.values(name, labels...); got != nil {
		tb.Errorf("%s%q = %v, want no series", name, labels, got)
	}
}

func label[T any](name string, value T) string { return fmt.Sprint(name, "=", value) }
