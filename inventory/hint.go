package inventory

import (
	"errors"
	"io"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/inventory/internal/notice"
)

// This file turns the kernel's announcements into hints of what a Watch should read again.

// A scope is a part of what a poll can read. Every poll lists the devices, and reads the
// ports of those that are new to it. The zero scope asks for no more than that.
type scope struct {
	all    bool   // the ports of every device
	device string // the ports of the devices with this name
}

// A hint says that something may have changed. Only one of its fields is set.
type hint struct {
	event  *rdmanl.Event
	uevent *notice.Uevent
	link   *notice.Link
	lost   bool // announcements may have been missed
}

// A feed is an open socket for one kind of announcement.
type feed struct {
	// next waits for a hint. After an error the feed is of no more use.
	next func() (hint, error)
	// Closing the feed ends a call of next.
	io.Closer
}

// A source opens a feed.
type source func() (feed, error)

func (h *Host) sources() []source {
	links := nlsock.Links
	if h.config.AllNamespaces {
		// Uevents are not taken from other namespaces. Each would repeat those that
		// belong to none, and in shared mode each new one would announce every device.
		links = nlsock.LinksOfPeers
	}
	return []source{
		h.openMonitor,
		h.broadcast(nlsock.Uevents, func(datagram []byte) (hint, bool) {
			uevent, ok := notice.DecodeUevent(datagram)
			return hint{uevent: &uevent}, ok
		}),
		h.broadcast(links, func(datagram []byte) (hint, bool) {
			link, ok := notice.DecodeLink(datagram)
			return hint{link: &link}, ok
		}),
	}
}

// errNoHome stands for any failure to reach RDMA netlink. The cause can look final, as
// when ib_core is not loaded, but if it lasts then the next poll ends the Watch.
var errNoHome = errors.New("RDMA netlink cannot be opened now")

func (h *Host) openMonitor() (feed, error) {
	var opened closers
	defer opened.Close() // The monitor has a socket of its own.
	home, err := h.openHome(&opened)
	if err != nil {
		return feed{}, errNoHome
	}
	m, err := home.kernel.subscribe()
	if err != nil {
		return feed{}, err
	}
	return feed{Closer: m, next: func() (hint, error) {
		event, err := m.Receive()
		if errors.Is(err, rdmanl.ErrEventsLost) {
			return hint{lost: true}, nil
		}
		return hint{event: &event}, err
	}}, nil
}

// broadcast returns a source that skips the datagrams for which decode reports false.
func (h *Host) broadcast(b nlsock.Broadcast, decode func([]byte) (hint, bool)) source {
	return func() (feed, error) {
		listener, err := h.namespace.listen(b)
		if err != nil {
			return feed{}, err
		}
		subscription := nlsock.SubscribeToBroadcast(listener)
		return feed{Closer: listener, next: func() (hint, error) {
			for {
				datagram, err := subscription.NextDatagram()
				if errors.Is(err, nlsock.ErrOverflow) {
					return hint{lost: true}, nil
				}
				if err != nil {
					return hint{}, err
				}
				if decoded, ok := decode(datagram); ok {
					return decoded, nil
				}
			}
		}}, nil
	}
}

// scopesOf returns what to read after a hint. It is empty if the hint is about nothing
// that the Watch reports.
func (h *Host) scopesOf(hint hint, known map[uint32]Device) (scopes []scope) {
	switch {
	case hint.link != nil:
		for _, d := range known {
			if slices.ContainsFunc(d.Ports, func(p Port) bool { return h.mayAffect(*hint.link, p) }) {
				scopes = append(scopes, scope{device: d.Name})
			}
		}
		return scopes
	case hint.uevent != nil && hint.uevent.Device == "":
		// Only a uverbs node tells of a device that comes or goes in another namespace.
		if h.config.AllNamespaces {
			return []scope{{}}
		}
		return nil
	case hint.uevent != nil:
		return h.scopeOfDevice(hint.uevent.Device, hint.uevent.Renamed)
	case hint.event != nil && hint.event.DevName != "":
		return h.scopeOfDevice(hint.event.DevName, hint.event.Type == rdmanl.EventRename)
	}
	return []scope{{all: true}}
}

func (h *Host) scopeOfDevice(name string, renamed bool) []scope {
	if !renamed && h.filtersOut(name) { // The filter may have passed an old name.
		return nil
	}
	return []scope{{device: name}}
}

// mayAffect reports whether a notice about an interface can mean a change of the port.
func (h *Host) mayAffect(link notice.Link, p Port) bool {
	switch {
	case p.NetdevIndex == 0:
		// The port's netdev may have been made, or have come back from a pod.
		return link.Arrived && link.Hardware && p.LinkLayer != LinkLayerInfiniBand
	case link.Bond:
		// A card on a bond names a member as its netdev, but mlx5_query_port_roce gives
		// the state of the bond.
		return true
	case h.config.AllNamespaces:
		// The notice can be from any namespace, and every pod's veth has a low index.
		return link.Index == p.NetdevIndex && (link.Hardware || link.Name == p.Netdev)
	}
	return link.Index == p.NetdevIndex
}
