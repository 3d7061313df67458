package counters

import (
	"maps"
	"slices"
	"sync"
)

// A layout is a set of counters' names. All ports of a model have the same, and so share the
// work of finding what the names mean.
type layout struct {
	names    []string // sorted
	meanings func() meanings
	// standard describes the names as standard counters, without values.
	standard func() []Counter
}

// meanings describes a layout's names as hardware counters, without values.
type meanings struct {
	counters []Counter
	driver   *driver // that fits best
	// originals gives, for a standard counter, the one of these from which it is filled.
	originals map[string]string
}

// mostLayouts limits the memory of a program that reads many hosts' saved snapshots.
const mostLayouts = 256

var layouts struct {
	sync.Mutex
	known []*layout
}

// layoutOf returns the layout of some counters, and appends their values in its order to values.
func layoutOf(counters map[string]uint64, values []uint64) (*layout, []uint64) {
	layouts.Lock()
	defer layouts.Unlock()
	for _, l := range layouts.known {
		if all, ok := l.appendValues(values, counters); ok {
			return l, all
		}
	}
	if len(layouts.known) == mostLayouts {
		layouts.known = nil
	}
	names := slices.Sorted(maps.Keys(counters))
	l := &layout{
		names,
		sync.OnceValue(func() meanings { return meaningsOf(names) }),
		sync.OnceValue(func() []Counter { return standardMeaningsOf(names) }),
	}
	layouts.known = append(layouts.known, l)
	values, _ = l.appendValues(values, counters)
	return l, values
}

// appendValues reports false unless the counters have just l's names.
func (l *layout) appendValues(values []uint64, counters map[string]uint64) ([]uint64, bool) {
	if len(counters) != len(l.names) {
		return nil, false
	}
	for _, name := range l.names {
		value, ok := counters[name]
		if !ok {
			return nil, false
		}
		values = append(values, value)
	}
	return values, true
}

func standardMeaningsOf(names []string) (all []Counter) {
	for _, name := range names {
		c := Counter{ID: ID{Name: name, Standard: true}, Kind: Unknown}
		if entries := standardEntries[name]; entries != nil {
			c.Class, c.Kind, c.Bits = entries[0].class, entries[0].width.kind, entries[0].width.bits
		} else {
			c.Class, c.Guess = guessClass(name), true
		}
		all = append(all, c)
	}
	return all
}

func meaningsOf(names []string) meanings {
	fit, flushes := fitOf(names), flushesByStem(names)
	m := meanings{driver: fit.best(), originals: make(map[string]string)}
	for _, d := range slices.Backward(drivers) { // The first driver wins.
		for standard, original := range d.copies {
			if _, has := slices.BinarySearch(names, original); has {
				m.originals[standard] = original
			}
		}
	}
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
