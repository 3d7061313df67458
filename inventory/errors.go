package inventory

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

var (
	errClosed = errorOf(os.ErrClosed, "inventory: the Host is closed")
	errGone   = errorOf(os.ErrNotExist, "the device is gone")
)

// kindError matches a standard sentinel without repeating its text, which
// speaks of files.
type kindError struct {
	kind error
	text string
}

func (e *kindError) Error() string { return e.text }
func (e *kindError) Unwrap() error { return e.kind }

func errorOf(kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Sprintf(format, args...)}
}

// A failureError is an error that does not match os.ErrNotExist, which this
// package keeps for things that do not exist. It matches all else that its cause does.
type failureError struct{ cause error }

func (e failureError) Error() string      { return e.cause.Error() }
func (e failureError) As(target any) bool { return errors.As(e.cause, target) }
func (e failureError) Is(target error) bool {
	return target != os.ErrNotExist && errors.Is(e.cause, target)
}

// asFailure keeps a driver's ENOENT from reading as "no such device".
func asFailure(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return failureError{err}
	}
	return err
}

// printable returns a name as it is, or quoted if it would garble a message.
func printable(name string) string {
	if quoted := strconv.Quote(name); name == "" || quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}

// listChoices says what does exist, for the error about something that does not.
func listChoices(plural string, items []string) string {
	const most = 32
	if len(items) == 0 {
		return "there are no " + plural
	}
	text := "the " + plural + " are " + strings.Join(items[:min(len(items), most)], ", ")
	if len(items) > most {
		text += fmt.Sprintf(" and %d more", len(items)-most)
	}
	return text
}
