package nlsock

import (
	"cmp"
	"errors"
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Datagrams move by plain system calls. The send and receive methods of
// netlink.Conn start a goroutine and allocate for each one, and its default of
// peeking first keeps the kernel's dump messages eight times smaller than they
// can be.

func dialProtocol(d Dialer, protocol int) (conn *netlink.Conn, raw syscall.RawConn, err error) {
	err = d.Enter(func() (err error) {
		conn, err = netlink.Dial(protocol, nil)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	if raw, err = conn.SyscallConn(); err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	return conn, raw, nil
}

// A transport is a socket that the runtime's poller does not know. It never
// waits, and the poller would wake a thread for every reply, which costs as much
// as a small request.
type transport struct {
	fd      int
	cleanup runtime.Cleanup
}

func (d *linuxDialer) Dial() (Transport, error) {
	conn, raw, err := dialProtocol(d, unix.NETLINK_RDMA)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// A sandbox such as gVisor may refuse this. Errors then only say less.
	_ = conn.SetOption(netlink.ExtendedAcknowledge, true)
	t := new(transport)
	controlErr := raw.Control(func(fd uintptr) { t.fd, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 3) })
	if err := cmp.Or(controlErr, os.NewSyscallError("fcntl", err)); err != nil {
		return nil, err
	}
	t.cleanup = runtime.AddCleanup(t, func(fd int) { _ = unix.Close(fd) }, t.fd) // As os.File does.
	return t, nil
}

// Send names the kernel as the destination. That makes it judge privilege by
// the sending thread alone, not also by whoever happened to open this socket.
func (t *transport) Send(datagram []byte) error {
	kernel := unix.RawSockaddrNetlink{Family: unix.AF_NETLINK}
	_, _, errno := unix.Syscall6(unix.SYS_SENDTO, uintptr(t.fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(datagram))), uintptr(len(datagram)), 0,
		uintptr(unsafe.Pointer(&kernel)), unix.SizeofSockaddrNetlink)
	runtime.KeepAlive(t)
	if errno != 0 {
		return errno
	}
	return nil
}

func (t *transport) Receive(buf []byte) (int, error) {
	n, err := receive(uintptr(t.fd), buf)
	runtime.KeepAlive(t)
	return n, err
}

func (t *transport) Close() error {
	t.cleanup.Stop()
	return os.NewSyscallError("close", unix.Close(t.fd))
}

type listener struct {
	conn *netlink.Conn
	raw  syscall.RawConn
}

func (d *linuxDialer) Listen(group uint32, bufferSize int) (Listener, error) {
	conn, raw, err := dialProtocol(d, unix.NETLINK_RDMA)
	if err != nil {
		return nil, err
	}
	return join(conn, raw, group, bufferSize)
}

// join makes conn a Listener of a multicast group. If that fails, it closes conn.
func join(conn *netlink.Conn, raw syscall.RawConn, group uint32, bufferSize int) (Listener, error) {
	// Best effort: a smaller buffer only overflows sooner, which is reported.
	_ = conn.SetReadBuffer(bufferSize)
	if err := conn.JoinGroup(group); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return listener{conn, raw}, nil
}

func (l listener) Receive(buf []byte) (n int, err error) {
	controlErr := l.raw.Control(func(fd uintptr) { n, err = receive(fd, buf) })
	return n, cmp.Or(controlErr, err)
}

func (l listener) Await(buf []byte) (n int, err error) {
	waitErr := l.raw.Read(func(fd uintptr) bool {
		n, err = receive(fd, buf)
		return !errors.Is(err, ErrEmpty)
	})
	return n, cmp.Or(waitErr, err)
}

func (l listener) SetDeadline(t time.Time) error { return l.conn.SetReadDeadline(t) }

func (l listener) Close() error { return l.conn.Close() }

// receive is unix.Recvfrom without its allocations.
func receive(fd uintptr, buf []byte) (int, error) {
	for {
		var sender unix.RawSockaddrNetlink
		senderLen := uint32(unix.SizeofSockaddrNetlink)
		n, _, errno := unix.Syscall6(unix.SYS_RECVFROM, fd,
			uintptr(unsafe.Pointer(unsafe.SliceData(buf))), uintptr(len(buf)), unix.MSG_TRUNC|unix.MSG_DONTWAIT,
			uintptr(unsafe.Pointer(&sender)), uintptr(unsafe.Pointer(&senderLen)))
		switch {
		case errno == unix.EINTR:
		case errno == unix.EAGAIN:
			return 0, ErrEmpty
		case errno != 0:
			return 0, errno
		case sender.Pid == 0: // Anything else is from another process.
			return int(n), nil
		}
	}
}
