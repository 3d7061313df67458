//go:build linux

// Package holder starts processes that hold RDMA objects, for tests of who owns
// what. A holder is the test binary again: this package's init takes it over.
package holder

import (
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

// Start starts a holder whose name is command, and adds QPs and MRs to it.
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
	p.request(tb, qps, mrs, false)
}

// AddOrphans makes objects on a new thread, which then exits. The kernel no longer
// names a thread for them.
func (p *Process) AddOrphans(tb testing.TB, qps, mrs int) {
	tb.Helper()
	p.request(tb, qps, mrs, true)
}

func (p *Process) request(tb testing.TB, qps, mrs int, exit bool) {
	tb.Helper()
	test.Check(tb, test.ErrOf(fmt.Fprintln(p.in, qps, mrs, exit)), test.ErrOf(fmt.Fscanln(p.out, new(string))))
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
	var pd *verbs.PD
	var cq *verbs.CQ
	err := onNewThread(true, func() error {
		ctx, err := verbs.Open(device)
		if err == nil {
			cq, err = ctx.CreateCQ(1)
		}
		if err == nil {
			pd, err = ctx.AllocPD()
		}
		return err
	})
	for err == nil {
		var qps, mrs int
		var exit bool
		if _, err = fmt.Scanln(&qps, &mrs, &exit); err == nil {
			err = onNewThread(exit, func() error { return makeObjects(pd, cq, qps, mrs) })
		}
		if err == nil {
			fmt.Println("done")
		}
	}
	return err
}

func makeObjects(pd *verbs.PD, cq *verbs.CQ, qps, mrs int) error {
	for range qps {
		if _, err := pd.CreateQP(verbs.QPConfig{SendCQ: cq, RecvCQ: cq, MaxSend: 1, MaxRecv: 1}); err != nil {
			return err
		}
	}
	for range mrs {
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
