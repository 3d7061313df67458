// Package opened lists the verbs contexts that this process has open.
//
// The list keeps a forgotten context reachable, so that memory which the kernel
// may still write is never collected, and it lets rdmatest close the contexts
// that would block a device's removal.
package opened

import (
	"io"
	"sync"
)

var (
	mu       sync.Mutex
	contexts = map[io.Closer]uint32{}
)

// Add records that c is open on the device with the given index.
func Add(c io.Closer, device uint32) {
	mu.Lock()
	defer mu.Unlock()
	contexts[c] = device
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
	for c, index := range contexts {
		if index == device {
			found = append(found, c)
		}
	}
	return found
}
