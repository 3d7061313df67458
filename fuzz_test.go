package rdmanl_test

import (
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/fixture"
	"github.com/rdmanl/rdmanl/internal/wire"
)

// wantProportionate fails if f allocates out of proportion to its input.
func wantProportionate(t *testing.T, input, fixed int, f func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > uint64(128*input+fixed) {
		t.Errorf("%d bytes of input took %d of memory", input, used)
	}
}

// seeds returns two recordings of each method: its largest success and its
// largest failure.
func seeds(f *testing.F) []recording {
	size := func(r recording) (n int) {
		for _, step := range r.Steps {
			n += len(step.Received)
		}
		return n
	}
	largest := map[string]recording{}
	for _, r := range quickRecordings(f) {
		key := r.Method
		if r.Failure != nil {
			key += " fails"
		}
		if size(r) > size(largest[key]) && size(r) < 16<<10 {
			largest[key] = r
		}
	}
	var all []recording
	for _, key := range slices.Sorted(maps.Keys(largest)) {
		all = append(all, largest[key])
	}
	return all
}

// FuzzDecoders gives every decoder every input.
func FuzzDecoders(f *testing.F) {
	var add func(b []byte)
	add = func(b []byte) {
		f.Add(b)
		if all := wire.SplitAttrs(b); slices.ContainsFunc(all, isNest) {
			add(all[slices.IndexFunc(all, isNest)].Value)
		}
	}
	for _, r := range seeds(f) {
		for _, i := range r.received() {
			if m := wire.SplitMessages(r.Steps[i].Received)[0]; m.HasAttrs() {
				add(m.Payload)
			}
		}
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		// The fixed part is the table of names, when it grows.
		wantProportionate(t, len(b)*len(rdmanl.Decoders), 512<<10, func() {
			for _, decode := range rdmanl.Decoders {
				_ = decode(b) // Most input is malformed.
			}
		})
	})
}

func TestEveryDecoderIsFuzzed(t *testing.T) {
	paths, err := filepath.Glob("*.go")
	test.Check(t, err)
	var defined []string
	for _, path := range paths {
		source, err := os.ReadFile(path)
		test.Check(t, err)
		for _, match := range regexp.MustCompile(`(?m)^func (decode\w+)\(d \*decoder`).FindAllSubmatch(source, -1) {
			defined = append(defined, string(match[1]))
		}
	}
	slices.Sort(defined)
	test.Equal(t, "the fuzzed decoders", slices.Sorted(maps.Keys(rdmanl.Decoders)), defined)
}

// FuzzReadLoop makes a recorded call with one datagram replaced, and repeated.
func FuzzReadLoop(f *testing.F) {
	calls := seeds(f)
	for call, r := range calls {
		for step, i := range r.received() {
			f.Add(uint8(call), uint8(step), uint8(0), []byte(r.Steps[i].Received))
		}
	}
	f.Fuzz(func(t *testing.T, call, step, repeats uint8, datagram []byte) {
		r := calls[int(call)%len(calls)]
		positions := r.received()
		i := positions[int(step)%len(positions)]
		steps := r.with(i, datagram)
		steps = slices.Insert(steps, i, slices.Repeat(steps[i:i+1], int(repeats%32))...)
		input := 0
		for _, s := range steps {
			input += len(s.Received)
		}
		// The fixed part is mostly the sockets' buffers.
		wantProportionate(t, input, 1<<20, func() {
			_, err := r.play(t, fixture.Play(steps))
			conntest.Describe(t, err)
		})
	})
}

// These tests alter recorded datagrams, so their bytes are partly built by hand.

// nests are the types of the attributes that hold others.
var nests = []uint16{15, 16, 19, 20, 30, 31, 35, 36, 40, 41, 46, 47, 52, 53, 77, 78, 80, 81, 86, 87, 88, 89, 105, 106, 107}

func isNest(a wire.Attr) bool { return slices.Contains(nests, a.Type&^wire.NestedBit) }

// received returns the positions of r's datagrams.
func (r recording) received() (positions []int) {
	for i, step := range r.Steps {
		if step.Received != nil {
			positions = append(positions, i)
		}
	}
	return positions
}

// with returns r's steps with one datagram replaced.
func (r recording) with(position int, datagram []byte) []fixture.Step {
	steps := slices.Clone(r.Steps)
	steps[position].Received = datagram
	return steps
}

