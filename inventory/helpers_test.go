//go:build linux

package inventory_test

import (
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/internal/rtnl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// openHost allows for a guest that is starved of CPU.
func openHost(t testing.TB, config inventory.Config) *inventory.Host {
	t.Helper()
	if config.Timeout == 0 {
		config.Timeout = test.WaitLimit
	}
	h, err := inventory.Open(&config)
	test.Check(t, err)
	t.Cleanup(func() { test.Check(t, h.Close()) })
	return h
}

func openRoute(t testing.TB) *rtnl.Conn {
	t.Helper()
	route, err := rtnl.Open(0)
	test.Check(t, err)
	t.Cleanup(func() { test.Check(t, route.Close()) })
	return route
}

func only(names ...string) func(string) bool {
	return func(name string) bool { return slices.Contains(names, name) }
}

func entry(t testing.TB, devices []inventory.Device, d *rdmatest.Device) inventory.Device {
	t.Helper()
	i := slices.IndexFunc(devices, func(e inventory.Device) bool { return e.Index == d.Index })
	if i < 0 {
		t.Fatalf("%s is not among %v", d.Name, names(devices))
	}
	return devices[i]
}

func nodeKinds(d inventory.Device) []inventory.NodeKind {
	var kinds []inventory.NodeKind
	for _, n := range d.Nodes {
		kinds = append(kinds, n.Kind)
	}
	return kinds
}

// A spy passes requests on to the real kernel, after showing them to a test.
type spy struct {
	platform.Conn
	see func(op string, device uint32)
}

func spyOn(h *inventory.Host, see func(op string, device uint32)) {
	h.WrapConn(func(k platform.Conn, _ func() error) platform.Conn { return spy{k, see} })
}

func (s spy) Device(r rdmanl.DeviceReq) (rdmanl.Device, error) {
	s.see("Device", r.DevIndex)
	return s.Conn.Device(r)
}

func (s spy) Port(r rdmanl.PortReq) (rdmanl.Port, error) {
	s.see("Port", r.DevIndex)
	return s.Conn.Port(r)
}

func (s spy) Counters(r rdmanl.CountersReq) ([]rdmanl.Counter, error) {
	s.see("Counters", r.DevIndex)
	return s.Conn.Counters(r)
}

func (s spy) Resources(r rdmanl.ResourcesReq) ([]rdmanl.ResourceCount, error) {
	s.see("Resources", r.DevIndex)
	return s.Conn.Resources(r)
}

func (s spy) QPCounters(r rdmanl.QPCounterReq) ([]rdmanl.QPCounter, error) {
	defer s.see("after QPCounters", r.DevIndex)
	return s.Conn.QPCounters(r)
}

func (s spy) QPsSeq(r rdmanl.QPReq) iter.Seq2[rdmanl.QP, error] {
	return func(yield func(rdmanl.QP, error) bool) {
		for qp, err := range s.Conn.QPsSeq(r) {
			if err == nil {
				s.see("QP", r.DevIndex)
			}
			if !yield(qp, err) {
				return
			}
		}
	}
}

func openFiles(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	test.Check(t, err)
	return len(entries)
}

// fails insists that err matches kind and mentions each of the words.
func fails(t testing.TB, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want one that matches %q", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error %q does not mention %q", err, word)
		}
	}
}

func snapshot(t testing.TB, h *inventory.Host) []inventory.Device {
	t.Helper()
	s, err := h.Snapshot(t.Context())
	test.Check(t, err)
	return s.Devices
}

func names(devices []inventory.Device) []string {
	var list []string
	for _, d := range devices {
		list = append(list, d.Name)
	}
	return list
}

func settlesAtGoroutines(t testing.TB, most int) {
	t.Helper()
	test.Eventually(t, fmt.Sprintf("at most %d goroutines are left", most), func() bool { return runtime.NumGoroutine() <= most })
}

func ownersOf(t *testing.T, h *inventory.Host) []inventory.Owner {
	t.Helper()
	devices, err := h.Owners(t.Context())
	test.Check(t, err)
	test.Check(t, devices[0].Err)
	return devices[0].Owners
}

var address = netip.MustParseAddr

const nobody = 65534

// role returns what a parent test has passed to this process, or "".
func role() string { return os.Getenv("INVENTORY_TEST_ROLE") }

// again returns a command that runs the calling test in a new process, with
// an empty PATH.
func again(t *testing.T, role string, attr syscall.SysProcAttr) *exec.Cmd {
	self, err := os.Executable()
	test.Check(t, err)
	cmd := exec.Command(self, "-test.run=^"+t.Name()+"$", "-test.timeout=10m")
	cmd.Env, cmd.SysProcAttr = []string{"PATH=", "INVENTORY_TEST_ROLE=" + role}, &attr
	return cmd
}

func passes(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("the other process: %v\n%s", err, output)
	}
}
