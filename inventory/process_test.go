//go:build linux

package inventory

// These tests run on a real kernel, and start this binary again as the other
// processes that they need.

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

// The main thread cannot exit, so keep other goroutines off it.
func init() { runtime.LockOSThread() }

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

// onThread runs f on a thread of its own, which then exits or idles for good.
func onThread(t *testing.T, exit bool, f func() error) {
	result := make(chan error)
	var thread int
	go func() {
		runtime.LockOSThread()
		thread = unix.Gettid()
		result <- f()
		if !exit {
			select {}
		}
	}()
	test.Check(t, <-result)
	test.Eventually(t, "the thread has exited", func() bool {
		_, err := os.Stat(fmt.Sprint("/proc/self/task/", thread))
		return !exit || err != nil
	})
}

const holderMRBytes = 3 << 12

// hold plays a process whose workers make QPs. Half of them exit, as does the
// thread that opened the device.
func hold(t *testing.T) {
	var device, command string
	var workers, each int
	_, err := fmt.Sscan(role(), &device, &command, &workers, &each)
	test.Check(t, err)
	test.Check(t, os.WriteFile("/proc/self/comm", []byte(command), 0))
	var pd *verbs.PD
	var config verbs.QPConfig
	onThread(t, true, func() error {
		context, err := verbs.Open(device)
		if err != nil {
			return err
		}
		cq, err := context.CreateCQ(1)
		config = verbs.QPConfig{SendCQ: cq, RecvCQ: cq, MaxSend: 1, MaxRecv: 1}
		if err == nil {
			pd, err = context.AllocPD()
		}
		if err == nil {
			_, err = pd.RegisterMR(make([]byte, holderMRBytes), verbs.AccessLocalWrite)
		}
		return err
	})
	for worker := range workers {
		onThread(t, worker%2 == 1, func() (err error) {
			for range each {
				_, failure := pd.CreateQP(config)
				err = errors.Join(err, failure)
			}
			return err
		})
	}
	fmt.Println("ready")
	_, err = io.Copy(io.Discard, os.Stdin)
	test.Check(t, err)
	runtime.KeepAlive(pd)
}

func startHolder(t *testing.T, dev *rdmatest.Device, command string, workers, each int) (pid int) {
	cmd := again(t, fmt.Sprintln(dev.Name, command, workers, each), syscall.SysProcAttr{})
	stdin, err := cmd.StdinPipe()
	test.Check(t, err)
	stdout, err := cmd.StdoutPipe()
	test.Check(t, err)
	cmd.Stderr = os.Stderr
	test.Check(t, cmd.Start())
	t.Cleanup(func() { test.Check(t, errors.Join(stdin.Close(), cmd.Wait())) })
	if line, err := bufio.NewReader(stdout).ReadString('\n'); line != "ready\n" {
		t.Fatalf("the holder says %q, %v", line, err)
	}
	return cmd.Process.Pid
}

// makeCgroup returns the directory of a new cgroup.
func makeCgroup(t *testing.T, path string) string {
	const root = "/sys/fs/cgroup"
	t.Cleanup(func() {
		for dir := root + path; dir != root; dir = filepath.Dir(dir) {
			test.Eventually(t, dir+" is empty", func() bool { return os.Remove(dir) == nil })
		}
	})
	test.Check(t, os.MkdirAll(root+path, 0o755))
	return root + path
}

func ownersOf(t *testing.T, h *Host) []Owner {
	t.Helper()
	devices, err := h.Owners(t.Context())
	test.Check(t, err)
	test.Check(t, devices[0].Err)
	return devices[0].Owners
}

// Mooncake 1845, ceems 81: who leaks 20,000 QPs?
func TestOwners(t *testing.T) {
	if role() != "" {
		hold(t)
		return
	}
	guest.Require(t)
	dev := rdmatest.New(t)
	cgroup := "/kubepods/pod" + podUID + "/" + containerID
	dir := makeCgroup(t, cgroup)
	each := test.Scale(100, 5000)
	leaker := startHolder(t, dev, "leaker\x1b[2J", 4, each)
	test.Check(t, os.WriteFile(dir+"/cgroup.procs", fmt.Append(nil, leaker), 0))
	modest := startHolder(t, dev, "modest", 1, 10)
	startHolder(t, dev, "threadless", 0, 0)

	h := openHost(t, Config{Filter: only(dev.Name)})
	owners := ownersOf(t, h)
	if len(owners) != 4 {
		t.Fatalf("want four owners: %+v", owners)
	}
	holding := func(o Owner, qps int) Owner {
		o.Contexts, o.PDs, o.CQs, o.MRs, o.RegisteredBytes = 1, 1, 1, 1, holderMRBytes
		if qps > 0 {
			o.addQPs(rdmanl.QPStateReset, qps)
		}
		return o
	}
	test.Equal(t, "owners", owners, []Owner{
		holding(Owner{Kind: OwnerProcess, PID: leaker, Command: "leaker\x1b[2J", Cgroup: cgroup, ContainerID: containerID, PodUID: podUID}, 4*each),
		holding(Owner{Kind: OwnerProcess, PID: modest, Command: "modest", Cgroup: "/"}, 10),
		{Kind: OwnerKernel, Module: "ib_core", PDs: 1, CQs: 1, QPs: 1, QPStates: qpStates{rdmanl.QPStateRTS: 1}},
		holding(Owner{Kind: OwnerUnknown}, 0),
	})

	var total Owner
	for _, o := range owners {
		total.add(o)
	}
	resources := snapshot(t, h)[0].Resources
	for kind, n := range map[string]int{"ctx": total.Contexts, "pd": total.PDs, "cq": total.CQs, "qp": total.QPs, "mr": total.MRs} {
		test.Equal(t, kind, uint64(n), resources[kind].Used)
	}
}

