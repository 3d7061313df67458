package verbs

import (
	"context"
	"os"
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

// raise writes a hand-built struct ib_uverbs_async_event_desc.
func (h *handBuilt) raise(kind EventType, element uint64) {
	test.Must(h.asyncPipe.Write(build(h.T, 16, fields{0: element, 8: uint32(kind)})))(h)
}

func (h *handBuilt) nextEvent() Event {
	h.Helper()
	return test.Must(h.ctx.NextEvent(Deadline(h)))(h)
}

// sleepOn starts a WaitEvent, and returns once it is asleep.
func (h *handBuilt) sleepOn(cq *CQ) <-chan error {
	done, ctx := make(chan error, 1), Deadline(h)
	go func() { done <- cq.WaitEvent(ctx) }()
	test.Eventually(h, "WaitEvent to sleep", func() bool {
		cq.mu.Lock()
		defer cq.mu.Unlock()
		return cq.changed.ch != nil
	})
	return done
}

func TestEventsNameTheirObjects(t *testing.T) {
	h := newHandBuilt(t)
	cq, qp, srq := h.newCQ(), h.newQP(rdmanl.QPTypeRC), adopt(h, "SRQ", new(SRQ))
	h.raise(EventCQOverflow, cq.id)
	h.raise(EventQPAccess, 999) // an object that has been closed
	h.raise(EventSQDrained, qp.id)
	h.raise(EventSRQLimit, srq.id)
	h.raise(EventPortActive, cq.id) // a port's number, which happens to be an object's too
	h.raise(77, 0)
	for _, want := range []Event{
		{Type: EventCQOverflow, CQ: cq}, {Type: EventSQDrained, QP: qp}, {Type: EventSRQLimit, SRQ: srq}, {Type: EventPortActive}, {Type: 77},
	} {
		test.Equal(t, "the event", h.nextEvent(), want, Shallow)
	}
}

// settle returns once the context has read every event that was raised before.
func (h *handBuilt) settle() {
	marker := h.newCQ()
	done := h.sleepOn(marker)
	h.raise(EventCQOverflow, marker.id)
	test.ErrorIs(h, "WaitEvent", <-done, ErrOverflow)
	test.Check(h, h.closeAsIfDestroyed(marker))
}

// closeAsIfDestroyed closes r as Close does, with a destroy command that succeeds.
func (h *handBuilt) closeAsIfDestroyed(r resource) error {
	return closeResource(destroyed{r})
}

type destroyed struct{ resource }

func (destroyed) destroy() error { return nil }

func (h *handBuilt) waitingEvents() (events []Event) {
	ended, cancel := context.WithCancel(h.Context())
	cancel()
	for {
		event, err := h.ctx.NextEvent(ended)
		if err != nil {
			test.ErrorIs(h, "NextEvent", err, context.Canceled)
			return events
		}
		events = append(events, event)
	}
}

func TestOnlyTheLatestOfEqualEventsAreKept(t *testing.T) {
	h := newHandBuilt(t)
	test.Equal(t, "the events at first", h.waitingEvents(), nil) // starts the reader
	busy, quiet := h.newQP(rdmanl.QPTypeRC), h.newQP(rdmanl.QPTypeRC)
	h.raise(EventSQDrained, quiet.id)
	h.raise(EventQPAccess, busy.id)
	for range 3 * maxEqualEvents {
		h.raise(EventPortError, rxePort)
		h.raise(EventSQDrained, busy.id)
		h.raise(EventPortActive, rxePort)
	}
	h.settle()
	round := []Event{{Type: EventPortError}, {Type: EventSQDrained, QP: busy}, {Type: EventPortActive}}
	want := append([]Event{{Type: EventSQDrained, QP: quiet}, {Type: EventQPAccess, QP: busy}}, slices.Repeat(round, 100)...)
	test.Equal(t, "the events", h.waitingEvents(), want, Shallow)
}

func TestEventsKeepNoClosedObjectAlive(t *testing.T) {
	h := newHandBuilt(t)
	srq, kept := adopt(h, "SRQ", new(SRQ)), adopt(h, "SRQ", new(SRQ))
	h.raise(EventSRQLimit, srq.id)
	h.raise(EventPortActive, srq.id) // a port's number, which happens to be an object's too
	h.raise(EventSRQLimit, kept.id)
	h.settle()
	pointer := weak.Make(srq)
	test.Check(t, h.closeAsIfDestroyed(srq))
	test.Eventually(t, "the closed SRQ to be collected", func() bool {
		runtime.GC()
		return pointer.Value() == nil
	})
	test.Equal(t, "the events", h.waitingEvents(), []Event{{Type: EventPortActive}, {Type: EventSRQLimit, SRQ: kept}}, Shallow)
}

func TestEventsThatSuggestAFailedQP(t *testing.T) {
	for kind, want := range map[EventType][2]bool{
		EventQPFatal: {true, false}, EventQPRequest: {true, false}, EventQPAccess: {true, false}, EventLastWQE: {true, false},
		EventSQDrained: {false, false}, EventPortActive: {false, false}, EventPortError: {true, true},
	} {
		h := newHandBuilt(t)
		named, other := h.newQP(rdmanl.QPTypeRC), h.newQP(rdmanl.QPTypeRC)
		h.raise(kind, named.id)
		h.nextEvent()
		test.Equal(t, "after "+kind.String(), [2]bool{named.mayHaveFailed.Load(), other.mayHaveFailed.Load()}, want)
	}
}

func TestCompletionEventWakesOnlyItsCQ(t *testing.T) {
	h := newHandBuilt(t)
	cq, other := h.newCQ(), h.newCQ()
	done := h.sleepOn(cq)
	test.Must(h.channelPipe.Write(build(t, 8, fields{0: cq.id})))(t) // a hand-built ib_uverbs_comp_event_desc
	test.Check(t, <-done)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	test.ErrorIs(t, "the same event again", cq.WaitEvent(cancelled), context.Canceled)
	test.ErrorIs(t, "another CQ", other.WaitEvent(cancelled), context.Canceled)
}

func TestLostCompletionsAreReportedAfterTheRest(t *testing.T) {
	for kind, want := range map[EventType]error{EventCQOverflow: ErrOverflow, EventDeviceFatal: ErrDeviceRemoved} {
		h := newHandBuilt(t)
		cq := h.newCQ()
		h.complete(cq, cqe{id: 1})
		done := h.sleepOn(cq)
		h.raise(kind, cq.id)
		test.ErrorIs(t, "WaitEvent", <-done, want)
		test.Equal(t, "the completions", h.pollIDs(cq, 2), []uint64{1})
		test.ErrorIs(t, "Poll", test.ErrOf(cq.Poll(make([]Completion, 1))), want)
		test.Equal(t, "the event", h.nextEvent().Type, kind)
		if kind == EventDeviceFatal {
			test.ErrorIs(t, "NextEvent", test.ErrOf(h.ctx.NextEvent(Deadline(t))), want)
		}
	}
}

func TestCloseEndsEveryWait(t *testing.T) {
	h := newHandBuilt(t)
	cq, events, ctx := h.newCQ(), &h.ctx.events, Deadline(t)
	onCQ, onContext := h.sleepOn(cq), make(chan error, 1)
	go func() { onContext <- test.ErrOf(h.ctx.NextEvent(ctx)) }()
	test.Eventually(t, "NextEvent to sleep", func() bool {
		events.mu.Lock()
		defer events.mu.Unlock()
		return events.arrived.ch != nil
	})
	test.Check(t, h.ctx.Close())
	test.ErrorIs(t, "WaitEvent", <-onCQ, os.ErrClosed)
	test.ErrorIs(t, "NextEvent", <-onContext, os.ErrClosed)
	test.ErrorIs(t, "Poll", test.ErrOf(cq.Poll(nil)), os.ErrClosed)
	test.ErrorIs(t, "a second Close", h.ctx.Close(), os.ErrClosed)
}
