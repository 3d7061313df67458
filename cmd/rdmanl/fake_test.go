//go:build unix

package main

import (
	"context"
	"net/netip"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// A fakeHost runs command lines on rdmafake.
type fakeHost struct {
	*rdmafake.Kernel
	t *testing.T
}

// onFake runs f on synctest's clock, so that intervals and timeouts are exact and take no time.
func onFake(t *testing.T, snapshot *inventory.Snapshot, f func(*testing.T, fakeHost)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { f(t, fakeHost{rdmafake.New(t, snapshot), t}) })
}

func withDevices(devices ...inventory.Device) *inventory.Snapshot {
	return &inventory.Snapshot{Devices: devices}
}

// A result is what a command line gave.
type result struct {
	t              *testing.T
	line           string
	status         int
	stdout, stderr string
}

func (h fakeHost) run(line string) result {
	h.t.Helper()
	return h.runUntil(h.t.Context(), line)
}

func (h fakeHost) runUntil(ctx context.Context, line string) result {
	h.t.Helper()
	config := h.Config()
	config.AllNamespaces, config.NetdevCounters = false, false // These are for the flags to set.
	r := result{t: h.t, line: line}
	r.status, r.stdout, r.stderr = invokeOn(ctx, h.t, *config, strings.Fields(line)...)
	return r
}

// follow runs an endless command with intervals of two seconds. It makes one change in
// the middle of each interval, and interrupts the command after the last.
func (h fakeHost) follow(line string, changes ...func()) (r result) {
	h.t.Helper()
	ctx, interrupt := context.WithCancel(h.t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { r = h.runUntil(ctx, line+" -interval 2s -timeout 100ms") })
	time.Sleep(time.Second)
	for _, change := range changes {
		change()
		time.Sleep(2 * time.Second)
	}
	interrupt()
	wg.Wait()
	return r
}

// failDeviceList makes the list of devices fail with err, or work again if that is nil.
// ErrIncomplete stands for devices that come and go too fast to be listed.
func (h fakeHost) failDeviceList(err error) {
	hook.Intercept(h.Kernel, func(r hook.Request) error {
		if r.Command == nldev.CmdGet && r.Dump {
			return err
		}
		return nil
	})
}

// exits checks the status, and that standard error has each of messages or else is empty.
func (r result) exits(status int, messages ...string) result {
	r.t.Helper()
	test.Equal(r.t, r.line+": status", r.status, status)
	test.Contains(r.t, r.stderr, messages...)
	if len(messages) == 0 {
		test.Equal(r.t, r.line+": standard error", r.stderr, "")
	}
	return r
}

// prints checks all of standard output.
func (r result) prints(lines ...string) {
	r.t.Helper()
	test.Equal(r.t, r.line, strings.Split(r.stdout, "\n"), append(lines, ""))
}

// oneShots has a command line for each command that can end by itself.
var oneShots = []string{"show", "owners", "qps", "gids", "rates -count 1", "top -count 1"}

func TestAHostWithoutDevices(t *testing.T) {
	onFake(t, nil, func(_ *testing.T, h fakeHost) {
		for _, line := range []string{"show", "owners", "qps", "gids"} {
			h.run(line).exits(exitOK, "no RDMA devices", "rdma link add").prints()
		}
		h.run("rates -count 1").exits(exitOK).prints("no RDMA devices", "")
		h.run("qps -json").exits(exitOK).prints()
	})
}

func TestDevicesThatCannotBeListed(t *testing.T) {
	onFake(t, rdmafake.EFA(1), func(_ *testing.T, h fakeHost) {
		h.failDeviceList(syscall.EIO)
		for _, cmd := range showingCommands {
			h.run(cmd.name).exits(exitFailure, syscall.EIO.Error()).prints()
		}
	})
}

func TestArgumentsChooseDevices(t *testing.T) {
	onFake(t, rdmafake.GPUNode(2), func(t *testing.T, h fakeHost) {
		for _, name := range []string{"mlx5_0", "mlx5_1"} {
			h.Device(name).AddOwner(inventory.Owner{PID: 42, QPs: 1})
			h.Device(name).SetGIDs(1, inventory.GID{Addr: netip.MustParseAddr("fe80::1")})
		}
		for _, line := range oneShots {
			for _, query := range []string{"mlx5_1", "20:00.0", "ib1"} {
				r := h.run(line + " " + query).exits(exitOK)
				test.Equal(t, r.line, regexp.MustCompile(`mlx5_\d`).FindAllString(r.stdout, -1), []string{"mlx5_1"})
			}
			h.run(line+" mlx5_0 absent").exits(exitFailure, `"absent"`, "mlx5_1").prints()
		}
	})
}
