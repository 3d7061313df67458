//go:build linux

package inventory

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

// A fakeMonitor gives an event for each nil that is sent to it, and fails with
// any other error.
type fakeMonitor struct {
	results  <-chan error
	closed   chan struct{}
	close    sync.Once
	deadline time.Time
}

func (m *fakeMonitor) Receive() (rdmanl.Event, error) {
	select {
	case err := <-m.results:
		return rdmanl.Event{Type: rdmanl.EventRename}, err
	case <-m.closed:
		return rdmanl.Event{}, os.ErrClosed
	case <-time.After(time.Until(m.deadline)):
		return rdmanl.Event{}, os.ErrDeadlineExceeded
	}
}

func (m *fakeMonitor) SetDeadline(t time.Time) error {
	m.deadline = t
	return nil
}

func (m *fakeMonitor) Close() error {
	m.close.Do(func() { close(m.closed) })
	return nil
}

func TestHandBuiltWatchReplacesItsMonitor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := roce(0, "a", "eth0")
		h, k := fakeHost(t, Config{PollInterval: time.Hour}, d)
		results := make(chan error, 1)
		refusals := 3
		var opened []*fakeMonitor
		k.monitors = func() (monitor, error) {
			if refusals--; refusals >= 0 {
				return nil, syscall.EMFILE
			}
			opened = append(opened, &fakeMonitor{results: results, closed: make(chan struct{})})
			return opened[len(opened)-1], nil
		}
		f := follow(t, h)
		f.expect("added a", "synced")

		// Ten seconds on, the device is renamed and the kernel announces that.
		renameIsSeenAtOnce := func(name string) {
			start := time.Now()
			time.AfterFunc(10*time.Second, func() {
				k.change(func() { d.Name = name })
				results <- nil
			})
			test.Equal(t, "new name", f.event().Device.Name, name)
			test.Equal(t, "time until "+name+" is seen", time.Since(start), 10*time.Second+burstTime)
		}
		renameIsSeenAtOnce("b")
		results <- errors.New("a malformed event")
		renameIsSeenAtOnce("c")
		results <- rdmanl.ErrEventsLost
		renameIsSeenAtOnce("d")

		test.Equal(t, "monitors opened", len(opened), 2)
		test.Check(t, h.Close())
		for _, m := range opened {
			<-m.closed
		}
	})
}

func TestHandBuiltWatchAsksAnOldKernelOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, k := fakeHost(t, Config{})
		asked := 0
		k.monitors = func() (monitor, error) {
			asked++
			return nil, errors.ErrUnsupported
		}
		f := follow(t, h)
		f.expect("synced")
		_, err, _ := f.next()
		fails(t, err, context.DeadlineExceeded)
		test.Equal(t, "attempts to open a monitor", asked, 1)
	})
}
