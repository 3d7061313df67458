//go:build linux

package inventory_test

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/inventory/internal/wake"
)

// A stubMonitor gives an event for each nil that is sent to it, and fails with
// any other error. A monitor of rdmafake cannot be made to fail.
type stubMonitor struct {
	results <-chan error
	closed  chan struct{}
	close   sync.Once
}

func (m *stubMonitor) Receive() (rdmanl.Event, error) {
	select {
	case err := <-m.results:
		return rdmanl.Event{Type: rdmanl.EventRename}, err
	case <-m.closed:
		return rdmanl.Event{}, os.ErrClosed
	}
}

func (m *stubMonitor) Close() error {
	m.close.Do(func() { close(m.closed) })
	return nil
}

func TestHandBuiltWatchReplacesItsMonitor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, k := fakeHost(t, inventory.Config{PollInterval: time.Hour}, roce(0, "a", "eth0"))
		results := make(chan error, 1)
		h.SetListeners(func(nlsock.Broadcast) (nlsock.Listener, error) { return nil, syscall.EPERM })
		refusals := 3
		var opened []*stubMonitor
		h.SetMonitors(func() (platform.Monitor, error) {
			if refusals--; refusals >= 0 {
				return nil, syscall.EMFILE
			}
			opened = append(opened, &stubMonitor{results: results, closed: make(chan struct{})})
			return opened[len(opened)-1], nil
		})
		f := follow(t, h)
		f.expect("added a", "synced")

		// Ten seconds on, the device is renamed and the kernel announces that.
		renameIsSeenAtOnce := func(name string) {
			start := time.Now()
			time.AfterFunc(10*time.Second, func() {
				rename(t, k, 0, name)
				results <- nil
			})
			test.Equal(t, "new name", f.event().Device.Name, name)
			test.Equal(t, "time until "+name+" is seen", time.Since(start), 10*time.Second+wake.BurstTime)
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

// ib_core arrives between the attempt to open a monitor and the first poll.
func TestHandBuiltWatchOpensItsMonitorOnceCoreIsLoaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, k := fakeHost(t, inventory.Config{Transient: true, PollInterval: time.Hour}, roce(0, "a", "eth0"))
		var loaded atomic.Bool
		h.SetCoreLoaded(func() bool { return loaded.Swap(true) })
		f := follow(t, h)
		f.expect("added a", "synced")
		// Only a monitor tells of a device that no poll has seen.
		time.AfterFunc(10*time.Second, func() { k.AddDevice(roce(0, "brief", "eth0")).Remove() })
		f.expect("added brief", "removed brief")
	})
}

// A rename also causes a uevent, whose polls are wake.FollowUpPause apart. A name that lasts for less
// than that must still be seen, through the event of RDMA netlink.
func TestHandBuiltEventsAreNotHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, k := fakeHost(t, inventory.Config{PollInterval: time.Hour}, roce(0, "a", "eth0"))
		f := follow(t, h)
		f.expect("added a", "synced")
		for _, name := range []string{"b", "c", "d"} {
			start := time.Now()
			rename(t, k, 0, name)
			test.Equal(t, "new name", f.event().Device.Name, name)
			test.Equal(t, "time until "+name+" is seen", time.Since(start), wake.BurstTime)
		}
	})
}

func TestHandBuiltWatchAsksAnOldKernelAndASandboxOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, k := fakeHost(t, inventory.Config{}, roce(0, "a", "eth0"))
		asked := 0
		h.SetMonitors(func() (platform.Monitor, error) {
			asked++
			return nil, errors.ErrUnsupported
		})
		h.SetListeners(func(b nlsock.Broadcast) (nlsock.Listener, error) {
			asked++
			if b == nlsock.Uevents {
				return nil, syscall.EPROTONOSUPPORT
			}
			return nil, syscall.EACCES
		})
		f := follow(t, h)
		f.expect("added a", "synced")
		k.Device("a").SetPortState(1, rdmanl.PortStateDown)
		f.expect("port_state a/1 ACTIVE>DOWN")
		_, err, _ := f.next()
		fails(t, err, context.DeadlineExceeded)
		test.Equal(t, "attempts to open the three sockets", asked, 3)
	})
}
