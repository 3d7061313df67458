//go:build linux && integration && adapter

package main

// These tests run check as a process, on the test driver's imitations of real cards.

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/test/healthtest"
	"github.com/rdmanl/rdmanl/internal/test/race"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// checkProcess runs check -json without privilege. It returns once the pipes have been closed, as $(...) does.
func checkProcess(t *testing.T, args ...string) (status int, report checkReport) {
	t.Helper()
	return checkOutcome(t, commandProcess(t, append([]string{"check", "-json"}, args...)...))
}

func checkOutcome(t *testing.T, cmd *exec.Cmd) (status int, report checkReport) {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if !errors.As(err, new(*exec.ExitError)) {
		test.Check(t, err)
	}
	test.Equal(t, "standard error", stderr.String(), "")
	test.Check(t, json.Unmarshal(stdout, &report))
	return cmd.ProcessState.ExitCode(), report
}

func TestAdapterCheckHandBuiltHosts(t *testing.T) {
	healthtest.Run(t, func(t *testing.T, scene healthtest.Scene) (found []healthtest.Finding) {
		dir := t.TempDir()
		test.Check(t, os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o777))
		args := []string{"-state", dir + "/state", "-exclude", strings.Join(scene.Exclude, ",")}
		if !slices.ContainsFunc(scene.Want, func(f healthtest.Finding) bool { return f.Kind == health.DeviceHung }) {
			args = append(args, "-timeout", test.WaitLimit.String()) // A slow guest must not look hung.
		}
		if scene.Change != nil {
			status, _ := checkProcess(t, args...)
			test.Equal(t, "status before the change", status, exitOK)
			scene.Change()
		}
		status, report := checkProcess(t, args...)
		for _, p := range report.Problems {
			t.Log(p)
			found = append(found, healthtest.Finding{Kind: p.Kind, Severity: p.Severity, Device: p.Device, PCIAddress: p.PCIAddress})
		}
		if want := map[bool]int{false: exitOK, true: exitFailure}[scene.IsUnfit()]; status != want {
			t.Errorf("the status is %d, want %d: %q", status, want, checkLines(report.Report))
		}
		return found
	})
}

func TestAdapterCheckLeavesAStuckChildNothing(t *testing.T) {
	rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
	hung := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand)
	hung.Inject(t, adaptertest.BlockGetStats, 1)
	// A signal ends the first reader's wait. Later ones wait for its lock, which nothing interrupts.
	go func() {
		_, _ = os.ReadFile("/sys/class/infiniband/" + hung.Name + "/ports/1/hw_counters/out_of_buffer")
	}()
	test.Eventually(t, "the first reader to block", func() bool { return adaptertest.Blocked(t) == 1 })

	status, _ := checkProcess(t, "-timeout", "1m", "-exclude", hung.PCIAddress)
	test.Equal(t, "status without the card", status, exitOK)
	test.Equal(t, "children stuck in an excluded card", stuckChildren(t), 0)

	reader, writer, err := os.Pipe()
	test.Check(t, err)
	defer reader.Close()
	cmd := commandProcess(t, "check", "-json", "-timeout", "3s")
	cmd.ExtraFiles = []*os.File{writer, nil, writer}
	status, report := checkOutcome(t, cmd)
	test.Equal(t, "status", status, exitFailure)
	test.Equal(t, "problems", problemsOf(report), []string{"critical device_hung " + hung.Name})
	test.Check(t, writer.Close(), reader.SetReadDeadline(time.Now().Add(test.WaitLimit)))
	test.Must(io.ReadAll(reader))(t)
	test.Equal(t, "children still stuck", stuckChildren(t), 1)
}

// stuckChildren counts the children of check that have a thread in an uninterruptible wait.
func stuckChildren(t *testing.T) (n int) {
	for _, path := range test.Must(filepath.Glob("/proc/[0-9]*/task/*/stat"))(t) {
		process, _ := os.ReadFile(filepath.Join(path, "../../../comm"))
		if stat, _ := os.ReadFile(path); string(process) == childName+"\n" && strings.Contains(string(stat), ") D ") {
			n++
		}
	}
	return n
}

func TestAdapterCheckHandBuiltPod(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	pod := guest.NewPod(t)
	card := rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
	card.SetPortState(t, 1, rdmanl.PortStateInit)
	guest.Move(t, card.Index, pod.NetNS, "")

	for _, args := range [][]string{nil, {"-netns", "all"}} {
		status, _ := checkProcess(t, append(args, "-timeout", "1m")...)
		test.Equal(t, fmt.Sprint(args, " without privilege"), status, exitUnknown)
	}
	netns := test.Must(os.Open(pod.NetNS))(t)
	defer netns.Close()
	for _, path := range []string{"all", "/proc/self/fd/4"} {
		cmd := commandProcess(t, "check", "-json", "-timeout", "1m", "-netns", path)
		cmd.Env, cmd.ExtraFiles = append(cmd.Env, keepRoot+"=1"), []*os.File{nil, netns}
		_, report := checkOutcome(t, cmd)
		test.Equal(t, path, problemsOf(report), []string{"critical no_subnet_manager " + card.Name})
	}
}

func TestAdapterCheckHandBuiltAddresses(t *testing.T) {
	good, bad := rdmatest.NewCard(t, rdmatest.MLX5InfiniBand), rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
	bad.SetPortState(t, 1, rdmanl.PortStateInit)
	guest.IP(t, "address add 192.0.2.1/32 dev "+good.Netdev, "address add 192.0.2.2/32 dev "+bad.Netdev)
	for args, want := range map[string][]string{
		"192.0.2.1":          nil,
		"-exclude 192.0.2.2": nil,
		"192.0.2.2":          {"critical no_subnet_manager " + bad.Name},
		"192.0.2.3":          {"critical device_missing 192.0.2.3"},
	} {
		_, stdout, _ := invoke(t, strings.Fields("check -json -timeout 1m "+args)...)
		test.Equal(t, args, problemsOf(decodeReport(t, stdout)), want)
	}
}

func TestAdapterCheckHandBuiltLike(t *testing.T) {
	rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
	card := rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
	cmd := commandProcess(t, "check", "-json", "-timeout", "1m", "-like", "-")
	cmd.Stdin = strings.NewReader(succeed(t, "show", "-json"))
	card.Remove(t)
	_, report := checkOutcome(t, cmd)
	test.Equal(t, "problems", problemsOf(report), []string{"critical device_missing " + card.Name})
}

// BenchmarkCheck times whole processes of the rdmanl in PATH, on eight cards.
func BenchmarkCheck(b *testing.B) {
	for _, model := range []rdmatest.Model{rdmatest.MLX5InfiniBand, rdmatest.MLX5RoCE} {
		b.Run(string(model), func(b *testing.B) {
			for i := range 8 {
				guest.IP(b, fmt.Sprintf("address add 192.0.2.%d/32 dev %s", i+1, adaptertest.NewCard(b, model).Netdev))
			}
			contestant := func(name string, want int, text string, args ...string) race.Contestant {
				return race.Contestant{Name: name, Want: want, Run: func() (int, error) {
					stdout, err := exec.Command("rdmanl", append(args, "-timeout", "1m")...).Output()
					return strings.Count(string(stdout), text), err
				}}
			}
			race.Run(b, contestant("show", 8, "ACTIVE", "show"),
				contestant("check", 1, "8 active ports", "check"),
				contestant("state", 1, "8 active ports", "check", "-state", filepath.Join(b.TempDir(), "state")))
		})
	}
}
