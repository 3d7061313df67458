package nlsock

import (
	"errors"
	"syscall"
	"time"
	"unsafe"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// linuxSocket moves datagrams with plain system calls. The send and receive
// methods of netlink.Conn start a goroutine and allocate for each datagram, and
// its default of peeking first keeps the kernel's dump messages eight times
// smaller than they can be.
type linuxSocket struct {
	conn *netlink.Conn
	raw  syscall.RawConn

	// The system call in progress. Its callbacks are bound once, so that a
	// call allocates nothing.
	buf     []byte
	n       int
	err     error
	peer    unix.RawSockaddrNetlink
	peerLen uint32
	send    func(fd uintptr)
	receive func(fd uintptr)
}

func (h *linuxHost) Dial() (Transport, error) {
	s, err := h.dial()
	if err != nil {
		return nil, err
	}
	// The kernel's text is also how a known command is told from an unknown one.
	if err := s.conn.SetOption(netlink.ExtendedAcknowledge, true); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (h *linuxHost) Listen(group uint32, bufferSize int) (Listener, error) {
	s, err := h.dial()
	if err != nil {
		return nil, err
	}
	// Best effort: a smaller buffer only overflows sooner, which is reported.
	_ = s.conn.SetReadBuffer(bufferSize)
	if err := s.conn.JoinGroup(group); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (h *linuxHost) dial() (*linuxSocket, error) {
	s := new(linuxSocket)
	s.send, s.receive = s.sendto, s.recvfrom
	err := h.Enter(func() (err error) {
		s.conn, err = netlink.Dial(unix.NETLINK_RDMA, nil)
		return err
	})
	if err != nil {
		return nil, err
	}
	if s.raw, err = s.conn.SyscallConn(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *linuxSocket) Send(datagram []byte) error {
	s.buf = datagram
	if err := s.raw.Control(s.send); err != nil {
		return err
	}
	return s.err
}

func (s *linuxSocket) Receive(buf []byte) (int, error) {
	s.buf = buf
	if err := s.raw.Control(s.receive); err != nil {
		return 0, err
	}
	return s.n, s.err
}

func (s *linuxSocket) Await(buf []byte) (int, error) {
	s.buf = buf
	err := s.raw.Read(func(fd uintptr) bool {
		s.recvfrom(fd)
		return !errors.Is(s.err, ErrEmpty)
	})
	if err != nil {
		return 0, err
	}
	return s.n, s.err
}

func (s *linuxSocket) SetDeadline(t time.Time) error { return s.conn.SetReadDeadline(t) }

func (s *linuxSocket) Close() error { return s.conn.Close() }

// sendto names the kernel as the destination. That makes it judge privilege by
// the sending thread alone, not also by whoever happened to open this socket.
func (s *linuxSocket) sendto(fd uintptr) {
	s.peer = unix.RawSockaddrNetlink{Family: unix.AF_NETLINK}
	_, _, errno := unix.Syscall6(unix.SYS_SENDTO, fd,
		uintptr(unsafe.Pointer(unsafe.SliceData(s.buf))), uintptr(len(s.buf)), 0,
		uintptr(unsafe.Pointer(&s.peer)), unix.SizeofSockaddrNetlink)
	s.err = nil
	if errno != 0 {
		s.err = errno
	}
}

func (s *linuxSocket) recvfrom(fd uintptr) {
	for {
		s.peerLen = unix.SizeofSockaddrNetlink
		n, _, errno := unix.Syscall6(unix.SYS_RECVFROM, fd,
			uintptr(unsafe.Pointer(unsafe.SliceData(s.buf))), uintptr(len(s.buf)), unix.MSG_TRUNC,
			uintptr(unsafe.Pointer(&s.peer)), uintptr(unsafe.Pointer(&s.peerLen)))
		switch {
		case errno == unix.EINTR:
			continue
		case errno == unix.EAGAIN:
			s.n, s.err = 0, ErrEmpty
		case errno != 0:
			s.n, s.err = 0, errno
		case s.peer.Pid != 0:
			continue // Another process wrote to this socket.
		default:
			s.n, s.err = int(n), nil
		}
		return
	}
}
