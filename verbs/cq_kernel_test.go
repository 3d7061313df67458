package verbs_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/verbs"
)

func TestCQ(t *testing.T) {
	r := newRig(t)

	r.run("events", func(r *rig) {
		a, b := r.pair(verbs.QPConfig{})
		cq := b.RecvCQ()
		wantNoEvent := func(when string) {
			r.Helper()
			ctx, cancel := context.WithTimeout(r.Context(), 20*time.Millisecond)
			defer cancel()
			test.ErrorIs(r, when, cq.WaitEvent(ctx), context.DeadlineExceeded)
		}
		test.Check(r, cq.Arm(false))
		r.exchange(a, b, 1)
		test.Check(r, cq.WaitEvent(verbs.Deadline(r)))
		r.exchange(a, b, 2)
		wantNoEvent("when not armed")

		test.Check(r, cq.Arm(true))
		r.exchange(a, b, 3)
		wantNoEvent("when not solicited")
		test.Check(r, b.PostRecv(4), a.Start().Send(4).Solicited().Complete(), cq.WaitEvent(verbs.Deadline(r)))
		test.Equal(r, "the completions", r.poll(cq, 4), []uint64{1, 2, 3, 4})
	})

	r.run("resize", func(r *rig) {
		a, b := r.pair(verbs.QPConfig{MaxRecv: 3})
		cq := b.RecvCQ()
		test.Equal(r, "the size", cq.Size(), 3)
		for id := range uint64(8) {
			r.exchange(a, b, id)
			if id == 2 {
				test.Check(r, cq.Resize(10))
			}
		}
		test.Equal(r, "the new size", cq.Size(), 15)
		test.Check(r, cq.Resize(1))
		r.exchange(a, b, 8)
		test.Equal(r, "the completions", r.poll(cq, 9), []uint64{0, 1, 2, 3, 4, 5, 6, 7, 8})
		test.ErrorIs(r, "a size of 0", cq.Resize(0), os.ErrInvalid)
		test.ErrorIs(r, "a huge size", test.ErrOf(r.ctx.CreateCQ(1<<30)), os.ErrInvalid)
	})

	r.run("overflow", func(r *rig) {
		a, b := r.pair(verbs.QPConfig{})
		cq := a.SendCQ()
		test.Check(r, cq.Resize(1), b.PostRecv(0), b.PostRecv(0), a.Start().Send(1).Send(2).Complete())
		r.wantEvent(verbs.Event{Type: verbs.EventCQOverflow, CQ: cq})
		test.ErrorIs(r, "waiting for the lost one", test.ErrOf(cq.Wait(verbs.Deadline(r), 2)), verbs.ErrOverflow)
		test.Equal(r, "the completions", r.poll(cq, 1), []uint64{1})
		test.ErrorIs(r, "polling", test.ErrOf(cq.Poll(make([]verbs.Completion, 1))), verbs.ErrOverflow)
	})

	r.run("Wait keeps the others", func(r *rig) {
		a, b := r.pair(verbs.QPConfig{})
		cq := b.RecvCQ()
		cancelled, cancel := context.WithCancel(r.Context())
		cancel()
		test.ErrorIs(r, "a cancelled wait", test.ErrOf(cq.Wait(cancelled, 2)), context.Canceled)
		for id := range uint64(6) {
			r.exchange(a, b, id)
		}
		r.received(b, 4)
		r.received(b, 1)
		r.exchange(a, b, 6)
		test.Equal(r, "the completions", r.poll(cq, 5), []uint64{0, 2, 3, 5, 6})
	})

	r.run("Poll leaves what is awaited", func(r *rig) {
		a, b := r.pair(verbs.QPConfig{})
		var wg sync.WaitGroup
		var err error
		ctx := verbs.Deadline(r)
		wg.Go(func() { _, err = b.RecvCQ().Wait(ctx, 2) })
		test.Eventually(r, "the waiter", func() bool { return verbs.Waiters(b.RecvCQ()) == 1 })
		test.Check(r, b.PostRecv(1), b.PostRecv(2), b.PostRecv(3), a.Start().Send(0).Send(0).Send(0).Complete())
		test.Equal(r, "the completions", r.poll(b.RecvCQ(), 2), []uint64{1, 3})
		wg.Wait()
		test.Check(r, err)
	})

	// The CQs share one completion channel. Each Wait must end for its own reason.
	r.run("sleepers on several CQs", func(r *rig) {
		sleep := func(ctx context.Context, cq *verbs.CQ) <-chan error {
			done := make(chan error, 1)
			go func() { done <- test.ErrOf(cq.Wait(ctx, 1)) }()
			test.Eventually(r, "the waiter", func() bool { return verbs.Waiters(cq) == 1 })
			return done
		}
		a, b := r.pair(verbs.QPConfig{})
		c, d := r.pair(verbs.QPConfig{})
		idle := test.Must(r.ctx.CreateCQ(1))(r)
		ctx, cancel := context.WithCancel(verbs.Deadline(r))
		cancelled, closed := sleep(ctx, a.SendCQ()), sleep(verbs.Deadline(r), idle)
		atA, atB, atD := sleep(verbs.Deadline(r), a.RecvCQ()), sleep(verbs.Deadline(r), b.RecvCQ()), sleep(verbs.Deadline(r), d.RecvCQ())

		test.Check(r, d.PostRecv(1), c.PostSend(1), <-atD)
		cancel()
		test.ErrorIs(r, "the cancelled wait", <-cancelled, context.Canceled)
		test.Check(r, idle.Close())
		test.ErrorIs(r, "the wait on the closed CQ", <-closed, os.ErrClosed)
		test.Check(r, a.PostRecv(1), b.PostSend(1), <-atA)
		test.Check(r, b.PostRecv(1), a.PostSend(1), <-atB)
	})
}

