package nlsock

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// linuxDialer pins a network namespace by an open descriptor.
type linuxDialer struct {
	// ns is nil for a process that has neither /proc nor privilege. Its
	// threads cannot be in different namespaces.
	ns   *os.File
	info os.FileInfo
}

// NewDialer returns the Dialer of the namespace that netNS refers to, or of the
// calling thread's if netNS is 0. The caller may close netNS afterwards.
func NewDialer(netNS int) (Dialer, error) {
	d := new(linuxDialer)
	var err error
	if netNS == 0 {
		d.ns, err = threadNamespace()
	} else {
		d.ns, err = dupNamespace(netNS)
	}
	if err != nil {
		return nil, err
	}
	if d.ns != nil {
		if d.info, err = d.ns.Stat(); err != nil {
			return nil, errors.Join(err, d.ns.Close())
		}
	}
	return d, nil
}

func (d *linuxDialer) Retain(fd int) (Descriptor, error) {
	ns, err := dupNamespace(fd)
	if err != nil {
		return nil, err
	}
	return ns, nil
}

func (d *linuxDialer) Close() error {
	if d.ns == nil {
		return nil
	}
	return d.ns.Close()
}

// Enter switches only when it must, because setns needs CAP_SYS_ADMIN even for
// the namespace that a thread is already in.
func (d *linuxDialer) Enter(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if d.threadIsInside() {
		return f()
	}
	return d.enterOnNewThread(f)
}

// enterOnNewThread runs f in the namespace from a new goroutine. The caller has
// locked its own thread, so that goroutine gets a different one.
func (d *linuxDialer) enterOnNewThread(f func() error) error {
	result := make(chan error, 1)
	go func() { result <- d.switchAndRun(f) }()
	return <-result
}

// switchAndRun moves its thread into the namespace, runs f, and moves it back. If
// the thread cannot go back it stays locked, so that the runtime ends it with
// the goroutine and no other code runs in the wrong namespace.
func (d *linuxDialer) switchAndRun(f func() error) error {
	runtime.LockOSThread()
	if d.threadIsInside() {
		defer runtime.UnlockOSThread()
		return f()
	}
	if unix.Gettid() == unix.Getpid() {
		// Never move the main thread: /proc/self/ns/net shows its namespace to the
		// whole process.
		defer runtime.UnlockOSThread()
		return d.enterOnNewThread(f)
	}
	home, err := threadNamespace()
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	if home != nil {
		defer home.Close()
	}
	if err := Setns(d.ns); err != nil {
		runtime.UnlockOSThread()
		return &NamespaceError{Entering: true, Err: err}
	}
	err = f()
	if home != nil && Setns(home) == nil {
		runtime.UnlockOSThread()
	}
	return err
}

// threadIsInside reports whether the calling thread is known to be in d's namespace.
func (d *linuxDialer) threadIsInside() bool {
	if d.ns == nil {
		return true
	}
	info, err := os.Stat(threadNamespacePath)
	if err != nil {
		ns, _ := threadNamespace()
		if ns == nil {
			return false
		}
		defer ns.Close()
		if info, err = ns.Stat(); err != nil {
			return false
		}
	}
	return os.SameFile(info, d.info)
}

const threadNamespacePath = "/proc/thread-self/ns/net"

// threadNamespace opens the calling thread's network namespace. Without /proc
// it asks a socket, which takes CAP_NET_ADMIN, and without that it returns nil.
func threadNamespace() (*os.File, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if fd, err := unix.Open(threadNamespacePath, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		return os.NewFile(uintptr(fd), "netns"), nil
	}
	sock, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	defer unix.Close(sock)
	fd, err := unix.IoctlRetInt(sock, unix.SIOCGSKNS)
	switch {
	case err == nil:
		return os.NewFile(uintptr(fd), "netns"), nil
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE):
		return nil, os.NewSyscallError("ioctl", err)
	}
	return nil, nil
}

func dupNamespace(fd int) (*os.File, error) {
	if fd < 0 || int(int32(fd)) != fd {
		return nil, &NamespaceError{Err: unix.EBADF}
	}
	var fs unix.Statfs_t
	if err := unix.Fstatfs(fd, &fs); err != nil {
		return nil, &NamespaceError{Err: err}
	}
	// Check the file system first: to another kind of file the ioctl may mean anything.
	if fs.Type != unix.NSFS_MAGIC {
		return nil, &NamespaceError{Err: unix.EINVAL}
	}
	if kind, err := unix.IoctlRetInt(fd, unix.NS_GET_NSTYPE); err != nil || kind != unix.CLONE_NEWNET {
		return nil, &NamespaceError{Err: unix.EINVAL}
	}
	dup, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	return os.NewFile(uintptr(dup), "netns"), nil
}

// Setns moves the calling thread, which must be locked, into a network namespace.
func Setns(ns *os.File) error {
	raw, err := ns.SyscallConn()
	if err != nil {
		return os.ErrClosed
	}
	if raw.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNET) }) != nil {
		return os.ErrClosed
	}
	return err
}
