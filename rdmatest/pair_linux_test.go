package rdmatest_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/test/holder"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

func deadline(tb testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), test.WaitLimit)
	tb.Cleanup(cancel)
	return ctx
}

// on returns the result of f on dev's host.
func on[T any](tb testing.TB, dev *rdmatest.Device, f func() (T, error)) (v T) {
	tb.Helper()
	test.Check(tb, dev.Do(func() (err error) { v, err = f(); return err }))
	return v
}

func connOn(tb testing.TB, dev *rdmatest.Device) *rdmanl.Conn {
	tb.Helper()
	return on(tb, dev, func() (*rdmanl.Conn, error) { return guest.OpenConn(tb), nil })
}

func counter(tb testing.TB, dev *rdmatest.Device, name string) uint64 {
	tb.Helper()
	counters := test.Must(connOn(tb, dev).Counters(rdmanl.CountersReq{DevIndex: dev.Index, PortIndex: 1}))(tb)
	return counters[slices.IndexFunc(counters, func(c rdmanl.Counter) bool { return c.Name == name })].Value
}

func threadNamespace() (string, error) { return os.Readlink("/proc/thread-self/ns/net") }

// A side is a QP and a region on one device.
type side struct {
	*verbs.QP
	pd *verbs.PD
	mr *verbs.MR
}

func newSide(tb testing.TB, dev *rdmatest.Device, typ rdmanl.QPType) side {
	tb.Helper()
	c := dev.Open(tb)
	tb.Cleanup(func() { test.Check(tb, c.Close()) }) // or CheckLeaks would find the objects
	pd := test.Must(c.AllocPD())(tb)
	mr := test.Must(pd.RegisterMR(make([]byte, 8192), verbs.AccessLocalWrite))(tb)
	return side{test.Must(pd.CreateQP(verbs.QPConfig{Type: typ}))(tb), pd, mr}
}

// A connection is two RC QPs on different devices.
type connection struct {
	testing.TB
	from, to side
}

func connect(tb testing.TB, a, b *rdmatest.Device) connection {
	tb.Helper()
	c := connection{tb, newSide(tb, a, rdmanl.QPTypeRC), newSide(tb, b, rdmanl.QPTypeRC)}
	from, to := test.Must(c.from.Endpoint())(tb), test.Must(c.to.Endpoint())(tb)
	test.Equal(tb, "the addresses", from.Addr.String()+" "+to.Addr.String(), a.Addr.String()+" "+b.Addr.String())
	test.Check(tb, c.from.Connect(from, to), c.to.Connect(to, from))
	return c
}

func (c connection) post(message string) {
	c.Helper()
	n := copy(c.from.mr.Bytes(), message)
	test.Check(c, c.to.PostRecv(1, c.to.mr.SGE(0, n)), c.from.PostSend(1, c.from.mr.SGE(0, n)))
}

func (c connection) await(message string) {
	c.Helper()
	test.Must(c.from.SendCQ().Wait(deadline(c), 1))(c)
	got := test.Must(c.to.RecvCQ().Wait(deadline(c), 1))(c)
	test.Equal(c, "the message", string(c.to.mr.Bytes()[:got.Length]), message)
}

func (c connection) send(message string) {
	c.Helper()
	c.post(message)
	c.await(message)
}

