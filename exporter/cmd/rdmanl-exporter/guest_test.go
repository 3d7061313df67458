//go:build linux && integration

package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

const nobody = 65534

func init() {
	roles["holder"] = func() { log.Fatal(hold(os.Args[1], os.Args[2])) }

	// The binary as it ships, from PATH, with no privilege and no environment.
	exporterCommand = func(tb testing.TB, args ...string) *exec.Cmd {
		guest.Require(tb)
		cmd := exec.Command(programName, args...)
		cmd.Dir, cmd.Env = "/", []string{}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		return cmd
	}
}

// mrSize is the length of each of a holder's MRs.
const mrSize = 8192

// hold takes the name of a command, and makes as many QPs and MRs as each line
// of its input asks for. It never frees one.
func hold(device, command string) error {
	if err := os.WriteFile("/proc/self/comm", []byte(command), 0); err != nil {
		return err
	}
	ctx, err := verbs.Open(device)
	if err != nil {
		return err
	}
	pd, err := ctx.AllocPD()
	if err != nil {
		return err
	}
	for {
		var qps, mrs int
		if _, err := fmt.Scanln(&qps, &mrs); err != nil {
			return err
		}
		for range qps {
			if _, err := pd.CreateQP(verbs.QPConfig{MaxSend: 1, MaxRecv: 1}); err != nil {
				return err
			}
		}
		for range mrs {
			if _, err := pd.RegisterMR(make([]byte, mrSize), 0); err != nil {
				return err
			}
		}
		fmt.Println("done")
	}
}

// A holder is a child process that runs hold.
type holder struct {
	pid int
	in  io.Writer
	out io.Reader
}

func startHolder(t *testing.T, dev *rdmatest.Device, command string, qps, mrs int) *holder {
	t.Helper()
	cmd := inRole(t, "holder", dev.Name, command)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	test.Check(t, err)
	out, err := cmd.StdoutPipe()
	test.Check(t, err)
	test.Check(t, cmd.Start())
	t.Cleanup(func() {
		test.Check(t, cmd.Process.Kill())
		_ = cmd.Wait() // killed
	})
	h := &holder{cmd.Process.Pid, in, out}
	h.add(t, qps, mrs)
	return h
}

func (h *holder) add(t *testing.T, qps, mrs int) {
	t.Helper()
	_, err := fmt.Fprintln(h.in, qps, mrs)
	test.Check(t, err)
	_, err = fmt.Fscanln(h.out, new(string))
	test.Check(t, err)
}

// kernelCounters reads a port's counters without the exporter.
func kernelCounters(t *testing.T, device, port uint32) map[string]float64 {
	t.Helper()
	counters, err := guest.OpenConn(t).Counters(rdmanl.CountersReq{DevIndex: device, PortIndex: port})
	test.Check(t, err)
	byName := make(map[string]float64)
	for _, c := range counters {
		byName[c.Name] = float64(c.Value)
	}
	return byName
}
