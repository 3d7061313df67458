//go:build linux && integration

package slurm

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

var asHealthCheck = []string{"HealthCheckProgram=" + recipePath, "HealthCheckInterval=1"}

func TestHealthCheckDrainsOnlyAFailedNode(t *testing.T) {
	device := startCluster(t, asHealthCheck...)
	device.Send(t, 1, 64)
	awaitChecks(t)
	state, _ := nodeState(t)
	test.Equal(t, "the state of a healthy node", state, "idle")

	pullCable(t, device)
	test.Contains(t, awaitDrain(t), device.Name, string(health.PortDown))
}

// Slurm refuses to drain a node without a reason, and here rdmanl gives none.
func TestHealthCheckDrainsANodeWithoutTheCommand(t *testing.T) {
	startCluster(t, asHealthCheck...)
	test.Check(t, os.Remove(rdmanlPath))
	test.Contains(t, awaitDrain(t), "rdmanl")
}

func TestPrologKeepsAJobOffAFailedNode(t *testing.T) {
	device := startCluster(t, "Prolog="+recipePath)
	job := []string{"/bin/sh", "-c", "echo the job ran"}
	test.Equal(t, "the output on a healthy node", run(t, "srun", job...), "the job ran")

	pullCable(t, device)
	if output, err := exec.Command("srun", job...).CombinedOutput(); err == nil || strings.Contains(string(output), "the job ran") {
		t.Errorf("on a failed node, srun gave the error %v and the output %q", err, output)
	}
	test.Contains(t, awaitDrain(t), device.Name, string(health.PortDown))
}

// pullCable takes the carrier away. Device.PortDown would set the netdev down, which is only a warning.
func pullCable(t *testing.T, device *rdmatest.Device) {
	guest.IP(t, "link set "+device.Netdev+" carrier off")
}

// awaitChecks returns when a run of the recipe has begun and ended. Each saves the state. The
// first to do so may have begun before this call, and the last has yet to act on its verdict.
func awaitChecks(t *testing.T) {
	var last time.Time
	for range 4 {
		await(t, "a check to save its state", func() bool {
			info, err := os.Stat(statePath)
			if err != nil || !info.ModTime().After(last) {
				return false
			}
			last = info.ModTime()
			return true
		})
	}
}

// awaitDrain returns the reason for which the node is drained.
func awaitDrain(t *testing.T) (reason string) {
	t.Helper()
	await(t, "the node to be drained", func() bool {
		var state string
		state, reason = nodeState(t)
		return state == "drained"
	})
	return reason
}
