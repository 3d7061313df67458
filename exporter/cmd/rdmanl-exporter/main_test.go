//go:build linux

package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/rdmanl/rdmanl/exporter"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func TestBadOptions(t *testing.T) {
	for arg, want := range map[string]string{
		"--device.include=(":           "--device.include: error parsing regexp",
		"--device.exclude=a)|(b":       "--device.exclude: error parsing regexp",
		"--web.telemetry-path=metrics": "--web.telemetry-path must",
		"--web.user-id=0":              "--web.user-id is",
		"--web.user-id=4294967296":     "--web.user-id is",
		"--colector.owners":            "unknown long flag",
		"owners":                       "unexpected owners",
	} {
		if _, err := parseOptions([]string{arg}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", arg, err, want)
		}
	}
}

// A want of 0 means that the text is refused, with an error that names the flag.
func TestNumericFlags(t *testing.T) {
	limits := map[string]int64{
		"1": 1, "70": 70, fmt.Sprint(math.MaxInt): math.MaxInt,
		"0": 0, "-1": 0, "2.5": 0, "99999999999999999999": 0, "many": 0, "": 0,
	}
	timeouts := map[string]int64{
		"1ns": 1, "1.5s": 15e8, "2562047h": int64(2562047 * time.Hour),
		"0s": 0, "-1s": 0, "5": 0, "9999999h": 0, "1d": 0, "": 0,
	}
	for name, flag := range map[string]struct {
		cases map[string]int64
		value func(*options) int64
	}{
		"--web.max-requests":       {limits, func(o *options) int64 { return int64(o.maxRequests) }},
		"--collector.owners.limit": {limits, func(o *options) int64 { return int64(o.collector.OwnerLimit) }},
		"--collector.timeout":      {timeouts, func(o *options) int64 { return int64(o.collector.Timeout) }},
		"--device.timeout":         {timeouts, func(o *options) int64 { return int64(o.collector.Inventory.Timeout) }},
	} {
		for text, want := range flag.cases {
			o, err := parseOptions([]string{name + "=" + text})
			if want == 0 {
				test.Contains(t, fmt.Sprint(err), fmt.Sprintf("%s is %q", name, text))
				continue
			}
			test.Check(t, err)
			test.Equal(t, name+"="+text, flag.value(o), want)
		}
	}
}

func TestServesWithTheLargestNumbers(t *testing.T) {
	s := startExporter(t, fmt.Sprint("--web.max-requests=", math.MaxInt), "--collector.owners", fmt.Sprint("--collector.owners.limit=", math.MaxInt),
		"--collector.timeout=2562047h47m", "--device.timeout=2562047h47m")
	got := parse(t, s.text(t, ""))
	supported := got.values("rdma_kernel_supported")
	if len(supported) != 1 {
		t.Fatalf("rdma_kernel_supported = %v", supported)
	}
	got.want(t, supported[0], "rdma_scrape_success", "collector=devices")
	got.want(t, supported[0], "rdma_scrape_success", "collector=owners")
}

func TestDefaultsAndOmissions(t *testing.T) {
	o, err := parseOptions(nil)
	test.Check(t, err)
	if got := *o.web.WebListenAddresses; !slices.Equal(got, []string{"127.0.0.1:10879"}) || o.collector.Owners || o.collector.Inventory.Omit != 0 {
		t.Errorf("by default it listens on %v with %+v", got, o.collector)
	}
	for arg, want := range map[string]inventory.Part{
		"--no-collector.standard-counters": inventory.PartStandardCounters,
		"--no-collector.resources":         inventory.PartResources,
		"--no-collector.qp-counters":       inventory.PartQPCounters,
	} {
		o, err := parseOptions([]string{arg})
		test.Check(t, err)
		if got := o.collector.Inventory.Omit; got != want {
			t.Errorf("%s omits %b, want %b", arg, got, want)
		}
	}
}

