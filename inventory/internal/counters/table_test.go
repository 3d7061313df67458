package counters

import (
	"regexp"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

func (d driver) allNames() []string {
	var all []string
	for _, r := range d.rows {
		all = append(all, r.names...)
	}
	return all
}

func TestTableIsConsistent(t *testing.T) {
	for _, d := range append([]driver{standard}, drivers...) {
		classes := make(map[string]Class)
		for _, r := range d.rows {
			for _, name := range r.names {
				if _, ok := classes[name]; ok {
					t.Errorf("%s has %s twice", d.name, name)
				}
				classes[name] = r.class
			}
		}
		included := make(map[string]bool)
		for sum, parts := range d.includes {
			test.Equal(t, sum+" is a fault", classes[sum].IsFault(), true)
			for _, part := range parts {
				_, known := classes[part]
				test.Equal(t, part+" is known", known, true)
				// Sums of sums, and so cycles, would take an event out twice.
				test.Equal(t, "what "+part+" includes", d.includes[part], nil)
				test.Equal(t, part+" is in another sum", included[part], false)
				included[part] = true
			}
		}
		for copied, original := range d.copies {
			test.Equal(t, copied+" is standard", len(standardEntries[copied]), 1)
			test.Equal(t, "class of "+original, classes[original], LinkFault)
		}
		for _, name := range slices.Concat(d.traffic.txBytes, d.traffic.rxBytes, d.traffic.txPackets, d.traffic.rxPackets) {
			test.Equal(t, "class of "+name, classes[name], Traffic)
		}
	}
}

func TestNameHasOneClass(t *testing.T) {
	for name, entries := range hardwareEntries() {
		for _, e := range entries {
			test.Equal(t, e.driver.name+"'s "+name, e.class, entries[0].class)
		}
	}
}

func TestFaultsAreEvents(t *testing.T) {
	noEvent := regexp.MustCompile(`(?i)flush|wrfe|bytes|octets`)
	for name, entries := range hardwareEntries() {
		for _, e := range entries {
			if e.class.IsFault() && (e.width == gauge || noEvent.MatchString(name)) {
				t.Errorf("%s's %s is a fault", e.driver.name, name)
			}
		}
	}
}

func TestQuickTestMissesNoStoppedCounter(t *testing.T) {
	for _, d := range append([]driver{standard}, drivers...) {
		for _, r := range d.rows {
			full := map[string]uint64{r.names[0]: unreadable}
			if r.width.kind == Stopping {
				full[r.names[0]] = largest(r.width.bits)
			}
			if !(Reading{Hardware: full}).MayHaveStopped() || !(Reading{Standard: full}).MayHaveStopped() {
				t.Errorf("%s: %v is missed", d.name, full)
			}
		}
	}
}
