package rdmanl

import (
	"cmp"
	"slices"
)

// A collector puts a list's values in the order of their keys. Nearly all of them
// come in that order. They are kept in chunks, so that a long list is copied once
// and not at every growth.
type collector[T any] struct {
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
func (c *collector[T]) add(key uint32) *T {
	if key < c.lastKey {
		v := new(T)
		c.late = append(c.late, keyed[T]{key, v})
		return v
	}
	n := len(c.last.values)
	if n == cap(c.last.values) {
		const smallest, largest = 8, 1024
		if n > 0 {
			c.full = append(c.full, c.last)
		}
		size := min(max(2*n, smallest), largest)
		c.last, n = chunk[T]{make([]uint32, 0, size), make([]T, 0, size)}, 0
	}
	c.lastKey = key
	c.last.keys = append(c.last.keys, key)
	c.last.values = c.last.values[:n+1]
	return &c.last.values[n]
}

// sorted returns the values, or nil if there are none.
func (c *collector[T]) sorted() []T {
	if c.full == nil && c.late == nil {
		return c.last.values
	}
	late := c.late
	slices.SortFunc(late, func(a, b keyed[T]) int { return cmp.Compare(a.key, b.key) })
	total := len(late) + len(c.last.values)
	for _, ch := range c.full {
		total += len(ch.values)
	}
	all := make([]T, 0, total)
	for _, ch := range append(c.full, c.last) {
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
