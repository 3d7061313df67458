package rdmatest

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// newNamespace returns a network namespace that lives until the file is closed.
func newNamespace() (ns *os.File, err error) {
	const path = "/proc/thread-self/ns/net"
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		var home *os.File
		if home, err = os.Open(path); err != nil {
			return
		}
		defer home.Close()
		if err = os.NewSyscallError("unshare", unix.Unshare(unix.CLONE_NEWNET)); err != nil {
			return
		}
		ns, err = os.Open(path)
		// A thread that stays locked ends with its goroutine, but the main one never
		// does, and would hold the namespace.
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
	}()
	<-done
	return ns, err
}

// allowFiles tries to make room for n more descriptors than a process usually
// needs. If it cannot, opening them will say so.
func allowFiles(n int) {
	var limit unix.Rlimit
	if want := uint64(n) + 1024; unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil && limit.Cur < want {
		_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: want, Max: max(want, limit.Max)})
	}
}
