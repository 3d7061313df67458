package netdev

import (
	"fmt"
	"slices"
	"sync"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// A Conn reads the interfaces of one network namespace, which it keeps alive until
// it is closed. It is safe for concurrent use. Any call can block for as long as a
// driver holds the kernel's rtnl lock.
type Conn struct {
	nl *netlink.Conn
	// inKernel is read-locked during each request.
	inKernel sync.RWMutex
}

// bufferSize holds the largest message about an interface, which can have 64 KiB
// of alternative names.
const bufferSize = 72 << 10

// Open connects to the dialer's namespace. Only Open needs the privilege to enter it.
func Open(dialer nlsock.Dialer) (Reader, error) {
	c := new(Conn)
	err := dialer.Enter(func() (err error) {
		c.nl, err = netlink.Dial(unix.NETLINK_ROUTE, &netlink.Config{MessageBufferSize: bufferSize})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open rtnetlink: %w", err)
	}
	return c, nil
}

// Close does not wait for requests. The socket is closed when the last one returns.
func (c *Conn) Close() error {
	// The errors are dropped because nothing is buffered, and closing twice is allowed.
	if c.inKernel.TryLock() {
		defer c.inKernel.Unlock()
		_ = c.nl.Close()
	} else {
		go c.nl.Close()
	}
	return nil
}

// request sends a header and attributes. It repeats a dump that the kernel marks as
// inconsistent, since that can lack an entry.
func (c *Conn) request(kind netlink.HeaderType, flags netlink.HeaderFlags, header []byte, attrs *netlink.AttributeEncoder) ([]netlink.Message, error) {
	body, err := attrs.Encode()
	if err != nil {
		return nil, err
	}
	c.inKernel.RLock()
	defer c.inKernel.RUnlock()
	for range tries {
		replies, err := c.nl.Execute(netlink.Message{
			Header: netlink.Header{Type: kind, Flags: netlink.Request | flags},
			Data:   slices.Concat(header, body),
		})
		if !slices.ContainsFunc(replies, func(m netlink.Message) bool { return m.Header.Flags&netlink.DumpInterrupted != 0 }) {
			return replies, err
		}
	}
	return nil, ErrUnsettled
}
