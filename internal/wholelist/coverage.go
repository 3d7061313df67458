package wholelist

import (
	"math"
	"slices"
	"sort"
)

// A span is an inclusive range of IDs.
type span struct{ first, last uint32 }

func (s span) size() uint64 { return uint64(s.last-s.first) + 1 }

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

// isComplete reports whether every ID is covered.
func (c coverage) isComplete() bool { return len(c) == 1 && c[0] == span{0, math.MaxUint32} }

// gaps returns the ranges of IDs that are not covered, in order.
func (c coverage) gaps() (gaps []span) {
	next := uint64(0)
	for _, s := range c {
		if next < uint64(s.first) {
			gaps = append(gaps, span{uint32(next), s.first - 1})
		}
		next = uint64(s.last) + 1
	}
	if next <= math.MaxUint32 {
		gaps = append(gaps, span{uint32(next), math.MaxUint32})
	}
	return gaps
}
