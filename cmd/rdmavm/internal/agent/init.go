//go:build linux

package agent

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"
)

// IsInit reports whether this process was started as a guest's init. Being
// process 1 is not enough: in a container, rdmavm itself may be.
func IsInit() bool { return os.Getpid() == 1 && os.Args[0] == InitPath }

// Main runs the Job and never returns.
func Main() {
	var job Job
	link, err := boot(&job)
	if err == nil {
		err = run(link, &job)
	}
	if err != nil && (link == nil || link.Send(Failed, []byte(err.Error())) != nil) {
		fmt.Fprintln(os.Stderr, "rdmavm init:", err)
		_ = syscall.Reboot(syscall.LINUX_REBOOT_CMD_RESTART) // ends QEMU
		os.Exit(1)
	}
	// Powering off could lose output that is still on its way. The host kills
	// QEMU once it has read the last frame.
	for {
		time.Sleep(time.Hour)
	}
}

// boot prepares the system. It returns a link even on failure if it can, so
// that the host learns why.
func boot(job *Job) (*Link, error) {
	f, err := os.Open(JobPath)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if err := gob.NewDecoder(f).Decode(job); err != nil {
		return nil, err
	}
	setupErr := errors.Join(mountAll(), loadModules(job.Modules), bringUpLoopback())
	raiseLimits()
	port, err := openPort(job.Virtio)
	if err != nil {
		return nil, errors.Join(setupErr, err)
	}
	return NewLink(port), setupErr
}

func run(link *Link, job *Job) error {
	before := statOutputs(job.Outputs)
	if err := link.Send(Starting, nil); err != nil {
		return err
	}

	finishReports := sendReports(link)

	stdinR, stdinW, err0 := os.Pipe()
	stdoutR, stdoutW, err1 := os.Pipe()
	stderrR, stderrW, err2 := os.Pipe()
	if err := errors.Join(err0, err1, err2); err != nil {
		return err
	}
	files := []*os.File{stdinR, stdoutW, stderrW}
	process, err := os.StartProcess(job.Path, job.Args, &os.ProcAttr{
		Dir: job.Dir, Env: job.Env, Files: files, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return err
	}
	for _, f := range files {
		f.Close()
	}
	go serveHost(link, process, stdinW)
	var draining sync.WaitGroup
	var stdoutErr, stderrErr error
	draining.Go(func() { stdoutErr = link.SendAll(Stdout, stdoutR) })
	draining.Go(func() { stderrErr = link.SendAll(Stderr, stderrR) })

	status, err := reapUntil(process.Pid)
	if err != nil {
		return err
	}
	_ = syscall.Kill(-1, syscall.SIGKILL) // children left behind would hold the pipes open
	draining.Wait()
	if err := errors.Join(stdoutErr, stderrErr, sendChanged(link, job.Outputs, before)); err != nil {
		return err
	}
	finishReports()
	return link.SendNumber(Exited, uint32(status))
}

// serveHost passes on input and signals. It asks for input a frame at a time,
// so that a program that does not read cannot hold up a signal.
func serveHost(link *Link, process *os.Process, stdin *os.File) {
	input := make(chan []byte, 1)
	go func() {
		defer stdin.Close()
		for link.Send(WantStdin, nil) == nil {
			data := <-input
			if _, err := stdin.Write(data); err != nil || len(data) == 0 {
				return
			}
		}
	}()
	for {
		frame, err := link.Receive()
		switch {
		case err != nil:
			return
		case frame.Kind == Stdin:
			input <- frame.Payload
		case frame.Kind == Signal:
			_ = process.Signal(syscall.Signal(frame.Number()))
		}
	}
}

// reapUntil waits for pid to exit. Meanwhile it reaps orphans, as init must.
func reapUntil(pid int) (syscall.WaitStatus, error) {
	for {
		var status syscall.WaitStatus
		reaped, err := syscall.Wait4(-1, &status, 0, nil)
		if reaped == pid || err != nil && !errors.Is(err, syscall.EINTR) {
			return status, err
		}
	}
}
