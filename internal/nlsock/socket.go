package nlsock

import (
	"errors"
	"os"
	"sync/atomic"
)

// The kernel sizes a dump's datagram by the largest read that the socket has
// made, up to 32 KiB less its own overhead. It falls back to the small size for
// a new socket, and whenever the large allocation fails.
const (
	bufferSize = 32 << 10
	// maxOverhead bounds the kernel's share: 320 bytes in most builds.
	maxOverhead = 768
)

var smallDatagram = min(os.Getpagesize(), 8<<10)

// maxDrain bounds the datagrams read to finish an interrupted dump, since some
// dumps never end. It covers a million QPs.
const maxDrain = 4096

// A socket is a Transport and its buffers. It has one user at a time.
type socket struct {
	transport Transport
	pool      *Pool
	seq       uint32
	// dirty is set while an answer may be queued or a dump running.
	dirty bool
	// spare sockets are closed after one exchange.
	spare bool

	out      []byte // a request not yet sent
	in       []byte
	readSize int // of the next read
	sizedFor int // the largest read before the last, which sized its datagram
	maxRead  int

	// The result of a step.
	datagram []byte
	err      error

	// The handshake with a step that runs on a goroutine of its own.
	claimed  atomic.Bool
	finished chan struct{}
	detached func()
}

func newSocket(p *Pool, t Transport) *socket {
	s := &socket{
		transport: t,
		pool:      p,
		in:        make([]byte, bufferSize),
		readSize:  bufferSize,
		finished:  make(chan struct{}, 1),
	}
	s.detached = s.stepDetached
	return s
}

// step sends the pending request, if there is one, and reads a datagram.
func (s *socket) step() {
	if len(s.out) > 0 {
		s.err = s.transport.Send(s.out)
		s.out = s.out[:0]
		if s.err != nil {
			return
		}
	}
	buf := s.in[:s.readSize]
	s.sizedFor, s.maxRead, s.readSize = s.maxRead, max(s.maxRead, len(buf)), bufferSize
	var n int
	if n, s.err = s.transport.Receive(buf); s.err == nil {
		s.datagram, s.err = received(buf, n)
	}
}

// stepDetached races the caller for the claim. If the caller has given up, the
// socket is this goroutine's to return.
func (s *socket) stepDetached() {
	s.step()
	if s.claimed.CompareAndSwap(false, true) {
		s.finished <- struct{}{}
	} else {
		s.pool.put(s)
	}
}

// room returns how many more bytes the last datagram could surely have held.
func (s *socket) room() int {
	size := smallDatagram
	if len(s.datagram) > smallDatagram {
		size = s.sizedFor
	}
	return max(size-maxOverhead-len(s.datagram), 0)
}

// drain discards what an interrupted exchange left, and reports success.
func (s *socket) drain() bool {
	for range maxDrain {
		s.maxRead = bufferSize
		if _, err := s.transport.Receive(s.in); err != nil {
			s.dirty = !errors.Is(err, ErrEmpty)
			break
		}
	}
	return !s.dirty
}

// close ignores the error: nothing is buffered, and the descriptor is gone
// either way.
func (s *socket) close() { _ = s.transport.Close() }
