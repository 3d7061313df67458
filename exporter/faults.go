package exporter

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/rdmanl/rdmanl"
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
	began, ended time.Time       // of the last snapshot that counted
	cards        map[uint32]card // by the kernel's index, as of that snapshot
	serials      uint32          // how many have been given out
}

// A card is the device that has an index. The kernel counts from 0 again when ib_core
// is loaded again, which can happen between two scrapes. The tally would then compare
// one device's counters with another's, so it is given serial in place of the index.
type card struct {
	serial  uint32
	guid    rdmanl.GUID
	address string // on the PCI bus; empty until it has been read
}

// add takes a snapshot that has just been read, and returns the totals so far.
func (f *faultTotals) add(snapshot *inventory.Snapshot) []inventory.FaultTotal {
	f.mu.Lock()
	defer f.mu.Unlock()
	devices, cards := slices.Clone(snapshot.Devices), make(map[uint32]card, len(snapshot.Devices))
	for i, d := range devices {
		c := f.identify(d)
		cards[d.Index], devices[i].Index = c, c.serial
	}
	if !snapshot.Time.Before(f.ended) {
		f.began, f.ended, f.cards = snapshot.Time, time.Now(), cards
	}
	// The tally adds nothing for a time that it has already seen.
	return f.tally.Add(&inventory.Snapshot{Time: f.began, Devices: devices})
}

// identify returns the card that had d's index, or a new one if d differs from it.
func (f *faultTotals) identify(d inventory.Device) card {
	var address string
	if d.PCI != nil {
		address = d.PCI.Address
	}
	c, known := f.cards[d.Index]
	if !known || c.guid != d.NodeGUID || address != "" && c.address != "" && address != c.address {
		f.serials++
		c = card{serial: f.serials, guid: d.NodeGUID}
	}
	c.address = cmp.Or(address, c.address)
	return c
}

// forget makes every device a new one. It is called while ib_core is not loaded.
func (f *faultTotals) forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cards = nil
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