// quickRecordings leaves out the calls that pause.
func quickRecordings(tb testing.TB) []recording {
	return slices.DeleteFunc(recordings(tb), func(r recording) bool { return r.Method == "NewLink" && r.Failure != nil })
}

// dilute adds padding and unknown attributes at every depth, and flips the
// nested bit at random.
func dilute(random *rand.Rand, b []byte) []byte {
	var out []wire.Attr
	noise := func() {
		switch random.IntN(8) {
		case 0:
			out = append(out, wire.Attr{Type: 0})
		case 1:
			out = append(out, wire.Attr{Type: uint16(1000 + random.IntN(15000)), Value: []byte("junk")[:random.IntN(5)]})
		}
	}
	for _, a := range wire.SplitAttrs(b) {
		noise()
		if isNest(a) {
			a.Type ^= uint16(random.IntN(2)) * wire.NestedBit
			a.Value = dilute(random, a.Value)
		}
		out = append(out, a)
	}
	noise()
	return wire.JoinAttrs(out...)
}

func TestForeignBytesChangeNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for _, r := range quickRecordings(t) {
		for range 3 {
			steps := slices.Clone(r.Steps)
			for _, i := range r.received() {
				// Growing a fuller datagram rightly changes whether its list
				// needs another pass.
				if len(steps[i].Received) > 1200 {
					continue
				}
				const noop = 1
				messages := wire.SplitMessages(steps[i].Received)
				for j, m := range messages {
					if m.HasAttrs() {
						messages[j].Payload = dilute(random, m.Payload)
					}
				}
				stale := wire.Message{Type: wire.TypeDone, Seq: messages[0].Seq + 1000, Payload: make([]byte, 4)}
				steps[i].Received = wire.JoinMessages(append([]wire.Message{stale, {Type: noop, Seq: messages[0].Seq}}, messages...)...)
			}
			r.verify(t, steps)
		}
	}
}

// someLengths returns a few lengths below n, at random, and the extremes.
func someLengths(random *rand.Rand, n int) []int {
	return []int{1, n - 1, 1 + random.IntN(n-1), 1 + random.IntN(n-1)}
}

// wantNoPartialResult checks that damaged steps give an error or, where the
// damage hit nothing that the call reads, the whole result.
func wantNoPartialResult(t *testing.T, r recording, steps []fixture.Step, damage string) (failed bool) {
	t.Helper()
	result, err := r.play(t, fixture.Play(steps))
	if conntest.Describe(t, err) == nil && (r.Failure != nil || !reflect.DeepEqual(result, r.result)) {
		t.Errorf("%s: %s, and the call returned %+v with no error", r.name, damage, result)
	}
	return err != nil
}

func TestTruncatedDatagrams(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for _, r := range quickRecordings(t) {
		for _, i := range r.received() {
			datagram := r.Steps[i].Received
			for _, n := range someLengths(random, len(datagram)) {
				failed := wantNoPartialResult(t, r, r.with(i, datagram[:n]), "a datagram was cut")
				if !failed && len(r.Steps) == 2 {
					t.Errorf("%s: the only datagram was cut to %d bytes, with no error", r.name, n)
				}
			}
			wantNoPartialResult(t, r, r.Steps[:i], "the datagrams ended early")
		}
	}
}

// cutInside cuts b in the middle of one attribute, at any depth, and corrects
// the lengths around it so that only that attribute shows the damage.
func cutInside(random *rand.Rand, b []byte) []byte {
	all := wire.SplitAttrs(b)
	i := random.IntN(len(all))
	if a := all[i]; isNest(a) && len(a.Value) > 0 && random.IntN(4) > 0 {
		all[i].Value = cutInside(random, a.Value)
		return wire.JoinAttrs(all...)
	}
	return b[:len(wire.JoinAttrs(all[:i]...))+1+random.IntN(3+len(all[i].Value))]
}

func TestTruncatedAttributes(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	errors := 0
	for _, r := range quickRecordings(t) {
		for _, i := range r.received() {
			for range 4 {
				messages := wire.SplitMessages(r.Steps[i].Received)
				if m := &messages[0]; m.HasAttrs() && len(m.Payload) > 0 { // Linux 5.10 answers SetAutoCounterMode with none.
					m.Payload = cutInside(random, m.Payload)
					if wantNoPartialResult(t, r, r.with(i, wire.JoinMessages(messages...)), "an attribute was cut") {
						errors++
					}
				}
			}
		}
	}
	if errors == 0 {
		t.Error("no damage was noticed")
	}
}
