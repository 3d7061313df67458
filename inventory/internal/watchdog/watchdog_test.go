package watchdog

// These tests run on synctest's clock, so every duration is exact. A test also
// fails if it leaves a goroutine behind.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
)

const (
	timeout = 5 * time.Second
	tick    = timeout / timeoutTicks
)

func run(t *testing.T, f func(t *testing.T, w *Watchdog[int])) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { f(t, &Watchdog[int]{Timeout: timeout}) })
}

func keys(n int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	return list
}

// A gauge counts the reads in flight, and remembers the most.
type gauge struct {
	mu        sync.Mutex
	now, most int
}

func (g *gauge) add(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.most = max(g.most, g.now)
}

// requests returns a read that makes 30 requests, each of the given length.
func (g *gauge) requests(request time.Duration) func(int, func() error) error {
	return func(_ int, step func() error) error {
		g.add(1)
		defer g.add(-1)
		for range 30 {
			if err := step(); err != nil {
				return err
			}
			time.Sleep(request)
		}
		return nil
	}
}

func TestResultsAreInOrder(t *testing.T) {
	run(t, func(t *testing.T, w *Watchdog[int]) {
		failure := errors.New("failed")
		results := w.Run(t.Context(), keys(3), func(i int, _ func() error) error {
			time.Sleep(time.Duration(3-i) * time.Millisecond)
			return []error{nil, failure, nil}[i]
		})
		for i, want := range []error{nil, failure, nil} {
			test.ErrorIs(t, "error", results[i].Err, want)
			test.Equal(t, "duration", results[i].Duration, time.Duration(3-i)*time.Millisecond)
		}
		test.Equal(t, "results without keys", len(w.Run(t.Context(), nil, nil)), 0)
	})
}

func TestLimitsHold(t *testing.T) {
	for request, want := range map[time.Duration]int{
		100 * time.Microsecond: batch,
		100 * time.Millisecond: maxWorkers,
		time.Second:            maxWorkers,
		timeout - 2*tick:       maxWorkers,
	} {
		run(t, func(t *testing.T, w *Watchdog[int]) {
			var g gauge
			for _, result := range w.Run(t.Context(), keys(256), g.requests(request)) {
				test.Check(t, result.Err)
			}
			test.Equal(t, fmt.Sprint("most reads in flight at ", request, " a request"), g.most, want)
		})
	}
}

func TestOneReadOfAKeyAtATime(t *testing.T) {
	run(t, func(t *testing.T, w *Watchdog[int]) {
		var g gauge
		var calls sync.WaitGroup
		for range 5 {
			// Each read takes far longer than the timeout, and those that wait for
			// it must not count as hung.
			calls.Go(func() { test.ErrorIs(t, "read", w.Run(t.Context(), keys(1), g.requests(time.Second))[0].Err, nil) })
		}
		calls.Wait()
		test.Equal(t, "most reads in flight", g.most, 1)
	})
}

func TestProgressEarnsNoExtraTime(t *testing.T) {
	run(t, func(t *testing.T, w *Watchdog[int]) {
		const work = 30*time.Second + tick/2
		release, lastStep := make(chan struct{}), make(chan error)
		result := w.Run(t.Context(), keys(1), func(i int, step func() error) error {
			time.Sleep(tick / 2)
			err := errors.Join(new(gauge).requests(time.Second)(i, step), step())
			<-release
			lastStep <- step()
			return err
		})[0]
		test.ErrorIs(t, "read", result.Err, os.ErrDeadlineExceeded)
		test.Equal(t, "time to notice the hang", result.Duration-work, timeout+tick/2)
		close(release)
		test.ErrorIs(t, "a step after the hang", <-lastStep, ErrAbandoned)
	})
}

func TestHungReadsDoNotHoldUpOthers(t *testing.T) {
	run(t, func(t *testing.T, w *Watchdog[int]) {
		const hung = 3 * batch
		release := make(chan struct{})
		var began atomic.Int32
		read := func(int, func() error) error {
			if began.Add(1) <= hung {
				<-release
			}
			return nil
		}
		failures := func(ctx context.Context, kind error) (n int) {
			for _, result := range w.Run(ctx, keys(hung+1), read) {
				if result.Err != nil {
					test.ErrorIs(t, "failure", result.Err, kind)
					n++
				}
			}
			return n
		}
		ctx, cancel := context.WithTimeout(t.Context(), 3*slowRead+time.Millisecond)
		defer cancel()
		test.Equal(t, "reads unfinished at an early deadline", failures(ctx, ErrAbandoned), hung)
		test.Equal(t, "hung reads", failures(t.Context(), os.ErrDeadlineExceeded), hung)

		start := time.Now()
		test.Equal(t, "hung reads in a later call", failures(t.Context(), os.ErrDeadlineExceeded), hung)
		test.Equal(t, "time that the later call took", time.Since(start), 0)
		test.Equal(t, "reads that began in three calls", began.Load(), hung+3)

		close(release)
		synctest.Wait()
		test.Equal(t, "failures after the recovery", failures(t.Context(), nil), 0)
	})
}

func TestMoreHungReadsThanTheLimit(t *testing.T) {
	run(t, func(t *testing.T, w *Watchdog[int]) {
		release := make(chan struct{})
		defer close(release)
		for _, result := range w.Run(t.Context(), keys(3*maxWorkers), func(int, func() error) error {
			<-release
			return nil
		}) {
			test.ErrorIs(t, "read", result.Err, os.ErrDeadlineExceeded)
			test.Equal(t, "duration", result.Duration, timeout)
		}
	})
}

func TestHangIsNoticedAcrossShortCalls(t *testing.T) {
	run(t, func(t *testing.T, w *Watchdog[int]) {
		release := make(chan struct{})
		defer close(release)
		for _, want := range []error{ErrAbandoned, ErrAbandoned, os.ErrDeadlineExceeded} {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			result := w.Run(ctx, keys(1), func(int, func() error) error {
				<-release
				return nil
			})[0]
			cancel()
			test.ErrorIs(t, "read", result.Err, want)
		}
	})
}

func TestCancel(t *testing.T) {
	run(t, func(t *testing.T, w *Watchdog[int]) {
		const request, limit = 4 * time.Millisecond, 10 * time.Millisecond
		var g gauge
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		var total time.Duration
		for _, result := range w.Run(ctx, keys(64), g.requests(request)) {
			test.ErrorIs(t, "read", result.Err, ErrAbandoned)
			total += result.Duration
		}
		test.Equal(t, "sum of the durations", total, batch*limit)
		time.Sleep(request)
		synctest.Wait()
		test.Equal(t, "reads in flight one request later", g.now, 0)
		test.Equal(t, "most reads in flight", g.most, batch)
	})
}

func TestAHangAfterSwitchLeavesTheFirstKeyFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := Watchdog[int]{Timeout: time.Second}
		var before atomic.Int32
		var calls sync.WaitGroup
		read := func() {
			result := w.Run(t.Context(), []int{0}, func(int, func() error) error {
				before.Add(1)
				if err := w.Switch(0, 1); err != nil {
					return err
				}
				<-t.Context().Done()
				return nil
			})[0]
			test.ErrorIs(t, "result", result.Err, os.ErrDeadlineExceeded)
		}
		calls.Go(read)
		calls.Go(read)
		calls.Wait()
		start := time.Now()
		read()
		test.Equal(t, "time of a later read", time.Since(start), 0)
		test.Equal(t, "reads that did the first work", before.Load(), 3)
	})
}
