package rdmatest

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

const threadNamespace = "/proc/thread-self/ns/net"

// A namespace is the network namespace of the caller of New. Without /proc its
// file is nil.
type namespace struct{ file *os.File }

func openNamespace() namespace {
	file, _ := os.Open(threadNamespace)
	return namespace{file}
}

// locked lets only one test in the namespace add or remove a device at a time,
// across processes. On Linux 7.3 the rxe devices of a namespace share a UDP socket.
// rxe_net_init opens it for the first and rxe_net_del closes it for the last, and no
// kernel lock keeps the two apart.
//
// The lock is a flock on the namespace's file. Without /proc it does nothing.
func (n namespace) locked(f func() error) error {
	fd := int(n.file.Fd())
	err := unix.Flock(fd, unix.LOCK_EX)
	for errors.Is(err, unix.EINTR) {
		err = unix.Flock(fd, unix.LOCK_EX)
	}
	defer func() { _ = unix.Flock(fd, unix.LOCK_UN) }()
	return f()
}

// enter runs f on a thread that is in the namespace.
func (n namespace) enter(f func() error) error {
	dialer, err := nlsock.NewDialer(int(n.file.Fd()))
	if err != nil {
		return err
	}
	defer dialer.Close()
	return dialer.Enter(f)
}

func (n namespace) id() uint64 { return inodeOf(n.file) }
func (n namespace) fd() int    { return int(n.file.Fd()) }
func (n namespace) close()     { n.file.Close() }

// newNamespace returns a network namespace that lives until the file is closed.
func newNamespace() (ns *os.File, err error) {
	done := make(chan struct{})
	onDisposableThread(func() {
		defer close(done)
		if err = os.NewSyscallError("unshare", unix.Unshare(unix.CLONE_NEWNET)); err == nil {
			ns, err = os.Open(threadNamespace)
		}
	})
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
