package exporter

import (
	"sync"
	"time"

	"github.com/rdmanl/rdmanl/inventory"
)

// faultTotals feeds an [inventory.FaultTally] from scrapes that can overlap.
//
// Of two snapshots that overlap, the one that began later can have read a counter
// earlier. The tally would take its lower value for a reset, and count the
// difference again at the next scrape. So a snapshot is added only if it began after
// the last one that was added had ended. Its faults are otherwise left to the next.
type faultTotals struct {
	mu           sync.Mutex
	tally        inventory.FaultTally
	began, ended time.Time // of the last snapshot that counted
}

// add takes a snapshot that has just been read, and returns the totals so far.
func (f *faultTotals) add(snapshot *inventory.Snapshot) []inventory.FaultTotal {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !snapshot.Time.Before(f.ended) {
		f.began, f.ended = snapshot.Time, time.Now()
	}
	// The tally adds nothing for a time that it has already seen.
	return f.tally.Add(&inventory.Snapshot{Time: f.began, Devices: snapshot.Devices})
}

// forget is called while ib_core is not loaded. The devices that come after that use
// the same indices again, and those without a GUID could be taken for the old ones.
func (f *faultTotals) forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tally = inventory.FaultTally{}
}

func (s sink) fault(f inventory.FaultTotal) {
	class, name := string(f.Class), LabelValue(f.Name)
	if f.Port == nil {
		s.add(deviceFaults, float64(f.Total), class, name)
	} else {
		s.add(portFaults, float64(f.Total), decimal(*f.Port), class, sourceLabel(f.CounterInfo), name)
	}
}

// sourceLabel says which of a port's two sets of counters c is in.
func sourceLabel(c inventory.CounterInfo) string {
	if c.Standard {
		return "standard"
	}
	return "hw"
}
