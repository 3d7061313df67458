package rdmanl_test

import (
	"context"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/fixture"
)

// What the recording and the replaying tests share.

// sentinels are all the documented kinds of error.
var sentinels = map[string]error{
	"ErrNotExist":              os.ErrNotExist,
	"ErrExist":                 os.ErrExist,
	"ErrPermission":            os.ErrPermission,
	"ErrUnsupported":           errors.ErrUnsupported,
	"ErrInvalid":               os.ErrInvalid,
	"ErrClosed":                os.ErrClosed,
	"ErrDeadlineExceeded":      os.ErrDeadlineExceeded,
	"context.Canceled":         context.Canceled,
	"context.DeadlineExceeded": context.DeadlineExceeded,
	"ErrEventsLost":            rdmanl.ErrEventsLost,
	"ErrIncomplete":            rdmanl.ErrIncomplete,
}

// describe returns all that a caller can learn from err, or nil for nil.
func describe(tb testing.TB, err error) *fixture.Failure {
	tb.Helper()
	if err == nil {
		return nil
	}
	var e *rdmanl.Error
	if !errors.As(err, &e) {
		tb.Fatalf("the error %q is a %T, not an *Error", err, err)
	}
	f := &fixture.Failure{Text: err.Error(), Errno: e.Errno}
	for name, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			f.Matches = append(f.Matches, name)
		}
	}
	slices.Sort(f.Matches)
	return f
}

// wantError checks that err matches kind and no other sentinel, and that its
// text has the given words. kind may be an errno, if no sentinel applies.
func wantError(tb testing.TB, err, kind error, words string) {
	tb.Helper()
	if !errors.Is(err, kind) {
		tb.Errorf("got the error %v, want one that matches %q", err, kind)
		return
	}
	for _, name := range describe(tb, err).Matches {
		if !errors.Is(kind, sentinels[name]) {
			tb.Errorf("the error %q matches %s as well as %q", err, name, kind)
		}
	}
	if !strings.Contains(err.Error(), words) {
		tb.Errorf("the error %q does not say %q", err, words)
	}
}

func wantEqual[T any](tb testing.TB, what string, got, want T, options ...cmp.Option) {
	tb.Helper()
	options = append(options, cmpopts.EquateComparable(rdmanl.CMID{}.Src))
	if diff := cmp.Diff(want, got, options...); diff != "" {
		tb.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// openOn opens a Conn on host for the rest of the test.
func openOn(tb testing.TB, dialer nlsock.Dialer) *rdmanl.Conn {
	tb.Helper()
	c, err := rdmanl.OpenHost(dialer)
	test.Check(tb, err)
	tb.Cleanup(func() { test.Check(tb, c.Close()) })
	return c
}

// invoke calls a method of c by name. req is ignored if it takes none, and the
// result is nil if it has none. An iterator's result is a slice of its values.
func invoke(c *rdmanl.Conn, method string, req any) (result any, err error) {
	m := reflect.ValueOf(c).MethodByName(method)
	var args []reflect.Value
	if m.Type().NumIn() == 1 {
		args = append(args, reflect.ValueOf(req))
	}
	out := m.Call(args)
	if out[0].Kind() == reflect.Func {
		all := reflect.Zero(resultType(m.Type()))
		for v, failure := range out[0].Seq2() {
			if err, _ = failure.Interface().(error); err == nil {
				all = reflect.Append(all, v)
			}
		}
		return all.Interface(), err
	}
	if len(out) == 2 {
		result = out[0].Interface()
	}
	err, _ = out[len(out)-1].Interface().(error)
	return result, err
}

// resultType returns the type of what invoke returns for a method, or nil.
func resultType(method reflect.Type) reflect.Type {
	switch out := method.Out(0); {
	case out.Kind() == reflect.Func:
		return reflect.SliceOf(out.In(0).In(0))
	case out == reflect.TypeFor[*rdmanl.Monitor]():
		return reflect.TypeFor[[]rdmanl.Event]()
	case method.NumOut() == 2:
		return out
	}
	return nil
}

// receiveEvents reads n events from m, or fewer with an error.
func receiveEvents(m *rdmanl.Monitor, n int) (events []rdmanl.Event, err error) {
	for range n {
		e, err := m.Receive()
		if err != nil {
			return events, err
		}
		events = append(events, e)
	}
	return events, nil
}
