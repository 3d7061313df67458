package procfs

import (
	"errors"
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

// ThreadExists reports whether the caller's PID namespace has a thread with that
// ID, which must not be zero. It needs neither procfs nor a privilege. If the
// kernel refuses to say, the thread counts as existing.
func ThreadExists(thread uint32) bool {
	_, err := syscall.Getpgid(int(thread))
	return !errors.Is(err, syscall.ESRCH)
}

// effectiveCapabilities returns the calling thread's capabilities 0 to 31 as a bit mask,
// or 0 if a sandbox forbids capget.
func effectiveCapabilities() uint32 {
	var sets [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return sets[0].Effective
}

// HasSeccompFilter reports whether the calling thread's system calls are filtered.
func HasSeccompFilter() bool {
	mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	return mode != 0 || err != nil
}

func inodeOf(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }
