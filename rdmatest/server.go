package rdmatest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
)

// A Server is a program that [Device.Start] runs and watches. The zero Server has no
// output, and its methods that take a [TB] fail the test.
type Server struct {
	// Process is for its PID and for signals. Do not wait for it or release it.
	Process *os.Process

	tb     TB // the test that started it
	device *Device
	set    *deviceSet
	name   string
	output *output
	done   chan struct{} // closed once it has ended and been judged

	// serversMu guards these.
	expected []int // exit statuses; nil until ExpectExit
	stopping bool  // rdmatest is about to kill it
	status   int
	// awaited is set by Wait, after which the test knows of the end.
	ended, awaited bool
	failure        error
	clients        []context.CancelFunc // each kills a program from Command
}

// killed is the status after SIGKILL.
const killed = 128 + 9

var (
	serversMu sync.Mutex
	servers   []*Server // those whose tests have not ended
)

// Start runs a server on the device's host until the test ends, and then kills it. Its
// standard input is empty. The children in its process group end with it, so it must
// stay in the foreground.
//
// If the server ends sooner, even with status 0, the test fails at once with the status
// and the last of the output. So that it does not then hang, [Device.WaitListening] and
// [Server.Wait] end it, and the programs that [Device.Command] has made since Start,
// on either host, are killed.
//
// The test's deferred calls, and the clean-ups that it registers after Start, run while
// the server is watched. For a server that is meant to end, see [Server.ExpectExit].
func (d *Device) Start(tb TB, name string, args ...string) *Server {
	tb.Helper()
	d.checkMade(tb)
	s := &Server{tb: tb, device: d, set: d.set, name: fmt.Sprintf("server %s on %s", name, d.Name), done: make(chan struct{})}
	cmd := d.command(context.Background(), name, args)
	cmd.SysProcAttr = inProcessGroup(0)
	var err error
	if s.output, err = startWithOutput(cmd); err != nil {
		tb.Fatalf("rdmatest: start %s: %v", s.name, err)
	}
	s.Process = cmd.Process
	dismiss := guard(order{ProcessGroup: s.Process.Pid}, nil)
	serversMu.Lock()
	isFirst := !slices.ContainsFunc(servers, func(other *Server) bool { return sameTest(other.tb, tb) })
	servers = append(servers, s)
	serversMu.Unlock()
	go func() {
		defer close(s.done)
		defer dismiss()
		s.watch(cmd)
	}()
	if isFirst {
		// Stop all the test's servers together, or one could exit because another has gone.
		tb.Cleanup(func() { stopServers(func(other *Server) bool { return other == s || sameTest(other.tb, tb) }) })
	}
	return s
}

func (s *Server) watch(cmd *exec.Cmd) {
	err := cmd.Wait()
	if err := killProcessGroup(s.Process.Pid); err != nil {
		s.tb.Errorf("rdmatest: the children of %s: %v", s.name, err)
	}
	s.output.finish()
	if err == nil {
		err = errors.New("exit status 0")
	}

	serversMu.Lock()
	defer serversMu.Unlock()
	s.status, s.ended = exitStatus(cmd.ProcessState), true
	if s.stopping && s.status == killed || slices.Contains(s.expected, s.status) {
		return
	}
	s.failure = fmt.Errorf("%s has ended: %w", s.name, err)
	// Unlike Fatalf, Errorf may be called on any goroutine. The test cannot be over,
	// because its clean-up waits for this one.
	s.tb.Errorf("rdmatest: %v; %s", s.failure, s.output.summary())
	for _, kill := range s.clients {
		kill()
	}
}

// ExpectExit lets the server exit with one of the statuses, or with 0 if none is given.
// Death by a signal has the status 128 plus the signal's number, as in a shell. Any
// other end still fails the test at once.
//
// Call it before whatever makes the server exit, such as running its only client.
func (s *Server) ExpectExit(statuses ...int) {
	if s == nil {
		return
	}
	if len(statuses) == 0 {
		statuses = []int{0}
	}
	serversMu.Lock()
	defer serversMu.Unlock()
	s.expected = slices.Clone(statuses)
}

