//go:build linux

package main

// These tests run the command on a real kernel with rxe.

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

const nobody = 65534

// keepRoot names the variable that makes the command keep its privilege.
const keepRoot = "RDMANL_TEST_ROOT"

// TestMain runs the command in place of the tests when commandProcess asks it
// to. Root first gives up its privilege.
func TestMain(m *testing.M) {
	if os.Getenv("RDMANL_TEST_MAIN") == "" {
		os.Exit(m.Run())
	}
	if os.Getuid() == 0 && os.Getenv(keepRoot) == "" {
		if err := syscall.Setuid(nobody); err != nil {
			panic(err)
		}
	}
	main()
}

// commandProcess returns the command as a child process with an empty PATH.
func commandProcess(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), test.Must(os.Executable())(t), args...)
	cmd.Env = []string{"RDMANL_TEST_MAIN=1", "PATH="}
	return cmd
}

// A process is a running command whose output a test reads line by line.
type process struct {
	t     *testing.T
	cmd   *exec.Cmd
	lines *bufio.Scanner
}

// start runs the command with out as its standard output, which is read from in.
func start(t *testing.T, in, out *os.File, args ...string) process {
	cmd := commandProcess(t, args...)
	cmd.Stderr = os.Stderr
	return startCommand(t, cmd, in, out)
}

func startCommand(t *testing.T, cmd *exec.Cmd, in, out *os.File) process {
	cmd.Stdout = out
	test.Check(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Wait(), in.Close() })
	test.Check(t, out.Close())
	test.Check(t, in.SetReadDeadline(time.Now().Add(test.WaitLimit)))
	return process{t, cmd, bufio.NewScanner(in)}
}

func startPiped(t *testing.T, args ...string) process {
	in, out, err := os.Pipe()
	test.Check(t, err)
	return start(t, in, out, args...)
}

// until returns the next line that matches the pattern.
func (p process) until(pattern string) string {
	p.t.Helper()
	var skipped []string
	for matches := regexp.MustCompile(pattern).MatchString; p.lines.Scan(); {
		if matches(p.lines.Text()) {
			return p.lines.Text()
		}
		skipped = append(skipped, p.lines.Text())
	}
	p.t.Fatalf("no line matches %q (%v) among %q", pattern, p.lines.Err(), skipped)
	return ""
}

// stop checks that a signal ends the command with status 0.
func (p process) stop(signal os.Signal) {
	p.t.Helper()
	test.Check(p.t, p.cmd.Process.Signal(signal))
	for p.lines.Scan() {
		continue
	}
	test.Check(p.t, p.cmd.Wait())
}

func succeed(t *testing.T, args ...string) string {
	t.Helper()
	status, stdout, stderr := invoke(t, args...)
	test.Equal(t, fmt.Sprint(args, ": status and errors"), fmt.Sprint(status, stderr), "0")
	return stdout
}

// decode runs the command with -json.
func decode[T any](t *testing.T, args ...string) (result T) {
	t.Helper()
	test.Check(t, json.Unmarshal([]byte(succeed(t, append(args, "-json")...)), &result))
	return result
}

func rename(t *testing.T, dev *rdmatest.Device, name string) {
	test.Check(t, guest.OpenConn(t).Rename(rdmanl.RenameReq{DevIndex: dev.Index, DevName: name}))
}

