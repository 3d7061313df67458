package rdmatest_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/internal/procfs"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

func self(tb testing.TB) string { return test.Must(os.Executable())(tb) }

// roles are the programs that the test binary acts as, by its first argument.
var roles = map[string]func(args []string){
	"sleep": func([]string) { time.Sleep(time.Hour) },
	"nodes": func([]string) {
		nodes, _ := filepath.Glob("/dev/infiniband/uverbs*")
		fmt.Println(nodes)
	},
	// exit STATUS BYTES writes that many bytes and its last words.
	"exit": func(args []string) {
		status, _ := strconv.Atoi(args[0])
		n, _ := strconv.Atoi(args[1])
		fmt.Print(strings.Repeat("x", n))
		fmt.Fprintln(os.Stderr, "last words")
		os.Exit(status)
	},
	// parent prints the PID of a child that shares its output, and exits with 3 on SIGTERM.
	"parent": func([]string) {
		term := make(chan os.Signal, 1)
		signal.Notify(term, syscall.SIGTERM)
		child := exec.Command("/proc/self/exe", "sleep")
		child.Stdout = os.Stdout
		if child.Start() == nil {
			fmt.Println(child.Process.Pid)
			<-term
		}
		os.Exit(3)
	},
	// read FIFO exits when write FIFO has ended.
	"read": func(args []string) { _, _ = os.ReadFile(args[0]) },
	"write": func(args []string) {
		fd, _ := syscall.Open(args[0], syscall.O_WRONLY, 0)
		fmt.Println(fd)
		time.Sleep(time.Hour)
	},
	"doomed": func([]string) { fmt.Println(record(beDoomed).fatal) },
}

// firstNumber waits for the number that a server prints.
func firstNumber(tb testing.TB, s *rdmatest.Server) int {
	test.Eventually(tb, "a line of output", func() bool { return strings.Contains(s.Output(), "\n") })
	return test.Must(strconv.Atoi(strings.TrimSpace(s.Output())))(tb)
}

func hasEnded(pid int) bool {
	fields := procfs.Stat(fmt.Sprint("/proc/", pid))
	return len(fields) == 0 || fields[0] == "Z"
}

// Start does not depend on the kernel, so the name keeps this to one guest.
func TestStartWithHandBuiltServers(t *testing.T) {
	t.Parallel()
	a, b, _ := rdmatest.NewPair(t)
	// fails checks that body fails its test, and returns the failure.
	fails := func(t *testing.T, body func(testing.TB), parts ...string) string {
		t.Helper()
		failure := record(body).fatal
		test.Contains(t, failure, parts...)
		return failure
	}
	goesOn := func() { t.Error("the test went on") }

	t.Run("dies at its start", func(t *testing.T) {
		for _, status := range []string{"0", "7"} {
			failure := fails(t, func(tb testing.TB) {
				b.Start(tb, self(t), "exit", status, "3000000")
				b.WaitListening(tb, 5000)
				goesOn()
			}, "exit status "+status, "xlast words", b.Name)
			test.Equal(t, "whether the failure is short, and no timeout", len(failure) < 10_000 && !strings.Contains(failure, "timed out"), true)
		}
		fails(t, func(tb testing.TB) { b.Start(tb, "absent"); goesOn() }, "absent")
	})

	t.Run("crashes later", func(t *testing.T) {
		fails(t, func(tb testing.TB) {
			server := b.Start(tb, self(t), "parent")
			child, client := firstNumber(tb, server), a.Command(self(t), "sleep")
			test.Check(tb, client.Start(), server.Process.Signal(syscall.SIGTERM))
			test.Contains(t, fmt.Sprint(client.Wait()), "killed")
			test.Equal(t, "whether the test has failed", tb.Failed(), true)
			test.Equal(t, "whether the server's child has ended", hasEnded(child), true)
			test.Contains(t, fmt.Sprint(a.Command(self(t), "sleep").Run()), "exit status 3")
		}, "exit status 3")
	})

	t.Run("dies as the test ends", func(t *testing.T) {
		fails(t, func(tb testing.TB) { test.Check(tb, b.Start(tb, self(t), "sleep").Process.Kill()) }, "signal: killed")
	})

	t.Run("exits as expected", func(t *testing.T) {
		runAndCleanUp(t, func(tb testing.TB) {
			server := b.Start(tb, self(t), "parent")
			firstNumber(tb, server)
			server.ExpectExit(0, 3)
			test.Check(tb, server.Process.Signal(syscall.SIGTERM))
			test.Equal(t, "the status", server.Wait(tb), 3)
		})
	})

	t.Run("may exit, but never listens", func(t *testing.T) {
		fails(t, func(tb testing.TB) {
			server := b.Start(tb, self(t), "parent")
			firstNumber(tb, server)
			server.ExpectExit(3)
			test.Check(tb, server.Process.Signal(syscall.SIGTERM))
			b.WaitListening(tb, 5000)
			goesOn()
		}, "status 3")
	})

	t.Run("is stopped in place of exiting", func(t *testing.T) {
		fails(t, func(tb testing.TB) {
			server := b.Start(tb, self(t), "sleep")
			server.ExpectExit()
			server.Stop(tb)
			server.Wait(tb)
		}, "stopped")
	})

	t.Run("outlives its clean-ups", func(t *testing.T) {
		runAndCleanUp(t, func(tb testing.TB) {
			first := b.Start(tb, self(t), "sleep")
			tb.Cleanup(func() { test.Equal(t, "whether it has ended", hasEnded(first.Process.Pid), false) })
			b.Start(tb, self(t), "sleep")
		})
	})

	t.Run("exits otherwise", func(t *testing.T) {
		fails(t, func(tb testing.TB) {
			server := b.Start(tb, self(t), "sleep")
			server.ExpectExit()
			test.Check(tb, server.Process.Kill())
			server.Wait(tb)
			goesOn()
		}, "signal: killed")
		fails(t, func(tb testing.TB) { b.Start(tb, self(t), "sleep").Wait(tb) }, "ExpectExit")
	})

	t.Run("is stopped", func(t *testing.T) {
		var pids []int
		runAndCleanUp(t, func(tb testing.TB) {
			dev := rdmatest.New(tb)
			server := dev.Start(tb, self(t), "parent")
			pids = []int{server.Process.Pid, firstNumber(tb, server)}
			stopped := dev.Start(tb, self(t), "sleep")
			stopped.Stop(tb)
			test.Equal(t, "whether Stop ended it", hasEnded(stopped.Process.Pid), true)
			stopped.Stop(tb)

			// The earlier of these exits when the later is killed.
			file := filepath.Join(t.TempDir(), "fifo")
			test.Check(tb, syscall.Mkfifo(file, 0o600))
			a.Start(tb, self(t), "read", file)
			firstNumber(tb, b.Start(tb, self(t), "write", file))
		})
		test.Equal(t, "the processes that are left", slices.DeleteFunc(pids, hasEnded), []int{})
	})
}

