// Package watchdog runs reads that can block for ever, such as a system call
// that is stuck in a driver. Nothing can interrupt such a read, so each runs on
// a goroutine that its caller can leave behind. Reads with the same key run one
// at a time: however often a hung device is asked, it holds one goroutine.
package watchdog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxInFlight limits the reads of one Run, apart from those that count as hung.
	maxInFlight = 32
	// maxActive limits those among them that have never stalled. A read stalls
	// when it makes no step for stallTicks, and then lets another begin.
	maxActive = 4
	// Time is counted in ticks and not by the clock, so that a process that was
	// stopped or starved does not take its reads for hung.
	stallTicks, timeoutTicks = 5, 100
)

// ErrAbandoned says that nobody waits for a read any more.
var ErrAbandoned = errors.New("the read was abandoned")

type hungError string

func (e hungError) Error() string { return string(e) }
func (hungError) Unwrap() error   { return os.ErrDeadlineExceeded }

// A Watchdog remembers which keys are being read. It is safe for concurrent use.
type Watchdog[K comparable] struct {
	Timeout time.Duration // how long a read may go without a step before it counts as hung
	running sync.Map      // from K to *read
}

// A Result says how a read ended.
type Result struct {
	// Err is the read's own error, or ErrAbandoned if the context ended first. It
	// matches os.ErrDeadlineExceeded if this or an earlier read of the key hangs.
	Err      error
	Duration time.Duration // zero if the read never began
}

// Run calls f with the index of each key, and returns the results in the same
// order. It returns as soon as ctx ends, so f can outlive it. f must call step
// between operations that can block, and return once step gives ErrAbandoned.
func (w *Watchdog[K]) Run(ctx context.Context, keys []K, f func(i int, step func() error) error) []Result {
	inFlight, active := make(chan struct{}, maxInFlight), make(chan struct{}, maxActive)
	reads := make([]*read, len(keys))
	for i, key := range keys {
		r := &read{ctx: ctx, inFlight: slot{pool: inFlight}, active: slot{pool: active}, done: make(chan struct{})}
		reads[i] = r
		go func() {
			r.result = r.resultOf(w.supervise(key, r, func() error { return f(i, r.step) }))
			r.active.release()
			r.inFlight.release()
			close(r.done)
		}()
	}
	results := make([]Result, len(keys))
	for i, r := range reads {
		results[i] = r.wait(ctx)
	}
	return results
}

// supervise waits for r's turn at key, and then until f returns or hangs. Once f
// runs it ignores the context, so that a hang is noticed even if every caller's
// deadline is shorter than the timeout.
func (w *Watchdog[K]) supervise(key K, r *read, f func() error) error {
	for {
		r.inFlight.acquire(r.ctx)
		r.active.acquire(r.ctx)
		if r.ctx.Err() != nil {
			return ErrAbandoned
		}
		now := time.Now()
		r.start.CompareAndSwap(nil, &now)
		earlier, busy := w.running.LoadOrStore(key, r)
		if !busy {
			break
		}
		r.active.release()
		r.inFlight.release()
		if errors.As(earlier.(*read).wait(r.ctx).Err, new(hungError)) {
			return hungError("still no answer to an earlier request")
		}
	}
	returned := make(chan error, 1)
	go func() {
		err := f()
		w.running.Delete(key)
		returned <- err
	}()
	ticker := time.NewTicker(max(w.Timeout/timeoutTicks, 1))
	defer ticker.Stop()
	for idle := 0; idle < timeoutTicks; {
		select {
		case err := <-returned:
			return err
		case <-ticker.C:
		}
		if idle++; r.stepped.Swap(false) {
			idle = 0
		} else if idle == stallTicks {
			r.active.release()
		}
	}
	r.hung.Store(true)
	return hungError(fmt.Sprint("no answer in ", w.Timeout))
}

// A read is one call of Run's function.
type read struct {
	ctx              context.Context
	inFlight, active slot
	stepped, hung    atomic.Bool
	start            atomic.Pointer[time.Time]
	done             chan struct{} // closed once result is set
	result           Result
}

func (r *read) step() error {
	if r.stepped.Store(true); r.hung.Load() || r.ctx.Err() != nil {
		return ErrAbandoned
	}
	return nil
}

func (r *read) resultOf(err error) Result {
	if start := r.start.Load(); start != nil {
		return Result{err, time.Since(*start)}
	}
	return Result{Err: err}
}

func (r *read) wait(ctx context.Context) Result {
	select {
	case <-r.done:
	case <-ctx.Done():
	}
	select {
	case <-r.done: // A result wins over the end of the context.
		return r.result
	default:
		return r.resultOf(ErrAbandoned)
	}
}

// A slot is one read's share of a semaphore. Releasing it again does nothing.
type slot struct {
	pool chan struct{}
	held bool
}

func (s *slot) acquire(ctx context.Context) {
	select {
	case s.pool <- struct{}{}:
		s.held = true
	case <-ctx.Done():
	}
}

func (s *slot) release() {
	if s.held {
		s.held = false
		<-s.pool
	}
}
