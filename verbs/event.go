package verbs

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
)

// EventType is the kind of an asynchronous event.
type EventType uint32

// The kinds of event. Linux 6.1 lacks EventLastWQE. 5.10, 6.1 and 6.12 lack
// EventQPAccess and EventDeviceFatal. Up to 7.3, rxe never raises EventQPFatal,
// EventQPRequest or EventSRQError.
const (
	EventCQOverflow  EventType = 0  // CQ: see ErrOverflow
	EventQPFatal     EventType = 1  // QP: it has failed
	EventQPRequest   EventType = 2  // QP: the peer sent an invalid request
	EventQPAccess    EventType = 3  // QP: the peer lacked the right to an access
	EventSQDrained   EventType = 5  // QP: in state SQD, its last send has ended
	EventDeviceFatal EventType = 8  // the device was removed
	EventPortActive  EventType = 9  // the port came up
	EventPortError   EventType = 10 // the port went down
	EventSRQError    EventType = 14 // SRQ: it has failed
	EventSRQLimit    EventType = 15 // SRQ: it fell below its limit
	EventLastWQE     EventType = 16 // QP: it has failed, and takes no more receives from its SRQ
	EventGIDChange   EventType = 18 // the GID table changed
)

var eventNames = map[EventType]string{
	EventCQOverflow: "CQ overflow", EventQPFatal: "QP failed", EventQPRequest: "QP request error",
	EventQPAccess: "QP access error", EventSQDrained: "send queue drained", EventDeviceFatal: "device fatal",
	EventPortActive: "port active", EventPortError: "port error", EventSRQError: "SRQ failed",
	EventSRQLimit: "SRQ limit reached", EventLastWQE: "last WQE reached", EventGIDChange: "GID change",
}

// String returns the kind in words, such as "port active".
func (t EventType) String() string { return nameOf(eventNames, t, "event") }

// An Event is an asynchronous event. Of QP, CQ and SRQ, the one that it concerns
// is set. All three are nil for an event of the port or the device.
type Event struct {
	Type EventType
	QP   *QP
	CQ   *CQ
	SRQ  *SRQ
}

// NextEvent returns the oldest asynchronous event that has not been returned yet,
// sleeping until there is one or ctx ends. Events need no acknowledgement.
//
// Closing an object drops its events. Each object, and the port, keeps only its
// latest 100 unread events of each type.
func (c *Context) NextEvent(ctx context.Context) (event Event, err error) {
	c = orZero(c)
	e := &c.events
	err = c.await(ctx, "wait for event", &e.mu, &e.arrived, func() (bool, error) {
		var found bool
		if event, found = e.queue.pop(); !found {
			return false, e.errIfRemoved()
		}
		return true, nil
	})
	return event, err
}

// events holds a context's two event files: one for asynchronous events, and one
// completion channel that all its CQs share, so that a CQ costs no descriptor. A
// goroutine reads each file. It starts with the first call that needs events, and
// ends when the context is closed.
type events struct {
	async, channel *os.File // guarded by ctx.mu, as is channelFD
	channelFD      uint32

	readAsync, readChannel sync.Once
	readers                sync.WaitGroup
	removed                atomic.Bool // EventDeviceFatal has come

	mu      sync.Mutex
	queue   eventQueue
	arrived broadcaster
}

func (c *Context) openEvents() (err error) {
	var call ioctlCall
	call.addAttr(attrAsyncEventFD, 0, 0)
	if err := call.run(c.fd, methodAsyncEventAlloc); err != nil {
		return err
	}
	c.events.async, err = pollable(int(call.attrs[0].data), "verbs events")
	return err
}

func (c *Context) openChannel() (err error) {
	e := &c.events
	if e.channel != nil {
		return nil
	}
	if err := c.command(cmdCreateCompChannel, buffers{in: make([]byte, 8), out: bytesOf(&e.channelFD)}); err != nil {
		return err
	}
	e.channel, err = pollable(int(e.channelFD), "verbs completions")
	return err
}

func (e *events) close() {
	e.update(func() { e.queue = eventQueue{} })
	e.async.Close()
	if e.channel != nil {
		e.channel.Close()
	}
}

func (e *events) errIfRemoved() error {
	if e.removed.Load() {
		return ErrDeviceRemoved
	}
	return nil
}

// startReaders starts the readers that are not running. The caller holds c.mu.
func (c *Context) startReaders() {
	e := &c.events
	e.readAsync.Do(func() {
		e.readers.Go(func() { readEach(c, e.async, c.onAsyncEvent) })
	})
	if e.channel != nil {
		e.readChannel.Do(func() {
			e.readers.Go(func() { readEach(c, e.channel, c.onCompletionEvent) })
		})
	}
}

// readEach passes each of a file's records to handle, with c.mu held for reading,
// until reading fails.
func readEach[T any](c *Context, file *os.File, handle func(T)) {
	var record T
	for {
		if _, err := file.Read(bytesOf(&record)); err != nil {
			return
		}
		c.mu.RLock()
		handle(record)
		c.mu.RUnlock()
	}
}

func (c *Context) onCompletionEvent(id uint64) {
	if cq, ok := c.objects[id].(*CQ); ok {
		cq.update(func() { cq.notified = true })
	}
}

func (c *Context) onAsyncEvent(desc asyncEventDesc) {
	event := Event{Type: desc.kind}
	known, object := true, desc.element
	switch target := c.objects[desc.element]; desc.kind {
	case EventCQOverflow:
		if event.CQ, known = target.(*CQ); known {
			event.CQ.update(func() { event.CQ.overflowed = true })
		}
	case EventQPFatal, EventQPRequest, EventQPAccess, EventSQDrained, EventLastWQE:
		if event.QP, known = target.(*QP); known && desc.kind != EventSQDrained {
			event.QP.notePossibleFailure()
		}
	case EventSRQError, EventSRQLimit:
		event.SRQ, known = target.(*SRQ)
	case EventPortError: // Linux 7.3.8 fails the port's QPs, with no event for each
		for _, qp := range c.qps {
			qp.notePossibleFailure()
		}
	}
	if event == (Event{Type: desc.kind}) {
		object = 0 // desc.element is a port's number
	}
	if !known { // the object has been closed; the kernel drops such events too
		return
	}
	c.events.update(func() {
		c.events.queue.push(event, object)
		if desc.kind == EventDeviceFatal {
			c.events.removed.Store(true)
		}
	})
	if desc.kind == EventDeviceFatal {
		for _, r := range c.objects {
			if cq, ok := r.(*CQ); ok {
				cq.update(func() {}) // wake its waiters, so that they see that the device is gone
			}
		}
	}
}

// update runs f under e.mu, and wakes the NextEvent calls.
func (e *events) update(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f()
	e.arrived.broadcast()
}
