//go:build linux

package vm

import (
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/agent"
)

// gracePeriod is how long a program has to print its stacks at the time limit, which
// an emulated guest on a busy host does slowly.
const gracePeriod = 10 * time.Second

// bootLimit is how long a boot may take before it counts as hung. It allows for
// several emulated guests on one busy CPU.
const bootLimit = 6 * time.Minute

var (
	errNoBoot = errors.New("the guest did not boot")
	errDied   = errors.New("the guest died while the program ran")
)

// An outcome is what handleFrames returned.
type outcome struct {
	status syscall.WaitStatus
	err    error
}

// supervise boots the machine, passes on signals and enforces the time limits,
// until the program ends or the guest dies.
func (g *Guest) supervise(m machine, bootLimit time.Duration) (syscall.WaitStatus, error) {
	q, err := m.start()
	if err != nil {
		return 0, err
	}
	defer q.stop()
	link := agent.NewLink(q.socket)
	// A send blocks if the guest hangs. The goroutine keeps that from delaying
	// the time limit.
	signal := func(s syscall.Signal) { go link.SendNumber(agent.Signal, uint32(s)) } //nolint:errcheck // a broken link also fails Receive, which reports it

	starting := make(chan struct{}, 1)
	ended := make(chan outcome, 1)
	go func() {
		status, err := g.handleFrames(link, starting)
		ended <- outcome{status, err}
	}()

	var started, interrupted bool
	var deadline, graceOver <-chan time.Time
	hung := time.After(bootLimit)
	timeout := fmt.Errorf("%w: the guest was stopped after %v (see -timeout)", ErrTimeout, g.Timeout)
	for {
		select {
		case <-starting:
			started, hung = true, nil
			if g.Timeout > 0 {
				deadline = time.After(g.Timeout)
			}
		case <-hung:
			return 0, q.stopWithLog(errNoBoot)
		case s := <-g.Signals:
			if !started || interrupted {
				return syscall.WaitStatus(s.(syscall.Signal)), nil
			}
			interrupted = true
			signal(s.(syscall.Signal))
		case <-deadline:
			signal(syscall.SIGQUIT)
			graceOver = time.After(gracePeriod)
		case <-graceOver:
			return 0, q.stopWithLog(timeout)
		case end := <-ended:
			var failure agentError
			switch {
			case graceOver != nil:
				return 0, timeout
			case errors.As(end.err, &failure):
				return 0, q.stopWithLog(end.err)
			case errors.Is(end.err, errDied):
				select {
				case <-q.exited: // wait, so that the log is complete
				case <-time.After(gracePeriod):
				}
				if !started && len(starting) == 0 {
					end.err = errNoBoot
				}
				return 0, q.stopWithLog(end.err)
			}
			return end.status, end.err
		}
	}
}

// An agentError is a failure that the agent reported.
type agentError string

func (e agentError) Error() string { return "in the guest: " + string(e) }

// handleFrames serves the agent until it reports the program's exit or a
// failure, or the link breaks. It sends on starting when the boot is over.
func (g *Guest) handleFrames(link *agent.Link, starting chan<- struct{}) (syscall.WaitStatus, error) {
	files := receiver{outputs: g.Outputs}
	defer files.discard()
	for {
		frame, err := link.Receive()
		if err != nil {
			return 0, errDied
		}
		switch frame.Kind {
		case agent.Starting:
			starting <- struct{}{}
		case agent.Stdout:
			_, err = g.Stdout.Write(frame.Payload)
		case agent.Stderr:
			_, err = g.Stderr.Write(frame.Payload)
		case agent.Report:
			if g.Warnings != nil {
				_, err = g.Warnings.Write(frame.Payload)
			}
		case agent.WantStdin:
			go sendInput(link, g.Stdin)
		case agent.FileStart:
			err = files.start(string(frame.Payload))
		case agent.FileData:
			err = files.write(frame.Payload)
		case agent.FileEnd:
			err = files.finish(frame.Number())
		case agent.Exited:
			return syscall.WaitStatus(frame.Number()), nil
		case agent.Failed:
			err = agentError(frame.Payload)
		default:
			err = fmt.Errorf("the guest sent a frame of unknown kind %d", frame.Kind)
		}
		if err != nil {
			return 0, err
		}
	}
}

// sendInput sends one frame of input, which is empty if there is no more.
func sendInput(link *agent.Link, stdin io.Reader) {
	buf, n := make([]byte, agent.MaxPayload), 0
	if stdin != nil {
		n, _ = io.ReadAtLeast(stdin, buf, 1)
	}
	_ = link.Send(agent.Stdin, buf[:n]) // a broken link also fails Receive, which reports it
}