func TestShow(t *testing.T) {
	dev, other := rdmatest.New(t), rdmatest.New(t)
	dev.Send(t, 10, 1000)
	other.PortDown(t)
	test.Contains(t, succeed(t), dev.Name, other.Name, "DOWN (")

	sent := `20 pkts`
	if guest.KernelAtLeast(7, 3) {
		sent = `1\d(\.\d)? KiB`
	}
	matches(t, succeed(t, "show", dev.Netdev, dev.Name),
		`^DEVICE .*\n`+dev.Name+` +1  ACTIVE  ethernet +[\d.]+ Gb/s  `+dev.Netdev+` +1 +`+sent+` +`+sent+`\n$`)
	status, stdout, stderr := invoke(t, "show", "-sys", t.TempDir(), dev.Name)
	matches(t, fmt.Sprint(status, stderr, stdout), `^0rdmanl: cannot see pci, .*card, rate from .*\nDEVICE.*\n.*ethernet +-  `+dev.Netdev)

	snapshot := decode[inventory.Snapshot](t, "show", dev.Name)
	test.Equal(t, "sends", snapshot.Devices[0].Ports[0].Counters["rdma_sends"], 10)
	_, countsSRQs := snapshot.Devices[0].Resources["srq"]
	test.Equal(t, "SRQs are counted", countsSRQs, guest.KernelAtLeast(5, 13))
	test.Equal(t, "first node", snapshot.Devices[0].Nodes[0].Kind, inventory.NodeUverbs)

	rename(t, other, "odd\x1b[2J\xff\u009b")
	test.Contains(t, succeed(t), `odd\x1b[2J\xff\u009b`)
	test.Contains(t, succeed(t, "-details"), `odd\x1b[2J\xff\u009b`)
	test.Contains(t, succeed(t, "gids"), `odd\x1b[2J\xff\u009b`)
	test.Contains(t, succeed(t, "gids", "-json"), `"odd\u001b[2J\ufffd\u009b"`)
	test.Contains(t, succeed(t, "-json"), `"odd\u001b[2J\ufffd\u009b"`)
	status, stdout, stderr = invoke(t, "show", dev.Name, "ff:1f.7")
	test.Equal(t, "status and output of a miss", fmt.Sprint(status, stdout), "1")
	test.Contains(t, stderr, `"ff:1f.7"`, dev.Name, `odd\x1b`)
}

// exitsWithBrokenOutput checks the command's exit status when its standard
// output, and then its standard error too, is a closed pipe or a full disk.
func exitsWithBrokenOutput(t *testing.T, args string, want int) {
	t.Helper()
	reader, closedPipe, err := os.Pipe()
	test.Check(t, err, reader.Close())
	defer closedPipe.Close()
	fullDisk := test.Must(os.OpenFile("/dev/full", os.O_WRONLY, 0))(t)
	defer fullDisk.Close()
	for errno, out := range map[syscall.Errno]*os.File{syscall.EPIPE: closedPipe, syscall.ENOSPC: fullDisk} {
		var message strings.Builder
		for _, stderr := range []io.Writer{&message, out} {
			cmd := commandProcess(t, strings.Fields(args)...)
			cmd.Stdout, cmd.Stderr = out, stderr
			err := cmd.Run()
			test.Equal(t, fmt.Sprintf("%s, with %v: %v", args, errno, err), cmd.ProcessState.ExitCode(), want)
		}
		if want == exitFailure {
			test.Contains(t, message.String(), errno.Error())
		}
	}
}

func TestBrokenOutputOfHelp(t *testing.T) {
	exitsWithBrokenOutput(t, "-h", exitFailure)
	exitsWithBrokenOutput(t, "help rates", exitFailure)
	exitsWithBrokenOutput(t, "-version", exitFailure)
	exitsWithBrokenOutput(t, "shwo", exitUsage)
}

func TestBrokenOutputOfEveryCommand(t *testing.T) {
	rdmatest.New(t)
	for _, cmd := range showingCommands {
		args := cmd.name
		if cmd.endless {
			args += " -interval 10ms"
		}
		exitsWithBrokenOutput(t, args, exitFailure)
		exitsWithBrokenOutput(t, args+" -json", exitFailure)
	}
}

func TestLongestTimeout(t *testing.T) {
	dev := rdmatest.New(t)
	for _, args := range []string{"show", "owners", "qps", "gids", "rates -count 1 -interval 1ms"} {
		test.Contains(t, succeed(t, append(strings.Fields(args), "-timeout", time.Duration(math.MaxInt64).String())...), dev.Name)
	}
}

func TestOwners(t *testing.T) {
	dev := rdmatest.New(t)
	dev.Hold(t, rdmatest.QPs, 25)
	dev.Hold(t, rdmatest.MRs, 32)
	comm, err := os.ReadFile("/proc/self/comm")
	test.Check(t, err)
	test.Check(t, os.WriteFile("/proc/self/comm", []byte("a\x1b]0;b\a\n\xff"), 0))
	defer func() { test.Check(t, os.WriteFile("/proc/self/comm", comm[:len(comm)-1], 0)) }()

	p := startPiped(t, "owners", dev.Netdev)
	matches(t, p.until(dev.Name), fmt.Sprintf(` %d  a\\x1b]0;b\\a\\n\\xff +25 +32 +2 KiB +1 +2 +2  RESET:25`, os.Getpid()))
	matches(t, p.until(dev.Name), `-  \[ib_core] +1 `)
	test.Check(t, p.cmd.Wait())

	report := decode[ownersReport](t, "owners", dev.Name)
	test.Equal(t, "contexts inferred", report.Devices[0].ContextsInferred, !guest.KernelAtLeast(5, 13))
	owner := report.Devices[0].Owners[0]
	test.Equal(t, "command", owner.Command, "a\x1b]0;b\a\n\ufffd")
	test.Equal(t, "states", owner.QPStates, map[rdmanl.QPState]int{rdmanl.QPStateReset: 25})
}

