package rdmanl

import (
	"cmp"
	"slices"
)

// A listBuilder puts a list's values in the order of their keys. The first pass gives
// nearly all of them in that order, so only the few that gets and later passes add
// need sorting. The others are kept in chunks, so that a long list is copied once,
// and not each time that a slice grows.
type listBuilder[T any] struct {
	full    []chunk[T]
	last    chunk[T]
	lastKey uint32
	// late has the values that came after one with a higher key.
	late []keyed[T]
}

type chunk[T any] struct {
	keys   []uint32
	values []T
}

type keyed[T any] struct {
	key   uint32
	value *T
}

// add adds a zero value, and returns it to be filled.
func (b *listBuilder[T]) add(key uint32) *T {
	if key < b.lastKey {
		v := new(T)
		b.late = append(b.late, keyed[T]{key, v})
		return v
	}
	n := len(b.last.values)
	if n == cap(b.last.values) {
		const smallest, largest = 8, 1024
		if n > 0 {
			b.full = append(b.full, b.last)
		}
		size := min(max(2*n, smallest), largest)
		b.last, n = chunk[T]{make([]uint32, 0, size), make([]T, 0, size)}, 0
	}
	b.lastKey = key
	b.last.keys = append(b.last.keys, key)
	b.last.values = b.last.values[:n+1]
	return &b.last.values[n]
}

// sorted returns the values, or nil if there are none.
func (b *listBuilder[T]) sorted() []T {
	if b.full == nil && b.late == nil {
		return b.last.values
	}
	late := b.late
	slices.SortFunc(late, func(x, y keyed[T]) int { return cmp.Compare(x.key, y.key) })
	total := len(late) + len(b.last.values)
	for _, ch := range b.full {
		total += len(ch.values)
	}
	all := make([]T, 0, total)
	for _, ch := range append(b.full, b.last) {
		copied := 0
		for ; len(late) > 0 && late[0].key < ch.keys[len(ch.keys)-1]; late = late[1:] {
			before, _ := slices.BinarySearch(ch.keys, late[0].key)
			all = append(append(all, ch.values[copied:before]...), *late[0].value)
			copied = before
		}
		all = append(all, ch.values[copied:]...)
	}
	return all
}
