package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// self is this program even if its file has been replaced, or lies in a private directory.
const self = "/proc/self/exe"

// split starts the reader, gives up all privilege, and becomes the server. It returns only if
// that fails. The server keeps the PID, and so the signals, the exit status and systemd's sockets.
func split(o *options) error {
	reader, requests, answers, err := startReader()
	if err != nil {
		return fmt.Errorf("starting the reader: %w", err)
	}
	h := handover{ReaderPID: reader.Pid, Listeners: make(map[string]uintptr)}
	if h.Requests, err = bequeath(requests); err != nil {
		return err
	}
	if h.Answers, err = bequeath(answers); err != nil {
		return err
	}
	for _, address := range *o.web.WebListenAddresses {
		if !*o.web.WebSystemdSocket && needsPrivilege(address) {
			if h.Listeners[address], err = listenForServer(address); err != nil {
				return err
			}
		}
	}
	encoded, err := json.Marshal(h)
	if err != nil {
		return err
	}
	// Capabilities belong to a thread, and with cgo Go cannot change those of all. So this thread
	// drops its own, and exec ends the others.
	runtime.LockOSThread()
	if err := dropPrivilege(o.serverID); err != nil {
		return err
	}
	return fmt.Errorf("starting the server as user %d: %w", os.Getuid(), syscall.Exec(self, os.Args, append(os.Environ(), serverVariable+"="+string(encoded))))
}

// startReader returns once the reader is ready.
func startReader() (reader *os.Process, requests, answers *os.File, err error) {
	in, requests, inErr := os.Pipe()
	answers, out, outErr := os.Pipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, nil, nil, err
	}
	cmd := &exec.Cmd{Path: self, Args: os.Args, Env: append(os.Environ(), readerVariable+"=1"), Stdin: in, Stdout: out, Stderr: os.Stderr}
	// The reader would inherit systemd's sockets. A nil file closes its descriptor.
	if n, err := strconv.ParseUint(os.Getenv("LISTEN_FDS"), 10, 16); err == nil {
		cmd.ExtraFiles = make([]*os.File, n)
	}
	if err := errors.Join(cmd.Start(), in.Close(), out.Close()); err != nil {
		return nil, nil, nil, err
	}
	if _, err := answers.Read(make([]byte, 1)); err != nil {
		return nil, nil, nil, cmp.Or(cmd.Wait(), err) // The reader has logged the cause.
	}
	return cmd.Process, requests, answers, nil
}

// needsPrivilege reports whether only root may listen on address, as Linux is set by default.
func needsPrivilege(address string) bool {
	tcp, err := net.ResolveTCPAddr("tcp", address)
	return err == nil && tcp.Port > 0 && tcp.Port < 1024
}

// listenForServer binds address while the process has privilege, and returns a descriptor for the server.
func listenForServer(address string) (uintptr, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	file, err := listener.(*net.TCPListener).File()
	if err != nil {
		return 0, err
	}
	return bequeath(file)
}

// bequeath closes file, and returns a copy of its descriptor that outlives exec.
func bequeath(file *os.File) (uintptr, error) {
	defer file.Close()
	fd, err := unix.Dup(int(file.Fd()))
	return uintptr(fd), os.NewSyscallError("dup", err)
}