// exercisePair uses every field and method of a pair's devices.
func exercisePair(t *testing.T, a, b *rdmatest.Device) {
	t.Run("RC", func(t *testing.T) {
		connect(t, a, b).send(strings.Repeat("several packets", 400))
		test.Equal(t, "the sends of a and the receives of b", [2]uint64{counter(t, a, "rdma_sends"), counter(t, b, "rdma_recvs")}, [2]uint64{1, 1})
		connect(t, b, a).send("back")
	})

	t.Run("UD", func(t *testing.T) {
		const qkey = 7
		from, to, group := newSide(t, a, rdmanl.QPTypeUD), newSide(t, b, rdmanl.QPTypeUD), netip.MustParseAddr("239.1.2.3")
		test.Check(t, from.Activate(qkey), to.Activate(qkey), to.AttachMulticast(group))
		for dst, qpn := range map[netip.Addr]uint32{b.Addr: to.QPN(), group: verbs.MulticastQPN} {
			ah, err := from.pd.CreateAH(verbs.Route{Dst: dst})
			if !guest.KernelAtLeast(5, 16) {
				test.ErrorIs(t, "CreateAH", err, errors.ErrUnsupported)
				continue
			}
			test.Check(t, err, to.PostRecv(1, to.mr.SGE(0, 100)), from.Start().Send(1).Inline([]byte("hello")).To(ah, qpn, qkey).Complete())
			test.Must(to.RecvCQ().Wait(deadline(t), 1))(t)
		}
	})

	t.Run("TCP", func(t *testing.T) {
		listener := on(t, b, func() (net.Listener, error) { return net.Listen("tcp", ":5000") })
		defer listener.Close()
		b.WaitListening(t, 5000)
		client := on(t, a, func() (net.Conn, error) { return net.Dial("tcp", netip.AddrPortFrom(b.Addr, 5000).String()) })
		defer client.Close()
		server := test.Must(listener.Accept())(t)
		defer server.Close()
		test.Contains(t, server.RemoteAddr().String(), a.Addr.String()+":")
	})

	t.Run("HTTP", func(t *testing.T) {
		listener := on(t, b, func() (net.Listener, error) { return net.Listen("tcp", ":5001") })
		server := &http.Server{ReadHeaderTimeout: test.WaitLimit, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) })}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		client := &http.Client{Transport: &http.Transport{DialContext: a.DialContext}}
		response, err := client.Get("http://" + b.Addr.String() + ":5001")
		test.Check(t, err)
		defer response.Body.Close()
		test.Contains(t, string(test.Must(io.ReadAll(response.Body))(t)), a.Addr.String()+":")
		test.ErrorIs(t, "dialling a's own loopback", test.ErrOf(a.DialContext(t.Context(), "tcp", "127.0.0.1:5001")), syscall.ECONNREFUSED)
	})

	t.Run("fields", func(t *testing.T) {
		for _, dev := range []*rdmatest.Device{a, b} {
			test.Equal(t, "the index", test.Must(connOn(t, dev).DeviceByName(dev.Name))(t).Index, dev.Index)
			netdev := on(t, dev, func() (*net.Interface, error) { return net.InterfaceByName(dev.Netdev) })
			test.Equal(t, "the netdev's index", uint32(netdev.Index), dev.NetdevIndex)
			gid := on(t, dev, func() ([]byte, error) {
				return os.ReadFile(fmt.Sprintf("/sys/class/infiniband/%s/ports/1/gids/%d", dev.Name, dev.GIDIndex))
			})
			test.Equal(t, "the GID", net.ParseIP(strings.TrimSpace(string(gid))).String(), dev.Addr.String())
		}
	})

	t.Run("Send and Hold", func(t *testing.T) {
		counts := func() [4]uint64 {
			return [4]uint64{counter(t, a, "rdma_sends"), counter(t, a, "rdma_recvs"), counter(t, b, "rdma_sends"), counter(t, b, "rdma_recvs")}
		}
		n := counts()
		b.Send(t, 2, 3000)
		test.Equal(t, "the sends and receives of both", counts(), [4]uint64{n[0] + 2, n[1] + 2, n[2] + 2, n[3] + 2})
		for _, kind := range []rdmatest.Kind{rdmatest.PDs, rdmatest.QPs, rdmatest.CMIDs} {
			test.Equal(t, "the number of "+string(kind), len(a.Hold(t, kind, 2).IDs), 2)
		}
		test.Check(t, a.Hold(t, rdmatest.Contexts, 1).Release(0))
	})
}

