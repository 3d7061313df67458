package rdmanl_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/fixture"
	"github.com/rdmanl/rdmanl/internal/test/wire"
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
