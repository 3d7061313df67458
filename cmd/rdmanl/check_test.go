//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/saved"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func decodeReport(t *testing.T, text string) (report checkReport) {
	t.Helper()
	test.Check(t, json.Unmarshal([]byte(text), &report))
	return report
}

// problemsOf returns texts such as "critical port_down mlx5_0".
func problemsOf(report checkReport) (problems []string) {
	for _, p := range report.Problems {
		problems = append(problems, strings.TrimSpace(fmt.Sprint(p.Severity, " ", p.Kind, " ", p.Device)))
	}
	return problems
}

// checks runs check with -json, and compares the status and the problems.
func (h fakeHost) checks(args string, status int, problems ...string) {
	h.t.Helper()
	r := h.run("check -json " + args).exits(status)
	report := decodeReport(h.t, r.stdout)
	test.Equal(h.t, r.line, problemsOf(report), problems)
	test.Equal(h.t, r.line, report.Verdict, map[int]health.Verdict{exitOK: health.Fit, exitFailure: health.Unfit, exitUnknown: health.Unknown}[status])
	test.Contains(h.t, r.stdout, `"problems": [`, `"unchecked": [`)
}

func writeFile(t *testing.T, text string) (path string) {
	path = filepath.Join(t.TempDir(), "host.json")
	test.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// save returns a file with the host's output of show -json.
func (h fakeHost) save() (path string) { return writeFile(h.t, h.run("show -json").stdout) }

func TestCheckPrintsTheWorstFirst(t *testing.T) {
	snapshot := rdmafake.GPUNode(3)
	onFake(t, snapshot, func(t *testing.T, h fakeHost) {
		matches(t, h.run("check").exits(exitOK).stdout, `^ok: checked 3 devices with 3 active ports; unchecked: .*link_flapping.*\n$`)
	})
	snapshot.Devices[0].Firmware = "1.2.3"
	onFake(t, snapshot, func(t *testing.T, h fakeHost) {
		const warning = `warning: mlx5_0: .*\[firmware_differs]\n$`
		matches(t, h.run("check").exits(exitOK).stdout, "^"+warning)
		h.checks("-strict", exitFailure, "critical firmware_differs mlx5_0")
		h.Device("mlx5_2").SetPortState(1, rdmanl.PortStateInit)
		matches(t, h.run("check").exits(exitFailure).stdout, `^critical: mlx5_2 port 1: .*\[no_subnet_manager]\n`+warning)
	})
}

func TestCheckExpectations(t *testing.T) {
	onFake(t, rdmafake.GPUNode(3), func(_ *testing.T, h fakeHost) {
		good := h.save()
		h.checks("-ports 3 -rate 400 -like "+good, exitOK)
		h.checks("-ports 4", exitFailure, "critical too_few_ports")
		h.checks("-ports 1 -rate 400.5", exitFailure, "critical too_few_ports")
		h.checks("mlx5_0 absent", exitFailure, "critical device_missing absent")

		h.Device("mlx5_1").SetPortState(1, rdmanl.PortStateInit)
		h.Device("mlx5_2").Remove()
		h.checks("ib1", exitFailure, "critical no_subnet_manager mlx5_1")
		h.checks("mlx5_0:1", exitOK)
		h.checks("-exclude absent,ib1, -exclude other", exitOK)
		h.checks("-exclude mlx5_1 -like "+good, exitFailure, "critical device_missing mlx5_2")
		h.checks("-exclude mlx5_0,mlx5_1", exitFailure, "critical no_device")
	})
}

func TestCheckLooksUpWhatASnapshotLacks(t *testing.T) {
	onFake(t, rdmafake.SRIOV(1), func(_ *testing.T, h fakeHost) {
		h.AddNetdev("br0", rdmafake.SRIOV(1).Devices[0].Ports[0].Netdev)
		h.checks("br0", exitOK)
	})
}

func TestCheckWithADeviceThatHangs(t *testing.T) {
	onFake(t, rdmafake.GPUNode(3), func(t *testing.T, h fakeHost) {
		h.Device("mlx5_0").SetPortState(1, rdmanl.PortStateInit)
		h.Device("mlx5_1").Hang()
		for _, timeout := range []time.Duration{time.Millisecond, 5 * time.Second, time.Hour} {
			start := time.Now()
			h.checks("-timeout "+timeout.String(), exitFailure, "critical device_hung mlx5_1", "critical no_subnet_manager mlx5_0")
			test.Equal(t, "in time, on synctest's clock", time.Since(start) < timeout+time.Second, true)
		}
		start := time.Now()
		h.checks("-exclude mlx5_0,20:00.0", exitOK)
		test.Equal(t, "the wait for an excluded card", time.Since(start), 0)
	})
}

func TestCheckWithoutAListOfDevices(t *testing.T) {
	onFake(t, rdmafake.GPUNode(1), func(t *testing.T, h fakeHost) {
		h.failDeviceList(syscall.EACCES)
		h.checks("", exitUnknown)
		h.checks("-exclude mlx5_0", exitUnknown)
		matches(t, h.run("check").stdout, `^unchecked: host: .*permission denied.*\n$`)
		h.failDeviceList(rdmanl.ErrIncomplete)
		h.checks("", exitUnknown)

		answer := make(chan error)
		defer close(answer)
		hook.Intercept(h.Kernel, func(hook.Request) error { return <-answer })
		h.checks("", exitFailure, "critical device_hung")
	})
}

func TestCheckGroupsWhatIsHidden(t *testing.T) {
	onFake(t, rdmafake.GPUNode(8), func(t *testing.T, h fakeHost) {
		matches(t, h.run("check -sys "+t.TempDir()).exits(exitUnknown).stdout, `^(unchecked: .*\n){1,4}$`)
		h.checks("-netns "+t.TempDir(), exitUnknown)
	})
}

func TestCheckState(t *testing.T) {
	onFake(t, rdmafake.GPUNode(2), func(t *testing.T, h fakeHost) {
		dir := t.TempDir()
		state, link := dir+"/state", dir+"/link"
		test.Check(t, os.Symlink("state", link))
		h.checks("-state "+link, exitOK)
		test.Check(t, os.Chmod(state, 0o640))
		before := h.save()

		time.Sleep(time.Minute)
		h.Device("mlx5_1").AdvanceCounter(1, "symbol_error", 2000)
		h.checks("-state "+link, exitFailure, "critical link_errors mlx5_1")
		h.checks("-state "+state, exitOK)
		test.Equal(t, "mode", test.Must(os.Lstat(state))(t).Mode(), 0o640)
		test.Equal(t, "the link", test.Must(os.Readlink(link))(t), "state")

		test.Check(t, os.Truncate(state, 0))
		h.checks("-state "+state+" -from "+before, exitOK)
		h.checks("-state "+state+" -from "+h.save(), exitFailure, "critical link_errors mlx5_1")

		test.Check(t, os.Truncate(state, 100))
		h.run("check -state "+state).exits(exitOK, "damaged")
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() { h.run("check -state " + state).exits(exitOK) })
		}
		wg.Wait()
		test.Equal(t, "devices kept", len(test.Must(saved.Open(state))(t).Devices), 2)
		test.Equal(t, "files", len(test.Must(os.ReadDir(dir))(t)), 2)

		h.checks("-state "+os.DevNull, exitOK)
		test.Equal(t, "type of "+os.DevNull, test.Must(os.Stat(os.DevNull))(t).Mode().IsRegular(), false)
	})
}

func TestCheckStateThatCannotBeKept(t *testing.T) {
	onFake(t, rdmafake.GPUNode(1), func(t *testing.T, h fakeHost) {
		dir, good := t.TempDir(), h.save()
		test.Check(t, syscall.Mkfifo(dir+"/fifo", 0o600))
		for _, args := range []string{dir, dir + "/fifo", "-", good + " -like " + good, good + " -from " + good} {
			h.run("check -state "+args).exits(exitUsage, errBadStatePath.Error()).prints()
		}
		for _, path := range []string{dir + "/absent/state", good + "/state"} {
			h.Device("mlx5_0").SetPortState(1, rdmanl.PortStateActive)
			test.Contains(t, h.run("check -state "+path).exits(exitUnknown, path).stdout, path)
			h.Device("mlx5_0").SetPortState(1, rdmanl.PortStateInit)
			h.run("check -state "+path).exits(exitFailure, path)
		}
	})
}

func TestCheckRefusesBadFiles(t *testing.T) {
	dir := t.TempDir()
	for path, cause := range map[string]string{
		dir + "/absent":            "no such file",
		dir:                        "is a directory",
		writeFile(t, ""):           "the whole JSON",
		writeFile(t, `{"a": "b"}`): "not the output of",
		"/dev/zero":                "64 MiB",
	} {
		for _, name := range []string{"-from", "-like"} {
			status, stdout, stderr := invoke(t, "check", "-json", "-timeout", "1m", name, path)
			test.Equal(t, name+" "+path, fmt.Sprint(status, stdout), "2")
			test.Contains(t, stderr, name, path, cause)
		}
	}

	fifo := dir + "/fifo"
	test.Check(t, syscall.Mkfifo(fifo, 0o600))
	for args, cause := range map[string]string{
		"-from - -like -":            "only one",
		"-from - -netns all":         "excludes -netns",
		"-timeout 1ms -from " + fifo: errTimeout.Error(),
	} {
		status, stdout, stderr := invoke(t, strings.Fields("check "+args)...)
		test.Equal(t, args, fmt.Sprint(status, stdout), "2")
		test.Contains(t, stderr, cause)
	}
	test.Check(t, os.WriteFile(fifo, nil, 0)) // This ends the read that was left behind.
}

// It is named for the releases because, like their other tests, it needs the checkout.
func TestReleasedOutputIsJudged(t *testing.T) {
	// The first release recorded only the text of an error, so its hang passes for any failure.
	for release, hang := range map[string]string{"e97acda": "device_unreadable", "86abc5a": "device_hung"} {
		want := []string{
			"critical " + hang + " hung0", "critical device_unreadable failing0",
			"critical no_subnet_manager whole0", "critical no_subnet_manager failing0", "critical no_uverbs whole0",
		}
		status, stdout, stderr := invoke(t, "check", "-json", "-timeout", "1m", "-from", "../../inventory/testdata/"+release+"/show.json")
		test.Equal(t, release, fmt.Sprint(status, stderr), "1")
		test.Equal(t, release, problemsOf(decodeReport(t, stdout)), want, cmpopts.SortSlices(strings.Compare))

		status, _, _ = invoke(t, "check", "-timeout", "1m", "-from", "../../inventory/testdata/"+release+"/show.json", "rxe0")
		test.Equal(t, release+": the sound device", status, exitOK)
	}
}
