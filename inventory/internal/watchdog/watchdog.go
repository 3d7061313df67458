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
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxInFlight limits the reads of one Run, apart from those that count as hung.
	maxInFlight = 32
	// maxActive limits those among them that have not stalled. A read stalls when
	// it makes no step for stallTicks, or has to wait for an earlier one of its key.
	maxActive = 4
	// Time is counted in ticks and not by the clock, so that a process that was
	// stopped or starved does not conclude that its reads hang.
	stallTicks, timeoutTicks = 2, 40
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
	reads := make([]*read, len(keys))
	for i := range reads {
		reads[i] = &read{ctx: ctx, done: make(chan struct{})}
	}
	// Each worker takes the next key until there is none. When its read stalls, a
	// new worker takes its place, and it exits once that read returns.
	var next atomic.Int64
	var work func()
	inFlight := make(chan struct{}, maxInFlight)
	work = func() {
		select {
		case inFlight <- struct{}{}:
		case <-ctx.Done():
			return
		}
		release := sync.OnceFunc(func() { <-inFlight })
		defer release()
		for i := int(next.Add(1) - 1); i < len(keys) && ctx.Err() == nil; i = int(next.Add(1) - 1) {
			r := reads[i]
			r.newWorker, r.onHang = work, release
			if w.run(keys[i], r, func() error { return f(i, r.step) }); r.handedOver.Swap(true) {
				return
			}
		}
	}
	for range min(len(keys), maxActive) {
		go work()
	}
	results := make([]Result, len(keys))
	for i, r := range slices.Backward(reads) { // Starting with the last saves wake-ups.
		results[i] = r.wait(ctx)
	}
	return results
}

// run calls f once no other read has the key.
func (w *Watchdog[K]) run(key K, r *read, f func() error) {
	start := time.Now()
	r.start.Store(&start)
	for earlier, busy := w.running.LoadOrStore(key, r); busy; earlier, busy = w.running.LoadOrStore(key, r) {
		r.stall()
		if errors.As(earlier.(*read).wait(r.ctx).Err, new(hungError)) {
			r.finish(hungError("still no answer to an earlier request"))
			return
		}
		if r.ctx.Err() != nil {
			return
		}
	}
	r.scheduleTick(w.Timeout, 0)
	err := f()
	w.running.Delete(key)
	r.finish(err)
	r.timer.Load().Stop()
}

// A read is one call of Run's function.
type read struct {
	ctx               context.Context
	newWorker, onHang func()
	handedOver        atomic.Bool // it is settled which worker takes the next key
	stepped, finished atomic.Bool
	start             atomic.Pointer[time.Time]
	timer             atomic.Pointer[time.Timer]
	done              chan struct{} // closed once result is set
	result            Result
}

// scheduleTick goes on after the context ends, so that a hang is noticed even if
// every caller's deadline is shorter than the timeout. idle counts the ticks since
// the last step.
func (r *read) scheduleTick(timeout time.Duration, idle int) {
	r.timer.Store(time.AfterFunc(timeout/timeoutTicks, func() {
		if idle++; r.stepped.Swap(false) {
			idle = 0
		}
		if idle == stallTicks {
			r.stall()
		}
		if idle == timeoutTicks {
			r.finish(hungError(fmt.Sprint("no answer in ", timeout)))
			r.onHang()
		} else if !r.finished.Load() {
			r.scheduleTick(timeout, idle)
		}
	}))
}

func (r *read) step() error {
	if r.stepped.Store(true); r.finished.Load() || r.ctx.Err() != nil {
		return ErrAbandoned
	}
	return nil
}

func (r *read) stall() {
	if !r.handedOver.Swap(true) {
		go r.newWorker()
	}
}

// finish sets the result, unless it is set.
func (r *read) finish(err error) {
	if !r.finished.Swap(true) {
		r.result = r.resultOf(err)
		close(r.done)
	}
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