func TestPatterns(t *testing.T) {
	names := []string{"mlx5_1", "mlx5_10", "rxe0", "a\xff", "a\nb"}
	for args, want := range map[string][]string{
		"":                                    names,
		"--device.include= --device.exclude=": names,
		"--device.include=.*":                 names,
		"--device.include=mlx5":               {},
		"--device.include=mlx5_1":             {"mlx5_1"},
		"--device.include=mlx5_1|mlx5_10":     {"mlx5_1", "mlx5_10"},
		"--device.include=mlx.*?":             {"mlx5_1", "mlx5_10"},
		`--device.include=a\\xff`:             {"a\xff"},
		"--device.exclude=mlx5_1|a.*":         {"mlx5_10", "rxe0"},
		"--device.include=mlx.* --device.include=rxe. --device.exclude=.*10": {"mlx5_1", "rxe0"},
	} {
		o, err := parseOptions(strings.Fields(args))
		test.Check(t, err)
		got := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !o.collector.Inventory.Filter(name) })
		if !slices.Equal(got, want) {
			t.Errorf("%s chooses %q, want %q", args, got, want)
		}
	}
}

func TestManualListsEveryFlag(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/exporter.md")
	test.Check(t, err)
	for _, f := range new(options).flags().Model().Flags {
		if !f.Hidden && f.Name != "help" && !strings.Contains(string(manual), "`--"+f.Name+"`") {
			t.Errorf("the manual lacks --%s", f.Name)
		}
	}
}

// slowHandler serves a host with a device that hangs, so each scrape takes as long as it
// may. It is for synctest's clock.
func slowHandler(t *testing.T, slots int) *scrapeHandler {
	k := rdmafake.New(t, &inventory.Snapshot{Devices: []inventory.Device{{Name: "fine"}, {Name: "hung"}}})
	k.Device("hung").Hang()
	config := exporter.Config{Inventory: *k.Config()}
	config.Inventory.Timeout = time.Hour
	collector := test.Must(exporter.NewCollector(&config))(t)
	t.Cleanup(func() { collector.Close() })
	return newTestHandler(readLocally(collector, slog.New(slog.DiscardHandler)), slots)
}

func newTestHandler(read readFunc, slots int) *scrapeHandler {
	return &scrapeHandler{
		read:    read,
		outbox:  outbox{limit: slots},
		timeout: 7 * time.Second,
		slots:   make(chan struct{}, slots),
		encoder: newEncoder(slog.New(slog.DiscardHandler)),
	}
}

func call(ctx context.Context, h http.Handler, timeout string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/metrics", nil)
	r.Header.Set(timeoutHeader, timeout)
	h.ServeHTTP(w, r)
	return w
}

func TestTimeoutHeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := slowHandler(t, 1)
		for header, want := range map[string]time.Duration{
			"": 7 * time.Second, "10": 9 * time.Second, "2.5": 2 * time.Second, "0.2": 100 * time.Millisecond,
			"1e300": 270 * time.Second, "Inf": 270 * time.Second, "1e-300": 0,
		} {
			partial := `rdma_port_state{device="fine"`
			if want == 0 {
				partial = `rdma_scrape_success{collector="devices"} 0`
			}
			start := time.Now()
			w := call(t.Context(), h, header)
			if took := time.Since(start); took != want || w.Code != http.StatusOK || !strings.Contains(w.Body.String(), partial) {
				t.Errorf("timeout %q: status %d after %v, want 200 after %v: %s", header, w.Code, took, want, w.Body)
			}
		}
		for _, header := range []string{"0", "-1", "NaN", "10s"} {
			if w := call(t.Context(), h, header); w.Code != http.StatusBadRequest {
				t.Errorf("timeout %q: status %d, want 400", header, w.Code)
			}
		}
	})
}

func TestConcurrentScrapesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := slowHandler(t, 2)
		ctx, hangUp := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() { call(ctx, h, "") })
		}
		synctest.Wait()
		if w := call(t.Context(), h, ""); w.Code != http.StatusServiceUnavailable {
			t.Errorf("a third scrape got status %d, want 503", w.Code)
		}
		hangUp()
		synctest.Wait()
		if w := call(t.Context(), h, ""); w.Code != http.StatusOK {
			t.Errorf("after the others hung up, a scrape got status %d", w.Code)
		}
		wg.Wait()
	})
}

