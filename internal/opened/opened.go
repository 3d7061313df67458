// Package opened lists the verbs contexts that this process has open.
//
// A context stays reachable through the list even if the program drops it, so the
// garbage collector never frees memory that the kernel may still write to. It also
// lets rdmatest close the contexts that would block a device's removal, and count
// the objects in the contexts that rdmatest itself opened.
package opened

import (
	"io"
	"sync"
)

// Counts are the numbers of objects of the kinds that the kernel lists.
type Counts struct{ Contexts, PDs, CQs, QPs, MRs, SRQs int }

type entry struct {
	device uint32
	count  func(*Counts)
}

var (
	mu       sync.Mutex // guards contexts; no other lock is taken under it
	contexts = map[io.Closer]entry{}
)

// Add records that c is open on the device with the given index. count adds c and
// its objects to a total.
func Add(c io.Closer, device uint32, count func(*Counts)) {
	mu.Lock()
	defer mu.Unlock()
	contexts[c] = entry{device, count}
}

// Remove forgets c.
func Remove(c io.Closer) {
	mu.Lock()
	defer mu.Unlock()
	delete(contexts, c)
}

// On returns the contexts that are open on a device.
func On(device uint32) []io.Closer {
	mu.Lock()
	defer mu.Unlock()
	var found []io.Closer
	for c, e := range contexts {
		if e.device == device {
			found = append(found, c)
		}
	}
	return found
}

// Add adds c and its objects to total, if c is open.
func (total *Counts) Add(c io.Closer) {
	mu.Lock()
	e, open := contexts[c]
	mu.Unlock()
	if open {
		e.count(total)
	}
}
