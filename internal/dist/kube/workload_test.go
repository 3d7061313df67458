//go:build linux && integration

package kube

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/verbs"
)

// workloadVariable makes the test binary run as a workload.
const workloadVariable = "RDMANL_TEST_WORKLOAD"

func TestMain(m *testing.M) {
	if os.Getenv(workloadVariable) != "" {
		log.Fatal("workload: ", serveWorkload())
	}
	m.Run()
}

// A workload is a process of a pod or a job. Unlike a holder, it has no
// privilege at all, and can be in namespaces of its own before a device arrives.
type workload struct {
	pid  int
	kill func()
	in   io.Writer
	out  io.Reader
}

// startWorkload starts a workload in a cgroup, and in the new namespaces that
// cloneFlags names.
func startWorkload(t *testing.T, uid uint32, cgroup string, cloneFlags uintptr) *workload {
	t.Helper()
	cmd := exec.Command(test.Must(os.Executable())(t))
	cmd.Env, cmd.Stderr = []string{workloadVariable + "=1"}, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}, Cloneflags: cloneFlags}
	w := &workload{in: test.Must(cmd.StdinPipe())(t), out: test.Must(cmd.StdoutPipe())(t)}
	test.Check(t, cmd.Start())
	w.pid, w.kill = cmd.Process.Pid, sync.OnceFunc(func() {
		test.ErrorIs(t, "kill the workload", cmd.Process.Kill(), nil)
		_ = cmd.Wait() // It only says that the process was killed.
	})
	t.Cleanup(w.kill)
	guest.JoinCgroup(t, w.pid, cgroup)
	return w
}

func (w *workload) netns() string { return fmt.Sprintf("/proc/%d/ns/net", w.pid) }

// hold makes QPs on a device, and puts the first few in the error state.
func (w *workload) hold(t *testing.T, device string, qps, failed int) {
	t.Helper()
	test.Check(t, test.ErrOf(fmt.Fprintln(w.in, device, qps, failed)), test.ErrOf(fmt.Fscanln(w.out, new(string))))
}

// serveWorkload answers each call of hold. It returns only with an error.
func serveWorkload() error {
	for {
		var device string
		var qps, failed int
		if _, err := fmt.Scanln(&device, &qps, &failed); err != nil {
			return err
		}
		if err := makeQPs(device, qps, failed); err != nil {
			return err
		}
		fmt.Println("done")
	}
}

// held keeps the workload's devices open.
var held []*verbs.Context

func makeQPs(device string, qps, failed int) error {
	ctx, err := verbs.Open(device)
	if err != nil {
		return err
	}
	held = append(held, ctx)
	pd, err := ctx.AllocPD()
	if err != nil {
		return err
	}
	cq, err := ctx.CreateCQ(1)
	for i := 0; i < qps && err == nil; i++ {
		var qp *verbs.QP
		if qp, err = pd.CreateQP(verbs.QPConfig{SendCQ: cq, RecvCQ: cq, MaxSend: 1, MaxRecv: 1}); err == nil && i < failed {
			err = errors.Join(qp.Modify(verbs.QPAttr{State: rdmanl.QPStateInit}), qp.Modify(verbs.QPAttr{State: rdmanl.QPStateErr}))
		}
	}
	return err
}
