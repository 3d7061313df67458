package inventory

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"
	"regexp"
	"syscall"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
)

// MarshalJSON writes the tagged fields, then Duration as "duration_seconds" and
// the text of Err as "error". What Err matches is written as "gone", "error_kind"
// and "errno".
func (d Device) MarshalJSON() ([]byte, error) {
	type fields Device
	return json.Marshal(struct {
		fields
		status
	}{fields(d), newStatus(d.Duration, d.Err)})
}

// UnmarshalJSON reads what MarshalJSON writes, in this release or any earlier one.
// Err gets its text back, and matches the errors that [Device] lists and the errno.
// The first release did not write the errno.
//
// A struct that embeds Device inherits this method, as it does MarshalJSON, so its
// own fields are neither written nor read. Give it a named field instead.
func (d *Device) UnmarshalJSON(data []byte) error {
	type fields Device
	return unmarshalEntry(data, (*fields)(d), &d.Duration, &d.Err)
}

// MarshalJSON treats Duration and Err as [Device.MarshalJSON] does.
func (d DeviceOwners) MarshalJSON() ([]byte, error) {
	type fields DeviceOwners
	return json.Marshal(struct {
		fields
		status
	}{fields(d), newStatus(d.Duration, d.Err)})
}

// UnmarshalJSON treats Duration and Err as [Device.UnmarshalJSON] does.
func (d *DeviceOwners) UnmarshalJSON(data []byte) error {
	type fields DeviceOwners
	return unmarshalEntry(data, (*fields)(d), &d.Duration, &d.Err)
}

// status is the JSON form of an entry's Duration and Err.
type status struct {
	Seconds float64 `json:"duration_seconds,omitzero"`
	errorFields
}

// errorFields is the JSON form of an error.
type errorFields struct {
	Text  string        `json:"error,omitzero"`
	Gone  bool          `json:"gone,omitzero"`
	Kind  string        `json:"error_kind,omitzero"`
	Errno syscall.Errno `json:"errno,omitzero"`
}

// errorKinds holds the values of "error_kind". The first release did not write
// that key, so its errors are known by how their text ends.
var errorKinds = []struct {
	name         string
	err          error
	releasedText *regexp.Regexp
}{
	{"hung", os.ErrDeadlineExceeded, regexp.MustCompile(`: (no answer in \S+|still no answer to an earlier request)$`)},
	{"deadline", context.DeadlineExceeded, regexp.MustCompile(`: context deadline exceeded$`)},
	{"malformed", rdmanl.ErrMalformed, regexp.MustCompile(`: malformed message: `)},
	{"incomplete", rdmanl.ErrIncomplete, regexp.MustCompile(` (passes \(try again\)|\(fetch the others by ID\))$`)},
}

func newStatus(took time.Duration, err error) status {
	s := status{Seconds: took.Seconds()}
	if decoded, ok := err.(decodedError); ok { //nolint:errorlint // A wrapper has a text of its own.
		s.errorFields = decoded.fields
	} else if err != nil {
		s.Text, s.Gone = err.Error(), errors.Is(err, errGone)
		errors.As(err, &s.Errno)
		for _, kind := range errorKinds {
			if errors.Is(err, kind.err) {
				s.Kind = kind.name
				break
			}
		}
	}
	return s
}

// unmarshalEntry decodes the tagged fields of an entry, and then its status.
func unmarshalEntry[F any](data []byte, fields *F, took *time.Duration, err *error) error {
	var s *status // stays nil for null, which changes nothing
	if failure := cmp.Or(json.Unmarshal(data, fields), json.Unmarshal(data, &s)); failure != nil || s == nil {
		return failure
	}
	nanoseconds := math.Round(s.Seconds * float64(time.Second))
	if math.Abs(nanoseconds) >= math.MaxInt64 {
		return errs.New(os.ErrInvalid, "inventory: duration_seconds is out of range: %v", s.Seconds)
	}
	*took, *err = time.Duration(nanoseconds), nil
	if s.errorFields != (errorFields{}) {
		*err = decodedError{s.errorFields}
	}
	return nil
}

// A decodedError is an error that was read from JSON. It is written back as it was
// read, even if its kind is that of a later release.
type decodedError struct{ fields errorFields }

func (e decodedError) Error() string { return e.fields.Text }

func (e decodedError) Unwrap() []error {
	var matches []error
	if e.fields.Gone {
		matches = append(matches, errGone)
	}
	if e.fields.Errno != 0 {
		matches = append(matches, errs.AsFailure(e.fields.Errno))
	}
	for _, kind := range errorKinds {
		if e.fields.Kind == kind.name || e.fields.Kind == "" && kind.releasedText.MatchString(e.fields.Text) {
			matches = append(matches, kind.err)
		}
	}
	return matches
}
