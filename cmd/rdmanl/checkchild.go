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

	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/inventory"
)

// A thread that is stuck in a driver keeps its process from being reaped, and the process's
// descriptors open. So a child checks the live host, and its parent can leave it behind. The child
// is this program with the same arguments. It has only pipes to its parent, and the file of -netns.
// It is sent the snapshot of -like, which may have come from a pipe, and answers with an outcome.

// childVariable marks the child. It holds the time limit, in milliseconds of Unix time.
const childVariable = "RDMANL_CHECK_CHILD"

// childName is what ps shows for the child, in place of "exe".
const childName = "rdmanl-check"

// canStartChild is false in a test that calls run, whose host may exist only in its own memory.
var canStartChild bool

// checkIfChild does not return in the child.
func checkIfChild() {
	canStartChild = true
	limit, err := strconv.ParseInt(os.Getenv(childVariable), 10, 64)
	if err != nil {
		return
	}
	_ = os.WriteFile("/proc/self/comm", []byte(childName), 0) // Only ps needs it.
	var o options
	var like *inventory.Snapshot
	if _, err = o.parse(os.Args[1:]); err == nil && o.likePath != "" {
		err = json.NewDecoder(os.Stdin).Decode(&like)
	}
	if err == nil {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // It ends when the parent does.
			os.Exit(exitUnknown)
		}()
		var netns *os.File
		if o.netnsPath != "" {
			netns = os.NewFile(3, o.netnsPath)
		}
		err = json.NewEncoder(os.Stdout).Encode(o.checkHost(context.Background(), time.UnixMilli(limit), like, netns))
	}
	fmt.Fprint(os.Stderr, notes(err))
	os.Exit(exitUnknown) // Only the parent exits with the verdict.
}

// checkLive returns within answerGrace and reapTime of the limit.
func (in *invocation) checkLive(ctx context.Context, limit time.Time, like *inventory.Snapshot) outcome {
	netns, err := openNetNS(in.netnsPath)
	if err != nil {
		return in.present(health.Failure(err))
	}
	defer netns.Close()
	ctx, cancel := graced(ctx, limit, answerGrace)
	defer cancel()
	check := func() (outcome, error) { return in.checkHost(ctx, limit, like, netns), nil }
	if canStartChild {
		if c, err := startChild(childCommand(in.args, netns, limit)); err != nil {
			in.warn(fmt.Sprintf("reading without a child process, so a driver that hangs can keep this one from ending: %v", err))
		} else {
			defer c.stop()
			check = func() (outcome, error) { return c.ask(like) }
		}
	}
	result, err := within(ctx, check)
	if err != nil {
		return in.present(health.Failure(fmt.Errorf("cannot check the RDMA devices: %w", err)))
	}
	return result
}

type child struct {
	cmd     *exec.Cmd
	request io.Writer
	answer  io.Reader
	stderr  strings.Builder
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
	var err error
	if c.request, err = cmd.StdinPipe(); err == nil {
		c.answer, err = c.cmd.StdoutPipe()
	}
	if err != nil {
		return nil, err
	}
	closeInheritedOnExec()
	return c, c.cmd.Start()
}

var errNoAnswer = errors.New("the child process gave no answer")

// ask does not wait for the end of the answer's pipe, which a stuck child never closes.
func (c *child) ask(like *inventory.Snapshot) (result outcome, err error) {
	if like != nil {
		err = json.NewEncoder(c.request).Encode(like)
	}
	if err == nil {
		err = json.NewDecoder(c.answer).Decode(&result)
	}
	if err == nil {
		return result, nil
	}
	_ = c.cmd.Process.Kill() // It may have ended already.
	err = cmp.Or(c.wait(), err)
	said, _, _ := strings.Cut(c.stderr.String(), "\n")
	return result, fmt.Errorf("%w (%w): %q", errNoAnswer, err, said)
}

// stop reaps the child unless it is stuck, since a container's first process may reap no orphans.
func (c *child) stop() {
	_ = c.cmd.Process.Kill() // It may have ended already.
	ctx, cancel := context.WithTimeout(context.Background(), reapTime)
	defer cancel()
	_, _ = within(ctx, func() (struct{}, error) { return struct{}{}, c.wait() })
}
