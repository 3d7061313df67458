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
	"github.com/rdmanl/rdmanl/internal/wire"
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

// These tests hold the recordings to the whole API. `make test` also runs them
// on what it has just recorded, so that old fixtures cannot stand in for a test
// that no longer runs.

func TestProofOfMethods(t *testing.T) {
	// Every recorded call is made through WithContext, and followed by Close.
	proved := map[string]bool{"WithContext": true, "Close": true}
	for _, r := range recordings(t) {
		// An empty list proves no decoder.
		if r.Failure == nil && len(r.Steps) > 0 && (r.result == nil || !reflect.ValueOf(r.result).IsZero()) {
			proved[r.Method] = true
		}
	}
	for _, m := range conntest.Methods() {
		if !proved[m.Name] {
			t.Errorf("%s has no successful call on a real kernel", m.Name)
		}
	}
}

// neverSent are the result fields that no kernel fills.
var neverSent = map[string]string{
	"Context.KernName":   "only processes have contexts",
	"QPCounter.KernName": "only automatic counters have an owner, and those bind no kernel QP",
	"PD.Driver":          "drivers have no hook for PDs",
}

func TestProofOfFields(t *testing.T) {
	seen := map[string]bool{}
	for _, m := range conntest.Methods() {
		if result := conntest.ResultType(m.Type); result != nil {
			listFields(result, seen)
		}
	}
	for _, r := range recordings(t) {
		if r.Failure == nil && r.result != nil {
			markFields(reflect.ValueOf(r.result), seen)
		}
	}
	for field, wasSeen := range seen {
		if _, excused := neverSent[field]; wasSeen == excused {
			t.Errorf("%s: seen non-zero is %t, and listed as never sent is %t", field, wasSeen, excused)
		}
	}
	for field := range neverSent {
		if _, exists := seen[field]; !exists {
			t.Errorf("%s is not a result field", field)
		}
	}
}

func isOurStruct(typ reflect.Type) bool {
	return typ.Kind() == reflect.Struct && typ.PkgPath() == reflect.TypeFor[rdmanl.Device]().PkgPath()
}

func listFields(typ reflect.Type, fields map[string]bool) {
	if typ.Kind() == reflect.Slice {
		listFields(typ.Elem(), fields)
	}
	for i := 0; isOurStruct(typ) && i < typ.NumField(); i++ {
		fields[typ.Name()+"."+typ.Field(i).Name] = false
		listFields(typ.Field(i).Type, fields)
	}
}

// markFields takes a pointer to zero as zero.
func markFields(v reflect.Value, seen map[string]bool) {
	for i := 0; v.Kind() == reflect.Slice && i < v.Len(); i++ {
		markFields(v.Index(i), seen)
	}
	for i := 0; isOurStruct(v.Type()) && i < v.NumField(); i++ {
		if field := reflect.Indirect(v.Field(i)); field.IsValid() && !field.IsZero() {
			seen[v.Type().Name()+"."+v.Type().Field(i).Name] = true
			markFields(field, seen)
		}
	}
}

// BenchmarkDecode decodes recorded entries natively, with no kernel. The
// benchmarks against the kernel and other libraries are in internal/test/bench.
func BenchmarkDecode(b *testing.B) {
	all := recordings(b)
	for _, method := range []string{"QP", "CMID", "CQ", "MR", "PD", "SRQ", "Device", "Port", "Counters"} {
		var largest []byte
		for _, r := range all {
			if r.Method == method && r.Failure == nil && len(r.Steps) == 2 {
				if reply := wire.SplitMessages(r.Steps[1].Received)[0].Payload; len(reply) > len(largest) {
					largest = reply
				}
			}
		}
		decode := rdmanl.Decoders["decode"+method]
		b.Run(method, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(largest)))
			for b.Loop() {
				if err := decode(largest); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
