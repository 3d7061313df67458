package rdmatest

import (
	"sync"
	"sync/atomic"

	"github.com/rdmanl/rdmanl/internal/opened"
	"github.com/rdmanl/rdmanl/verbs"
)

// A leakCheck is what CheckLeaks cannot learn from the kernel: which objects belong
// to this package, and which of the test's this package has freed.
type leakCheck struct {
	atRemoval atomic.Bool  // the test that made the device wants a check
	subtests  atomic.Int32 // the number of checks that other tests are waiting for

	mu       sync.Mutex
	contexts []*verbs.Context // from Open
	held     []*Held
	swept    opened.Counts // the objects that Open's clean-ups found in their contexts
}

// adoptContext keeps c itself from counting as a leak. It returns a function that
// closes c, and counts the objects that were left in it.
func (l *leakCheck) adoptContext(c *verbs.Context) (sweep func() error) {
	if l == nil { // the caller filled in the Device
		return c.Close
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.contexts = append(l.contexts, c)
	return func() error {
		if l.atRemoval.Load() || l.subtests.Load() > 0 {
			// After a timeout the objects are leaks, which the check reports.
			_ = pollUntil("objects to go", leakGrace, func() (bool, error) {
				var n opened.Counts
				n.Add(c)
				return n == opened.Counts{Contexts: n.Contexts}, nil
			})
		}
		l.mu.Lock()
		l.swept.Add(c)
		l.swept.Contexts = 0
		l.mu.Unlock()
		return c.Close()
	}
}

// adoptHeld keeps the objects of h from counting as leaks.
func (l *leakCheck) adoptHeld(h *Held) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held = append(l.held, h)
}

// exempted counts the adopted objects that still exist.
func (l *leakCheck) exempted() map[Kind]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	var (
		open  opened.Counts
		cmIDs int
	)
	for _, c := range l.contexts {
		open.Add(c)
	}
	n := opened.Counts{Contexts: open.Contexts}
	for _, h := range l.held {
		h.count(&n, &cmIDs)
	}
	return byKind(n, cmIDs)
}

// sweptSoFar counts the objects that were left in the contexts that Open has closed.
func (l *leakCheck) sweptSoFar() map[Kind]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return byKind(l.swept, 0)
}

func byKind(n opened.Counts, cmIDs int) map[Kind]int {
	return map[Kind]int{Contexts: n.Contexts, PDs: n.PDs, CQs: n.CQs, QPs: n.QPs, MRs: n.MRs, SRQs: n.SRQs, CMIDs: cmIDs}
}
