package rdmanl

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"sort"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// list returns every object that lives through the call, in the kernel's order.
func (k *kind[T]) list(c *Conn, s selector) ([]T, error) {
	var keys []uint32
	var values pile[T]
	err := k.scan(c, s, func(d *decoder, key uint32, entry []byte) bool {
		keys = append(keys, key)
		*values.grow() = k.decode(d, entry)
		return true
	})
	if err != nil && !errors.Is(err, ErrIncomplete) {
		return nil, err
	}
	found := keyed[T]{keys, values.slice()}
	if !slices.IsSorted(keys) {
		sort.Sort(&found)
	}
	return found.values, err
}

// seq is list, one object at a time and in any order.
func (k *kind[T]) seq(c *Conn, s selector) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		wanted := true
		err := k.scan(c, s, func(d *decoder, _ uint32, entry []byte) bool {
			v := k.decode(d, entry)
			if d.err == nil {
				// The loop's body may be slow, so look between entries too.
				d.err = c.pool.Interrupted(c.ctx)
			}
			if d.err == nil {
				wanted = yield(v, nil)
			}
			return wanted
		})
		if err != nil && wanted {
			var zero T
			yield(zero, err)
		}
	}
}

// dump returns the entries of one plain dump, for those that have no ID.
func (k *kind[T]) dump(c *Conn, s selector) ([]T, error) {
	a := onDevice(s.dev)
	if k.perPort && s.port != 0 {
		a = a.u32(attrPortIndex, s.port)
	}
	r := k.listRequest(a, s.details)
	var found []T
	var stall stallGuard
	err := c.exchange(r, nlsock.Dump, func(d *decoder, message []byte) {
		before := len(found)
		k.eachEntry(d, message, func(entry []byte) bool {
			found = append(found, k.decode(d, entry))
			return true
		})
		d.err = cmp.Or(d.err, stall.check(len(found)-before))
	})
	switch {
	case errors.Is(err, errStalled):
		return found, k.tooLarge(r)
	case err != nil:
		return nil, c.fail(r, err)
	}
	return found, nil
}

// errStalled ends a dump that would never end: given an entry that is larger
// than any message, the kernel sends empty tables for ever.
var errStalled = errors.New("the dump has stalled")

// A stallGuard counts consecutive messages without entries. A few are normal,
// since the kernel starts small and its large allocations can fail.
type stallGuard int

func (g *stallGuard) check(entries int) error {
	const maxEmpty = 16
	if *g++; entries > 0 {
		*g = 0
	}
	if *g >= maxEmpty {
		return errStalled
	}
	return nil
}

func (l *layout) tooLarge(r *request) error {
	return &Error{Op: r.describe(), Errno: syscall.EMSGSIZE, cause: because(ErrIncomplete,
		"one %s is too large for any netlink message, and the kernel cannot list past it (fetch the others by ID)", l.noun)}
}

// A pile collects values in chunks, so that a long list is copied once and not
// at every growth.
type pile[T any] struct {
	full [][]T
	top  []T
}

// grow adds a zero value, and returns it to be filled.
func (p *pile[T]) grow() *T {
	const smallest, largest = 8, 1024
	if len(p.top) == cap(p.top) {
		if p.top != nil {
			p.full = append(p.full, p.top)
		}
		p.top = make([]T, 0, min(max(2*len(p.top), smallest), largest))
	}
	p.top = p.top[:len(p.top)+1]
	return &p.top[len(p.top)-1]
}

func (p *pile[T]) slice() []T {
	if p.full == nil {
		return p.top
	}
	return slices.Concat(append(p.full, p.top)...)
}

// keyed sorts values by their keys.
type keyed[T any] struct {
	keys   []uint32
	values []T
}

func (k *keyed[T]) Len() int           { return len(k.keys) }
func (k *keyed[T]) Less(i, j int) bool { return k.keys[i] < k.keys[j] }

func (k *keyed[T]) Swap(i, j int) {
	k.keys[i], k.keys[j] = k.keys[j], k.keys[i]
	k.values[i], k.values[j] = k.values[j], k.values[i]
}
