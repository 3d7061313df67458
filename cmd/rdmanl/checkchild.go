package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A thread that is stuck in a driver keeps its process from being reaped, and the process's
// descriptors open. So check reads the host in a child, which it can leave behind. The child
// is this program with the same arguments, and has only pipes to its parent and the file of -netns.

// childVariable marks the child. It holds the time limit, in milliseconds of Unix time.
const childVariable = "RDMANL_CHECK_CHILD"

// childName is what ps shows for the child, in place of "exe".
const childName = "rdmanl-reader"

// canStartChild is false in a test that calls run, whose host may exist only in its own memory.
var canStartChild bool

// readIfChild does not return in the child.
func readIfChild() {
	canStartChild = true
	limit, err := strconv.ParseInt(os.Getenv(childVariable), 10, 64)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // It ends when the parent does.
		os.Exit(exitUnknown)
	}()
	_ = os.WriteFile("/proc/self/comm", []byte(childName), 0) // Only ps needs it.
	var o options
	if _, err := o.parse(os.Args[1:]); err == nil {
		var netns *os.File
		if o.netnsPath != "" {
			netns = os.NewFile(3, o.netnsPath)
		}
		ctx, cancel := graced(context.Background(), time.UnixMilli(limit), readGrace)
		_ = json.NewEncoder(os.Stdout).Encode(o.readHost(ctx, netns)) // The parent notices a failure.
		cancel()
	}
	os.Exit(exitUnknown) // The verdict is the parent's to give.
}

// readLive reads the host, and returns within answerGrace of the limit.
func (in *invocation) readLive(ctx context.Context, limit time.Time) reading {
	netns, err := openNetNS(in.netnsPath)
	if err != nil {
		return failedReading(err)
	}
	defer netns.Close()
	ctx, cancel := graced(ctx, limit, answerGrace)
	defer cancel()
	read := func() (reading, error) {
		ctx, cancel := graced(ctx, limit, readGrace)
		defer cancel()
		return in.readHost(ctx, netns), nil
	}
	if canStartChild {
		if c, err := startChild(childCommand(in.args, netns, limit)); err != nil {
			in.warn(fmt.Sprintf("reading without a child process, so a driver that hangs can keep this one from ending: %v", err))
		} else {
			defer c.stop()
			read = c.read
		}
	}
	r, err := within(ctx, read)
	if err != nil {
		return failedReading(fmt.Errorf("cannot read the RDMA devices: %w", err))
	}
	return r
}

type child struct {
	cmd    *exec.Cmd
	answer io.Reader
	stderr strings.Builder
	// wait reaps the child, and can be called again.
	wait func() error
}

func childCommand(args []string, netns *os.File, limit time.Time) *exec.Cmd {
	// Unlike the program's name, this link holds even while a package manager replaces the file.
	program := "/proc/self/exe"
	if _, err := os.Stat(program); err != nil {
		program = os.Args[0]
	}
	cmd := exec.Command(program, args...)
	cmd.Args[0] = os.Args[0]
	cmd.Env = append(os.Environ(), fmt.Sprint(childVariable, "=", limit.UnixMilli()))
	if netns != nil {
		cmd.ExtraFiles = []*os.File{netns}
	}
	return cmd
}

func startChild(cmd *exec.Cmd) (*child, error) {
	c := &child{cmd: cmd, wait: sync.OnceValue(cmd.Wait)}
	cmd.Stderr = &c.stderr
	_, err := c.cmd.StdinPipe()
	if err == nil {
		c.answer, err = c.cmd.StdoutPipe()
	}
	if err != nil {
		return nil, err
	}
	closeInheritedOnExec()
	return c, c.cmd.Start()
}

var errNoAnswer = errors.New("the child process gave no answer")

// read does not wait for the end of the answer's pipe, which a stuck child never closes.
func (c *child) read() (r reading, _ error) {
	err := json.NewDecoder(c.answer).Decode(&r)
	if err == nil {
		return r, nil
	}
	_ = c.cmd.Process.Kill() // It may have ended already.
	err = cmp.Or(c.wait(), err)
	said, _, _ := strings.Cut(c.stderr.String(), "\n")
	return r, fmt.Errorf("%w (%w): %q", errNoAnswer, err, said)
}

// stop reaps the child unless it is stuck, since a container's first process may reap no orphans.
func (c *child) stop() {
	_ = c.cmd.Process.Kill() // It may have ended already.
	ctx, cancel := context.WithTimeout(context.Background(), reapTime)
	defer cancel()
	_, _ = within(ctx, func() (struct{}, error) { return struct{}{}, c.wait() })
}

const reapTime = 100 * time.Millisecond
