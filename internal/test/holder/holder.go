//go:build linux

// Package holder starts processes that hold RDMA objects, for tests of who owns
// what. A holder is the test binary again: this package's init takes it over.
package holder

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

// MRSize is the length of each of a holder's MRs.
const MRSize = 8192

const childVariable = "RDMANL_TEST_HOLDER"

// A Process holds a context, a PD and a CQ, all made by a thread that has exited,
// and whatever was added. It never frees an object.
type Process struct {
	PID int
	// Kill ends the process and waits for it. So does the end of the test.
	Kill func()

	in  io.Writer
	out io.Reader
}

// Start starts a holder whose name is command, and adds QPs and MRs to it. On Linux
// 5.10 a QP has the thread of its PD, so a holder without an MR is an unknown owner.
func Start(tb testing.TB, dev *rdmatest.Device, command string, qps, mrs int) *Process {
	tb.Helper()
	cmd := exec.Command(test.Must(os.Executable())(tb), dev.Name, command)
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"=1"), os.Stderr
	p := &Process{in: test.Must(cmd.StdinPipe())(tb), out: test.Must(cmd.StdoutPipe())(tb)}
	test.Check(tb, cmd.Start())
	p.PID, p.Kill = cmd.Process.Pid, sync.OnceFunc(func() {
		test.ErrorIs(tb, "kill the holder", cmd.Process.Kill(), nil)
		_ = cmd.Wait() // It only says that the process was killed.
	})
	tb.Cleanup(p.Kill)
	p.Add(tb, qps, mrs)
	return p
}

// Add makes objects on a new thread, which stays alive.
func (p *Process) Add(tb testing.TB, qps, mrs int) {
	tb.Helper()
	p.send(tb, request{QPs: qps, MRs: mrs})
}

// AddOrphans makes objects on a new thread, which then exits. The kernel no longer
// names a thread for them.
func (p *Process) AddOrphans(tb testing.TB, qps, mrs int) {
	tb.Helper()
	p.send(tb, request{QPs: qps, MRs: mrs, Exit: true})
}

// AddFailed is like Add, for QPs in the error state.
func (p *Process) AddFailed(tb testing.TB, qps int) {
	tb.Helper()
	p.send(tb, request{QPs: qps, Fail: true})
}

// AddWithOwnCQs is like Add, for QPs that have a CQ each.
func (p *Process) AddWithOwnCQs(tb testing.TB, qps int) {
	tb.Helper()
	p.send(tb, request{QPs: qps, OwnCQs: true})
}

// AddOnSRQ is like Add, for QPs that share a new SRQ.
func (p *Process) AddOnSRQ(tb testing.TB, qps int) {
	tb.Helper()
	p.send(tb, request{QPs: qps, SRQ: true})
}

// SetUID changes the holder's real user ID, and leaves its effective one alone.
func (p *Process) SetUID(tb testing.TB, uid int) {
	tb.Helper()
	p.send(tb, request{UID: &uid, Exit: true})
}

// A request is carried out on a new thread of the holder.
type request struct {
	QPs, MRs    int
	OwnCQs, SRQ bool
	Fail        bool // puts the QPs in the error state
	Exit        bool // ends the thread
	UID         *int
}

func (p *Process) send(tb testing.TB, r request) {
	tb.Helper()
	test.Check(tb, json.NewEncoder(p.in).Encode(r), test.ErrOf(fmt.Fscanln(p.out, new(string))))
}

// The main thread cannot exit. During init the main goroutine is locked to it, so
// onNewThread never gets it.
func init() {
	if os.Getenv(childVariable) != "" {
		log.Fatal("holder: ", serve(os.Args[1], os.Args[2]))
	}
}

// serve answers each line of its input with one of output. It returns only with
// an error.
func serve(device, command string) error {
	if err := os.WriteFile("/proc/self/comm", []byte(command), 0); err != nil {
		return err
	}
	var ctx *verbs.Context
	var pd *verbs.PD
	var cq *verbs.CQ
	err := onNewThread(true, func() (err error) {
		ctx, err = verbs.Open(device)
		if err == nil {
			cq, err = ctx.CreateCQ(1)
		}
		if err == nil {
			pd, err = ctx.AllocPD()
		}
		return err
	})
	for requests := json.NewDecoder(os.Stdin); err == nil; {
		var r request
		if err = requests.Decode(&r); err == nil {
			err = onNewThread(r.Exit, func() error { return r.carryOut(ctx, pd, cq) })
		}
		if err == nil {
			fmt.Println("done")
		}
	}
	return err
}

func (r request) carryOut(ctx *verbs.Context, pd *verbs.PD, cq *verbs.CQ) (err error) {
	if r.UID != nil {
		return syscall.Setresuid(*r.UID, -1, -1)
	}
	var srq *verbs.SRQ
	if r.SRQ {
		if srq, err = pd.CreateSRQ(verbs.SRQAttr{MaxRecv: 1}); err != nil {
			return err
		}
	}
	for range r.QPs {
		if r.OwnCQs {
			if cq, err = ctx.CreateCQ(1); err != nil {
				return err
			}
		}
		qp, err := pd.CreateQP(verbs.QPConfig{SendCQ: cq, RecvCQ: cq, SRQ: srq, MaxSend: 1, MaxRecv: 1})
		if err == nil && r.Fail {
			err = errors.Join(qp.Modify(verbs.QPAttr{State: rdmanl.QPStateInit}), qp.Modify(verbs.QPAttr{State: rdmanl.QPStateErr}))
		}
		if err != nil {
			return err
		}
	}
	for range r.MRs {
		if _, err := pd.RegisterMR(make([]byte, MRSize), 0); err != nil {
			return err
		}
	}
	return nil
}

// onNewThread runs f on a thread of its own, which then exits or idles for good.
func onNewThread(exit bool, f func() error) error {
	result := make(chan error)
	var thread int
	go func() {
		runtime.LockOSThread()
		thread = syscall.Gettid()
		result <- f()
		if !exit {
			select {}
		}
	}()
	err := <-result
	for exit && syscall.Tgkill(os.Getpid(), thread, 0) == nil {
		time.Sleep(time.Millisecond)
	}
	return err
}
