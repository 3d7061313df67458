package inventory

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/rdmanl/rdmanl"
)

// An alarm tells a Watch when to look again. The kernel's events only wake
// it: they are too few, too terse and too easily lost to build a state from.
type alarm struct {
	host    *Host
	ctx     context.Context
	stop    context.CancelFunc
	monitor monitor // nil where the kernel has no events
}

func (h *Host) newAlarm(ctx context.Context) *alarm {
	ctx, cancel := h.untilClosed(ctx)
	a := &alarm{host: h, ctx: ctx, stop: cancel}
	if ctx.Err() != nil {
		return a
	}
	monitor, err := h.kernel.subscribe()
	if err != nil {
		return a // polling finds everything, only later
	}
	a.monitor = monitor
	released := make(chan struct{})
	go func() {
		defer close(released)
		<-ctx.Done()
		_ = monitor.Close()
	}()
	a.stop = func() {
		cancel()
		<-released
	}
	return a
}

// burst is how long to gather events after the first, for a single look.
const burst = 10 * time.Millisecond

// wait returns after an event, or after at most the given time, with the
// announcements of new devices.
func (a *alarm) wait(most time.Duration) (registered []rdmanl.Event) {
	if a.monitor == nil {
		a.host.sleep(a.ctx, most)
		return nil
	}
	err := a.monitor.SetDeadline(time.Now().Add(most))
	for woken := false; err == nil; woken = true {
		var event rdmanl.Event
		if event, err = a.monitor.Receive(); err != nil {
			break
		}
		if event.Type == rdmanl.EventRegister {
			registered = append(registered, event)
		}
		if !woken {
			err = a.monitor.SetDeadline(time.Now().Add(burst))
		}
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, rdmanl.ErrEventsLost) {
		a.monitor = nil
	}
	return registered
}
