package rdmanl_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/fixture"
)

var fixtureDir = flag.String("fixtures", "testdata", "replay the exchanges in this `folder`")

// A recording is one call of a fixture, with its values decoded.
type recording struct {
	fixture.Call
	name            string // kernel, test and position
	request, result any
}

// recordings loads every fixture. Datagrams are in the recording machine's byte
// order and errno numbering, so a machine that differs skips.
func recordings(tb testing.TB) (all []recording) {
	tb.Helper()
	const linuxEOPNOTSUPP = 95
	if syscall.EOPNOTSUPP != linuxEOPNOTSUPP {
		tb.Skip("the fixtures hold Linux's error numbers")
	}
	paths, err := filepath.Glob(filepath.Join(*fixtureDir, "linux-*", "*.json"))
	test.Check(tb, err)
	if len(paths) == 0 {
		tb.Fatalf("no fixtures in %s", *fixtureDir)
	}
	for _, path := range paths {
		file, err := fixture.Load(path)
		test.Check(tb, err)
		switch file.ByteOrder {
		case fixture.NativeByteOrder():
		case "little", "big":
			tb.Skipf("the fixtures are %s-endian", file.ByteOrder)
		default:
			tb.Fatalf("%s does not state its byte order", path)
		}
		name := filepath.Base(filepath.Dir(path)) + "/" + strings.TrimSuffix(filepath.Base(path), ".json")
		for i, call := range file.Calls {
			m, ok := reflect.TypeFor[*rdmanl.Conn]().MethodByName(call.Method)
			if !ok {
				tb.Fatalf("%s: no method %s", path, call.Method)
			}
			r := recording{Call: call, name: fmt.Sprintf("%s/%d-%s", name, i, call.Method)}
			if m.Type.NumIn() == 2 {
				r.request = unmarshal(tb, call.Request, m.Type.In(1))
			}
			if result := conntest.ResultType(m.Type); result != nil {
				r.result = unmarshal(tb, call.Result, result)
			}
			all = append(all, r)
		}
	}
	return all
}

func unmarshal(tb testing.TB, data json.RawMessage, typ reflect.Type) any {
	tb.Helper()
	v := reflect.New(typ)
	if data != nil {
		test.Check(tb, json.Unmarshal(data, v.Interface()))
	}
	return v.Elem().Interface()
}

// play makes r's call against a Player.
func (r recording) play(tb testing.TB, player *fixture.Player) (any, error) {
	tb.Helper()
	c := test.Must(hook.OpenConn(player))(tb).(*rdmanl.Conn)
	defer c.Close()
	if r.Method != "Monitor" {
		return conntest.Invoke(c, r.Method, r.request)
	}
	m, err := c.Monitor()
	if err != nil {
		return []rdmanl.Event(nil), err
	}
	defer m.Close()
	return conntest.ReceiveEvents(m, len(r.result.([]rdmanl.Event)))
}

// verify checks that steps lead to r's requests, result and error.
func (r recording) verify(t *testing.T, steps []fixture.Step) {
	t.Helper()
	player := fixture.Play(steps)
	result, err := r.play(t, player)
	if err := player.Err(); err != nil {
		t.Errorf("%s: %v", r.name, err)
	}
	player.Scribble()
	test.Equal(t, r.name+": the error", conntest.Describe(t, err), r.Failure)
	test.Equal(t, r.name+": the result", result, r.result)
}

func TestReplay(t *testing.T) {
	for _, r := range recordings(t) {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel() // NewLink pauses before it believes a refusal.
			r.verify(t, r.Steps)
		})
	}
}
