package inventory

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/rdmanl/rdmanl"
)

const (
	// burstTime is how long to gather further events after one, so that they
	// share a poll.
	burstTime = 10 * time.Millisecond
	// resubscribePause is the time between attempts to open a monitor.
	resubscribePause = time.Second
)

// A waker tells a Watch when to poll. The kernel's events only bring the next poll
// forward: they say too little, and are too easily lost, to build a state from. So
// a monitor that fails is no error. It delays changes until a new one is open.
type waker struct {
	host *Host
	ctx  context.Context // ends with the Watch or the Host

	monitor     monitor // nil while there is none
	stopClosing func() bool
	unsupported bool // the kernel sends no events
}

// subscribe tries to open a monitor.
func (w *waker) subscribe() {
	if w.ctx.Err() != nil {
		return
	}
	var opened closers
	defer opened.Close() // The monitor has a socket of its own.
	home, err := w.host.openHome(&opened)
	if err != nil {
		return
	}
	m, err := home.kernel.subscribe()
	if err != nil {
		w.unsupported = errors.Is(err, errors.ErrUnsupported)
		return
	}
	// Closing the monitor ends a Receive that waits.
	w.monitor, w.stopClosing = m, context.AfterFunc(w.ctx, func() { _ = m.Close() })
}

func (w *waker) unsubscribe() {
	if w.monitor != nil {
		w.stopClosing()
		_ = w.monitor.Close() // Nothing was written, so nothing is lost.
		w.monitor = nil
	}
}

// wait returns when something may have changed, and at the latest after limit.
// It returns the events that announced new devices.
func (w *waker) wait(limit time.Duration) (registered []rdmanl.Event) {
	if w.monitor == nil {
		w.sleepUntilSubscribed(limit)
		return nil
	}
	err := w.monitor.SetDeadline(time.Now().Add(limit))
	for first := true; err == nil; first = false {
		var event rdmanl.Event
		if event, err = w.monitor.Receive(); err != nil {
			break
		}
		if event.Type == rdmanl.EventRegister {
			registered = append(registered, event)
		}
		if first {
			err = w.monitor.SetDeadline(time.Now().Add(burstTime))
		}
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, rdmanl.ErrEventsLost) {
		w.unsubscribe()
	}
	return registered
}

// sleepUntilSubscribed returns after limit, or as soon as it has opened a monitor.
// The poll that follows then finds what happened while there was none.
func (w *waker) sleepUntilSubscribed(limit time.Duration) {
	if w.unsupported {
		w.host.sleep(w.ctx, limit)
		return
	}
	for ; limit > 0 && w.monitor == nil && w.ctx.Err() == nil; limit -= resubscribePause {
		w.host.sleep(w.ctx, min(limit, resubscribePause))
		w.subscribe()
	}
}
