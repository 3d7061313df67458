package counters

import (
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
)

func TestTally(t *testing.T) {
	const top = 1 << 32
	var tally Tally
	for _, step := range []struct {
		what                  string
		second                int64
		errors, flushes, want uint64
	}{
		{"the first reading", 1, top - 10, top - 50, 0},
		{"the sum wraps before the flushes", 2, 10, top - 30, 0},
		{"three faults", 4, 13, top - 30, 3},
		{"a reading that was overtaken", 3, 10, top - 30, 3},
		{"no more faults", 5, 13, top - 30, 3},
		{"a reset", 6, 0, 0, 3},
		{"a fault and its flushes", 7, 9, 8, 4},
		{"many faults", 8, 109, 8, 104},
		{"a reset, two faults and more flushes than before", 9, 12, 10, 106},
	} {
		r := Reading{Hardware: values{"req_cqe_error": step.errors, "req_cqe_flush_error": step.flushes}}
		got := make(values)
		for _, f := range tally.Add(r, time.Unix(step.second, 0), time.Unix(step.second, 0), nil) {
			got[f.Name] = f.Total
		}
		test.Equal(t, step.what, got, values{"req_cqe_error": step.want})
	}
}

func TestTallyLeavesOutCopies(t *testing.T) {
	faults := new(Tally).Add(Reading{Hardware: values{"link_downed": 1}, Standard: values{"link_downed": 1}}, time.Time{}, time.Time{}, nil)
	test.Equal(t, "faults", faults, []Fault{{Counter: Counter{
		ID: ID{Name: "link_downed"}, Value: 1, Class: LinkFault, Kind: Wrapping, Bits: 64,
	}}})
}
