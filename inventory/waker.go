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
	// pollsPerHint is more than one because a hint can come before its change.
	// __dev_notify_flags tells rtnetlink before the drivers, some of which then use a work
	// queue, and rdma_dev_change_netns sends its uevent before it calls disable_device.
	pollsPerHint = 3
	// hintPause is the least time between two polls that hints cause. It limits what a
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
	// hinted is true if a hint asked for any of the scopes.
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
	timer := time.NewTimer(w.untilNextPoll())
	defer timer.Stop()
	var registered []rdmanl.Event
	for {
		select {
		case hint := <-w.hints:
			scopes, wasIdle := w.host.scopesOf(hint, known), len(w.owed) == 0
			if len(scopes) == 0 {
				continue
			}
			if hint.event != nil && hint.event.Type == rdmanl.EventRegister {
				registered = append(registered, *hint.event)
			}
			for _, s := range scopes {
				w.owed[s] = pollsPerHint
			}
			if wasIdle {
				timer.Reset(w.untilNextPoll())
			}
		case <-timer.C:
			w.last = w.takePlan(registered)
			return w.last
		case <-w.ctx.Done():
			return plan{} // The poll reports why.
		}
	}
}

func (w *waker) untilNextPoll() time.Duration {
	if len(w.owed) == 0 {
		return time.Until(w.nextFull)
	}
	return min(time.Until(w.nextFull), max(time.Until(w.earliest), burstTime))
}

// takePlan returns the plan for a poll that starts now.
func (w *waker) takePlan(registered []rdmanl.Event) plan {
	now := time.Now()
	p := plan{scopes: map[scope]bool{{all: true}: !now.Before(w.nextFull)}, registered: registered}
	// A poll that the interval brings forward is too early to count as one that is owed.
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
