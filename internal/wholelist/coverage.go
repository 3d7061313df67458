package wholelist

import (
	"iter"
	"math"
	"slices"
	"sort"
)

// A span is an inclusive range of IDs.
type span struct{ first, last uint32 }

// coverage is the set of IDs among which every lasting object has been
// reported. Its spans are sorted, and neither overlap nor touch.
type coverage []span

func (c coverage) contains(id uint32) bool {
	// In a first pass every ID lies beyond what is covered, so that is checked first.
	if len(c) == 0 || id > c[len(c)-1].last {
		return false
	}
	i := sort.Search(len(c), func(i int) bool { return c[i].last >= id })
	return c[i].first <= id
}

// add covers s, and merges it with the spans that it overlaps or touches.
func (c *coverage) add(s span) {
	all := *c
	from := sort.Search(len(all), func(i int) bool { return uint64(all[i].last)+1 >= uint64(s.first) })
	to := sort.Search(len(all), func(i int) bool { return uint64(all[i].first) > uint64(s.last)+1 })
	if from < to {
		s = span{min(s.first, all[from].first), max(s.last, all[to-1].last)}
	}
	*c = slices.Replace(all, from, to, s)
}

// addFrom covers id and everything above it.
func (c *coverage) addFrom(id uint32) { c.add(span{id, math.MaxUint32}) }

// gapSize counts the IDs that are not covered.
func (c coverage) gapSize() uint64 {
	n := uint64(math.MaxUint32) + 1
	for _, s := range c {
		n -= uint64(s.last-s.first) + 1
	}
	return n
}

// gaps yields the IDs that are not covered, in order. The loop may add to c.
func (c coverage) gaps() iter.Seq[uint32] {
	covered := slices.Clone(c)
	return func(yield func(uint32) bool) {
		rest := covered
		for id := uint64(0); id <= math.MaxUint32; id++ {
			if len(rest) > 0 && id == uint64(rest[0].first) {
				id, rest = uint64(rest[0].last), rest[1:]
			} else if !yield(uint32(id)) {
				return
			}
		}
	}
}
