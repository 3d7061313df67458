package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

// SetNetNSMode waits out the namespaces of earlier tests, which the kernel frees in
// the background.
func SetNetNSMode(tb testing.TB, c *rdmanl.Conn, shared bool) {
	tb.Helper()
	test.Eventually(tb, "the other namespaces to go", func() bool {
		err := c.SetNetNSMode(rdmanl.SetNetNSModeReq{NetNSShared: shared})
		if !errors.Is(err, syscall.EBUSY) {
			test.Check(tb, err)
		}
		return err == nil
	})
}

// JoinCgroup moves a process into a cgroup v2, which it makes if need be and leaves behind.
func JoinCgroup(tb testing.TB, pid int, path string) {
	tb.Helper()
	dir := "/sys/fs/cgroup" + path
	test.Check(tb, os.MkdirAll(dir, 0o755), os.WriteFile(dir+"/cgroup.procs", []byte(strconv.Itoa(pid)), 0))
}

// PodCgroup returns the cgroup that the kubelet and containerd would give a container.
func PodCgroup(podUID, containerID string) string {
	return "/kubepods/pod" + podUID + "/" + containerID
}

// A Pod is an idle process that alone keeps a network namespace of its own alive.
type Pod struct {
	PID int
	// NetNS is the namespace's file in /proc, and Inode its number.
	NetNS string
	Inode uint64
	// Stop ends the process. The test's clean-up calls it too.
	Stop func()
}

// NewPod starts a Pod. The guest needs the ip program.
func NewPod(tb testing.TB) *Pod {
	tb.Helper()
	Require(tb)
	return StartIdle(tb, syscall.CLONE_NEWNET)
}

// StartIdle is NewPod with other flags for clone. Without any, the process is in the
// calling thread's namespace.
func StartIdle(tb testing.TB, cloneFlags uintptr) *Pod {
	tb.Helper()
	cmd := exec.Command("ip", "-batch", "-") // It waits for its input.
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: cloneFlags}
	var input io.Closer = test.Must(cmd.StdinPipe())(tb)
	test.Check(tb, cmd.Start())
	p := &Pod{PID: cmd.Process.Pid, NetNS: fmt.Sprintf("/proc/%d/ns/net", cmd.Process.Pid)}
	p.Stop = sync.OnceFunc(func() { test.Check(tb, input.Close(), cmd.Wait()) })
	tb.Cleanup(p.Stop)
	p.Inode = test.Must(os.Stat(p.NetNS))(tb).Sys().(*syscall.Stat_t).Ino
	return p
}

// Move moves a device from the test's namespace into the one at path. An empty name
// keeps the one that it has.
func Move(tb testing.TB, device uint32, path, name string) {
	tb.Helper()
	ns := test.Must(os.Open(path))(tb)
	defer ns.Close()
	c := test.Must(rdmanl.Open(nil))(tb)
	defer c.Close()
	test.Check(tb, c.SetNetNS(rdmanl.SetNetNSReq{DevIndex: device, NetNSFD: int(ns.Fd()), DevName: name}))
}
