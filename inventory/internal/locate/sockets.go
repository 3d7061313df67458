package locate

import (
	"errors"
	"io"
	"sync"

	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/internal/platform"
)

// Sockets holds what is open in one network namespace: RDMA netlink, rtnetlink and the
// namespace's own sysfs. It is safe for concurrent use, and can be closed while a read
// is stuck in a driver.
type Sockets struct {
	Namespace platform.Namespace
	Conn      platform.Conn
	// Netdevs opens rtnetlink on first use, since most calls need none. If that fails, each
	// request on the result returns the error.
	Netdevs func() netdev.Reader
	// IsInitial is true if the namespace is known to be the initial one.
	IsInitial func() bool
	// Cookie is that of the Namespace.
	Cookie func() uint64

	Closers
	inode      uint64 // of a namespace that was found in procfs, or else 0
	netdevsErr error  // why Netdevs could not open rtnetlink
}

// dial opens RDMA netlink in ns. Closing the Sockets leaves ns open.
func dial(ns platform.Namespace) (*Sockets, error) {
	conn, err := ns.DialRDMA()
	if err != nil {
		return nil, err
	}
	s := &Sockets{Namespace: ns, Conn: conn, IsInitial: sync.OnceValue(ns.IsInitial), Cookie: sync.OnceValue(ns.Cookie)}
	s.Netdevs = sync.OnceValue(func() (links netdev.Reader) {
		if links, s.netdevsErr = ns.DialNetdevs(); s.netdevsErr != nil {
			return netdev.Failing(s.netdevsErr)
		}
		s.add(links)
		return links
	})
	s.add(conn)
	return s, nil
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
