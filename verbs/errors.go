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

// A reason is an error that reads as its own text and matches a general one.
type reason struct {
	text string
	kind error
}

func (r *reason) Error() string { return r.text }
func (r *reason) Unwrap() error { return r.kind }

func invalid(format string, args ...any) error {
	return &reason{fmt.Sprintf(format, args...), os.ErrInvalid}
}

func unsupported(feature string) error {
	return &reason{"this kernel's rxe lacks " + feature, errors.ErrUnsupported}
}

func busy(text string) error { return &reason{text, syscall.EBUSY} }

func closed(what string) error { return &reason{what + " is closed", os.ErrClosed} }

// A bound is a caller's number with its name and its range.
type bound struct {
	name               string
	value, least, most int
}

func checkBounds(bounds ...bound) error {
	for _, b := range bounds {
		if b.value < b.least || b.value > b.most {
			return invalid("%s is %d, outside %d to %d", b.name, b.value, b.least, b.most)
		}
	}
	return nil
}

// explain gives an ioctl's errno the meaning that it has in uverbs.
func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.EIO):
		return ErrDeviceRemoved
	case errors.Is(err, syscall.EINVAL):
		return &reason{"the kernel refused it: invalid argument", errors.Join(err, os.ErrInvalid)}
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
