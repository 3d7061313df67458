package rdmatest_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

const childVariable = "RDMATEST_TEST_CHILD"

const idlerVariable = "RDMATEST_TEST_IDLER"

// idler returns a command that runs idle, on dev's host unless dev is nil.
func idler(tb testing.TB, dev *rdmatest.Device, args ...string) *exec.Cmd {
	command := exec.Command
	if dev != nil {
		command = dev.Command
	}
	cmd := command(test.Must(os.Executable())(tb), args...)
	cmd.Env = []string{idlerVariable + "=1"}
	return cmd
}

// idle prints its namespace, arguments and directory, and returns when its standard
// input is closed.
func idle() {
	ns, _ := threadNamespace()
	dir, _ := os.Getwd()
	fmt.Printf("%s %q %s\n", ns, os.Args[1:], dir)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// TestMain acts as a second process if childVariable names a device. It opens that
// device, makes one of its own, prints the new one's address, and exits when its
// standard input is closed.
func TestMain(m *testing.M) {
	if os.Getenv(idlerVariable) != "" {
		idle()
		return
	}
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		roles[os.Args[1]](os.Args[2:])
		return
	}
	name := os.Getenv(childVariable)
	if name == "" {
		m.Run()
		return
	}
	r := record(func(tb testing.TB) {
		c := test.Must(verbs.Open(name))(tb)
		defer c.Close()
		fmt.Println(rdmatest.New(tb).Addr)
		_, _ = io.Copy(io.Discard, os.Stdin)
	})
	if r.fatal+r.skipped != "" {
		fmt.Fprintln(os.Stderr, r.fatal, r.skipped)
		os.Exit(1)
	}
}

func TestCleanUpDoesNotWaitForAnotherProcess(t *testing.T) {
	self := test.Must(os.Executable())(t)
	child := exec.Command(self)
	child.Stderr = os.Stderr
	stdin := test.Must(child.StdinPipe())(t)
	defer stdin.Close()
	stdout := test.Must(child.StdoutPipe())(t)

	var dev *rdmatest.Device
	r := runAndCleanUp(t, func(tb testing.TB) {
		dev = rdmatest.New(tb)
		child.Env = append(os.Environ(), childVariable+"="+dev.Name)
		test.Check(tb, child.Start())
		addr := test.Must(bufio.NewReader(stdout).ReadString('\n'))(tb)
		if strings.TrimSpace(addr) == dev.Addr.String() {
			tb.Errorf("both processes got %v", dev.Addr)
		}
	})

	devices := test.Must(guest.OpenConn(t).Devices())(t)
	if slices.ContainsFunc(devices, func(d rdmanl.Device) bool { return d.Index == dev.Index }) {
		t.Errorf("%s is still listed", dev.Name)
	}
	if _, err := net.InterfaceByName(dev.Netdev); err == nil {
		t.Errorf("%s is still there", dev.Netdev)
	}
	if len(r.logs) != 1 || !strings.Contains(r.logs[0], "open elsewhere") {
		t.Errorf("logged %q, want a word about the other process", r.logs)
	}
	stdin.Close()
	test.Check(t, child.Wait())
}

func TestSkipsWithoutPrivilege(t *testing.T) {
	want := "needs privilege"
	if conn, err := rdmanl.Open(nil); err == nil {
		conn.Close()
	} else {
		want = "has no RDMA"
	}
	unprivileged := func(tb testing.TB) {
		runtime.LockOSThread() // and never unlocked, so no other goroutine gets it
		var none [2]unix.CapUserData
		test.Check(tb, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
		rdmatest.New(tb)
	}
	t.Setenv("RDMAVM", "")
	wantSkip(t, unprivileged, want, "go test -exec rdmavm")
}

func TestHoldStaysOnTheCallersThread(t *testing.T) {
	dev := rdmatest.New(t)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	dev.Hold(t, rdmatest.CQs, 20)
	cqs := test.Must(guest.OpenConn(t).CQs(rdmanl.CQReq{DevIndex: dev.Index}))(t)
	if ours := slices.DeleteFunc(cqs, func(cq rdmanl.CQ) bool { return int(cq.PID) != unix.Gettid() }); len(ours) != 20 {
		t.Errorf("this thread owns %d CQs, want 20", len(ours))
	}
}

func TestInANewNamespace(t *testing.T) {
	rdmatest.New(t) // skips if this machine cannot make a device
	inContainer := func(use func(testing.TB, *rdmatest.Device)) func(testing.TB) {
		return func(tb testing.TB) {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			home := test.Must(os.Open("/proc/thread-self/ns/net"))(tb)
			defer home.Close()
			test.Check(tb, unix.Unshare(unix.CLONE_NEWNET))
			defer func() { test.Check(tb, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET)) }()
			use(tb, rdmatest.New(tb))
		}
	}
	runAndCleanUp(t, inContainer(wantActive))
	send := inContainer(func(tb testing.TB, dev *rdmatest.Device) { dev.Send(tb, 1, 1) })
	if guest.KernelAtLeast(7, 3) {
		test.Equal(t, "the skip", runAndCleanUp(t, send).skipped, "")
	} else {
		wantSkip(t, send, "only in the initial network namespace")
	}
}

// wantSkip checks that body is skipped for a reason, and fails when that is forbidden.
func wantSkip(t *testing.T, body func(testing.TB), phrases ...string) {
	t.Helper()
	t.Setenv("RDMATEST_REQUIRE", "")
	skipped := record(body)
	t.Setenv("RDMATEST_REQUIRE", "1")
	failed := record(body)
	if skipped.fatal != "" || failed.skipped != "" {
		t.Errorf("failed with %q by default, and skipped with %q when required", skipped.fatal, failed.skipped)
	}
	test.Contains(t, skipped.skipped, phrases...)
	test.Contains(t, failed.fatal, phrases...)
}

// wantFlag checks that body fails and names the flags of rdmavm, and is skipped on request.
func wantFlag(t *testing.T, body func(testing.TB), flags string) {
	t.Helper()
	t.Setenv("RDMATEST_REQUIRE", "")
	test.Contains(t, record(body).fatal, "started without "+flags)
	t.Setenv("RDMATEST_REQUIRE", "0")
	test.Contains(t, record(body).skipped, "started without "+flags)
}

// Debian's kernels have no siw, so most guests show a real missing module.
func TestSIWWorksOrNamesItsModule(t *testing.T) {
	rdmatest.New(t) // skips if more than siw is missing
	newSIW := func(tb testing.TB) { wantActive(tb, rdmatest.NewSIW(tb)) }
	r := record(newSIW) // loads the module, if there is one
	if _, err := os.Stat("/sys/module/siw"); err != nil {
		t.Setenv("RDMAVM", "1")
		wantFlag(t, newSIW, "-siw")
		t.Setenv("RDMAVM", "")
		wantSkip(t, newSIW, "no siw driver (module siw)", "rdmavm -kernel latest -siw")
	} else if r.fatal+r.skipped != "" {
		t.Error(r.fatal, r.skipped)
	}
}
