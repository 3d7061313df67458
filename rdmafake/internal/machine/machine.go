// Package machine holds the state of a fake host, and the rules by which it changes.
// It knows neither netlink nor files.
//
// A method that stands for a request to the kernel returns the kernel's errno. The
// others return errors for the author of a test. A comment that says a function "follows"
// a name means that it imitates the Linux function of that name.
package machine

import (
	"fmt"
	"os"
	"sync"

	"github.com/rdmanl/rdmanl/inventory"
)

// A Machine is a host. It, and all that it refers to, may be used only inside Read and Change.
type Machine struct {
	Exclusive, PrivilegedQKey bool
	Host

	// Namespaces is in the order of their IDs, so it starts with the initial one.
	Namespaces []*NetNS
	// Devices is in index order.
	Devices []*Device
	Netdevs []*Netdev
	// RDMACM is the node that all devices share, or nil.
	RDMACM *inventory.Node
	// Uevents is the sequence number of the last uevent. It grows whenever a device is
	// added, removed, renamed or moved.
	Uevents uint64
	// Publish, if set, is called at the end of each successful Change, to bring the files
	// of sysfs and procfs up to date. The first call is told of everything.
	Publish func(Stale) error

	initial    *NetNS
	nextIndex  uint64
	nextNetNS  int
	listeners  map[*Listener]bool
	stale      Stale
	unnumbered []*Netdev // those that may lack an index

	// These spare each change a search of the whole host.
	processes   map[int][]*Holding        // by PID
	nodes       map[string]inventory.Node // of the devices, by path
	netdevNames map[netdevName]*Netdev

	mu      sync.Mutex
	closed  bool
	changed chan struct{} // is closed and replaced by each Change
}

var errClosed = fmt.Errorf("the fake kernel is closed: %w", os.ErrClosed)

// Read runs f, which must change nothing that Publish shows, with the Machine locked.
// If f returns [ErrHung], Read waits for a Change and runs it again.
func (m *Machine) Read(f func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for !m.closed {
		if err := f(); err != ErrHung { //nolint:errorlint // It is never wrapped.
			return err
		}
		changed := m.changed
		m.mu.Unlock()
		<-changed
		m.mu.Lock()
	}
	return errClosed
}

// Change is like Read, for an f that changes the Machine. If f succeeds, Change wakes
// the hung calls and calls Publish. If f fails, it must have changed nothing.
func (m *Machine) Change(f func() error) error {
	return m.Read(func() error {
		if err := f(); err != nil {
			return err
		}
		close(m.changed)
		m.changed = make(chan struct{})
		if m.Publish == nil {
			return nil
		}
		err := m.Publish(m.stale)
		if err == nil {
			m.stale = nothingStale()
		}
		return err
	})
}

// Close makes hung calls, and all later ones, fail with [os.ErrClosed].
func (m *Machine) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.closed = true
		close(m.changed)
		for l := range m.listeners {
			l.Closed()
		}
	}
}
