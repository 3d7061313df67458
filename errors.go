package rdmanl

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

var (
	// ErrEventsLost is matched by the error that [Monitor.Receive] returns
	// after the kernel has dropped events. It comes once the queue is drained,
	// so a listing made then misses nothing. The Monitor goes on.
	ErrEventsLost = errors.New("rdmanl: events were lost")

	// ErrIncomplete is matched by the error of a list that could not be made
	// whole. What was found is returned with it.
	ErrIncomplete = errors.New("rdmanl: the list is incomplete")

	// ErrMalformed is matched by the error for a reply or an event that breaks
	// the protocol: it is cut short, lacks an attribute that it must have, or
	// has one of the wrong size. The Conn or Monitor can still be used.
	ErrMalformed = nlsock.ErrMalformed
)

// Error is the type of every error from [Open], a [Conn] or a [Monitor]. Its
// text names the cause and, where there is one, the cure.
//
// [errors.Is] matches its Errno, and beside that whichever of these applies:
//
//   - [os.ErrNotExist]: no such device, port, object or netdev
//   - [os.ErrExist]: the name or netdev is taken, or the QP is already bound
//   - [os.ErrPermission]: a capability is missing
//   - [errors.ErrUnsupported]: the kernel or the driver lacks the feature
//   - [os.ErrInvalid]: the request is wrong in itself
//   - [os.ErrClosed], [os.ErrDeadlineExceeded] or a context's error
//   - [ErrEventsLost], [ErrIncomplete] or [ErrMalformed]
type Error struct {
	// Op is what was being done, such as "list QPs of device 3". It is for
	// people, and its wording may change.
	Op string
	// Errno is the kernel's error number, or 0 if the kernel gave none.
	Errno syscall.Errno
	// Message is the kernel's own explanation. It is usually empty.
	Message string

	cause cause
}

// A cause is why an operation failed.
type cause struct {
	// kind is what errors.Is matches. If nil, the errno speaks for itself.
	kind error
	// text replaces the errno's.
	text string
}

func because(kind error, format string, args ...any) cause {
	return cause{kind: kind, text: fmt.Sprintf(format, args...)}
}

// Error returns the operation, the cause and the kernel's explanation.
func (e *Error) Error() string {
	text := e.cause.text
	if text == "" {
		text = e.Errno.Error()
	}
	if e.Message != "" {
		text += " (the kernel says " + strconv.Quote(e.Message) + ")"
	}
	return "rdmanl: " + e.Op + ": " + text
}

// Unwrap returns the kind of failure, or else Errno, or nil if that is 0.
func (e *Error) Unwrap() error {
	if e.cause.kind == nil && e.Errno != 0 {
		return e.Errno
	}
	return e.cause.kind
}

// Is matches Errno exactly. The errno's own matches are left to Unwrap, because
// they can mislead: rxe refuses a VLAN with EPERM, whatever the privilege.
func (e *Error) Is(target error) bool { return e.Errno != 0 && target == error(e.Errno) }

// As lets [errors.As] find Errno, unless that is 0.
func (e *Error) As(target any) bool {
	errno, ok := target.(*syscall.Errno)
	if !ok || e.Errno == 0 {
		return false
	}
	*errno = e.Errno
	return true
}

// systemError describes a failure that is not the kernel's answer to a request.
func systemError(op string, err error) *Error {
	e := &Error{Op: op, cause: cause{kind: err, text: err.Error()}}
	errors.As(err, &e.Errno)
	var ns *nlsock.NamespaceError
	switch {
	case errors.As(err, &ns) && !ns.Entering:
		e.cause = because(os.ErrInvalid, "the descriptor is not an open network namespace (open one such as /proc/PID/ns/net)")
	case errors.Is(err, os.ErrClosed):
		e.cause = because(os.ErrClosed, "already closed")
	case ns != nil && e.Errno == syscall.EPERM:
		e.cause = because(os.ErrPermission, "entering the network namespace needs CAP_SYS_ADMIN")
	case e.Errno == syscall.EPROTONOSUPPORT, e.Errno == syscall.EAFNOSUPPORT:
		e.cause = because(errors.ErrUnsupported, "this kernel has no RDMA support (load the ib_core module)")
	case e.Errno == syscall.EMFILE:
		e.cause.text = "too many open files (raise the limit with ulimit -n)"
	}
	return e
}
