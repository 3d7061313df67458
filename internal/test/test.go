// Package test holds the assertions and waits that the project's tests share.
// The folders below it hold the rest of the test tooling.
package test

import (
	"errors"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// WaitLimit bounds every wait for something that should happen. It is long
// because emulated guests are slow.
const WaitLimit = 2 * time.Minute

// Check ends the test if any of errs is not nil.
func Check(tb testing.TB, errs ...error) {
	tb.Helper()
	if err := errors.Join(errs...); err != nil {
		tb.Fatal(err)
	}
}

// Must returns a function that gives v, or ends the test if err is not nil:
//
//	devices := test.Must(conn.Devices())(t)
func Must[T any](v T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		Check(tb, err)
		return v
	}
}

// Equal fails the test if got differs from want.
func Equal[T any](tb testing.TB, what string, got, want T, options ...cmp.Option) {
	tb.Helper()
	options = append(options, cmpopts.EquateComparable(netip.AddrPort{}))
	if diff := cmp.Diff(want, got, options...); diff != "" {
		tb.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// ErrorIs fails the test unless err matches want. A nil want means no error.
func ErrorIs(tb testing.TB, what string, err, want error) {
	tb.Helper()
	if !errors.Is(err, want) {
		tb.Errorf("%s: got the error %v, want %v", what, err, want)
	}
}

// Contains fails the test for each of parts that is not in text.
func Contains(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// Eventually polls until done, and ends the test if that takes over WaitLimit.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(WaitLimit); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting: %s", what)
		}
	}
}

// Scale returns full under `make soak` and quick otherwise.
func Scale[T any](quick, full T) T {
	if os.Getenv("RDMANL_SOAK") == "1" {
		return full
	}
	return quick
}

// Ptr returns a pointer to a copy of v.
func Ptr[T any](v T) *T { return &v }

// ErrOf returns the error of a call that also returns a value.
func ErrOf[T any](_ T, err error) error { return err }
