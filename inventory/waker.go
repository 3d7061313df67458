package inventory

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rdmanl/rdmanl"
)

const (
	// burstTime is how long to gather further hints after one, so that they share a poll.
	burstTime = 10 * time.Millisecond
	// pollsPerHint is how many polls a hint causes, unless it is an event of RDMA netlink.
	// It is more than one because such a hint can come before its change.
	// __dev_notify_flags tells rtnetlink before the drivers, some of which then use a work
	// queue, and rdma_dev_change_netns sends its uevent before it calls disable_device.
	pollsPerHint = 3
	// hintPause is the least time between two of those polls. It limits what a
	// flapping link can cost.
	hintPause = 200 * time.Millisecond
	// resubscribePause is the time between attempts to open a feed.
	resubscribePause = time.Second
)

// A waker tells a Watch when to poll, and what to read. The kernel's announcements only
// add polls: they say too little, and are too easily lost, to build a state from. So
// a feed that fails is no error. It delays changes until a new one is open.
type waker struct {
	host *Host
	ctx  context.Context // ends with the Watch or the Host
	// hints has no buffer. During a poll, and while the consumer is busy, announcements
	// wait in their sockets, and are then judged by what that poll has found.
	hints   chan hint
	cancel  context.CancelFunc
	readers sync.WaitGroup

	owed     map[scope]int // how many more polls are to read each scope
	last     plan          // what wait returned last
	nextFull time.Time     // when the poll interval ends
	earliest time.Time     // when hintPause ends
}

// A plan says what a poll is to read.
type plan struct {
	scopes map[scope]bool
	// hinted is true if the poll counts as one of those that are owed.
	hinted bool
	// registered holds the events that announced new devices that pass the filter.
	registered []rdmanl.Event
}

func fullPlan() plan { return plan{scopes: map[scope]bool{{all: true}: true}} }

func (p plan) isFull() bool            { return p.scopes[scope{all: true}] }
func (p plan) covers(name string) bool { return p.isFull() || p.scopes[scope{device: name}] }

// startWaker returns once it has tried to open each feed, so that no change falls
// between that and the first poll, which must read everything. The caller must call stop.
func (h *Host) startWaker(ctx context.Context) *waker {
	w := &waker{host: h, hints: make(chan hint), owed: make(map[scope]int), last: fullPlan()}
	w.ctx, w.cancel = h.untilClosed(ctx)
	for _, open := range h.sources() {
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

// keepReading takes the result of the first call of open. It replaces a feed that
// fails, unless the kernel lacks it or a sandbox forbids it.
func (w *waker) keepReading(open source, f feed, err error) {
	for replaced := false; !errors.Is(err, errors.ErrUnsupported) && !isForbidden(err); replaced = true {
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
func (w *waker) forward(f feed, afterGap bool) {
	closeFeed := sync.OnceFunc(func() { _ = f.Close() }) // Nothing was written, so nothing is lost.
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
		// The interval ended while the consumer was busy. First take the events that have
		// queued up, since they alone tell of devices that came and went.
		w.nextFull = soonest
	}
	if w.last.hinted {
		w.earliest = now.Add(hintPause)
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
		} else if len(w.owed) > 0 {
			pollWithin(max(time.Until(w.earliest), burstTime))
		}
		select {
		case hint := <-w.hints:
			w.note(hint, w.host.scopesOf(hint, known), &next)
		case <-timer.C:
			w.last = w.complete(next)
			return w.last
		case <-w.ctx.Done():
			return plan{} // The poll reports why.
		}
	}
}

// note records what a hint asks to be read. An event of RDMA netlink goes straight into the
// next poll: it comes after its change, and a pause would hide changes that are soon undone.
func (w *waker) note(h hint, scopes []scope, next *plan) {
	for _, s := range scopes {
		if h.event == nil {
			w.owed[s] = pollsPerHint
			continue
		}
		next.scopes[s] = true
		if h.event.Type == rdmanl.EventRegister {
			next.registered = append(next.registered, *h.event)
		}
	}
}

// complete adds to p what is due in a poll that starts now.
func (w *waker) complete(p plan) plan {
	now := time.Now()
	if !now.Before(w.nextFull) {
		p.scopes[scope{all: true}] = true
	}
	// A poll that the interval or an event brings forward is too early to count as one that is owed.
	if now.Before(w.earliest) {
		return p
	}
	for s := range w.owed {
		p.scopes[s], p.hinted = true, true
		if w.owed[s]--; w.owed[s] == 0 {
			delete(w.owed, s)
		}
	}
	return p
}
