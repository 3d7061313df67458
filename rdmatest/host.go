package rdmatest

import (
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/rtnl"
)

var errEnded = fmt.Errorf("the test that made the device has ended: %w", os.ErrClosed)

// Do calls f on the device's host, and returns its error. On a device that is not
// one of a pair, it just calls f. Any number of goroutines can call Do at once.
//
// f runs on a thread that is in the host's network namespace and sees the host's /sys
// and /dev/infiniband. The sockets, [rdmanl.Conn] values and CM IDs that f opens belong to
// the host, wherever they are used later, and so do the processes that it starts.
// Goroutines that f starts are not on the host until they call Do themselves, so an HTTP
// client needs [Device.DialContext].
//
// If f panics or ends its goroutine, as t.Fatal does, so does the caller of Do.
// Once the test has ended, the error matches [os.ErrClosed].
func (d *Device) Do(f func() error) error {
	if d.host == nil {
		return f()
	}
	return d.host.do(f)
}

// A host is a network namespace, and the threads that run functions in it. The
// threads last until the host is shut down, because the kernel forgets who owns an
// RDMA object when the thread that made it exits.
type host struct {
	ns    *os.File
	fd    int    // of ns
	path  string // a name of ns that child processes can open too
	id    uint64 // the inode of ns
	rdma  *rdmanl.Conn
	route *rtnl.Conn
	// nodes are the only ones of /dev/infiniband that it sees. While nil, it sees all.
	nodes   atomic.Pointer[[]string]
	dismiss func() // withdraws its order from the reaper

	calls  chan call // idle threads wait on it
	closed chan struct{}
}

// newHost makes a host. If it returns one together with an error, the caller must
// still shut it down and close it.
func newHost() (*host, error) {
	ns, err := newNamespace()
	if err != nil {
		return nil, err
	}
	h := &host{ns: ns, calls: make(chan call), closed: make(chan struct{})}
	h.fd = int(ns.Fd())
	h.path = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), h.fd)
	h.id = inodeOf(ns)
	h.dismiss = guard(order{Host: true}, ns)
	return h, h.do(func() (err error) {
		if h.rdma, err = rdmanl.Open(nil); err == nil {
			h.route, err = rtnl.Open(0)
		}
		return err
	})
}

// shutDown lets nothing more start on the host, and kills its processes. It does not
// wait for a function that is still running, which may never return. Such a function's
// thread ends when the function returns.
func (h *host) shutDown() error {
	defer h.dismiss()
	close(h.closed)
	h.ns.Close()
	if h.rdma == nil {
		// Nothing has run on the host. With no socket to hold the namespace, its ID may
		// already be that of another, whose processes must not be killed.
		return nil
	}
	return killProcesses(h.runs)
}

// close releases the namespace, after shutDown.
func (h *host) close() {
	if h.rdma != nil {
		h.rdma.Close()
	}
	if h.route != nil {
		h.route.Close()
	}
}

// A call is a function to run on one of a host's threads.
type call struct {
	f    func() error
	dir  workingDir
	done chan outcome
}

// A workingDir is the path of a working directory, or "" if it has been removed. A
// host's thread has a working directory of its own, as a side effect of its own /sys.
type workingDir string

func currentDir() workingDir {
	dir, _ := syscall.Getwd()
	return workingDir(dir)
}

// enter moves the calling thread to the directory. If the path no longer leads to one,
// the thread stays where it is, since most functions need no working directory.
func (dir workingDir) enter() { _ = syscall.Chdir(string(dir)) }

// An outcome tells how a function ended. It is zero after runtime.Goexit.
type outcome struct {
	returned bool
	err      error
	panicked any
}

func (h *host) do(f func() error) error {
	c := call{f, currentDir(), make(chan outcome, 1)}
	select {
	case <-h.closed:
		return fmt.Errorf("rdmatest: %w", errEnded)
	default:
	}
	select {
	case h.calls <- c:
	default:
		onDisposableThread(func() { h.serve(c) })
	}
	result := <-c.done
	if result.panicked != nil {
		panic(result.panicked)
	}
	if !result.returned {
		runtime.Goexit()
	}
	return result.err
}

// serve moves its thread to the host, and runs c and then other calls.
func (h *host) serve(c call) {
	if err := enterHost(h.ns); err != nil {
		c.done <- outcome{returned: true, err: fmt.Errorf("enter the host: %w", err)}
		return
	}
	for hidden := false; ; {
		if nodes := h.nodes.Load(); nodes != nil && !hidden {
			if err := showOnlyNodes(*nodes); err != nil {
				c.done <- outcome{returned: true, err: fmt.Errorf("enter the host: %w", err)}
				return
			}
			hidden = true
		}
		c.run()
		select {
		case c = <-h.calls:
		case <-h.closed:
			return
		}
	}
}

func (c call) run() {
	var result outcome
	defer func() {
		result.panicked = recover()
		c.done <- result
	}()
	c.dir.enter()
	result.err = c.f()
	result.returned = true
}
