//go:build linux && integration

package slurm

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestTopNamesTheStoppedRank(t *testing.T) {
	device := startCluster(t)
	// These QPs belong to no job, so -job must leave them out.
	device.Hold(t, rdmatest.QPs, 1)
	job, pids := startPingPong(t, device)
	// Without its state, the peer would come first for its lower PID.
	peer, victim := slices.Min(pids), slices.Max(pids)

	for _, p := range awaitMoving(t, job, 1) {
		if p.State == "stopped" || p.JobID != job || !slices.Contains(pids, p.PID) {
			t.Errorf("job %s runs as the processes %d, but top shows %+v", job, pids, p)
		}
	}

	test.Check(t, syscall.Kill(victim, syscall.SIGSTOP))
	awaitMoving(t, job, 0) // The last message may still have been on its way.
	test.Equal(t, "the job with a stopped rank", top(t, job), []process{
		{PID: victim, JobID: job, State: "stopped", QPs: 1, Moving: test.Ptr(0)},
		{PID: peer, JobID: job, State: "sleeping", QPs: 1, Moving: test.Ptr(0)},
	})

	// This shows that only the signal kept the ranks still.
	test.Check(t, syscall.Kill(victim, syscall.SIGCONT))
	awaitMoving(t, job, 1)
}

// rankScript takes a directory, a device and a GID index. The client starts when the file "go"
// is opened. With -e the ranks sleep while they wait, and leave the CPU to top.
const rankScript = `#!/bin/sh
echo $$ >$1/pid$SLURM_PROCID
server=
if [ $SLURM_PROCID = 1 ]; then read ignored <$1/go; server=127.0.0.1; fi
exec ibv_rc_pingpong -d $2 -g $3 -e -s 64 -n 1000000000 $server
`

// startPingPong submits a job of two ranks that exchange messages until the cluster ends.
// It returns the ID that Slurm gave the job, and the PID of each rank.
func startPingPong(t *testing.T, device *rdmatest.Device) (job string, pids []int) {
	dir := t.TempDir()
	script, output, gate := filepath.Join(dir, "rank"), filepath.Join(dir, "output"), filepath.Join(dir, "go")
	test.Check(t, os.WriteFile(script, []byte(rankScript), 0o755), os.WriteFile(output, nil, 0o644), syscall.Mkfifo(gate, 0o600))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the job's output:\n%s", test.Must(os.ReadFile(output))(t))
		}
	})
	job = run(t, "sbatch", "--parsable", "--ntasks=2", "--output="+output,
		fmt.Sprintf("--wrap=srun %s %s %s %d", script, dir, device.Name, device.GIDIndex))

	const pingPongPort = 18515
	device.WaitListening(t, pingPongPort)
	await(t, "the client to wait for its start", func() bool {
		f, err := os.OpenFile(gate, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return err == nil && f.Close() == nil
	})
	for _, name := range []string{"pid0", "pid1"} {
		text := test.Must(os.ReadFile(filepath.Join(dir, name)))(t)
		pids = append(pids, test.Must(strconv.Atoi(strings.TrimSpace(string(text))))(t))
	}
	return job, pids
}

// A process is a row of top, as a user's script would read it.
type process struct {
	PID    int    `json:"pid"`
	JobID  string `json:"job_id"`
	State  string `json:"state"`
	QPs    int    `json:"qps"`
	Moving *int   `json:"qps_moving"`
	Failed int    `json:"qps_error"`
}

// top returns the rows of one frame.
func top(t *testing.T, job string) []process {
	t.Helper()
	text := run(t, "rdmanl", "top", "-job", job, "-json", "-count", "1", "-interval", "500ms")
	t.Log(text)
	var frame struct{ Processes []process }
	test.Check(t, json.Unmarshal([]byte(text), &frame))
	return frame.Processes
}

// awaitMoving returns the first frame that has just two processes, each with n QPs that moved.
func awaitMoving(t *testing.T, job string, n int) (rows []process) {
	t.Helper()
	await(t, fmt.Sprintf("both ranks to have %d moving QPs", n), func() bool {
		rows = top(t, job)
		return len(rows) == 2 && !slices.ContainsFunc(rows, func(p process) bool { return p.Moving == nil || *p.Moving != n })
	})
	return rows
}
