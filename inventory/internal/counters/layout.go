package counters

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync"
)

// A layout is a set of counters' names. All ports of a model have the same, and so share the
// work of finding what the names mean.
type layout struct {
	names    []string // sorted
	meanings func() meanings
}

// meanings describes a layout's names as hardware counters, without values.
type meanings struct {
	counters []Counter
	driver   *driver // that fits best
}

// mostLayouts limits the memory of a program that reads many hosts' saved snapshots.
const mostLayouts = 256

var layouts = struct {
	sync.Mutex
	seed   maphash.Seed
	byHash map[uint64]*layout
}{seed: maphash.MakeSeed(), byHash: make(map[uint64]*layout)}

func layoutOf(values map[string]uint64) *layout {
	var hash uint64
	for name := range values {
		hash += maphash.String(layouts.seed, name)
	}
	layouts.Lock()
	defer layouts.Unlock()
	if l := layouts.byHash[hash]; l != nil {
		return l // With 64 bits and a secret seed, no two sets have one hash.
	}
	if len(layouts.byHash) == mostLayouts {
		clear(layouts.byHash)
	}
	names := slices.Sorted(maps.Keys(values))
	layouts.byHash[hash] = &layout{names, sync.OnceValue(func() meanings { return meaningsOf(names) })}
	return layouts.byHash[hash]
}

func meaningsOf(names []string) meanings {
	fit, flushes := fitOf(names), flushesByStem(names)
	m := meanings{driver: fit.best()}
	for _, name := range names {
		c := Counter{ID: ID{Name: name}, Class: Other, Kind: Unknown}
		var parts []string
		if e, ok := fit.bestEntry(name); ok {
			c.Class, c.Kind, c.Bits = e.class, e.width.kind, e.width.bits
			parts = e.driver.includes[name]
		} else if !m.driver.restIsInternal {
			c.Class, c.Guess = guessClass(name), true
		}
		if c.Class.IsFault() {
			for _, part := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(parts, flushes.within(name))))) {
				if _, has := slices.BinarySearch(names, part); has {
					c.Includes = append(c.Includes, part)
				}
			}
		}
		m.counters = append(m.counters, c)
	}
	return m
}

// A fit holds how many of a reading's names each driver has.
type fit map[*driver]int

func fitOf(names []string) fit {
	f := make(fit)
	for _, name := range names {
		for _, e := range hardwareEntries()[name] {
			f[e.driver]++
		}
	}
	return f
}

// bestEntry returns what name means to the driver that fits best among those
// that have it.
func (f fit) bestEntry(name string) (entry, bool) {
	entries := hardwareEntries()[name]
	if entries == nil {
		return entry{}, false
	}
	return slices.MaxFunc(entries, func(a, b entry) int { return f[a.driver] - f[b.driver] }), true
}

// best returns the driver that fits best, or the first if none fits at all.
func (f fit) best() *driver {
	best := &drivers[0]
	for i := range drivers {
		if d := &drivers[i]; f[d] > f[best] {
			best = d
		}
	}
	return best
}
