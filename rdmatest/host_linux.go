package rdmatest

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// onDisposableThread starts f on a new thread, which ends with it.
//
// An existing thread will not do. It may have made RDMA objects for other code, and
// the kernel would forget their owner. And the main thread cannot end.
func onDisposableThread(f func()) {
	existing := map[string]bool{strconv.Itoa(unix.Getpid()): true}
	entries, _ := os.ReadDir("/proc/self/task") // without /proc, only the main thread is known
	for _, entry := range entries {
		existing[entry.Name()] = true
	}
	started := make(chan struct{})
	var try func()
	try = func() {
		runtime.LockOSThread()
		if !existing[strconv.Itoa(unix.Gettid())] {
			close(started)
			f()
			return
		}
		// Keep this thread busy, so that the runtime has to find or make another.
		go try()
		<-started
		runtime.UnlockOSThread()
	}
	go try()
	<-started
}

// enterHost moves the calling thread, which must be locked, into a network namespace
// for good.
//
// It also gives the thread that namespace's /sys. A sysfs shows the netdevs and RDMA
// devices of the namespace that mounted it, and libibverbs reads it.
func enterHost(ns *os.File) error {
	if err := nlsock.Setns(ns); errors.Is(err, os.ErrClosed) {
		return errEnded
	} else if err != nil {
		return os.NewSyscallError("setns", err)
	}
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if err := mountSysfs(); err != nil {
		return fmt.Errorf("mount /sys: %w", err)
	}
	return nil
}

// mountSysfs mounts a new /sys, and keeps the mounts below /sys/fs, such as cgroups.
func mountSysfs() error {
	// Without this, the new mount would propagate to the mount namespace of the test.
	if err := unix.Mount("", "/sys", "", unix.MS_SLAVE|unix.MS_REC, ""); err != nil {
		return err
	}
	below, err := os.Open("/sys/fs")
	if err != nil {
		return err
	}
	defer below.Close()
	if err := unix.Mount("sysfs", "/sys", "sysfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return err
	}
	return unix.Mount(fmt.Sprintf("/proc/thread-self/fd/%d", below.Fd()), "/sys/fs", "", unix.MS_BIND|unix.MS_REC, "")
}

// killAndReap kills a process that still matches, and waits for it if it is a child.
func killAndReap(pid int, match func(pid int) bool) error {
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	defer func() { _ = process.Release() }()
	if !match(pid) { // FindProcess has pinned the process, so now the PID cannot be reused
		return nil
	}
	if err := process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("kill process %d: %w", pid, err)
	}
	return pollUntil(fmt.Sprintf("process %d to end", pid), waitLimit, func() (bool, error) {
		reaped, err := unix.Wait4(pid, nil, unix.WNOHANG, nil)
		return reaped == pid || errors.Is(err, unix.ECHILD), nil
	})
}

// inProcessGroup starts a program in a process group, or in a new one if that is 0.
func inProcessGroup(group int) *unix.SysProcAttr {
	return &unix.SysProcAttr{Setpgid: true, Pgid: group}
}

// killProcessGroup returns when the processes of a group have ended.
func killProcessGroup(group int) error {
	if errors.Is(unix.Kill(-group, unix.SIGKILL), unix.ESRCH) {
		return nil
	}
	return ignoreGone(killProcesses(inGroup(group))) // without /proc there is no way to wait
}
