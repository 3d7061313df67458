package verbs

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

var (
	// ErrQueueFull means that a queue has no room for the requests until earlier
	// ones complete. None of them was posted.
	ErrQueueFull = errors.New("queue is full")

	// ErrOverflow means that a CQ was full when a request completed, so that the
	// kernel dropped the completion.
	ErrOverflow = errors.New("CQ overflowed and lost completions")

	// ErrDeviceRemoved means that the device went away under an open Context,
	// which can now only be closed. On kernels that keep an rxe device until its
	// contexts are closed, such as 6.12, it never occurs.
	ErrDeviceRemoved = errors.New("device was removed")
)

// A kindError has a message of its own, and matches a general error such as
// os.ErrInvalid without adding that error's text.
type kindError struct {
	text string
	kind error
}

func (e *kindError) Error() string { return e.text }
func (e *kindError) Unwrap() error { return e.kind }

func invalid(format string, args ...any) error {
	return &kindError{fmt.Sprintf(format, args...), os.ErrInvalid}
}

func unsupported(feature string) error {
	return &kindError{"this kernel's rxe lacks " + feature, errors.ErrUnsupported}
}

func busy(text string) error { return &kindError{text, syscall.EBUSY} }

func closed(what string) error { return &kindError{what + " is closed", os.ErrClosed} }

// errZero is the error of a nil or zero object, which behaves as a closed one.
var errZero error = &kindError{"the object is nil or a zero value", os.ErrClosed}

// A rangeCheck is a number from the caller, its name in error messages, and the
// inclusive range that it must be in.
type rangeCheck struct {
	name            string
	value, min, max int
}

func checkRanges(checks ...rangeCheck) error {
	for _, c := range checks {
		if c.value < c.min || c.value > c.max {
			return invalid("%s is %d, outside %d to %d", c.name, c.value, c.min, c.max)
		}
	}
	return nil
}

// translateErrno turns an errno of the uverbs file into the error that this
// package documents. For example, uverbs answers EIO once the device has gone.
func translateErrno(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.EIO):
		return ErrDeviceRemoved
	case errors.Is(err, syscall.EINVAL):
		return &kindError{"the kernel refused it: invalid argument", errors.Join(err, os.ErrInvalid)}
	case errors.Is(err, syscall.EBUSY):
		return busy("still in use: close what depends on it first")
	case errors.Is(err, syscall.EOPNOTSUPP), errors.Is(err, syscall.EPROTONOSUPPORT):
		return unsupported("this operation")
	}
	return err
}

func wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("verbs: %s: %w", op, err)
}
