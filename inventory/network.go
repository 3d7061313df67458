package inventory

import (
	"errors"
	"io"
	"sync"

	"github.com/rdmanl/rdmanl/internal/platform"
)

// A network is what is open in one network namespace: RDMA netlink, rtnetlink and the
// namespace's own sysfs. It is safe for concurrent use, and can be closed while a read
// is stuck in a driver.
type network struct {
	namespace platform.Namespace
	kernel    platform.Conn
	isInitial func() bool
	closers

	// Most calls need no rtnetlink, so it is opened on first use.
	mu    sync.Mutex
	links platform.Netdevs
}

// dialNetwork opens RDMA netlink in ns. Closing the network leaves ns open.
func dialNetwork(ns platform.Namespace) (*network, error) {
	k, err := ns.DialRDMA()
	if err != nil {
		return nil, err
	}
	n := &network{namespace: ns, kernel: k, isInitial: sync.OnceValue(ns.IsInitial)}
	n.add(k)
	return n, nil
}

// dialNetdevs opens rtnetlink, unless that is open already.
func (n *network) dialNetdevs() (platform.Netdevs, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.links == nil {
		links, err := n.namespace.DialNetdevs()
		if err != nil {
			return nil, err
		}
		n.links = links
		n.add(links)
	}
	return n.links, nil
}

// netdevs is like dialNetdevs, but if dialling fails, each request on the result
// returns that error.
func (n *network) netdevs() platform.Netdevs {
	links, err := n.dialNetdevs()
	if err != nil {
		return platform.NoNetdevs{Err: err}
	}
	return links
}

// closers holds things that are closed together. A read that was abandoned can still
// open something afterwards, which is then closed at once.
type closers struct {
	lock   sync.Mutex
	open   []io.Closer
	closed bool
}

func (c *closers) add(closer io.Closer) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.closed {
		_ = closer.Close() // Nobody is left to tell.
		return
	}
	c.open = append(c.open, closer)
}

// Close does nothing the second time.
func (c *closers) Close() (err error) {
	c.lock.Lock()
	defer c.lock.Unlock()
	for _, closer := range c.open {
		err = errors.Join(err, closer.Close())
	}
	c.open, c.closed = nil, true
	return err
}
