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
	monitor *rdmanl.Monitor // nil where the kernel has no events
}

func (h *Host) newAlarm(ctx context.Context) *alarm {
	ctx, cancel := context.WithCancel(ctx)
	a := &alarm{host: h, ctx: ctx, stop: cancel}
	monitor, err := h.kernel.Monitor()
	if err != nil {
		return a // polling finds everything, only later
	}
	a.monitor = monitor
	released := make(chan struct{})
	go func() {
		defer close(released)
		select {
		case <-ctx.Done():
		case <-h.closed:
		}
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

// sleep ends early with ctx or the Host.
func (h *Host) sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	case <-h.closed:
	}
}
