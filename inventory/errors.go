package inventory

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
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

func deviceError(d locate.Device, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("inventory: %s: %w", d.Text(), err)
}

// unlessUnsupported returns nil if netlink says that the driver lacks a feature.
func unlessUnsupported(err error) error {
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
