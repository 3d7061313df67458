//go:build linux && integration

package inventory

// These tests alter the whole of a real kernel.

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestWatchSeesAMove(t *testing.T) {
	guest.Require(t)
	dev, conn := rdmatest.New(t), guest.OpenConn(t)
	setShared := func(shared bool) {
		test.Eventually(t, "other namespaces have died", func() bool {
			err := conn.SetNetNSMode(rdmanl.SetNetNSModeReq{NetNSShared: shared})
			if !errors.Is(err, syscall.EBUSY) {
				test.Check(t, err)
			}
			return err == nil
		})
	}
	setShared(false)
	t.Cleanup(func() { setShared(true) })
	var pod *os.File
	onThread(t, true, func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			pod, err = os.Open("/proc/thread-self/ns/net")
		}
		return err
	})
	defer pod.Close()

	config := Config{PollInterval: 20 * time.Millisecond, Filter: only(dev.Name)}
	outside := follow(t, openHost(t, config))
	config.NetNS = int(pod.Fd())
	podHost := openHost(t, config)
	inside := follow(t, podHost)
	outside.expect("added "+dev.Name, "synced")
	inside.expect("synced")

	err := conn.SetNetNS(rdmanl.SetNetNSReq{DevIndex: dev.Index, NetNSFD: config.NetNS})
	if err != nil && !guest.KernelAtLeast(7, 3) {
		fails(t, err, errors.ErrUnsupported) // rxe cannot move yet
		return
	}
	test.Check(t, err)
	outside.expect("removed " + dev.Name)
	test.Equal(t, "index after the move", inside.until("added "+dev.Name).Device.Index, dev.Index)
	// This process's /sys is still the host's, which no longer shows the device.
	if d := snapshot(t, podHost)[0]; d.Err != nil || d.Ports[0].Counters == nil || d.Ports[0].Rate != nil {
		t.Errorf("want the netlink part alone: %+v", d)
	}
}

// k8s-rdma-shared-dev-plugin 159: a device was refused for a missing node.
func TestNodesOfLoadedModulesOnly(t *testing.T) {
	guest.Require(t)
	dev, h := rdmatest.New(t), openHost(t, Config{})
	before := nodeKinds(entry(t, snapshot(t, h), dev))
	if !slices.Contains(before, NodeUMAD) || !slices.Contains(before, NodeRDMACM) {
		t.Fatalf("nodes %v", before)
	}
	for _, module := range []string{"rdma_ucm", "ib_umad"} {
		unload(t, module)
	}
	d := entry(t, snapshot(t, h), dev)
	test.Check(t, d.Err)
	test.Equal(t, "nodes", nodeKinds(d), []NodeKind{NodeUverbs})
}

// unload removes a module until the test ends, and then takes it from where
// rdmavm keeps it.
func unload(t *testing.T, module string) {
	image, err := os.ReadFile("/.rdmavm/modules/" + module + ".ko")
	test.Check(t, err)
	test.Check(t, unix.DeleteModule(module, 0))
	t.Cleanup(func() { test.Check(t, unix.InitModule(image, "")) })
}

// rdma_exporter 13: a stuck call hung the scrape and leaked goroutines. A FIFO
// mounted over a device's attribute stands for a driver that does not answer.
func TestStuckDevice(t *testing.T) {
	guest.Require(t)
	devs := rdmatest.NewDevices(t, rdmatest.RXE, 2)
	fifo, rate := filepath.Join(t.TempDir(), "fifo"), "/sys/class/infiniband/"+devs[0].Name+"/ports/1/rate"
	test.Check(t, unix.Mkfifo(fifo, 0o600))
	test.Check(t, unix.Mount(fifo, rate, "", unix.MS_BIND, ""))
	h := openHost(t, Config{Timeout: 2 * time.Second})
	goroutines := runtime.NumGoroutine()
	for range 20 {
		devices := snapshot(t, h)
		fails(t, entry(t, devices, devs[0]).Err, os.ErrDeadlineExceeded)
		test.Check(t, entry(t, devices, devs[1]).Err)
	}
	settlesAtGoroutines(t, goroutines+1)

	test.Check(t, unix.Unmount(rate, unix.MNT_DETACH))
	test.Check(t, os.WriteFile(fifo, nil, 0))
	settlesAtGoroutines(t, goroutines)
	test.Check(t, entry(t, snapshot(t, h), devs[0]).Err)
}
