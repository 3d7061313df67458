package rdmatest

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// A namespaceLock lets one test at a time, of any process in a network namespace,
// add or remove a device. On Linux 7.3 the namespace's first rxe device opens a
// UDP socket for all and its last closes it, with no lock between them.
//
// It locks the namespace's own file. Without /proc it does nothing.
type namespaceLock struct{ file *os.File }

func openNamespaceLock() namespaceLock {
	file, _ := os.Open(threadNamespace)
	return namespaceLock{file}
}

func (l namespaceLock) do(f func() error) error {
	fd := int(l.file.Fd())
	err := unix.Flock(fd, unix.LOCK_EX)
	for errors.Is(err, unix.EINTR) {
		err = unix.Flock(fd, unix.LOCK_EX)
	}
	defer func() { _ = unix.Flock(fd, unix.LOCK_UN) }()
	return f()
}

func (l namespaceLock) close() { l.file.Close() }

// newNamespace returns a network namespace that lives until the file is closed.
func newNamespace() (ns *os.File, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		var home *os.File
		if home, err = os.Open(threadNamespace); err != nil {
			return
		}
		defer home.Close()
		if err = os.NewSyscallError("unshare", unix.Unshare(unix.CLONE_NEWNET)); err != nil {
			return
		}
		ns, err = os.Open(threadNamespace)
		// A thread that stays locked ends with its goroutine, but the main one never
		// does, and would hold the namespace.
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
	}()
	<-done
	return ns, err
}

// raiseFileLimit tries to make room for n more descriptors than a process usually
// needs. If it cannot, opening them will say so.
func raiseFileLimit(n int) {
	var limit unix.Rlimit
	if want := uint64(n) + 1024; unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil && limit.Cur < want {
		_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: want, Max: max(want, limit.Max)})
	}
}