func TestPair(t *testing.T) {
	t.Parallel()
	threads := test.Must(filepath.Glob("/proc/self/task/*"))(t)
	a, b, _ := rdmatest.NewPair(t)
	a.CheckLeaks(t)
	b.CheckLeaks(t)
	exercisePair(t, a, b)

	t.Run("Do", func(t *testing.T) {
		home, onA, onB := test.Must(threadNamespace())(t), on(t, a, threadNamespace), on(t, b, threadNamespace)
		if home == onA || home == onB || onA == onB {
			t.Errorf("the test is in %s, and the hosts in %s and %s", home, onA, onB)
		}
		thread := on(t, a, func() (string, error) { return fmt.Sprint("/proc/self/task/", syscall.Gettid()), nil })
		test.Equal(t, "whether the host took a thread that other code had used", slices.Contains(threads, thread), false)
		nested := on(t, a, func() (string, error) {
			return on(t, b, threadNamespace) + on(t, a, threadNamespace), nil
		})
		test.Equal(t, "the namespaces of nested calls", nested, onB+onA)
		netdevs := on(t, a, func() ([]string, error) { return filepath.Glob("/sys/class/net/rt*") })
		test.Equal(t, "the netdevs in /sys", netdevs, []string{"/sys/class/net/" + a.Netdev})
		cgroups := func() ([]string, error) { return filepath.Glob("/sys/fs/cgroup/cgroup.*") }
		test.Equal(t, "the files of cgroups", on(t, a, cgroups), test.Must(cgroups())(t))

		test.ErrorIs(t, "the error", a.Do(func() error { return io.EOF }), io.EOF)
		test.Equal(t, "the failure", record(func(tb testing.TB) {
			_ = a.Do(func() error { tb.Fatalf("stop"); return nil })
			tb.Errorf(", and the test went on")
		}).fatal, "stop")
		defer func() { test.Equal(t, "the panic", recover(), any("oops")) }()
		_ = a.Do(func() error { panic("oops") })
	})

	t.Run("nodes", func(t *testing.T) {
		other := rdmatest.New(t)
		nodes := func() ([]string, error) { return filepath.Glob("/dev/infiniband/uverbs*") }
		own := func(dev *rdmatest.Device) []string {
			node := test.Must(guest.OpenConn(t).Chardev(rdmanl.ChardevReq{DevIndex: &dev.Index, ChardevType: "uverbs"}))(t)
			return []string{"/dev/infiniband/" + node.Name}
		}
		test.Equal(t, "the nodes of a", on(t, a, nodes), own(a))
		test.Equal(t, "the nodes of b", on(t, b, nodes), own(b))
		test.Equal(t, "the nodes of b's program, started from a", string(on(t, a, b.Command(self(t), "nodes").Output)), fmt.Sprintln(own(b)))
		test.Contains(t, fmt.Sprintln(test.Must(nodes())(t)), own(a)[0], own(b)[0])
		test.Check(t, a.Do(func() error { other.Send(t, 1, 1); return nil }))
	})

	t.Run("Command", func(t *testing.T) {
		cmd := idler(t, b, "two words", "")
		cmd.Dir = "/proc"
		output := test.Must(cmd.Output())(t)
		test.Equal(t, "the output", string(output), fmt.Sprintln(on(t, b, threadNamespace), `["two words" ""] /proc`))
		test.ErrorIs(t, "an unknown program", b.Command("no such program").Run(), exec.ErrNotFound)
		test.ErrorIs(t, "an unknown path", b.Command("/no/such program").Start(), os.ErrNotExist)
		output, err := b.Command("./no such program").CombinedOutput()
		test.Contains(t, fmt.Sprint(err, string(output)), "exit status 127", `"./no such program"`, "no such file")
	})
}

