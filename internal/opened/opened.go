// Package opened lists the verbs contexts that this process has open.
//
// The list has two uses. It keeps a context that the program has dropped
// reachable, so that the garbage collector never frees memory that the kernel may
// still write to. And it lets rdmatest close the contexts that would block a
// device's removal.
package opened

import (
	"io"
	"sync"
)

var (
	mu       sync.Mutex // guards contexts; no other lock is taken under it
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