// Wait waits for the exit that [Server.ExpectExit] has announced, and returns its status.
// It ends the test if this or another server of the hosts fails, or after two minutes.
func (s *Server) Wait(tb TB) int {
	tb.Helper()
	s.checkStarted(tb)
	serversMu.Lock()
	expected := s.expected
	s.awaited = true
	serversMu.Unlock()
	if expected == nil { // Such a test would pass only if it got here before the server exited.
		tb.Fatalf("rdmatest: wait for %s: call ExpectExit first, before what makes it exit", s.name)
	}
	err := pollUntil(s.name+" to exit", waitLimit, func() (bool, error) {
		select {
		case <-s.done:
			if s.failure == nil && !slices.Contains(expected, s.status) {
				return true, fmt.Errorf("%s was stopped before it exited", s.name)
			}
			return true, s.failure
		default:
			return false, s.set.serverFailure()
		}
	})
	if errors.Is(err, errTimeout) {
		err = fmt.Errorf("%w; %s", err, s.output.summary())
	}
	check(tb, err)
	return s.status
}

// Stop kills the server and its children, and returns when they have ended. A server that
// had already exited still fails the test. A second call does nothing.
func (s *Server) Stop(tb TB) {
	tb.Helper()
	s.checkStarted(tb)
	stopServers(func(other *Server) bool { return other == s })
}

// Output returns the last MiB of what the server has written so far, to standard output
// and standard error. A C program may hold back its standard output until it exits.
func (s *Server) Output() string {
	if s == nil || s.output == nil {
		return ""
	}
	text, _ := s.output.last(outputLimit)
	return text
}

func (s *Server) checkStarted(tb TB) {
	tb.Helper()
	if s == nil || s.done == nil {
		tb.Fatalf("rdmatest: the Server is not from Start")
	}
}

// stopServers kills the servers that match, and waits until each has been judged.
func stopServers(match func(*Server) bool) {
	serversMu.Lock()
	stopped := slices.DeleteFunc(slices.Clone(servers), func(s *Server) bool { return !match(s) })
	for _, s := range stopped {
		// One that is dying already has failed, though watch may not know that yet.
		s.stopping = s.stopping || isAlive(s.Process)
	}
	serversMu.Unlock()
	for _, s := range stopped {
		_ = s.Process.Kill() // it may have ended
	}
	for _, s := range stopped {
		<-s.done
	}
	serversMu.Lock()
	defer serversMu.Unlock()
	servers = slices.DeleteFunc(servers, func(s *Server) bool { return slices.Contains(stopped, s) })
}

// serverFailure returns how a server on one of the set's devices has failed, or nil.
func (s *deviceSet) serverFailure() error {
	serversMu.Lock()
	defer serversMu.Unlock()
	for _, server := range servers {
		if server.set == s && server.failure != nil {
			return server.failure
		}
	}
	return nil
}

// lastServerEnded returns the end of the device's latest server, if that has exited as was expected.
func (d *Device) lastServerEnded() error {
	serversMu.Lock()
	defer serversMu.Unlock()
	for _, s := range slices.Backward(servers) {
		if s.device != d {
			continue
		}
		if s.ended && !s.awaited {
			return fmt.Errorf("%s has ended with status %d; %s", s.name, s.status, s.output.summary())
		}
		break
	}
	return nil
}

// clientContext returns a context that also ends if one of the set's present servers
// fails.
func (s *deviceSet) clientContext(ctx context.Context) context.Context {
	serversMu.Lock()
	defer serversMu.Unlock()
	for _, server := range servers {
		if server.set != s {
			continue
		}
		var kill context.CancelFunc
		ctx, kill = context.WithCancel(ctx)
		if server.clients = append(server.clients, kill); server.failure != nil {
			kill()
		}
	}
	return ctx
}
