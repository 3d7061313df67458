//go:build linux && integration

package inventory_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// k8s-rdma-shared-dev-plugin 159: a device was refused for a missing node.
func TestNodesOfLoadedModulesOnly(t *testing.T) {
	guest.Require(t)
	dev, h := rdmatest.New(t), openHost(t, inventory.Config{})
	before := nodeKinds(entry(t, snapshot(t, h), dev))
	if !slices.Contains(before, inventory.NodeUMAD) || !slices.Contains(before, inventory.NodeRDMACM) {
		t.Fatalf("nodes %v", before)
	}
	for _, module := range []string{"rdma_ucm", "ib_umad"} {
		unload(t, module)
	}
	d := entry(t, snapshot(t, h), dev)
	test.Check(t, d.Err)
	test.Equal(t, "nodes", nodeKinds(d), []inventory.NodeKind{inventory.NodeUverbs})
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
	h := openHost(t, inventory.Config{Timeout: 2 * time.Second})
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

// The kernel takes these names, but no path leads to their directories.
func TestNameWithoutAPath(t *testing.T) {
	guest.Require(t)
	dev, conn, h := rdmatest.New(t), guest.OpenConn(t), openHost(t, inventory.Config{})
	for _, name := range []string{"a/b", ".."} {
		test.Check(t, exec.Command("rdma", "dev", "set", dev.Name, "name", name).Run()) // Conn.Rename refuses them.
		d := entry(t, snapshot(t, h), dev)
		test.Check(t, d.Err, conn.Rename(rdmanl.RenameReq{DevIndex: dev.Index, DevName: dev.Name}))
		test.Equal(t, name+" has netlink's counters", d.Ports[0].Counters != nil, true)
		for _, part := range []inventory.Part{inventory.PartRate, inventory.PartPCI, inventory.PartNodes} {
			if u := d.UnreadOf(part, 1); u == nil || u.Kind != inventory.UnreadHidden {
				t.Errorf("%s: want %v hidden, got %+v", name, part, u)
			}
		}
	}
}
