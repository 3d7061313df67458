package counters

import (
	"slices"
	"sync"
)

// A driver is one driver's part of the table.
type driver struct {
	name string
	rows []row
	// includes lists, for each fault that is a sum, the counters within it.
	includes map[string]names
	// copies gives, for a standard counter, the hardware counter from which
	// the driver fills it.
	copies map[string]string
	// trafficOnlyOnEthernet is true if an Ethernet port's other standard counters stay at zero.
	trafficOnlyOnEthernet bool
	// traffic is the zero value if the driver's traffic is in the standard counters.
	traffic trafficNames
	// sharedPortsSign is set for a driver that shows one set of hardware counters on
	// all ports. It is a name that no other driver is likely to have.
	sharedPortsSign string
	// restIsInternal gives the class Other to every name that is in no row, in place
	// of a guess from its words.
	restIsInternal bool
}

// A row holds counters that are alike.
type row struct {
	class Class
	width width
	names names
}

type names = []string

type width struct {
	kind Kind
	bits int
}

var (
	u32     = width{Wrapping, 32}
	u64     = width{Wrapping, 64}
	gauge   = width{kind: Gauge}
	unknown = width{kind: Unknown}
)

func stopsAt(bits int) width { return width{Stopping, bits} }

// withPrefix returns the rows and sums of d under other names.
func (d driver) withPrefix(prefix string) driver {
	rename := func(old names) names {
		renamed := slices.Clone(old)
		for i := range renamed {
			renamed[i] = prefix + renamed[i]
		}
		return renamed
	}
	out := driver{name: d.name, includes: make(map[string]names)}
	for _, r := range d.rows {
		out.rows = append(out.rows, row{r.class, r.width, rename(r.names)})
	}
	for sum, parts := range d.includes {
		out.includes[prefix+sum] = rename(parts)
	}
	return out
}

// An entry is what one driver means by a name.
type entry struct {
	driver *driver
	class  Class
	width  width
}

// The table by name. A name's entries are in the order of the drivers.
var (
	hardwareEntries = sync.OnceValue(func() map[string][]entry { return index(drivers) })
	standardEntries = index([]driver{standard})
)

func index(drivers []driver) map[string][]entry {
	entries := make(map[string][]entry)
	for i, d := range drivers {
		for _, r := range d.rows {
			for _, name := range r.names {
				entries[name] = append(entries[name], entry{&drivers[i], r.class, r.width})
			}
		}
	}
	return entries
}