func TestHostsUseTheCallersDirectory(t *testing.T) {
	a, _, _ := rdmatest.NewPair(t)
	dir := test.Must(filepath.EvalSymlinks(t.TempDir()))(t)
	t.Chdir(dir)
	test.Equal(t, "the directory of Do", on(t, a, syscall.Getwd), dir)

	cmd := idler(t, a)
	cmd.Dir = "/sys/class/net"
	startIdler(t, cmd)
	netdevs := test.Must(os.ReadDir(fmt.Sprintf("/proc/%d/cwd", cmd.Process.Pid)))(t)
	want := on(t, a, func() ([]os.DirEntry, error) { return os.ReadDir(cmd.Dir) })
	test.Equal(t, "the netdevs in the directory of Command", fmt.Sprint(netdevs), fmt.Sprint(want))
}

func TestMissingProgramNamesTheFlag(t *testing.T) {
	dev := rdmatest.New(t)
	t.Setenv("RDMAVM", "1")
	test.Contains(t, fmt.Sprint(dev.Command("absent").Start()), "started without -with absent")
}

func TestPairInExclusiveMode(t *testing.T) {
	guest.Require(t)
	conn := guest.OpenConn(t)
	guest.SetNetNSMode(t, conn, false)
	t.Cleanup(func() { guest.SetNetNSMode(t, conn, true) })
	devices := test.Must(conn.Devices())(t)
	if !guest.KernelAtLeast(7, 3) {
		wantSkip(t, func(tb testing.TB) { rdmatest.NewPair(tb) }, "exclusive namespace mode")
		test.Equal(t, "the devices", test.Must(conn.Devices())(t), devices)
		return
	}
	logged := &logRecorder{TB: t}
	a, b, link := rdmatest.NewPair(logged)
	a.CheckLeaks(logged)
	test.Equal(t, "the devices of the test's namespace", test.Must(conn.Devices())(t), devices)
	test.Equal(t, "the number of a's devices", len(test.Must(connOn(t, a).Devices())(t)), 1)
	link.Down(t)
	link.Up(t)
	exercisePair(t, a, b)
	hasQP1 := slices.ContainsFunc(test.Must(connOn(t, a).QPs(rdmanl.QPReq{DevIndex: a.Index}))(t), func(qp rdmanl.QP) bool { return qp.QPN == 1 })
	test.Equal(t, "whether NewPair warned of rdma_cm", strings.Contains(logged.text, "rdma_cm"), !hasQP1)
	runTools(t, a, b, hasQP1)
}

type logRecorder struct {
	testing.TB
	text string
}

func (l *logRecorder) Logf(format string, args ...any) { l.text += fmt.Sprintf(format, args...) }

// runTools runs C programs across a pair, under the build tag that provides them.
var runTools = func(_ *testing.T, _, _ *rdmatest.Device, _ bool) {}

// startIdler starts cmd, and returns once it runs. It would run until the end of t.
func startIdler(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	stdin, stdout := test.Must(cmd.StdinPipe())(t), test.Must(cmd.StdoutPipe())(t)
	t.Cleanup(func() { stdin.Close(); stdout.Close() })
	test.Check(t, cmd.Start(), test.ErrOf(bufio.NewReader(stdout).ReadString('\n')))
}

// awaitNoNamespaces waits until those of earlier tests are gone.
func awaitNoNamespaces(t *testing.T, conn *rdmanl.Conn) {
	guest.SetNetNSMode(t, conn, false)
	guest.SetNetNSMode(t, conn, true)
}

func TestCleanUpLogsAHostThatStays(t *testing.T) {
	t.Parallel()
	r := runAndCleanUp(t, func(tb testing.TB) {
		a, _, _ := rdmatest.NewPair(tb)
		connOn(t, a) // closed later than the pair
	})
	test.Equal(t, "the hosts that stay", strings.Count(strings.Join(r.logs, "\n"), "stays until"), 1)
}