// A stuckClient reads nothing until its channel is closed.
type stuckClient struct {
	http.ResponseWriter
	reads chan struct{}
}

func (c stuckClient) Write(p []byte) (int, error) {
	<-c.reads
	return len(p), nil
}

// Only one scrape is encoded at a time. That lock must not be held while devices are read or
// a response is sent.
func TestScrapesDoNotWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, stuck := slowHandler(t, 3), stuckClient{httptest.NewRecorder(), make(chan struct{})}
		var wg sync.WaitGroup
		wg.Go(func() {
			h.ServeHTTP(stuck, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
		})
		time.Sleep(h.timeout + time.Second)
		wg.Go(func() { call(t.Context(), h, "100") })
		synctest.Wait()
		start := time.Now()
		test.Contains(t, call(t.Context(), h, "2.5").Body.String(), "\nrdma_devices 2\n")
		test.Equal(t, "time", time.Since(start), 2*time.Second)
		close(stuck.reads)
		wg.Wait()
	})
}

func TestGoMemoryLimit(t *testing.T) {
	for cgroup, want := range map[uint64]int64{8 << 20: 2 << 20, 32 << 20: 19 << 20, 64 << 20: 48 << 20, math.MaxUint64: math.MaxInt64 - math.MaxInt64/4} {
		test.Equal(t, fmt.Sprint("the limit in a cgroup of ", cgroup), goMemoryLimit(cgroup), want)
	}
}

type deadlineRecorder struct {
	http.ResponseWriter
	deadline time.Time
}

func (w *deadlineRecorder) SetWriteDeadline(deadline time.Time) error {
	w.deadline = deadline
	return nil
}

// Without a write deadline, a client that stops reading would keep its response in
// memory. Setting it fails silently if promhttp's wrapper does not pass it on.
func TestSendingHasADeadline(t *testing.T) {
	o, err := parseOptions(nil)
	test.Check(t, err)
	o.collector.Inventory = *rdmafake.New(t, nil).Config()
	collector, err := exporter.NewCollector(&o.collector)
	test.Check(t, err)
	defer collector.Close()
	site, err := newSite(o, readLocally(collector, slog.New(slog.DiscardHandler)), slog.New(slog.DiscardHandler))
	test.Check(t, err)

	w, start := &deadlineRecorder{ResponseWriter: httptest.NewRecorder()}, time.Now()
	site.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	if set := w.deadline.Add(-sendTime); set.Before(start) || set.After(time.Now()) {
		t.Errorf("a scrape at %v may write until %v", start, w.deadline)
	}
}

// The Makefile runs this both in a guest with RDMA and in one without.
func TestServesOnAnyKernel(t *testing.T) {
	s := startExporter(t, "--collector.owners", "--web.telemetry-path=/{rdma")
	var got scrape
	for range 2 {
		_, body := get(t, http.DefaultClient, s.url+"/{rdma", longTimeout)
		got = parse(t, body)
	}
	supported, warnings := 1.0, 0
	if _, err := os.Stat("/sys/class/infiniband"); err != nil {
		supported, warnings = 0, 2
	}
	got.want(t, supported, "rdma_kernel_supported")
	got.want(t, supported, "rdma_scrape_success", "collector=devices")
	got.want(t, supported, "rdma_scrape_success", "collector=owners")
	got.want(t, 1, "rdma_exporter_build_info")
	got.want(t, 1, "promhttp_metric_handler_requests_total", "code=200")

	if status, body := get(t, http.DefaultClient, s.url, ""); status != http.StatusOK || !strings.Contains(body, "Metrics") {
		t.Errorf("the landing page has status %d: %s", status, body)
	}
	if status, _ := get(t, http.DefaultClient, s.url+"/debug/pprof/", ""); status != http.StatusNotFound {
		t.Errorf("another path has status %d, want 404", status)
	}
	s.stop(t)
	if n := strings.Count(s.log(), "level=WARN") - strings.Count(s.log(), "Problem found"); n != warnings {
		t.Errorf("%d warnings, want %d", n, warnings)
	}
}

