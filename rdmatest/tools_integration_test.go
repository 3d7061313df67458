//go:build integration && linux

package rdmatest_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// startServer starts a program on dev's host, and waits until it listens.
func startServer(tb testing.TB, dev *rdmatest.Device, port uint16, name string, args ...string) *exec.Cmd {
	tb.Helper()
	server := dev.Command(name, args...)
	server.Stderr = os.Stderr
	test.Check(tb, server.Start())
	dev.WaitListening(tb, port)
	return server
}

// stop ends a server whose client has checked the data.
func stop(server *exec.Cmd) {
	_ = server.Process.Kill()
	_ = server.Wait()
}

// runClient runs a program on dev's host, for no longer than test.WaitLimit.
func runClient(dev *rdmatest.Device, name string, args ...string) (string, error) {
	var out bytes.Buffer
	client := dev.Command(name, args...)
	client.Stdout, client.Stderr = &out, &out
	if err := client.Start(); err != nil {
		return "", err
	}
	defer time.AfterFunc(test.WaitLimit, func() { _ = client.Process.Kill() }).Stop()
	err := client.Wait()
	return out.String(), err
}

const (
	rpingPort    = 7174
	perftestPort = 18515
)

// rping checks with rdma-core's own tool that one device reaches another, or itself.
func rping(t *testing.T, from, to *rdmatest.Device) {
	args := []string{"-a", to.Addr.String(), "-C", "3", "-V", "-v"}
	defer stop(startServer(t, to, rpingPort, "rping", append(args, "-s")...))
	out, err := runClient(from, "rping", append(args, "-c")...)
	// When it is done, rping closes its event channel without stopping the thread
	// that reads it. If that thread runs before the process ends, it reports the
	// closed channel and exits with 255. The pings have been checked by then.
	if strings.Contains(out, "rdma_get_cm_event: ") && !strings.Contains(out, "mismatch") {
		err = nil
	}
	if pings := strings.Count(out, "ping data"); err != nil || pings != 3 {
		t.Errorf("rping: %v, with %d of 3 pings: %s", err, pings, out)
	}
}

func TestRpingOnRXE(t *testing.T) {
	dev := rdmatest.New(t)
	rping(t, dev, dev)
}

// rpingAcross shows with the counters that rping's messages reach the other device.
func rpingAcross(t *testing.T, a, b *rdmatest.Device) {
	before := [2]uint64{counter(t, a, "rdma_sends"), counter(t, b, "rdma_recvs")}
	rping(t, a, b)
	if sent, received := counter(t, a, "rdma_sends")-before[0], counter(t, b, "rdma_recvs")-before[1]; sent < 6 || received < 6 {
		t.Errorf("a sent %d messages and b received %d, want two for each ping", sent, received)
	}
}

func perftestAcross(t *testing.T, a, b *rdmatest.Device) {
	const writes, size, mtu = 20, 8192, 1024
	before := counter(t, b, "rcvd_pkts")
	args := func(dev *rdmatest.Device) []string {
		return []string{"-d", dev.Name, "-x", fmt.Sprint(dev.GIDIndex), "-n", fmt.Sprint(writes), "-s", fmt.Sprint(size), "-F"}
	}
	server := b.Start(t, "ib_write_bw", args(b)...)
	defer server.Stop(t)
	b.WaitListening(t, perftestPort)
	server.ExpectExit()
	if out, err := runClient(a, "ib_write_bw", append(args(a), b.Addr.String())...); err != nil {
		t.Errorf("ib_write_bw: %v: %s", err, out)
	}
	if got := counter(t, b, "rcvd_pkts") - before; got < writes*size/mtu {
		t.Errorf("b received %d packets, want %d or more", got, writes*size/mtu)
	}
}

func init() {
	runTools = func(t *testing.T, a, b *rdmatest.Device, hasCM bool) {
		perftestAcross(t, a, b)
		if hasCM {
			rpingAcross(t, a, b)
		}
	}
}

