package verbs

import (
	"context"
	"sync"
)

// withReadLock runs f while no object of the Context can be closed or resized.
func (o *object) withReadLock(op string, f func() error) error {
	o.ctx.mu.RLock()
	defer o.ctx.mu.RUnlock()
	return o.ifOpen(op, f)
}

// withWriteLock runs f while nothing else happens on the Context.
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

// A signal wakes all who wait for a change in some state, and shares its lock.
type broadcaster struct{ ch chan struct{} }

func (s *broadcaster) next() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *broadcaster) broadcast() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// await calls try under mu, at once and after each change, until it is done or
// fails, the object is closed, or ctx ends. No lock is held in between.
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
