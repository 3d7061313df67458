//go:build integration && linux

package kernel

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/fixture"
	"github.com/rdmanl/rdmanl/internal/test/guest"
)

// The helpers here call the real kernel through a new Conn, and keep the
// exchange. With -record, those of each test that passes become a fixture. So
// every result in a fixture has been checked by the test that made it.

var recordDir = flag.String("record", "", "write the recorded exchanges into this `folder`")

// fetch makes a call that must succeed, as in fetch(t, (*rdmanl.Conn).QPs, req).
func fetch[Req, Result any](t *testing.T, method func(*rdmanl.Conn, Req) (Result, error), req Req) Result {
	t.Helper()
	result, err := attempt(t, method, req)
	test.Check(t, err)
	return result.(Result)
}

// fetchAll is fetch for the methods that take no request.
func fetchAll[Result any](t *testing.T, method func(*rdmanl.Conn) (Result, error)) Result {
	t.Helper()
	result, err := attempt(t, method, nil)
	test.Check(t, err)
	return result.(Result)
}

// do makes a change that must succeed.
func do[Req any](t *testing.T, method func(*rdmanl.Conn, Req) error, req Req) {
	t.Helper()
	_, err := attempt(t, method, req)
	test.Check(t, err)
}

// refused makes a call that must fail, as wantError checks it.
func refused(t *testing.T, method, req any, kind error, words string) {
	t.Helper()
	_, err := attempt(t, method, req)
	conntest.WantError(t, err, kind, words)
}

// tooOld makes a call that the running kernel must lack.
func tooOld(t *testing.T, method, req any) {
	t.Helper()
	refused(t, method, req, errors.ErrUnsupported, "this kernel is too old")
}

// attempt makes a call that may fail.
func attempt(t *testing.T, method, req any) (any, error) {
	t.Helper()
	name := runtime.FuncForPC(reflect.ValueOf(method).Pointer()).Name()
	name = name[strings.LastIndexByte(name, '.')+1:]
	c, recorder := openRecorded(t)
	ctx, cancel := context.WithTimeout(context.Background(), test.WaitLimit)
	defer cancel()
	result, err := conntest.Invoke(c.WithContext(ctx), name, req)
	test.Check(t, c.Close())
	if move, ok := req.(rdmanl.SetNetNSReq); ok {
		if move.NetNSFD = int(recorder.Retained()); move.NetNSFD == 0 {
			return result, err // Refused for its descriptor, which no replay has.
		}
		req = move
	}
	keep(t, name, req, recorder, result, err)
	return result, err
}

// watch returns the first n events after it starts to run act.
func watch(t *testing.T, n int, act func()) []rdmanl.Event {
	t.Helper()
	c, recorder := openRecorded(t)
	defer c.Close()
	m, err := c.Monitor()
	test.Check(t, err)
	defer m.Close()
	act()
	test.Check(t, m.SetDeadline(time.Now().Add(test.WaitLimit)))
	events, err := conntest.ReceiveEvents(m, n)
	if err != nil {
		t.Fatalf("after the events %+v: %v", events, err)
	}
	keep(t, "Monitor", nil, recorder, events, nil)
	return events
}

func openRecorded(t *testing.T) (*rdmanl.Conn, *fixture.Recorder) {
	t.Helper()
	dialer, err := nlsock.NewDialer(0)
	test.Check(t, err)
	recorder := &fixture.Recorder{Dialer: dialer}
	return conntest.Open(t, recorder), recorder
}

var kept = struct {
	sync.Mutex
	byTest map[*testing.T]*fixture.File
}{byTest: map[*testing.T]*fixture.File{}}

func keep(t *testing.T, method string, req any, recorder *fixture.Recorder, result any, err error) {
	t.Helper()
	if *recordDir == "" {
		return
	}
	call := fixture.Call{
		Method: method, Request: marshal(t, req), Steps: recorder.Steps(),
		Result: marshal(t, result), Failure: conntest.Describe(t, err),
	}
	kept.Lock()
	defer kept.Unlock()
	file := kept.byTest[t]
	if file == nil {
		file = &fixture.File{Kernel: guest.KernelRelease(), ByteOrder: fixture.NativeByteOrder()}
		kept.byTest[t] = file
		t.Cleanup(func() {
			name := strings.ReplaceAll(strings.TrimPrefix(t.Name(), "Test"), "/", "-")
			if !t.Failed() {
				test.Check(t, file.Save(filepath.Join(*recordDir, name+".json")))
			}
		})
	}
	file.Calls = append(file.Calls, call)
}

// marshal leaves out zero values.
func marshal(t *testing.T, v any) json.RawMessage {
	t.Helper()
	if v == nil || reflect.ValueOf(v).IsZero() {
		return nil
	}
	data, err := json.Marshal(v)
	test.Check(t, err)
	return data
}
