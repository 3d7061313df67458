//go:build linux && integration

package main

import (
	"os/exec"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/test/holder"
	"github.com/rdmanl/rdmanl/rdmatest"
)

const nobody = 65534

func init() {
	// The binary as it ships, from PATH, with no privilege and no environment.
	exporterCommand = func(tb testing.TB, args ...string) *exec.Cmd {
		guest.Require(tb)
		cmd := exec.Command(programName, args...)
		cmd.Dir, cmd.Env = "/", []string{}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		return cmd
	}
}

const mrSize = holder.MRSize

type holderProcess struct {
	pid int
	add func(tb testing.TB, qps, mrs int)
}

func startHolder(t *testing.T, dev *rdmatest.Device, command string, qps, mrs int) holderProcess {
	t.Helper()
	p := holder.Start(t, dev, command, qps, mrs)
	return holderProcess{p.PID, p.Add}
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
