package exporter

import (
	"context"
	"sync"
	"time"
)

const (
	catchUpTimeout = 5 * time.Minute
	// After a read, the next must wait catchUpPauseFactor times as long as that read took. This
	// limits the waste on a device whose QPs must be listed every time, where no read helps.
	catchUpPauseFactor = 10
)

// A catchUp reads the owners in the background after a collection has run out of time.
// A Host may need one whole list of a device's QPs before it can count them from their CQs.
// If that list takes longer than a collection's timeout, every collection would start it again
// and time out.
type catchUp struct {
	reading   sync.Mutex // held during a read, and guards notBefore
	notBefore time.Time
}

// start calls read on a new goroutine, unless an earlier call is running or ended too recently.
func (c *catchUp) start(read func(context.Context)) {
	if !c.reading.TryLock() {
		return
	}
	start := time.Now()
	if start.Before(c.notBefore) {
		c.reading.Unlock()
		return
	}
	go func() {
		defer c.reading.Unlock()
		ctx, cancel := context.WithTimeout(context.Background(), catchUpTimeout)
		defer cancel()
		read(ctx)
		c.notBefore = time.Now().Add(catchUpPauseFactor * time.Since(start))
	}()
}
