package verbs

import (
	"context"
	"os"
	"sync"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

// A sleepyResource is an object whose destroy command calls sleep.
type sleepyResource struct {
	object
	sleep func() error
}

func (s *sleepyResource) destroy() error { return s.sleep() }

func TestDataPathGoesOnWhileACommandSleeps(t *testing.T) {
	for name, command := range map[string]func(h *handBuilt, sleep func() error) error{
		"create": func(h *handBuilt, sleep func() error) error {
			return test.ErrOf(create(&h.pd.object, "stub", new(stubResource), sleep))
		},
		"close": func(h *handBuilt, sleep func() error) error {
			return closeResource(adopt(h, "stub", &sleepyResource{sleep: sleep}))
		},
		"modify": func(h *handBuilt, sleep func() error) error {
			return h.newQP(rdmanl.QPTypeRC).withModifyLock("stub", sleep)
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHandBuilt(t)
			cq, qp, other := h.newCQ(), h.newQP(rdmanl.QPTypeRC), adopt(h, "stub", new(stubResource))
			asleep, wake, used := make(chan struct{}), make(chan struct{}), make(chan struct{})
			var calls sync.WaitGroup
			defer calls.Wait()
			defer close(wake)
			calls.Go(func() {
				test.ErrorIs(t, name, command(h, func() error { close(asleep); <-wake; return nil }), nil)
			})
			<-asleep
			// A waiting writer stops new readers, so leave one waiting.
			calls.Go(func() { test.ErrorIs(t, "a close meanwhile", closeResource(other), nil) })
			test.Eventually(t, "a close to hold or want the lock", func() bool {
				free := h.ctx.control.TryRLock()
				if free {
					h.ctx.control.RUnlock()
				}
				return !free
			})

			calls.Go(func() {
				defer close(used)
				ended, cancel := context.WithCancel(t.Context())
				cancel()
				h.complete(cq, cqe{id: 1})
				test.ErrorIs(t, "Wait", test.ErrOf(cq.Wait(ended, 1)), nil)
				test.ErrorIs(t, "Poll", test.ErrOf(cq.Poll(make([]Completion, 1))), nil)
				test.ErrorIs(t, "WaitEvent", cq.WaitEvent(ended), context.Canceled)
				test.ErrorIs(t, "NextEvent", test.ErrOf(h.ctx.NextEvent(ended)), context.Canceled)
				test.ErrorIs(t, "PostRecv", qp.PostRecv(1), nil)
				h.post(qp.Start().Send(1))
			})
			select {
			case <-used:
			case <-Deadline(t).Done():
				t.Error("the data path waits for the command")
			}
		})
	}
}

func TestQPStaysOpenIfTheKernelRefusesToDestroyIt(t *testing.T) {
	qp := newHandBuilt(t).newQP(rdmanl.QPTypeRC)
	test.ErrorIs(t, "Close", qp.Close(), errNoFile)
	test.ErrorIs(t, "PostRecv", qp.PostRecv(1), nil)
	test.Check(t, qp.ctx.Close())
	test.ErrorIs(t, "PostRecv after the context's Close", qp.PostRecv(1), os.ErrClosed)
}
