//go:build linux && integration

package main

// This test needs rping and cgroup v2.

import (
	"fmt"
	"os/exec"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/test/holder"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestTopFindsTheStoppedRank(t *testing.T) {
	guest.Require(t)
	dev := rdmatest.New(t)
	rping := func(role string) int {
		cmd := exec.CommandContext(t.Context(), "rping", role, "-a", dev.Addr.String(), "-p", "7174")
		test.Check(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() }) // It only says that the process was killed.
		guest.JoinCgroup(t, cmd.Process.Pid, "/system.slice/slurmstepd.scope/job_78/step_0/user/task"+role)
		return cmd.Process.Pid
	}
	other := holder.Start(t, dev, "serve", 1, 1)
	other.AddFailed(t, 2)
	server := rping("-s")
	dev.WaitListening(t, 7174)
	client := rping("-c")

	// The command runs without privilege.
	p := startPiped(t, "top", "-interval", "200ms", dev.Name)
	row := func(pid int, rest string) string { return fmt.Sprintf(`^ *%d  %s`, pid, rest) }
	const moving = `rping +\w+ +1 +1 +0 .* 78 `
	p.until(row(other.PID, `serve +\w+ +3 +0 +2 `))
	p.until(row(server, moving))
	p.until(row(client, moving))

	test.Check(t, syscall.Kill(client, syscall.SIGSTOP))
	p.until(row(client, `rping +stopped +1 +0 +0 `))
	p.until(row(server, fmt.Sprintf(`rping +\w+ +1 +0 +0 .* %d$`, client)))
	p.until(`PID  COMMAND`)
	matches(t, p.until(""), row(client, `rping +stopped `))
	frame := decode[topFrame](t, "top", "-count", "1", "-interval", "1ms", "-job", "78")
	test.Equal(t, "the job's processes", []int{frame.Processes[0].PID, frame.Processes[1].PID, len(frame.Processes)}, []int{client, server, 2})

	test.Check(t, syscall.Kill(client, syscall.SIGCONT))
	p.until(row(server, moving))
	p.stop(syscall.SIGINT)
}

func TestTopOnATerminal(t *testing.T) {
	dev := rdmatest.New(t)
	dev.Hold(t, rdmatest.QPs, 1)
	p := startOnATerminal(t, "top", "-interval", "50ms", dev.Name)
	p.until(`\x1b\[2A.*MOVING`)
	p.stop(syscall.SIGINT)
}
