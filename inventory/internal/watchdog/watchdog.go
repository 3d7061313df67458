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
	// A Run starts with a batch of workers, each making one read at a time. While
	// reads take longer than slowRead, it adds a batch that often, up to maxWorkers.
	batch, maxWorkers = 4, 32
	slowRead          = 25 * time.Millisecond
	// The timeout is counted in ticks and not by the clock, so that a process that
	// was stopped or starved does not conclude that its reads hang.
	timeoutTicks = 40
)

// ErrAbandoned says that nobody waits for a read any more.
var ErrAbandoned = errors.New("the read was abandoned")

type hungError string

func (e hungError) Error() string { return string(e) }
func (hungError) Unwrap() error   { return os.ErrDeadlineExceeded }

// A Watchdog remembers which keys are being read. It is safe for concurrent use.
type Watchdog[K comparable] struct {
	Timeout time.Duration // how long a read may go without a step before it counts as hung
	running sync.Map      // from K to *hold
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
	var begun, ended atomic.Int64
	var work func()
	work = func() {
		for i := int(begun.Add(1) - 1); i < len(keys) && ctx.Err() == nil; i = int(begun.Add(1) - 1) {
			// If the read hangs, a new worker takes this one's place.
			if hung := w.run(keys[i], reads[i], func() error { return f(i, reads[i].step) }, work); hung {
				return
			}
			ended.Add(1)
		}
	}
	var grow func(workers int64)
	grow = func(workers int64) {
		if workers == maxWorkers || int(begun.Load()) >= len(keys) || ctx.Err() != nil {
			return
		}
		if ended.Swap(0) <= workers {
			workers += batch
			for range min(batch, len(keys)) {
				go work()
			}
		}
		time.AfterFunc(slowRead, func() { grow(workers) })
	}
	grow(0)
	results := make([]Result, len(keys))
	for i, r := range slices.Backward(reads) { // Starting with the last saves wake-ups.
		results[i] = r.wait(ctx)
	}
	return results
}

// run calls f once no other read has the key. If f hangs, onHang is called from
// another goroutine, and run reports that when f returns at last.
func (w *Watchdog[K]) run(key K, r *read, f func() error, onHang func()) (hung bool) {
	start := time.Now()
	r.start.Store(&start)
	if err := w.acquire(key, r); err != nil {
		r.finish(err)
		return false
	}
	r.watch(w.Timeout, 0, onHang)
	err := f()
	r.release()
	r.timer.Load().Stop()
	return !r.finish(err)
}

// Switch is called by the read that has the key from, and gives it the key to in its place.
// If it then hangs, later reads can still do the work that came before the Switch. The read
// must return if Switch fails, which it does as a [Result] can.
func (w *Watchdog[K]) Switch(from, to K) error {
	held, _ := w.running.Load(from)
	r := held.(*hold).read
	r.release()
	return w.acquire(to, r)
}

// A hold says which read has a key.
type hold struct {
	read     *read
	released chan struct{}
}

// acquire waits until no other read has the key, and sets r.release.
func (w *Watchdog[K]) acquire(key K, r *read) error {
	r.waiting.Store(true)
	defer r.waiting.Store(false)
	r.release = func() {}
	own := &hold{r, make(chan struct{})}
	for held, busy := w.running.LoadOrStore(key, own); busy; held, busy = w.running.LoadOrStore(key, own) {
		earlier := held.(*hold)
		select {
		case <-earlier.released:
		case <-earlier.read.done:
		case <-r.ctx.Done():
		}
		// Only a read that hangs is finished before it lets go.
		if finished := earlier.read.finished.Load(); finished && w.isHeld(key, earlier) {
			return hungError("still no answer to an earlier request")
		} else if r.ctx.Err() != nil {
			return ErrAbandoned
		}
	}
	r.release = func() {
		w.running.Delete(key)
		close(own.released)
	}
	return nil
}

func (w *Watchdog[K]) isHeld(key K, h *hold) bool {
	held, _ := w.running.Load(key)
	return held == h
}

// A read is one call of Run's function.
type read struct {
	ctx                        context.Context
	stepped, waiting, finished atomic.Bool
	release                    func() // lets go of its key
	start                      atomic.Pointer[time.Time]
	timer                      atomic.Pointer[time.Timer]
	done                       chan struct{} // closed once result is set
	result                     Result
}

// watch counts the ticks since the last step, in idle. It goes on after the
// context ends, so that a hang is noticed even if every caller's deadline is
// shorter than the timeout.
func (r *read) watch(timeout time.Duration, idle int, onHang func()) {
	r.timer.Store(time.AfterFunc(timeout/timeoutTicks, func() {
		if idle++; r.stepped.Swap(false) || r.waiting.Load() {
			idle = 0
		}
		if idle == timeoutTicks && r.finish(hungError(fmt.Sprint("no answer in ", timeout))) {
			onHang()
		} else if !r.finished.Load() {
			r.watch(timeout, idle, onHang)
		}
	}))
}

func (r *read) step() error {
	if r.stepped.Store(true); r.finished.Load() || r.ctx.Err() != nil {
		return ErrAbandoned
	}
	return nil
}

// finish sets the result, and reports false if it was set already.
func (r *read) finish(err error) bool {
	if r.finished.Swap(true) {
		return false
	}
	r.result = r.resultOf(err)
	close(r.done)
	return true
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
