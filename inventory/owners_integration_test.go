//go:build linux && integration

package inventory_test

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// serveNVMe makes the kernel serve an empty NVMe subsystem at addr until the test ends.
// The guest needs nvmet_rdma.
func serveNVMe(t *testing.T, addr netip.AddrPort) {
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
}

// connectNVMe makes the kernel also connect to that subsystem, with an admin queue and one
// for I/O. The guest needs nvme_rdma.
func connectNVMe(t *testing.T, addr netip.AddrPort) {
	serveNVMe(t, addr)
	write := func(path string, value any) { test.Check(t, os.WriteFile(path, fmt.Append(nil, value), 0)) }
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
	addsUp(t, h, ownersOf(t, h))
}

// rowOf returns the row of a process or module on the Host's first device, or the zero Owner.
func rowOf(t *testing.T, h *inventory.Host, pid int, module string) inventory.Owner {
	for _, o := range ownersOf(t, h) {
		if o.PID == pid && o.Module == module {
			return o
		}
	}
	return inventory.Owner{}
}

func TestListeners(t *testing.T) {
	guest.Require(t)
	dev, other := rdmatest.New(t), rdmatest.New(t)
	h, hOther := openHost(t, inventory.Config{Filter: only(dev.Name)}), openHost(t, inventory.Config{Filter: only(other.Name)})
	listens := func(pid int, module string, addr netip.AddrPort) {
		t.Helper()
		test.Eventually(t, fmt.Sprint("a listener on ", addr), func() bool { return rowOf(t, h, pid, module).Listening != nil })
		o := rowOf(t, h, pid, module)
		test.Equal(t, "QPs, CM IDs and addresses", fmt.Sprint(o.QPs, o.CMIDs, o.Listening), fmt.Sprintf("0 1 [%v]", addr))
	}
	rping := func(addr netip.AddrPort, cloneFlags uintptr) *os.Process {
		cmd := exec.CommandContext(t.Context(), "rping", "-s", "-a", addr.Addr().String(), "-p", fmt.Sprint(addr.Port()))
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: cloneFlags}
		test.Check(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() }) // It only says that the process was killed.
		listens(cmd.Process.Pid, "", addr)
		return cmd.Process
	}
	any4, any6 := netip.IPv4Unspecified(), netip.IPv6Unspecified()
	bound := rping(netip.AddrPortFrom(dev.Addr, 7001), 0)
	wildcard := rping(netip.AddrPortFrom(any6, 7002), 0)
	rping(netip.AddrPortFrom(any4, 7003), syscall.CLONE_NEWNET)
	serveNVMe(t, netip.AddrPortFrom(any4, 4420))
	listens(0, "nvmet_rdma", netip.AddrPortFrom(any4, 4420))
	addsUp(t, h, ownersOf(t, h))

	test.Equal(t, "the bound listener's CM IDs on another device", rowOf(t, hOther, bound.Pid, "").CMIDs, 0)
	test.Equal(t, "the wildcard listener's", rowOf(t, hOther, wildcard.Pid, "").CMIDs, 1)
	addsUp(t, hOther, ownersOf(t, hOther))

	test.Check(t, bound.Signal(syscall.SIGSTOP), test.ErrOf(syscall.Wait4(bound.Pid, nil, syscall.WUNTRACED, nil)),
		unix.Prlimit(bound.Pid, unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 65536, Max: unix.RLIM_INFINITY}, nil),
		unix.Prlimit(wildcard.Pid, unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}, nil))
	low, free := rowOf(t, h, bound.Pid, ""), rowOf(t, h, wildcard.Pid, "")
	test.Equal(t, "state", low.State, inventory.ProcessStopped)
	test.Equal(t, "limits", []*uint64{low.LockedMemoryLimit, free.LockedMemoryLimit}, []*uint64{test.Ptr[uint64](65536), nil})
	test.Equal(t, "unlimited", []bool{low.LockedMemoryUnlimited, free.LockedMemoryUnlimited}, []bool{false, true})
}
