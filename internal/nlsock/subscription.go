package nlsock

import (
	"errors"
	"syscall"
)

// ErrOverflow says that the kernel dropped multicasts.
var ErrOverflow = errors.New("the receive buffer overflowed")

// A Subscription reads the messages of a multicast group. It has one reader at
// a time.
type Subscription struct {
	listener Listener
	buf      []byte
	unread   []byte
	// overflowed delays ErrOverflow until the queue is empty. The kernel reports
	// an overflow ahead of the older messages, and until those have been read it
	// drops more without reporting it again.
	overflowed bool
}

// Subscribe reads from listener, which stays the caller's to close.
func Subscribe(listener Listener) *Subscription {
	return &Subscription{listener: listener, buf: make([]byte, 8<<10)}
}

// Next waits for a message of the given type and returns its attributes, which
// are valid until the next call. No error is final.
func (s *Subscription) Next(typ uint16) ([]byte, error) {
	for {
		if len(s.unread) == 0 {
			if err := s.read(); err != nil {
				return nil, err
			}
		}
		m, rest, err := cutMessage(s.unread)
		s.unread = rest
		if err != nil || m.typ == typ {
			return m.payload, err
		}
	}
}

func (s *Subscription) read() error {
	for {
		receive := s.listener.Await
		if s.overflowed {
			receive = s.listener.Receive
		}
		n, err := receive(s.buf)
		switch {
		case errors.Is(err, syscall.ENOBUFS):
			s.overflowed = true
			continue
		case s.overflowed && errors.Is(err, ErrEmpty):
			s.overflowed = false
			return ErrOverflow
		case err == nil:
			s.unread, err = received(s.buf, n)
		}
		return err
	}
}
