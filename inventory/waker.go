package inventory

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/platform"
)

const (
	// burstTime is how long to gather further hints after one, so that they share a poll.
	burstTime = 10 * time.Millisecond
	// pollsPerHint is how many follow-up polls a uevent, a link notice or a loss of notices
	// causes. One is not enough, because a notice can come before the change can be read:
	// __dev_notify_flags tells rtnetlink before the drivers, some of which then use a work
	// queue, and rdma_dev_change_netns sends its uevent before it calls disable_device.
	pollsPerHint = 3
	// hintPause is the least time between two follow-up polls. It limits what a
	// flapping link can cost.
	hintPause = 200 * time.Millisecond
	// resubscribePause is the time between attempts to open a feed.
	resubscribePause = time.Second
)

// A waker tells a Watch when to poll, and what to read. The kernel's notices only
// add polls: they say too little, and are too easily lost, to build a state from. So
// a feed that fails is no error. Until a new one is open, the polls at each PollInterval
// find the changes that it would have announced.
type waker struct {
	host *Host
	ctx  context.Context // ends with the Watch or the Host
	// hints has no buffer. During a poll, and while the consumer is busy, notices
	// wait in their sockets. wait then matches them against the devices that the poll found.
	hints   chan hint
	cancel  context.CancelFunc
	readers sync.WaitGroup

	followUps map[scope]int // how many more follow-up polls are to read each scope
	last      plan          // what wait returned last
	nextFull  time.Time     // when PollInterval ends, and every port is to be read
	pauseEnd  time.Time     // the earliest time for the next follow-up poll
}

// A plan says what a poll is to read.
type plan struct {
	scopes map[scope]bool
	// isFollowUp is true if the poll has been subtracted from waker.followUps.
	isFollowUp bool
	// registered holds the events that announced new devices that pass the filter.
	registered []rdmanl.Event
}

func fullPlan() plan { return plan{scopes: map[scope]bool{{all: true}: true}} }

func (p plan) isFull() bool            { return p.scopes[scope{all: true}] }
func (p plan) covers(name string) bool { return p.isFull() || p.scopes[scope{device: name}] }

// startWaker returns once it has tried to open each feed, so that a change during or after
// the first poll is announced. That poll must use fullPlan. The caller must call stop.
func (h *Host) startWaker(ctx context.Context) *waker {
	w := &waker{host: h, hints: make(chan hint), followUps: make(map[scope]int), last: fullPlan()}
	w.ctx, w.cancel = h.untilClosed(ctx)
	for _, open := range h.feedOpeners() {
		if w.ctx.Err() == nil {
			f, err := open()
			w.readers.Go(func() { w.keepReading(open, f, err) })
		}
	}
	return w
}

// stop returns when the feeds are closed.
func (w *waker) stop() {
	w.cancel()
	w.readers.Wait()
}

// keepReading forwards the hints of a feed until the waker ends. f and err are the result of
// the first call of open. It replaces a feed that fails or cannot be opened, unless the kernel
// lacks it or a sandbox forbids it.
func (w *waker) keepReading(open feedOpener, f feed, err error) {
	for replaced := false; !errors.Is(err, errors.ErrUnsupported) && !platform.IsForbidden(err); replaced = true {
		if err == nil {
			w.forward(f, replaced)
		}
		if w.host.sleep(w.ctx, resubscribePause); w.ctx.Err() != nil {
			return
		}
		f, err = open()
	}
}

// forward passes on a feed's hints until it fails or the waker ends, and closes it.
// afterGap says that notices may have been missed before f was opened.
func (w *waker) forward(f feed, afterGap bool) {
	closeFeed := sync.OnceFunc(func() { _ = f.Close() }) // The socket was only read, so an error does no harm.
	defer closeFeed()
	defer context.AfterFunc(w.ctx, closeFeed)()
	if afterGap {
		w.send(hint{lost: true})
	}
	for w.ctx.Err() == nil {
		hint, err := f.next()
		if err != nil {
			return
		}
		w.send(hint)
	}
}

func (w *waker) send(h hint) {
	select {
	case w.hints <- h:
	case <-w.ctx.Done():
	}
}

// wait returns when the next poll is due. known holds what the last one found.
func (w *waker) wait(known map[uint32]Device) plan {
	now := time.Now()
	if w.last.isFull() {
		w.nextFull = now.Add(w.host.config.PollInterval)
	} else if soonest := now.Add(burstTime); w.nextFull.Before(soonest) {
		// The interval ended while the consumer was busy. Put off the poll long enough to take
		// the events that have queued up, since they alone tell of devices that came and went.
		w.nextFull = soonest
	}
	if w.last.isFollowUp {
		w.pauseEnd = now.Add(hintPause)
	}
	next, due := plan{scopes: make(map[scope]bool)}, w.nextFull
	timer := time.NewTimer(time.Until(due))
	defer timer.Stop()
	pollWithin := func(d time.Duration) {
		if t := time.Now().Add(d); t.Before(due) {
			due = t
			timer.Reset(d)
		}
	}
	for {
		if len(next.scopes) > 0 {
			pollWithin(burstTime)
		} else if len(w.followUps) > 0 {
			pollWithin(max(time.Until(w.pauseEnd), burstTime))
		}
		select {
		case hint := <-w.hints:
			w.note(hint, w.host.scopesOf(hint, known), &next)
		case <-timer.C:
			w.last = w.addDue(next)
			return w.last
		case <-w.ctx.Done():
			return plan{} // The next poll ends the Watch with the reason.
		}
	}
}

// note records what a hint asks to be read. An event of RDMA netlink goes straight into the
// next poll, and needs no follow-up polls because it comes after its change. Waiting for
// hintPause would hide changes that are soon undone.
func (w *waker) note(h hint, scopes []scope, next *plan) {
	for _, s := range scopes {
		if h.event == nil {
			w.followUps[s] = pollsPerHint
			continue
		}
		next.scopes[s] = true
		if h.event.Type == rdmanl.EventRegister {
			next.registered = append(next.registered, *h.event)
		}
	}
}

// addDue adds to p the scopes that are due now: every device if PollInterval has ended, and
// those of the follow-up polls if hintPause has.
func (w *waker) addDue(p plan) plan {
	now := time.Now()
	if !now.Before(w.nextFull) {
		p.scopes[scope{all: true}] = true
	}
	// PollInterval or an event can cause a poll during hintPause. It is not counted as a follow-up,
	// or the follow-ups could all be over before the change can be read.
	if now.Before(w.pauseEnd) {
		return p
	}
	for s := range w.followUps {
		p.scopes[s], p.isFollowUp = true, true
		if w.followUps[s]--; w.followUps[s] == 0 {
			delete(w.followUps, s)
		}
	}
	return p
}