// Without -d, each program takes the first device that it finds.
func TestProgramsFindTheirHostsDevice(t *testing.T) {
	t.Parallel()
	rdmatest.New(t) // comes first in the kernel's list
	a, b, _ := rdmatest.NewPair(t)
	server := b.Start(t, "ibv_rc_pingpong", "-n", "5", "-g", fmt.Sprint(b.GIDIndex))
	b.WaitListening(t, perftestPort)
	server.ExpectExit()
	if out, err := runClient(a, "ibv_rc_pingpong", "-n", "5", "-g", fmt.Sprint(a.GIDIndex), b.Addr.String()); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	server.Wait(t)
	test.Contains(t, server.Output(), "5 iters")
	test.Equal(t, "the receives of a and b", [2]uint64{counter(t, a, "rdma_recvs"), counter(t, b, "rdma_recvs")}, [2]uint64{5, 5})

	// A CM ID on a loopback address is listed under every device.
	b.Start(t, "rping", "-s", "-a", "127.0.0.1")
	test.Eventually(t, "rping to listen", func() bool {
		ids, _ := guest.OpenConn(t).CMIDs(rdmanl.CMIDReq{DevIndex: b.Index})
		return slices.ContainsFunc(ids, func(id rdmanl.CMID) bool { return id.Src.String() == "127.0.0.1:7174" })
	})
	test.Equal(t, "whether it counts as listening", listens(t, b, rpingPort), false)
}

func TestPerftestAcrossAPair(t *testing.T) {
	t.Parallel()
	a, b, _ := rdmatest.NewPair(t)
	perftestAcross(t, a, b)
}

func TestRpingAcrossAPair(t *testing.T) {
	t.Parallel()
	a, b, link := rdmatest.NewPair(t)
	b.CheckLeaks(t)
	// This server's CM IDs are listed on b too, but it neither listens nor leaks there.
	bystander := startServer(t, a, rpingPort, "rping", "-s", "-a", "0.0.0.0")
	runAndCleanUp(t, func(tb testing.TB) { b.CheckLeaks(tb) })
	server, client := startServer(t, b, rpingPort, "rping", "-s", "-a", b.Addr.String()), a.Command("rping", "-c", "-a", b.Addr.String())
	test.Check(t, client.Start())
	test.Eventually(t, "pings", func() bool { return counter(t, b, "rdma_recvs") > 10 })
	stop(bystander)

	// When the programs die, the connection manager sends into the dead link. It must
	// still work afterwards.
	link.Down(t)
	stop(server)
	stop(client)
	link.Up(t)
	rpingAcross(t, a, b)
}

func TestCheckLeaksOfLibibverbs(t *testing.T) {
	t.Parallel()
	var pingpong, rping *exec.Cmd
	r := record(func(tb testing.TB) {
		a, b, _ := rdmatest.NewPair(tb)
		a.CheckLeaks(tb)
		b.CheckLeaks(tb)
		start := func(dev *rdmatest.Device) *exec.Cmd {
			return startServer(tb, dev, perftestPort, "ibv_rc_pingpong", "-d", dev.Name, "-g", fmt.Sprint(dev.GIDIndex))
		}
		killed := start(a)
		defer func() { test.Check(tb, killed.Process.Kill()) }() // and no Wait: its objects go a moment later
		t.Cleanup(func() { stop(killed) })
		pingpong = start(b)
		rping = startServer(tb, b, rpingPort, "rping", "-s", "-a", b.Addr.String())
	})
	if r.skipped != "" {
		t.Skip(r.skipped)
	}
	if rping == nil {
		t.Fatal(r.fatal)
	}
	first, second := fmt.Sprintf(`"ibv_rc_pingpong" (PID %d)`, pingpong.Process.Pid), fmt.Sprintf(`"rping" (PID %d)`, rping.Process.Pid)
	test.Equal(t, "the number of devices with leaks", strings.Count(r.fatal, "rdmatest:"), 1)
	test.Contains(t, r.fatal, "1 PD, 1 CQ, 1 QP, 1 MR: "+first, "1 CM ID: "+second, " context")
}