// The test waits for each line before it makes the next change, which shows that
// the command does not buffer its output.
func TestWatch(t *testing.T) {
	dev := rdmatest.New(t)
	text, stream := startPiped(t, "watch", "-interval", "20ms"), startPiped(t, "watch", "-json", "-interval", "20ms")
	expect := func(line, object string) {
		t.Helper()
		text.until(`^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}  ` + line)
		if encoded := stream.until(object); !json.Valid([]byte(encoded)) {
			t.Errorf("not JSON: %s", encoded)
		}
	}
	expect(dev.Name+" present, port 1 ACTIVE on "+dev.Netdev+"$", `^{"type":"added","time":"[^"]+","device":{"index":\d+,"name":"`+dev.Name)
	expect("watching for changes$", `^{"type":"synced","time":"[^"]+"}$`)
	dev.PortDown(t)
	expect(dev.Name+` port 1 DOWN \(\w+\), was ACTIVE$`, `"port_state".*"port":{"number":1,"state":"DOWN".*"old_port":{"number":1,"state":"ACTIVE"`)
	rename(t, dev, "two\nlines")
	expect(`two\\nlines renamed, was `+dev.Name+"$", `"renamed".*"name":"two\\nlines".*"old_name":"`+dev.Name)
	t.Run("hot-plug", func(t *testing.T) {
		added := rdmatest.New(t)
		expect(added.Name+" added", `"added".*`+added.Name)
	})
	expect(`\w+ removed$`, `"type":"removed"`)
	text.stop(os.Interrupt)
	stream.stop(syscall.SIGTERM)
}

func TestRatesFollowTheTraffic(t *testing.T) {
	dev := rdmatest.New(t)
	p := startPiped(t, "rates", "-json", "-interval", "50ms", dev.Name)
	p.until(`"tx_packets_per_second":0,`)
	dev.Send(t, 20, 500)
	if guest.KernelAtLeast(7, 3) {
		p.until(`"tx_bytes_per_second":[1-9].*"tx_packets_per_second":[1-9]`)
	} else {
		p.until(`"tx_packets_per_second":[1-9]`)
	}
	p.until(`"tx_packets_per_second":0,`)
	dev.PortDown(t)
	p.until(`"rising_errors":{"link_downed":`)
	p.stop(os.Interrupt)

	piped := succeed(t, "rates", "-count", "2", "-interval", "10ms", dev.Name)
	matches(t, piped, `^(DEVICE .*ERR/S\n`+dev.Name+` +1  DOWN .* 0 +0 +0\n\n){2}$`)
}

// startOnATerminal is startPiped with a pseudo-terminal for the pipe.
func startOnATerminal(t *testing.T, args ...string) process {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	test.Check(t, err)
	raw, err := master.SyscallConn()
	test.Check(t, err)
	var number int
	test.Check(t, raw.Control(func(fd uintptr) {
		test.Check(t, unix.IoctlSetPointerInt(int(fd), unix.TIOCSPTLCK, 0))
		n, err := unix.IoctlGetUint32(int(fd), unix.TIOCGPTN)
		test.Check(t, err)
		number = int(n)
	}))
	slave, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_WRONLY|unix.O_NOCTTY, 0)
	test.Check(t, err)
	return start(t, master, slave, args...)
}

func TestRatesOnATerminal(t *testing.T) {
	dev := rdmatest.New(t)
	p := startOnATerminal(t, "rates", "-interval", "50ms", dev.Name)
	p.until(dev.Name + ".*▁")
	dev.Send(t, 5, 500)
	p.until(`\x1b\[2A.*HISTORY`)
	p.until(dev.Name + ".*█")
	p.stop(os.Interrupt)
}