func TestPairIsRemoved(t *testing.T) {
	guest.Require(t)
	var (
		a, b           *rdmatest.Device
		link           *rdmatest.Link
		children       []*exec.Cmd
		starting, late *exec.Cmd
	)
	conn := guest.OpenConn(t)
	awaitNoNamespaces(t, conn)
	goroutines, devices, netdevs := runtime.NumGoroutine(), test.Must(conn.Devices())(t), test.Must(net.Interfaces())(t)
	runAndCleanUp(t, func(tb testing.TB) {
		a, b, link = rdmatest.NewPair(tb)
		on(tb, a, func() (*verbs.Context, error) { return verbs.Open(a.Name) })
		children, starting, late = []*exec.Cmd{idler(tb, a), idler(tb, nil)}, idler(tb, b), idler(tb, b)
		startIdler(t, children[0])
		test.Check(tb, b.Do(func() error { startIdler(t, children[1]); return nil }))
		listener := on(tb, b, func() (net.Listener, error) { return net.Listen("tcp", ":5000") })
		defer listener.Close()
		idle := test.Must(a.DialContext(t.Context(), "tcp", b.Addr.String()+":5000"))(tb) // and never closed
		defer test.Must(listener.Accept())(tb).Close()                                    // into a dead link
		defer runtime.KeepAlive(idle)
		link.Down(tb)
		stdin := test.Must(starting.StdinPipe())(tb)
		t.Cleanup(func() { stdin.Close() })
		test.Check(tb, starting.Start()) // probably not on its host yet
	})

	test.ErrorIs(t, "exclusive mode right after the clean-up", conn.SetNetNSMode(rdmanl.SetNetNSModeReq{NetNSShared: false}), nil)
	guest.SetNetNSMode(t, conn, true)
	test.Equal(t, "the devices", test.Must(conn.Devices())(t), devices)
	test.Equal(t, "the netdevs", test.Must(net.Interfaces())(t), netdevs)
	for i, child := range children {
		test.ErrorIs(t, fmt.Sprint("signalling child ", i), syscall.Kill(child.Process.Pid, 0), syscall.ESRCH)
	}
	if starting.Wait() == nil { // it is killed, or finds its host gone
		t.Error("a command that was starting ran to its end")
	}
	test.Eventually(t, "the goroutines to end", func() bool { return runtime.NumGoroutine() <= goroutines })

	test.ErrorIs(t, "Do", a.Do(func() error { return nil }), os.ErrClosed)
	test.ErrorIs(t, "DialContext", test.ErrOf(a.DialContext(t.Context(), "tcp", "127.0.0.1:1")), os.ErrClosed)
	test.ErrorIs(t, "Command", idler(t, a).Run(), os.ErrClosed)
	test.Contains(t, fmt.Sprint(late.Run()), "exit status 127")
	test.Contains(t, record(func(tb testing.TB) { link.Up(tb) }).fatal, "has ended")
	test.Contains(t, record(func(tb testing.TB) { b.CheckLeaks(tb) }).fatal, "has ended")
}

func TestPairIsRemovedWhileOpenElsewhere(t *testing.T) {
	var a, b *rdmatest.Device
	r := runAndCleanUp(t, func(tb testing.TB) {
		a, b, _ = rdmatest.NewPair(tb)
		holder.Start(t, a, "holder", 1, 0)
	})
	test.Contains(t, strings.Join(r.logs, "\n"), "open elsewhere")
	conn := guest.OpenConn(t)
	test.Eventually(t, "both devices to go", func() bool {
		devices, err := conn.Devices()
		return err == nil && !slices.ContainsFunc(devices, func(d rdmanl.Device) bool { return d.Index == a.Index || d.Index == b.Index })
	})
}

func TestCommandAndDoWithoutAPair(t *testing.T) {
	var child *exec.Cmd
	runAndCleanUp(t, func(tb testing.TB) {
		dev := rdmatest.New(tb)
		test.Equal(tb, "the namespace", on(tb, dev, threadNamespace), test.Must(threadNamespace())(tb))
		child = idler(tb, dev)
		startIdler(t, child)
	})
	test.Contains(t, fmt.Sprint(child.Wait()), "killed")
}
