package inventory

import (
	"context"
	"errors"
	"os"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
)

// An Unread is a part that was asked for and not got, or not in full.
type Unread struct {
	Part Part // a single one
	// Port is nil if the part is of the whole device. It is also nil, and stands for every
	// port, if the device hung, went away or ran out of time before the part was finished.
	Port *uint32
	Kind UnreadKind
	// Err is the cause, which a Host never leaves nil. For [UnreadHidden] it also gives the cure.
	Err error
}

// An UnreadKind says why a part is [Unread]. Later releases can add kinds. This package
// never returns the empty one.
type UnreadKind string

// The kinds, with what their errors match. All but UnreadHidden are failures.
const (
	// UnreadHidden is a part that the device may have, but that cannot be seen from here, as
	// without sysfs or in a pod. Its error matches [errors.ErrUnsupported].
	UnreadHidden UnreadKind = "hidden"

	UnreadGone        UnreadKind = "gone"        // os.ErrNotExist: the device went away
	UnreadHung        UnreadKind = "hung"        // os.ErrDeadlineExceeded: the device does not answer
	UnreadDeadline    UnreadKind = "deadline"    // context.DeadlineExceeded: the call ran out of time
	UnreadMalformed   UnreadKind = "malformed"   // rdmanl.ErrMalformed
	UnreadIncomplete  UnreadKind = "incomplete"  // rdmanl.ErrIncomplete: a list may lack entries
	UnreadUnsupported UnreadKind = "unsupported" // errors.ErrUnsupported, as for another namespace's sysfs
	UnreadFailed      UnreadKind = "failed"      // any other error
)

// errorKinds has what the errors of each kind match. The first row that fits decides.
var errorKinds = []struct {
	kind UnreadKind
	err  error
}{
	{UnreadHidden, errs.ErrHidden},
	{UnreadHung, os.ErrDeadlineExceeded},
	{UnreadDeadline, context.DeadlineExceeded},
	{UnreadMalformed, rdmanl.ErrMalformed},
	{UnreadIncomplete, rdmanl.ErrIncomplete},
	{UnreadUnsupported, errors.ErrUnsupported},
	{UnreadGone, os.ErrNotExist},
}

func kindOfError(err error) UnreadKind {
	for _, row := range errorKinds {
		if errors.Is(err, row.err) {
			return row.kind
		}
	}
	return UnreadFailed
}

// UnreadOf returns the first entry of d.Unread that is about one of the parts, and about that
// port or the whole device. It returns nil if there is none. For a part of the whole device
// any port will do.
func (d Device) UnreadOf(parts Part, port uint32) *Unread {
	for i, u := range d.Unread {
		if u.Part&parts.expand() != 0 && (u.Port == nil || *u.Port == port) {
			return &d.Unread[i]
		}
	}
	return nil
}
