// Package wake listens to the kernel's notices, and decides when a Watch polls and which
// devices it reads.
package wake

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/platform"
)

const (
	// BurstTime is how long to gather further notices after one, so that they share a poll.
	BurstTime = 10 * time.Millisecond
	// FollowUps is how many follow-up polls a uevent, a link notice or a loss of notices
	// causes. One is not enough, because a notice can come before the change can be read:
	// __dev_notify_flags tells rtnetlink before the drivers, some of which then use a work
	// queue, and rdma_dev_change_netns sends its uevent before it calls disable_device.
	FollowUps = 3
	// FollowUpPause is the least time between two follow-up polls. It limits what a
	// flapping link can cost.
	FollowUpPause = 200 * time.Millisecond
	// resubscribePause is the time between attempts to open a source.
	resubscribePause = time.Second
)

// Config says what a Waker listens to.
type Config struct {
	Namespace platform.Namespace
	// Subscribe opens a monitor of RDMA netlink.
	Subscribe func() (platform.Monitor, error)
	// Excludes reports whether the Watch leaves out a device of that name.
	Excludes func(name string) bool
	// AllNamespaces and PollInterval are as in inventory.Config.
	AllNamespaces bool
	PollInterval  time.Duration
}

// A Waker tells a Watch when to poll, and what to read. The kernel's notices only
// add polls: they say too little, and are too easily lost, to build a state from. So
// a source that fails is no error. Until a new one is open, the polls at each PollInterval
// find the changes that it would have announced.
type Waker struct {
	config Config
	ctx    context.Context
	// notices has no buffer. During a poll, and while the consumer is busy, notices
	// wait in their sockets. Wait then matches them against the ports that the poll found.
	notices chan notice
	cancel  context.CancelFunc
	readers sync.WaitGroup

	followUps map[string]int // how many more follow-up polls are to read each device
	last      Poll           // what Wait returned last
	nextFull  time.Time      // when PollInterval ends, and every port is to be read
	pauseEnd  time.Time      // the earliest time for the next follow-up poll
}

// A Poll says whose ports are to be read. Every poll also lists the devices.
type Poll struct {
	// Registered holds the events that announced new devices that pass the filter.
	Registered []rdmanl.Event

	devices map[string]bool
	// isFollowUp is true if the poll has been subtracted from Waker.followUps.
	isFollowUp bool
}

// Covers reports whether the ports of the devices with that name are to be read.
func (p Poll) Covers(name string) bool { return p.devices[everyDevice] || p.devices[name] }

// Start returns once it has tried to open each source, so that a change during or after the
// first poll is announced. It also returns that poll. The caller must call Stop.
func Start(ctx context.Context, config Config) (*Waker, Poll) {
	w := &Waker{config: config, notices: make(chan notice), followUps: make(map[string]int), last: Poll{devices: map[string]bool{everyDevice: true}}}
	w.ctx, w.cancel = context.WithCancel(ctx)
	for _, open := range config.openers() {
		if w.ctx.Err() == nil {
			s, err := open()
			w.readers.Go(func() { w.keepReading(open, s, err) })
		}
	}
	return w, w.last
}

// Stop returns when the sources are closed.
func (w *Waker) Stop() {
	w.cancel()
	w.readers.Wait()
}

// keepReading forwards the notices of a source until the waker ends. s and err are the result of
// the first call of open. It replaces a source that fails or cannot be opened, unless the kernel
// lacks it or a sandbox forbids it.
func (w *Waker) keepReading(open opener, s source, err error) {
	for replaced := false; !errors.Is(err, errors.ErrUnsupported) && !platform.IsForbidden(err); replaced = true {
		if err == nil {
			w.forward(s, replaced)
		}
		select {
		case <-time.After(resubscribePause):
			s, err = open()
		case <-w.ctx.Done():
			return
		}
	}
}

// forward passes on a source's notices until it fails or the waker ends, and closes it.
// afterGap says that notices may have been missed before s was opened.
func (w *Waker) forward(s source, afterGap bool) {
	closeSource := sync.OnceFunc(func() { _ = s.Close() }) // The socket was only read, so an error does no harm.
	defer closeSource()
	defer context.AfterFunc(w.ctx, closeSource)()
	if afterGap {
		w.send(notice{lost: true})
	}
	for w.ctx.Err() == nil {
		n, err := s.next()
		if err != nil {
			return
		}
		w.send(n)
	}
}

func (w *Waker) send(n notice) {
	select {
	case w.notices <- n:
	case <-w.ctx.Done():
	}
}

// Wait returns when the next poll is due. ports holds what the last one found.
func (w *Waker) Wait(ports []Port) Poll {
	now := time.Now()
	if w.last.devices[everyDevice] {
		w.nextFull = now.Add(w.config.PollInterval)
	} else if soonest := now.Add(BurstTime); w.nextFull.Before(soonest) {
		// The interval ended while the consumer was busy. Put off the poll long enough to take
		// the events that have queued up, since they alone tell of devices that came and went.
		w.nextFull = soonest
	}
	if w.last.isFollowUp {
		w.pauseEnd = now.Add(FollowUpPause)
	}
	next, due := Poll{devices: make(map[string]bool)}, w.nextFull
	timer := time.NewTimer(time.Until(due))
	defer timer.Stop()
	pollWithin := func(d time.Duration) {
		if t := time.Now().Add(d); t.Before(due) {
			due = t
			timer.Reset(d)
		}
	}
	for {
		if len(next.devices) > 0 {
			pollWithin(BurstTime)
		} else if len(w.followUps) > 0 {
			pollWithin(max(time.Until(w.pauseEnd), BurstTime))
		}
		select {
		case n := <-w.notices:
			w.note(n, w.config.devicesOf(n, ports), &next)
		case <-timer.C:
			w.last = w.addDue(next)
			return w.last
		case <-w.ctx.Done():
			return Poll{} // The next poll ends the Watch with the reason.
		}
	}
}

// note records what a notice asks to be read. An event of RDMA netlink goes straight into the
// next poll, and needs no follow-up polls because it comes after its change. Waiting for
// FollowUpPause would hide changes that are soon undone.
func (w *Waker) note(n notice, devices []string, next *Poll) {
	for _, name := range devices {
		if n.event == nil {
			w.followUps[name] = FollowUps
			continue
		}
		next.devices[name] = true
		if n.event.Type == rdmanl.EventRegister {
			next.Registered = append(next.Registered, *n.event)
		}
	}
}

// addDue adds to p the devices that are due now: every device if PollInterval has ended, and
// those of the follow-up polls if FollowUpPause has.
func (w *Waker) addDue(p Poll) Poll {
	now := time.Now()
	if !now.Before(w.nextFull) {
		p.devices[everyDevice] = true
	}
	// PollInterval or an event can cause a poll during FollowUpPause. It is not counted as a follow-up,
	// or the follow-ups could all be over before the change can be read.
	if now.Before(w.pauseEnd) {
		return p
	}
	for name := range w.followUps {
		p.devices[name], p.isFollowUp = true, true
		if w.followUps[name]--; w.followUps[name] == 0 {
			delete(w.followUps, name)
		}
	}
	return p
}
