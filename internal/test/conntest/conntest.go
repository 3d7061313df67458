// Package conntest calls the methods of a Conn and checks their errors. The
// library's tests on the host and in guests share it.
package conntest

import (
	"context"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/fixture"
)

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
	"ErrMalformed":             rdmanl.ErrMalformed,
}

// Describe returns what a program can learn from err, or nil for nil.
func Describe(tb testing.TB, err error) *fixture.Failure {
	tb.Helper()
	if err == nil {
		return nil
	}
	var e *rdmanl.Error
	if !errors.As(err, &e) {
		tb.Fatalf("the error %q is a %T, not an *Error", err, err)
	}
	f := &fixture.Failure{Errno: e.Errno}
	for name, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			f.Matches = append(f.Matches, name)
		}
	}
	slices.Sort(f.Matches)
	return f
}

// WantError checks that err matches kind and no other sentinel, and that its
// text has the given words. kind may be an errno, if no sentinel applies.
func WantError(tb testing.TB, err, kind error, words string) {
	tb.Helper()
	if !errors.Is(err, kind) {
		tb.Errorf("got the error %v, want one that matches %q", err, kind)
		return
	}
	for _, name := range Describe(tb, err).Matches {
		if !errors.Is(kind, sentinels[name]) {
			tb.Errorf("the error %q matches %s as well as %q", err, name, kind)
		}
	}
	if !strings.Contains(err.Error(), words) {
		tb.Errorf("the error %q does not say %q", err, words)
	}
}

// Open opens a Conn on dialer's sockets for the rest of the test.
func Open(tb testing.TB, dialer nlsock.Dialer) *rdmanl.Conn {
	tb.Helper()
	c := test.Must(hook.OpenConn(dialer))(tb)
	tb.Cleanup(func() { test.Check(tb, c.Close()) })
	return c.(*rdmanl.Conn)
}

// Invoke calls a method of c by name. req is ignored if it takes none, and the
// result is nil if it has none. An iterator's result is a slice of its values.
func Invoke(c *rdmanl.Conn, method string, req any) (result any, err error) {
	m := reflect.ValueOf(c).MethodByName(method)
	var args []reflect.Value
	if m.Type().NumIn() == 1 {
		args = append(args, reflect.ValueOf(req))
	}
	out := m.Call(args)
	if out[0].Kind() == reflect.Func {
		all := reflect.Zero(ResultType(m.Type()))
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

// ResultType returns the type of what Invoke returns for a method, or nil.
func ResultType(method reflect.Type) reflect.Type {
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

// ReceiveEvents reads n events from m, or fewer with an error.
func ReceiveEvents(m *rdmanl.Monitor, n int) (events []rdmanl.Event, err error) {
	for range n {
		e, err := m.Receive()
		if err != nil {
			return events, err
		}
		events = append(events, e)
	}
	return events, nil
}
