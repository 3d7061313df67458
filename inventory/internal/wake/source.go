package wake

import (
	"errors"
	"io"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// A source is an open socket for one kind of notice.
type source struct {
	// next waits for a notice. After an error the source is of no more use.
	next func() (notice, error)
	// Closing the source ends a call of next.
	io.Closer
}

// An opener opens a source. It is called again to replace one that has failed.
type opener func() (source, error)

func (c *Config) openers() []opener {
	linkOpener := func(b nlsock.Broadcast) opener {
		return c.broadcastOpener(b, func(datagram []byte) (notice, bool) {
			link, ok := netdev.DecodeNotice(datagram)
			return notice{link: &link, ofAnyNamespace: b == nlsock.LinksOfPeers}, ok
		})
	}
	openers := []opener{
		c.openMonitor,
		c.broadcastOpener(nlsock.Uevents, func(datagram []byte) (notice, bool) {
			decoded, ok := decodeUevent(datagram)
			return notice{uevent: &decoded}, ok
		}),
		linkOpener(nlsock.Links),
	}
	if c.AllNamespaces {
		// Only link notices are taken from other namespaces, not uevents. A uevent that
		// belongs to no namespace would arrive once for each of them, and in shared mode
		// each new namespace would cause a uevent for every device.
		openers = append(openers, linkOpener(nlsock.LinksOfPeers))
	}
	return openers
}

func (c *Config) openMonitor() (source, error) {
	m, err := c.Subscribe()
	if err != nil {
		return source{}, err
	}
	return source{Closer: m, next: func() (notice, error) {
		event, err := m.Receive()
		if errors.Is(err, rdmanl.ErrEventsLost) {
			return notice{lost: true}, nil
		}
		return notice{event: &event}, err
	}}, nil
}

// broadcastOpener returns the opener of a source of b. The source skips the datagrams for which
// decode reports false.
func (c *Config) broadcastOpener(b nlsock.Broadcast, decode func([]byte) (notice, bool)) opener {
	return func() (source, error) {
		listener, err := c.Namespace.Listen(b)
		if err != nil {
			return source{}, err
		}
		subscription := nlsock.SubscribeToBroadcast(listener)
		return source{Closer: listener, next: func() (notice, error) {
			for {
				datagram, err := subscription.NextDatagram()
				if errors.Is(err, nlsock.ErrOverflow) {
					return notice{lost: true}, nil
				}
				if err != nil {
					return notice{}, err
				}
				if decoded, ok := decode(datagram); ok {
					return decoded, nil
				}
			}
		}}, nil
	}
}
