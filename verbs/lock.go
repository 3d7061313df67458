package verbs

import (
	"context"
	"sync"
)

// Lock order
//
// A goroutine that holds one of these locks may take only those below it, and
// never holds two from the same line.
//
//	Context.mu     The Context's tables of objects, each object's closed flag,
//	               MR.pd, MR.access, QP.groups and the event files. Holding it
//	               also keeps every kernel handle and ring mapping valid.
//	CQ.mu          The CQ's ring and its other fields that change.
//	QP.send.mu     The send ring, its counts and the doorbell.
//	QP.recv.mu or SRQ.queue.mu
//	               The receive ring and its counts.
//	windowsMu      The process's table of memory windows, MW.binding, MW.qps
//	               and QP.windows. All Contexts share this one.
//	events.mu      The queue of asynchronous events.
//	opened.mu      Package opened's list of the process's Contexts.
//
// Context.mu is held for writing to create, resize, re-register or close an
// object, and to attach to or detach from a multicast group. That excludes every
// reader, so such code may use a work queue's ring or QP.windows without the lock
// above. Other calls, and the goroutines that read events, hold it for reading.
// Do not take it twice: a second RLock deadlocks behind a waiting writer.
//
// QP.state, readyAt, mtu and peerIsLocal are written under both of the QP's queue
// locks, and can be read under either.
//
// Apart from Context.mu, locks nest in four places:
//
//	CQ.mu, then QP.recv.mu         CQ.pop finds a failed request
//	CQ.mu, then windowsMu          CQ.pop finds an invalidated key
//	QP.send.mu, then QP.recv.mu    QP.withQueuesLocked
//	QP.send.mu, then windowsMu     QP.encodeBatch
//
// CQ.Size, CQ.stopWaiting, MW.Remote and the asynchronous event reader's last
// wake-up each take one lock without Context.mu. No lock is held while a call
// waits for a completion or an event. Context.Close waits for the event readers
// only after it has released Context.mu, which they need.

// withReadLock runs f if the object is open. Meanwhile, no object of the Context
// can be closed or resized. Errors are prefixed with op.
func (o *object) withReadLock(op string, f func() error) error {
	o.ctx.mu.RLock()
	defer o.ctx.mu.RUnlock()
	return o.ifOpen(op, f)
}

// withWriteLock is like withReadLock, but excludes every other use of Context.mu.
func (o *object) withWriteLock(op string, f func() error) error {
	o.ctx.mu.Lock()
	defer o.ctx.mu.Unlock()
	return o.ifOpen(op, f)
}

func (o *object) ifOpen(op string, f func() error) error {
	if o.closed {
		return wrap(op, closed(o.kind))
	}
	return wrap(op, f())
}

// A broadcaster wakes every goroutine that waits for some state to change. It is
// like a sync.Cond that works with select. The lock of that state guards it.
type broadcaster struct{ ch chan struct{} }

// next returns a channel that the next broadcast closes.
func (b *broadcaster) next() <-chan struct{} {
	if b.ch == nil {
		b.ch = make(chan struct{})
	}
	return b.ch
}

func (b *broadcaster) broadcast() {
	if b.ch != nil {
		close(b.ch)
		b.ch = nil
	}
}

// await calls try, with Context.mu and mu held, at once and then after each
// broadcast of changed. It returns when try is done or fails, the object is
// closed, or ctx ends. It holds no lock while it sleeps.
func (o *object) await(ctx context.Context, op string, mu *sync.Mutex, changed *broadcaster, try func() (done bool, err error)) error {
	for {
		var wake <-chan struct{}
		err := o.withReadLock(op, func() error {
			o.ctx.startReaders()
			mu.Lock()
			defer mu.Unlock()
			done, err := try()
			if !done && err == nil {
				wake = changed.next()
			}
			return err
		})
		if wake == nil {
			return err
		}
		select {
		case <-wake:
		case <-ctx.Done():
			return wrap(op, ctx.Err())
		}
	}
}
