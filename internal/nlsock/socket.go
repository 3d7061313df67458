package nlsock

import (
	"cmp"
	"context"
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
// dumps never end. It is enough for a million QPs.
const maxDrain = 4096

// A socket is a Transport and its buffers. It has one user at a time.
type socket struct {
	transport Transport
	pool      *Pool
	seq       uint32
	// dirty is set while an answer may be queued or a dump running.
	dirty bool
	// undrained is set while a dump that drain could not finish is running.
	undrained bool
	// singleUse sockets are closed after one exchange.
	singleUse bool

	out      []byte // requests not yet sent
	in       []byte
	readSize int // of the next read
	maxRead  int // the largest read so far
	sizedFor int // what maxRead was when the kernel built the last datagram

	// The result of a step.
	datagram []byte
	err      error

	// claimed settles the race between a step that ends and a caller that gives
	// up. Whichever sets it first decides what happens to the socket.
	claimed  atomic.Bool
	finished chan struct{}
	detached func() // stepDetached, kept here so that starting it allocates nothing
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

// queue makes a request the next to be sent.
func (s *socket) queue(typ, flags uint16, attrs []byte) {
	s.out = s.out[:0]
	s.queueAnother(typ, flags, attrs)
}

// queueAnother adds a request to the datagram that is sent next.
func (s *socket) queueAnother(typ, flags uint16, attrs []byte) {
	s.seq++
	s.out = appendMessage(s.out, message{typ: typ, flags: flags, seq: s.seq, payload: attrs})
}

// prime makes a new socket's first read, of the given size, and reports success.
// What it reads is the acknowledgement of a message that does nothing.
func (s *socket) prime(size int) bool {
	s.queue(typeNoop, flagRequest|flagAck, nil)
	s.readSize = size
	s.step()
	return s.err == nil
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

// stepContext makes a step, and reports false if it was abandoned because ctx
// ended or the Pool was closed. The caller must then not touch the socket: it
// goes back to the Pool by itself when the kernel returns.
//
// The kernel can block in either system call, where no deadline reaches it. So
// a step that may have to be abandoned runs on a goroutine of its own. Any other
// stays on the caller's, because handing it over would double its cost.
func (s *socket) stepContext(ctx context.Context) bool {
	if ctx.Done() == nil {
		s.step()
		return true
	}
	closed := s.pool.closed
	s.claimed.Store(false)
	go s.detached()
	select {
	case <-s.finished:
		return true
	case <-ctx.Done():
	case <-closed:
	}
	if s.claimed.CompareAndSwap(false, true) {
		return false
	}
	<-s.finished // The step has just ended after all.
	return true
}

// stepDetached is the goroutine of stepContext.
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

// drain discards what an interrupted exchange left. If the dump does not end,
// the socket stays dirty: single replies get through, and dumps get EBUSY. After
// an error the socket is the Pool's again.
func (s *socket) drain(ctx context.Context) error {
	pool := s.pool
	s.out = s.out[:0]
	for range maxDrain {
		if err := cmp.Or(pool.Interrupted(ctx), reportProgress(ctx)); err != nil {
			pool.put(s)
			return err
		}
		// Each read makes the kernel build the next message, which calls the driver.
		if !s.stepContext(ctx) {
			return pool.Interrupted(ctx)
		}
		if errors.Is(s.err, ErrEmpty) {
			s.dirty, s.undrained = false, false
			return nil
		}
	}
	s.undrained = true
	return nil
}

// close ignores the error: nothing is buffered, and the descriptor is gone
// either way.
func (s *socket) close() { _ = s.transport.Close() }
