// Package errs makes and ranks the errors of package inventory and the packages below it.
package errs

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"github.com/rdmanl/rdmanl"
)

// A kindError matches other errors without repeating their text. The text of
// os.ErrNotExist and the like speaks of files, which would mislead here.
type kindError struct {
	kinds []error
	text  string
}

func (e *kindError) Error() string   { return e.text }
func (e *kindError) Unwrap() []error { return e.kinds }

// Matching returns an error with that text, which matches each of kinds.
func Matching(text string, kinds ...error) error { return &kindError{kinds, text} }

// New returns an error that matches kind, and has only the formatted text.
func New(kind error, format string, args ...any) error {
	return &kindError{[]error{kind}, fmt.Sprintf(format, args...)}
}

// ErrHidden says that something may exist, but cannot be seen from here. That is no failure.
var ErrHidden = New(errors.ErrUnsupported, "it cannot be seen from here")

// A failureError is an error that does not match os.ErrNotExist, which
// inventory keeps for things that do not exist. It matches all else that its cause does.
type failureError struct{ cause error }

func (e failureError) Error() string      { return e.cause.Error() }
func (e failureError) As(target any) bool { return errors.As(e.cause, target) }
func (e failureError) Is(target error) bool {
	return target != os.ErrNotExist && errors.Is(e.cause, target)
}

// AsFailure keeps a driver's ENOENT from reading as "no such device". Nil stays nil.
func AsFailure(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return failureError{err}
	}
	return err
}

// Worse returns the error to report of two that a device gave: the one that casts
// more doubt on the result, or else the first. It is nil only if both are.
func Worse(first, second error) error {
	if severity(second) > severity(first) {
		return second
	}
	return first
}

// severity is higher the more doubt an error casts on a result.
func severity(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, ErrHidden):
		return 1 // Nothing failed.
	case !errors.Is(err, rdmanl.ErrIncomplete):
		return 4
	case errors.As(err, new(syscall.Errno)):
		return 3 // The driver cut a list short, so most of it may be missing.
	}
	return 2 // Objects came and went too fast, so a few may be missing.
}

// Printable returns a name as it is, or quoted if it would garble a message.
func Printable(name string) string {
	if quoted := strconv.Quote(name); name == "" || quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}