// spiderpool 4265: the tool needed the rdma binary.
func TestAsNobodyWithoutSysfs(t *testing.T) {
	if role() == "" {
		dev := rdmatest.New(t)
		dev.Hold(t, rdmatest.QPs, 5)
		passes(t, again(t, dev.Netdev, syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}))
		return
	}
	const nobody = 65534
	test.Check(t, unix.Unmount("/sys", unix.MNT_DETACH))
	test.Check(t, errors.Join(syscall.Setgid(nobody), syscall.Setuid(nobody)))
	found, err := openHost(t, Config{}).Find(t.Context(), role())
	test.Check(t, err)
	h := openHost(t, Config{Filter: only(found[0].Name)})
	d := snapshot(t, h)[0]
	test.Check(t, d.Err)
	p := d.Ports[0]
	if d.Resources["qp"].Used != 6 || p.Traffic.TxPackets == nil || p.LinkLayer != LinkLayerEthernet || p.Rate != nil || d.Nodes != nil {
		t.Errorf("want all of netlink and none of sysfs: %+v", d)
	}
	owner := ownersOf(t, h)[0]
	test.Equal(t, "PID and QPs", []int{owner.PID, owner.QPs}, []int{os.Getppid(), 5})
	follow(t, h).expect("added "+d.Name, "synced")
	test.Check(t, h.WaitActive(t.Context(), d.Name, 1))
	_, err = h.GIDs(t.Context(), d.Name, 1)
	fails(t, err, errors.ErrUnsupported, "/sys")
}

// A pod has its own network, PIDs, /sys and /proc, and the host's mounted aside.
func TestInsideAPod(t *testing.T) {
	if role() == "" {
		guest.Require(t)
		dev, spare := rdmatest.New(t), rdmatest.New(t)
		dev.Hold(t, rdmatest.QPs, 5)
		passes(t, again(t, fmt.Sprintln(dev.Name, spare.Name, t.TempDir()), syscall.SysProcAttr{
			Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS,
		}))
		return
	}
	var name, spare, aside string
	_, err := fmt.Sscan(role(), &name, &spare, &aside)
	test.Check(t, err)
	for dir, kind := range map[string]string{"/sys": "sysfs", "/proc": "proc"} {
		test.Check(t, os.Mkdir(aside+dir, 0o755))
		test.Check(t, unix.Mount(dir, aside+dir, "", unix.MS_BIND, ""))
		test.Check(t, unix.Mount(kind, dir, kind, unix.MS_NODEV, ""))
	}
	own := openHost(t, Config{Filter: only(name)})
	hosts := openHost(t, Config{Filter: only(name), SysRoot: aside + "/sys", ProcRoot: aside + "/proc"})

	d := snapshot(t, own)[0]
	test.Check(t, d.Err)
	if p := d.Ports[0]; p.Counters == nil || p.Rate == nil || p.StandardCounters != nil || p.Netdev != "" {
		t.Errorf("want netlink's counters, no counter files and no netdev: %+v", p)
	}
	if guest.KernelAtLeast(7, 3) && snapshot(t, hosts)[0].Ports[0].StandardCounters == nil {
		t.Error("no standard counters through the host's sysfs")
	}

	// This process is PID 1 here. In the host's procfs that is another.
	context, err := verbs.Open(name)
	test.Check(t, err)
	comm, err := os.ReadFile("/proc/self/comm")
	test.Check(t, err)
	for _, h := range []*Host{own, hosts} {
		var got []string
		for _, o := range ownersOf(t, h) {
			got = append(got, fmt.Sprintf("%s %d %d %s", o.Kind, o.QPs, o.PID, o.Command))
		}
		test.Equal(t, "kind, QPs, PID and command", got, []string{"unknown 5 0 ", "kernel 1 0 ", "process 0 1 " + strings.TrimSpace(string(comm))})
	}
	test.Check(t, context.Close())

	// No event reaches this namespace.
	f := follow(t, openHost(t, Config{Filter: only(spare), PollInterval: 20 * time.Millisecond}))
	added := f.event()
	f.expect("synced")
	test.Check(t, guest.OpenConn(t).DelLink(rdmanl.DelLinkReq{DevIndex: added.Device.Index}))
	f.expect("removed " + spare)
}