// Goroutines share one QP and one CQ, whose short rings wrap many times. One of
// them also keeps resizing the CQ.
func TestGoroutinesWaitForTheirOwn(t *testing.T) {
	const workers = 7
	rounds := test.Scale(300, 20_000)
	r := newRig(t)
	a, _ := r.pair(verbs.QPConfig{MaxSend: workers})
	r.setTimeout(a, 0) // for atomics before Linux 6.1
	local, counter := r.region(verbs.AccessLocalWrite), r.region(readWrite)
	clear(counter.Bytes())

	ctx, cancel := context.WithTimeout(t.Context(), test.WaitLimit+time.Duration(rounds)*time.Second)
	defer cancel()
	var (
		wg      sync.WaitGroup
		tickets [workers][]uint64
		errs    [workers]error
	)
	for w := range workers {
		wg.Go(func() {
			for i := 0; i < rounds && errs[w] == nil; i++ {
				id := uint64(w*rounds + i)
				errs[w] = a.Start().FetchAdd(id, counter.Remote(), 1).SGE(local.SGE(8*w, 8)).Complete()
				if w == 0 && i%8 == 0 {
					errs[w] = errors.Join(errs[w], a.SendCQ().Resize(workers+i%16))
				}
				if got, err := a.SendCQ().Wait(ctx, id); err != nil || got.ID != id {
					errs[w] = errors.Join(errs[w], err, fmt.Errorf("waiting for %d gave %+v", id, got))
				}
				tickets[w] = append(tickets[w], binary.NativeEndian.Uint64(local.Bytes()[8*w:]))
			}
		})
	}
	wg.Wait()
	test.Check(r, errs[:]...)

	for want, got := range slices.Sorted(slices.Values(slices.Concat(tickets[:]...))) {
		if got != uint64(want) {
			t.Fatalf("ticket %d is %d: an addition was lost or seen too early", want, got)
		}
	}
	n := uint64(workers * rounds)
	test.Equal(r, "the send queue", r.stats(a).Send, verbs.QueueStats{Posted: n, Rung: n, Completed: n, Doorbells: n})
	r.wantEmpty(a.SendCQ())
}

func TestPostAndPollDoNotAllocate(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(verbs.QPConfig{})
	mr := r.region(readWrite)
	var out [1]verbs.Completion
	take := func(cq *verbs.CQ) {
		for n, err := 0, error(nil); n == 0; n, err = cq.Poll(out[:]) {
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	allocs := testing.AllocsPerRun(20, func() {
		inline := [8]byte{1}
		test.Check(r, b.PostRecv(1, mr.SGE(0, 64)), b.PostRecv(2, mr.SGE(0, 4), mr.SGE(8, 4)), a.PostSend(1, mr.SGE(64, 64)))
		test.Check(r, a.Start().Write(0, mr.Remote().Add(200)).SGE(mr.SGE(128, 8)).Unsignaled().Send(2).Inline(inline[:]).Complete())
		for range 2 {
			take(a.SendCQ())
			take(b.RecvCQ())
		}
	})
	test.Equal(r, "the number of allocations", allocs, 0)
}
