package inventory

import (
	"fmt"
	"os"
	"strings"

	"github.com/rdmanl/rdmanl/internal/errs"
)

var (
	errClosed = errs.New(os.ErrClosed, "inventory: the Host is closed")
	errGone   = errs.New(os.ErrNotExist, "the device is gone")
)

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
