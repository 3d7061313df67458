package inventory

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"os"
	"syscall"
	"time"

	"github.com/rdmanl/rdmanl/internal/errs"
)

// MarshalJSON writes the tagged fields, then Duration as "duration_seconds" and
// the text of Err as "error". "gone" is true if Err matches [os.ErrNotExist], "error_kind"
// is its [UnreadKind] unless that is gone or failed, and "errno" is its number on the
// machine that wrote it. Bytes of a name that are not UTF-8 are lost.
func (d Device) MarshalJSON() ([]byte, error) {
	type fields Device
	return json.Marshal(struct {
		fields
		status
	}{fields(d), status{d.Duration.Seconds(), newErrorFields(d.Err)}})
}

// UnmarshalJSON reads what MarshalJSON writes, in this release or any earlier one.
// Err gets its text back, and matches the kind and the errno that were written with it.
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
	}{fields(d), status{d.Duration.Seconds(), newErrorFields(d.Err)}})
}

// UnmarshalJSON treats Duration and Err as [Device.UnmarshalJSON] does.
func (d *DeviceOwners) UnmarshalJSON(data []byte) error {
	type fields DeviceOwners
	return unmarshalEntry(data, (*fields)(d), &d.Duration, &d.Err)
}

// unreadFields is the JSON form of an Unread.
type unreadFields struct {
	Part  string        `json:"part"`
	Port  *uint32       `json:"port,omitzero"`
	Kind  UnreadKind    `json:"kind"`
	Text  string        `json:"error,omitzero"`
	Errno syscall.Errno `json:"errno,omitzero"`
}

// MarshalJSON writes "part", "port", "kind", and Err as "error" and "errno".
func (u Unread) MarshalJSON() ([]byte, error) {
	e := newErrorFields(u.Err)
	return json.Marshal(unreadFields{u.Part.String(), u.Port, u.Kind, e.Text, e.Errno})
}

// UnmarshalJSON reads what MarshalJSON writes. Part is zero for one that only a later release has.
func (u *Unread) UnmarshalJSON(data []byte) error {
	var f *unreadFields // stays nil for null, which changes nothing
	if err := json.Unmarshal(data, &f); err != nil || f == nil {
		return err
	}
	*u = Unread{partsNamed(f.Part), f.Port, f.Kind, decodedError{errorFields{Text: f.Text, Kind: f.Kind, Errno: f.Errno}}}
	return nil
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
	Kind  UnreadKind    `json:"error_kind,omitzero"`
	Errno syscall.Errno `json:"errno,omitzero"`
}

func newErrorFields(err error) (f errorFields) {
	if decoded, ok := err.(decodedError); ok || err == nil { //nolint:errorlint // A wrapper has a text of its own.
		return decoded.fields
	}
	f.Text, f.Gone = err.Error(), errors.Is(err, os.ErrNotExist)
	errors.As(err, &f.Errno)
	if kind := kindOfError(err); kind != UnreadGone && kind != UnreadFailed {
		f.Kind = kind
	}
	return f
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
	for _, row := range errorKinds {
		if e.fields.Kind == row.kind {
			matches = append(matches, row.err)
		}
	}
	return matches
}