// publicDir returns a directory that the exporter can read as another user.
func publicDir(tb testing.TB) string {
	dir := tb.TempDir()
	test.Check(tb, os.Chmod(dir, 0o755))
	test.Check(tb, os.Chmod(filepath.Dir(dir), 0o755))
	return dir
}

func writeFile(tb testing.TB, dir, name string, content []byte) string {
	tb.Helper()
	path := filepath.Join(dir, name)
	test.Check(tb, os.WriteFile(path, content, 0o644))
	return path
}

// writeCertificate makes cert.pem and key.pem, and a client that trusts them.
func writeCertificate(t *testing.T, dir string) *http.Client {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	test.Check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	test.Check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	test.Check(t, err)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	writeFile(t, dir, "cert.pem", certificate)
	writeFile(t, dir, "key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
}

func TestTLSAndAuthentication(t *testing.T) {
	dir := publicDir(t)
	client := writeCertificate(t, dir)
	hash, err := bcrypt.GenerateFromPassword([]byte("right"), bcrypt.MinCost)
	test.Check(t, err)
	config := writeFile(t, dir, "web.yml", fmt.Appendf(nil,
		"tls_server_config: {cert_file: cert.pem, key_file: key.pem}\nbasic_auth_users: {prometheus: %s}\n", hash))
	s := startExporter(t, "--web.config.file="+config)

	for prefix, want := range map[string]int{
		"https://prometheus:right@": http.StatusOK,
		"https://prometheus:wrong@": http.StatusUnauthorized,
		"https://":                  http.StatusUnauthorized,
	} {
		status, body := get(t, client, strings.Replace(s.url, "http://", prefix, 1)+"/metrics", longTimeout)
		if status != want || strings.Contains(body, "rdma_kernel_supported") != (want == http.StatusOK) {
			t.Errorf("%s: status %d, want %d: %.200s", prefix, status, want, body)
		}
	}
	// The server may reset the connection before its refusal is read.
	if response, err := client.Get(strings.Replace(s.url, "//", "//prometheus:right@", 1) + "/metrics"); err == nil {
		response.Body.Close()
		if response.StatusCode != http.StatusBadRequest {
			t.Errorf("without TLS: status %d, want 400", response.StatusCode)
		}
	}
}

func TestRefusesToStart(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	test.Check(t, err)
	defer taken.Close()
	typo := writeFile(t, publicDir(t), "web.yml", []byte("basic_auth_user: {prometheus: x}\n"))
	for _, c := range []struct {
		arg, says string
		status    int
	}{
		{"--web.max-requests=0", "(see --help)", 2},
		{"--web.config.file=" + typo, "basic_auth_user not found", 1},
		{"--log.format=json", "address already in use", 1},
	} {
		cmd := exporterCommand(t, c.arg, "--web.listen-address="+taken.Addr().String())
		output, err := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != c.status || !strings.Contains(string(output), c.says) {
			t.Errorf("%s: %v, want status %d and %q in:\n%s", c.arg, err, c.status, c.says, output)
		}
	}
}

func TestBrokenOutputOfHelp(t *testing.T) {
	reader, closedPipe, err := os.Pipe()
	test.Check(t, err, reader.Close())
	defer closedPipe.Close()
	fullDisk := test.Must(os.OpenFile("/dev/full", os.O_WRONLY, 0))(t)
	defer fullDisk.Close()
	for _, arg := range []string{"--help", "--version"} {
		for _, out := range []*os.File{closedPipe, fullDisk} {
			cmd := exporterCommand(t, arg)
			cmd.Stdout = out
			test.Equal(t, arg+" to "+out.Name(), fmt.Sprint(cmd.Run()), "exit status 1")
		}
	}
}

// The exporter logs "Stopping" after the pipe is closed, and must not die of it.
func TestOutlivesTheReaderOfItsLog(t *testing.T) {
	cmd := exporterCommand(t, "--web.listen-address=127.0.0.1:0")
	log := test.Must(cmd.StderrPipe())(t)
	test.Check(t, cmd.Start())
	// The first line of the log shows that the handler for SIGTERM is in place.
	_, err := log.Read(make([]byte, 1))
	test.Check(t, err, log.Close(), cmd.Process.Signal(syscall.SIGTERM), cmd.Wait())
}
