package inventory

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

var (
	errClosed    = errorOf(os.ErrClosed, "inventory: the Host is closed")
	errGone      = errorOf(os.ErrNotExist, "the device is gone")
	errAbandoned = errors.New("nobody waits for this answer any more")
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

// printable returns a name as it is, or quoted if it would garble a message.
func printable(name string) string {
	if quoted := strconv.Quote(name); name == "" || quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}

// present words what does exist, for the message of a miss.
func present(plural string, items []string) string {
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
