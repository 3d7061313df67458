package rdmatest

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// A namespaceLock lets only one test in a network namespace add or remove a
// device at a time, across processes. On Linux 7.3 the rxe devices of a namespace
// share a UDP socket. rxe_net_init opens it for the first and rxe_net_del closes
// it for the last, and no kernel lock keeps the two apart.
//
// The lock is a flock on the namespace's file in /proc. Without /proc it does
// nothing.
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
		// Move the thread back. Go ends a thread whose goroutine exits while locked, but
		// never the main thread, which would keep the new namespace alive.
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
	}()
	<-done
	return ns, err
}

// raiseFileLimit tries to raise RLIMIT_NOFILE to n more than the usual 1,024. A
// failure is ignored here, and shows when the files are opened.
func raiseFileLimit(n int) {
	var limit unix.Rlimit
	if want := uint64(n) + 1024; unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil && limit.Cur < want {
		_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: want, Max: max(want, limit.Max)})
	}
}
