package procfs

import (
	"errors"
	"syscall"
)

// ThreadExists reports whether the caller's PID namespace has a thread with that
// ID, which must not be zero. It needs neither procfs nor a privilege. If the
// kernel refuses to say, the thread counts as existing.
func ThreadExists(thread uint32) bool {
	_, err := syscall.Getpgid(int(thread))
	return !errors.Is(err, syscall.ESRCH)
}
