//go:build unix

package main

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func rank(pid int, job string) inventory.Owner {
	return inventory.Owner{PID: pid, Command: "train", JobID: job, State: inventory.ProcessRunning, PDs: 1, QPs: 2}
}

func TestTopPutsTheStuckFirst(t *testing.T) {
	host := rdmafake.GPUNode(2)
	host.Devices[1].PCI.Driver = "ice"
	onFake(t, host, func(_ *testing.T, h fakeHost) {
		card, irdma := h.Device("mlx5_0"), h.Device("mlx5_1")
		failed := rank(15, "79")
		failed.QPStates = states{rdmanl.QPStateErr: 1, rdmanl.QPStateRTS: 1}
		for _, o := range []inventory.Owner{
			{Module: "nvme_rdma", QPs: 1}, rank(10, "78"), rank(11, "78"), rank(12, "77"), rank(13, "77"), rank(14, "78"), failed, rank(17, "80"),
		} {
			card.AddOwner(o)
		}
		for _, pid := range []int{16, 17} {
			irdma.AddOwner(rank(pid, "80"))
		}
		h.follow("top", func() {
			card.AdvanceQPs(10, 1)
			irdma.AdvanceQPs(16, 1)
			h.SetProcessState(13, inventory.ProcessStopped)
			h.SetProcessState(14, inventory.ProcessUninterruptible)
		}).exits(exitOK).prints(
			"PID  COMMAND      STATE            QPS  MOVING  ERROR  JOB  DEVICES        NOTE",
			" 13  train        stopped            2       0      0  77   mlx5_0         stopped by a signal",
			" 15  train        running            2       0      1  79   mlx5_0         nothing moved",
			" 14  train        uninterruptible    2       0      0  78   mlx5_0         nothing moved; waiting in the kernel",
			" 11  train        running            2       0      0  78   mlx5_0         nothing moved",
			" 12  train        running            2       0      0  77   mlx5_0         nothing moved; may be waiting for 13",
			" 16  train        running            2       ?      0  80   mlx5_1         progress not known",
			" 17  train        running            4       ?      0  80   mlx5_0,mlx5_1  2 stood still, 2 not known",
			" 10  train        running            2       2      0  78   mlx5_0         -",
			"  -  [nvme_rdma]  -                  1       0      0  -    mlx5_0         nothing moved",
			"")
	})
}

// The keys are promised to stay, so they are spelt out.
func TestTopAsJSON(t *testing.T) {
	onFake(t, rdmafake.GPUNode(1), func(t *testing.T, h fakeHost) {
		card := h.Device("mlx5_0")
		frames := strings.Split(h.follow("top -json",
			func() {},
			func() { card.AddOwner(inventory.Owner{PID: 7, State: inventory.ProcessSleeping, PDs: 1, QPs: 2}) },
			func() { card.AdvanceQPs(7, 1<<24-5000) },
			func() {},
			func() { card.Hang(rdmafake.QueryQP) },
		).exits(exitOK).stdout, "\n")
		const process = `{"kind":"process","pid":7,"state":"sleeping","devices":\["mlx5_0"],`
		for i, want := range []string{
			`]`,
			process + `"qps":2,"qps_error":0,"qps_unknown":2}]`,
			process + `"qps":2,"qps_error":0,"qps_moving":2}]`,
			process + `"qps":2,"qps_error":0,"qps_moving":0}]`,
			process + `"qps":0,"qps_error":0,"incomplete":true}],"errors":\["inventory: mlx5_0: .*"]`,
		} {
			matches(t, frames[i], `^{"time":"[^"]+","interval_seconds":2,"processes":\[`+want+`}$`)
		}
	})
}

func TestTopSaysWhatIsMissing(t *testing.T) {
	onFake(t, nil, func(_ *testing.T, h fakeHost) { h.run("top -count 1").exits(exitOK).prints("no RDMA devices", "") })
	onFake(t, rdmafake.GPUNode(1), func(t *testing.T, h fakeHost) {
		h.run("top -count 1").exits(exitOK).prints("no process has a QP", "")
		h.Device("mlx5_0").AddOwner(rank(7, "77"))
		h.Device("mlx5_0").Fail(syscall.EOPNOTSUPP, rdmafake.QueryQP)
		matches(t, h.run("top -count 1").exits(exitOK).stdout, `^inventory: mlx5_0: .*\nPID .*\n +7  train +running +\? +\? +\? `)
		h.failDeviceList(rdmanl.ErrIncomplete)
		matches(t, h.run("top -count 1").exits(exitOK).stdout, `^inventory: list devices: .*\n\n$`)
	})
}

func TestTopOfOneOfTwoNamesakes(t *testing.T) {
	pod := &inventory.NetNS{Inode: 7}
	host := rdmafake.SRIOV(2)
	host.Devices[2].Name, host.Devices[2].NetNS = "mlx5_2", pod
	onFake(t, host, func(t *testing.T, h fakeHost) {
		h.Device("mlx5_2").AddOwner(rank(7, "77"))
		h.NetNS(pod).Device("mlx5_2").AddOwner(rank(8, "77"))
		matches(t, h.run("top -count 1 -netns all").exits(exitOK).stdout, `^PID .*\n +7 .*\n +8 .*\n\n$`)
		h.Device("mlx5_2").Hang(rdmafake.QueryQP)
		matches(t, h.run("top -count 1 -netns all "+host.Devices[2].PCI.Address).exits(exitOK).stdout, `^PID .*\n +8  train +running +2 +0 .*\n\n$`)
	})
}

func TestJobChoosesProcesses(t *testing.T) {
	onFake(t, rdmafake.GPUNode(1), func(t *testing.T, h fakeHost) {
		for _, o := range []inventory.Owner{rank(7, "77"), rank(8, "7"), {Module: "nvme_rdma", QPs: 1}} {
			h.Device("mlx5_0").AddOwner(o)
		}
		matches(t, h.run("qps -job 7").exits(exitOK).stdout, `^DEVICE .*\n(.* 8  train .*\n){2}$`)
		matches(t, h.run("qps -job 7 -state err").exits(exitOK).stdout, `^DEVICE .*\n$`)
		matches(t, h.run("top -count 1 -job 7").exits(exitOK).stdout, `^PID .*\n +8 .*\n\n$`)
		h.run("qps -json -job 9").exits(exitOK, `"9"`, "7, 77").prints()
		matches(t, h.run("top -count 1 -job 9").exits(exitOK).stdout, `^.*"9".* 7, 77\n\n$`)
		h.run("top -job=").exits(exitUsage, "-job")

		h.Device("mlx5_0").AddOwner(inventory.Owner{Kind: inventory.OwnerUnknown, QPs: 1})
		h.run("qps -job 7").exits(exitOK, "cannot be seen")
		var frame topFrame
		test.Check(t, json.Unmarshal([]byte(h.run("top -count 1 -json -job 9").exits(exitOK).stdout), &frame))
		test.Equal(t, "processes and notes", []int{len(frame.Processes), len(frame.Notes)}, []int{0, 2})
	})
	for id, want := range map[string]bool{"1234.head": true, "1234": true, "123": false, "1234.other": false} {
		test.Equal(t, id, (&jobFilter{id: id}).keeps(inventory.QPOwner{JobID: "1234.head"}), want)
	}
}
