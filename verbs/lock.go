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
//	Context.control  Keeps objects open during the calls that may sleep in the
//	                 kernel. It also guards QP.groups.
//	QP.modifyMu      One change of state at a time.
//	Context.mu       The Context's tables of objects, each object's closed flag,
//	                 MR.pd, MR.access and the event files.
//	CQ.mu            The CQ's ring and its other fields that change.
//	QP.send.mu       The send ring, its counts and the doorbell.
//	QP.recv.mu or SRQ.queue.mu
//	                 The receive ring and its counts.
//	windowsMu        The process's table of memory windows, MW.binding, MW.qps
//	                 and QP.windows. All Contexts share this one.
//	receiversMu      The process's table of QPs that oldkernel.go looks peers up in.
//	events.mu        The queue of asynchronous events.
//	opened.mu        Package opened's list of the process's Contexts.
//
// Some commands sleep for a long time. CreateAH and Connect wait a second for a
// neighbour that does not answer, RegisterMR faults in every page, and closing a QP
// waits for its packets to leave the netdev. Only the first two locks may be held
// during such a command. Posting, polling and waiting take neither, so they go on
// meanwhile.
//
// Context.control is held for reading to create, query or modify an object. It is
// held for writing to close or re-register one, to resize an SRQ, and to attach to
// or detach from a multicast group.
//
// Context.mu is held for reading to post, poll or wait, and by the goroutines that
// read events. That keeps the rings of open objects mapped. It is held for writing
// only briefly, and only under Context.control. So the closed flags, MR.pd and
// MR.access can be read under either lock. Do not take either twice: a second
// RLock deadlocks behind a waiting writer.
//
// QP.state, readyAt, mtu and peerIsLocal are written under QP.modifyMu and both of
// the QP's queue locks, and can be read under any of the three.
//
// Below Context.mu, locks nest in these places:
//
//	CQ.mu, then QP.recv.mu         CQ.pop finds a failed request
//	CQ.mu, then windowsMu          CQ.pop finds an invalidated key
//	QP.send.mu, then QP.recv.mu    QP.modify
//	QP.send.mu, then windowsMu     QP.encodeBatch
//	QP.send.mu, then receiversMu   QP.checkReceives, and QP.modify with QP.recv.mu too
//	QP.send.mu, then the peer's    QP.checkReceives
//	QP.recv.mu or SRQ.queue.mu
//
// No lock is held while a call waits for a completion or an event.

// withControl runs f if the object is open. Meanwhile, no object of the Context
// can be closed. f may sleep. Errors are prefixed with op.
func (o *object) withControl(op string, f func() error) error {
	if o.ctx == nil {
		return wrap(op, errZero)
	}
	o.ctx.control.RLock()
	defer o.ctx.control.RUnlock()
	return o.ifOpen(op, f)
}

// withSoleControl is like withControl, but excludes every other use of
// Context.control.
func (o *object) withSoleControl(op string, f func() error) error {
	if o.ctx == nil {
		return wrap(op, errZero)
	}
	o.ctx.control.Lock()
	defer o.ctx.control.Unlock()
	return o.ifOpen(op, f)
}

// withReadLock runs f, which must not sleep, with Context.mu held for reading if
// the object is open. Errors are prefixed with op.
func (o *object) withReadLock(op string, f func() error) error {
	if o.ctx == nil {
		return wrap(op, errZero)
	}
	o.ctx.mu.RLock()
	defer o.ctx.mu.RUnlock()
	return o.ifOpen(op, f)
}

// withWriteLock runs f, which must not sleep, while nothing posts, polls or handles
// an event. The caller holds c.control.
func (c *Context) withWriteLock(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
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
