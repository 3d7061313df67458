package locate

import (
	"errors"
	"io"
	"sync"

	"github.com/rdmanl/rdmanl/internal/platform"
)

// Sockets holds what is open in one network namespace: RDMA netlink, rtnetlink and the
// namespace's own sysfs. It is safe for concurrent use, and can be closed while a read
// is stuck in a driver.
type Sockets struct {
	Conn platform.Conn
	// Netdevs opens rtnetlink on first use, since most calls need none. If that fails, each
	// request on the result returns the error.
	Netdevs func() platform.Netdevs
	// IsInitial is true if the namespace is known to be the initial one.
	IsInitial func() bool

	namespace platform.Namespace
	Closers
	mu    sync.Mutex
	links platform.Netdevs
}

// dial opens RDMA netlink in ns. Closing the Sockets leaves ns open.
func dial(ns platform.Namespace) (*Sockets, error) {
	conn, err := ns.DialRDMA()
	if err != nil {
		return nil, err
	}
	s := &Sockets{namespace: ns, Conn: conn, IsInitial: sync.OnceValue(ns.IsInitial)}
	s.Netdevs = func() platform.Netdevs {
		links, err := s.dialNetdevs()
		if err != nil {
			return platform.NoNetdevs{Err: err}
		}
		return links
	}
	s.add(conn)
	return s, nil
}

// dialNetdevs opens rtnetlink, unless that is open already.
func (s *Sockets) dialNetdevs() (platform.Netdevs, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.links == nil {
		links, err := s.namespace.DialNetdevs()
		if err != nil {
			return nil, err
		}
		s.links = links
		s.add(links)
	}
	return s.links, nil
}

// Closers holds things that are closed together. A read that was abandoned can still
// open something afterwards, which is then closed at once.
type Closers struct {
	lock   sync.Mutex
	open   []io.Closer
	closed bool
}

func (c *Closers) add(closer io.Closer) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.closed {
		_ = closer.Close() // Nobody is left to tell.
		return
	}
	c.open = append(c.open, closer)
}

// Close does nothing the second time.
func (c *Closers) Close() (err error) {
	c.lock.Lock()
	defer c.lock.Unlock()
	for _, closer := range c.open {
		err = errors.Join(err, closer.Close())
	}
	c.open, c.closed = nil, true
	return err
}