func listens(tb testing.TB, dev *rdmatest.Device, port uint16) bool {
	tb.Helper()
	return test.Must(dev.Listens(port))(tb)
}

func TestWhatCountsAsListening(t *testing.T) {
	t.Parallel()
	a, b, _ := rdmatest.NewPair(t)
	alone, stranger := rdmatest.New(t), rdmatest.New(t)
	for _, tc := range []struct {
		dev           *rdmatest.Device
		network, addr string
		want          bool
	}{
		{b, "tcp", "127.0.0.1", false},
		{b, "tcp", "::1", false},
		{b, "tcp6", "::", false},
		{b, "tcp", "::", true},
		{b, "tcp4", "0.0.0.0", true},
		{b, "tcp", b.Addr.String(), true},
		{alone, "tcp", "127.0.0.1", true},
		{alone, "tcp", stranger.Addr.String(), false},
	} {
		listener := on(t, tc.dev, func() (net.Listener, error) { return net.Listen(tc.network, net.JoinHostPort(tc.addr, "0")) })
		port := uint16(listener.Addr().(*net.TCPAddr).Port)
		test.Equal(t, fmt.Sprint("whether ", tc.network, " on ", tc.addr, " counts"), listens(t, tc.dev, port), tc.want)
		if tc.dev == b {
			_, err := a.DialContext(deadline(t), "tcp", fmt.Sprint(b.Addr, ":", port))
			test.Equal(t, fmt.Sprint("whether a reaches ", tc.network, " on ", tc.addr), err == nil, tc.want)
		}
		listener.Close()
	}
}

// beDoomed makes devices and starts programs in every way. It prints the devices'
// netdevs and the programs' PIDs, and waits to be killed.
func beDoomed(tb testing.TB) {
	record(func(tb testing.TB) { rdmatest.NewPair(tb) }) // this one is removed in time
	a, b, _ := rdmatest.NewPair(tb)
	alone := rdmatest.New(tb)
	alone.Open(tb)
	server := alone.Start(tb, self(tb), "parent")
	pids := []int{server.Process.Pid, firstNumber(tb, server)}
	for _, cmd := range []*exec.Cmd{a.Command(self(tb), "sleep"), alone.Command(self(tb), "sleep")} {
		test.Check(tb, cmd.Start())
		pids = append(pids, cmd.Process.Pid)
	}
	plain := exec.Command(self(tb), "sleep")
	test.Check(tb, b.Do(plain.Start))
	fmt.Println(alone.Index, strings.Trim(fmt.Sprint(append(pids, plain.Process.Pid)), "[]"))
	time.Sleep(time.Hour)
}

func TestKilledBinaryLeavesNothing(t *testing.T) {
	guest.Require(t)
	conn := guest.OpenConn(t)
	devices, netdevs := test.Must(conn.Devices())(t), test.Must(net.Interfaces())(t)
	doomed := exec.Command(self(t), "doomed")
	stdout := test.Must(doomed.StdoutPipe())(t)
	test.Check(t, doomed.Start())
	line := test.Must(bufio.NewReader(stdout).ReadString('\n'))(t)
	var numbers []int
	for field := range strings.FieldsSeq(line) {
		n, err := strconv.Atoi(field)
		if err != nil {
			t.Fatal(line)
		}
		numbers = append(numbers, n)
	}
	stranger := test.Must(verbs.OpenIndex(uint32(numbers[0])))(t) // must not hold up the removal
	defer stranger.Close()

	test.Check(t, doomed.Process.Kill())
	_ = doomed.Wait() // It only says that the process was killed.
	test.Eventually(t, "the programs to end", func() bool { return len(slices.DeleteFunc(slices.Clone(numbers[1:]), hasEnded)) == 0 })
	test.Eventually(t, "the devices and netdevs to go", func() bool {
		left, err := conn.Devices()
		return err == nil && len(left) == len(devices) && len(test.Must(net.Interfaces())(t)) == len(netdevs)
	})
	test.Check(t, stranger.Close())
	awaitNoNamespaces(t, conn)
}
