//go:build integration && linux

package rdmanl_test

import (
	"context"
	"encoding/json"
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
	"github.com/rdmanl/rdmanl/internal/test/fixture"
	"github.com/rdmanl/rdmanl/internal/test/testenv"
)

// The helpers here call the real kernel through a new Conn, and keep the
// exchange. With -record, those of each test that passes become a fixture. So
// every result in a fixture has been checked by the test that made it.

var recordDir = flag.String("record", "", "write the recorded exchanges into this `folder`")

// patience bounds every wait for something that should happen. Guests are slow.
const patience = 2 * time.Minute

// fetch makes a call that must succeed, as in fetch(t, (*rdmanl.Conn).QPs, req).
func fetch[Req, Result any](t *testing.T, method func(*rdmanl.Conn, Req) (Result, error), req Req) Result {
	t.Helper()
	result, err := attempt(t, method, req)
	check(t, err)
	return result.(Result)
}

// fetchAll is fetch for the methods that take no request.
func fetchAll[Result any](t *testing.T, method func(*rdmanl.Conn) (Result, error)) Result {
	t.Helper()
	result, err := attempt(t, method, nil)
	check(t, err)
	return result.(Result)
}

// do makes a change that must succeed.
func do[Req any](t *testing.T, method func(*rdmanl.Conn, Req) error, req Req) {
	t.Helper()
	_, err := attempt(t, method, req)
	check(t, err)
}

// refused makes a call that must fail, as wantError checks it.
func refused(t *testing.T, method, req any, kind error, words string) {
	t.Helper()
	_, err := attempt(t, method, req)
	wantError(t, err, kind, words)
}

// attempt makes a call that may fail.
func attempt(t *testing.T, method, req any) (any, error) {
	t.Helper()
	name := runtime.FuncForPC(reflect.ValueOf(method).Pointer()).Name()
	name = name[strings.LastIndexByte(name, '.')+1:]
	c, recorder := openRecorded(t)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	result, err := invoke(c.WithContext(ctx), name, req)
	check(t, c.Close())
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
	check(t, err)
	defer m.Close()
	act()
	check(t, m.SetDeadline(time.Now().Add(patience)))
	events, err := receiveEvents(m, n)
	if err != nil {
		t.Fatalf("after the events %+v: %v", events, err)
	}
	keep(t, "Monitor", nil, recorder, events, nil)
	return events
}

func openRecorded(t *testing.T) (*rdmanl.Conn, *fixture.Recorder) {
	t.Helper()
	host, err := nlsock.OpenHost(0)
	check(t, err)
	recorder := &fixture.Recorder{Host: host}
	c, err := rdmanl.OpenHost(recorder)
	check(t, err)
	return c, recorder
}

// open returns a plain Conn, whose calls are not recorded.
func open(tb testing.TB) *rdmanl.Conn {
	tb.Helper()
	c, err := rdmanl.Open(nil)
	check(tb, err)
	tb.Cleanup(func() { check(tb, c.Close()) })
	return c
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
		Result: marshal(t, result), Failure: describe(t, err),
	}
	kept.Lock()
	defer kept.Unlock()
	file := kept.byTest[t]
	if file == nil {
		file = &fixture.File{Kernel: testenv.KernelRelease(), ByteOrder: fixture.NativeByteOrder()}
		kept.byTest[t] = file
		t.Cleanup(func() {
			name := strings.ReplaceAll(strings.TrimPrefix(t.Name(), "Test"), "/", "-")
			if !t.Failed() {
				check(t, file.Save(filepath.Join(*recordDir, name+".json")))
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
	check(t, err)
	return data
}
