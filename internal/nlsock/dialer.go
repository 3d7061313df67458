// Package nlsock carries RDMA netlink messages between package rdmanl and the
// kernel. It knows sockets, namespaces and framing, and nothing of attributes.
package nlsock

import (
	"errors"
	"time"
)

// ErrEmpty is what a Receiver returns when no datagram is queued.
var ErrEmpty = errors.New("the kernel sent no answer")

// A Dialer makes sockets in one network namespace. Tests replace it to record
// and replay datagrams.
type Dialer interface {
	// Dial opens a socket for requests.
	Dial() (Transport, error)
	// Listen opens a socket that has joined a multicast group.
	Listen(group uint32, bufferSize int) (Listener, error)
	// Enter runs f on a thread that is in the Dialer's namespace.
	Enter(f func() error) error
	// Retain returns a private copy of a network namespace's descriptor.
	Retain(fd int) (Descriptor, error)
	// Close releases the namespace. Open sockets are unaffected.
	Close() error
}

// A Descriptor is an open file. *os.File is one.
type Descriptor interface {
	Fd() uintptr
	Close() error
}

// A Receiver yields the datagrams that the kernel, and nobody else, has sent.
type Receiver interface {
	// Receive takes the next datagram without waiting. It returns the whole
	// length, even if buf was too short.
	Receive(buf []byte) (int, error)
	Close() error
}

// A Transport is a socket for requests. The kernel does a request's work inside
// Send and Receive, so the answer is queued when they return, and either can
// block beyond the reach of any deadline.
type Transport interface {
	Receiver
	Send(datagram []byte) error
}

// A Listener is a socket for multicasts.
type Listener interface {
	Receiver
	// Await is Receive, but waits for a datagram, the deadline or Close.
	Await(buf []byte) (int, error)
	SetDeadline(t time.Time) error
}

// A NamespaceError is a failure to use a namespace's descriptor.
type NamespaceError struct {
	// Entering is false when the descriptor itself was at fault.
	Entering bool
	Err      error
}

func (e *NamespaceError) Error() string { return "network namespace: " + e.Err.Error() }
func (e *NamespaceError) Unwrap() error { return e.Err }
