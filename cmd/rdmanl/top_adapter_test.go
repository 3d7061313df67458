//go:build linux && integration && adapter

package main

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/race"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// startIdlers starts processes named sh that last as long as the benchmark. A shell's forks
// are far cheaper than as many programs. The first is the shell, which gets the flags of clone.
func startIdlers(b *testing.B, n int, cloneFlags uintptr) []int {
	const script = `exec 3<&0; echo $$; i=1; while [ $i -lt $0 ]; do read line <&3 & echo $!; i=$((i+1)); done; read line`
	cmd := exec.Command("sh", "-c", script, fmt.Sprint(n))
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: cloneFlags}
	var input io.Closer = test.Must(cmd.StdinPipe())(b)
	output := bufio.NewReader(test.Must(cmd.StdoutPipe())(b))
	test.Check(b, cmd.Start())
	b.Cleanup(func() { _, _ = input.Close(), cmd.Wait() }) // The shell only says that its input has ended.
	pids := make([]int, n)
	for i := range pids {
		test.Must(fmt.Fscanln(output, &pids[i]))(b)
	}
	return pids
}

// BenchmarkTop compares a frame of top, from reading to text, with a run of qps. Both run in
// this process, so qps does not pay for starting a program.
func BenchmarkTop(b *testing.B) {
	const devices, processes, qpsEach, limit = 160, 5000, 10, 1.2
	var cards []*adaptertest.Card
	for range devices / 10 { // The adapter has too few slots to make each device a card.
		card := adaptertest.NewCard(b, rdmatest.MLX5RoCE)
		cards = append(cards, card)
		for n := range uint32(9) {
			cards = append(cards, card.AddSubFunction(b, n+1))
		}
	}
	for i, pid := range startIdlers(b, processes, 0) {
		card := cards[i%devices]
		card.AddProcess(b, adaptertest.Process{PID: pid, PDs: 1, CQs: 1, MRs: 1, MRBytes: 4096})
		card.AddQPs(b, adaptertest.QPs{First: uint32(0x1000 + i*qpsEach), Count: qpsEach, Stride: 1, Port: 1, PID: pid})
	}

	qps := func() (int, error) {
		var stdout, stderr strings.Builder
		if run(b.Context(), inventory.Config{}, []string{"qps", "-timeout", "1m"}, &stdout, &stderr) != exitOK {
			return 0, fmt.Errorf("qps: %s", &stderr)
		}
		return strings.Count(stdout.String(), "  sh  "), nil
	}
	top := &invocation{options: options{config: inventory.Config{Timeout: time.Minute}}}
	test.Check(b, top.open(b.Context()))
	defer top.host.Close()
	next := test.Must(top.topFrames(b.Context()))(b)
	frame := func() (int, error) {
		var stdout strings.Builder
		frame, err := next()
		if err == nil {
			err = writeLines(&stdout, frame.lines()...)
		}
		return strings.Count(stdout.String(), "nothing moved"), err
	}
	results := race.Run(b,
		race.Contestant{Name: "qps", Want: processes * qpsEach, Run: qps},
		race.Contestant{Name: "top", Want: processes, Run: frame},
		race.Contestant{Name: "qps-again", Want: processes * qpsEach, Run: qps}, // Its ratio shows the noise.
	)
	if ratio := results[1].Ratio; ratio > limit {
		b.Errorf("a frame of top costs %.2f times a run of qps; want at most %v", ratio, limit)
	}
}
