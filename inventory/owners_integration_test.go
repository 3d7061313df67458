//go:build linux && integration

package inventory_test

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// connectNVMe makes the kernel serve an empty NVMe subsystem at addr and connect to it, with
// an admin queue and one for I/O, until the test ends. The guest needs nvme_rdma and nvmet_rdma.
func connectNVMe(t *testing.T, addr netip.AddrPort) {
	write := func(path string, value any) { test.Check(t, os.WriteFile(path, fmt.Append(nil, value), 0)) }
	made := func(path string, err error) {
		test.Check(t, err)
		t.Cleanup(func() { test.Check(t, os.Remove(path)) })
	}
	root := t.TempDir()
	test.Check(t, unix.Mount("configfs", root, "configfs", 0, ""))
	t.Cleanup(func() { test.Check(t, unix.Unmount(root, 0)) })
	subsystem, port := root+"/nvmet/subsystems/test", root+"/nvmet/ports/1"
	made(subsystem, os.Mkdir(subsystem, 0o755))
	write(subsystem+"/attr_allow_any_host", 1)
	made(port, os.Mkdir(port, 0o755))
	write(port+"/addr_trtype", "rdma")
	write(port+"/addr_adrfam", "ipv4")
	write(port+"/addr_traddr", addr.Addr())
	write(port+"/addr_trsvcid", addr.Port())
	made(port+"/subsystems/test", os.Symlink(subsystem, port+"/subsystems/test"))

	write("/dev/nvme-fabrics", fmt.Sprintf("transport=rdma,traddr=%v,trsvcid=%d,nqn=test,nr_io_queues=1,queue_size=16,keep_alive_tmo=600", addr.Addr(), addr.Port()))
	t.Cleanup(func() {
		for _, path := range test.Must(filepath.Glob("/sys/class/nvme/*/delete_controller"))(t) {
			write(path, 1)
		}
	})
}

func TestQPsOfNVMe(t *testing.T) {
	guest.Require(t)
	dev := rdmatest.New(t)
	target := netip.AddrPortFrom(dev.Addr, 4420)
	connectNVMe(t, target)
	h := openHost(t, inventory.Config{Filter: only(dev.Name)})
	qps := make(map[string]int)
	for _, qp := range qpsOf(t, h) {
		qps[qp.Owner.Module]++
		switch qp.Owner.Module {
		case "nvme_rdma":
			test.Equal(t, "the host's peer", qp.PeerAddr, target)
		case "nvmet_rdma":
			test.Equal(t, "the target's address", qp.LocalAddr, target)
		}
	}
	test.Equal(t, "QPs by module", qps, map[string]int{"ib_core": 1, "nvme_rdma": 2, "nvmet_rdma": 2})
	agreesWithOwners(t, h)
}
