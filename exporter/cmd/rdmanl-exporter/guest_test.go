//go:build linux && integration

package main

import (
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/test/holder"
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

// startForAllNamespaces starts the exporter as an ordinary user, with the capabilities
// that deploy/netns-all.conf grants.
func startForAllNamespaces(t *testing.T, args ...string) *server {
	cmd := exporterCommand(t, append(args, "--netns.all", "--web.disable-exporter-metrics")...)
	cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_PTRACE}
	return startServer(t, cmd)
}

const mrSize = holder.MRSize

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
