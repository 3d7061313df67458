package inventory

import (
	"errors"
	"io"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
	"github.com/rdmanl/rdmanl/inventory/internal/notice"
)

// This file opens the sockets on which a Watch hears of changes, and decides what it should
// read again after each notice. A notice is an event of RDMA netlink, a uevent, or an
// rtnetlink message about a link.

// A scope names the devices whose ports a poll is to read. Whatever its scopes, a poll lists
// the devices, and reads the ports of those that are new, renamed, moved or failing. The zero
// scope asks for no more than that.
type scope struct {
	all    bool   // the ports of every device
	device string // the ports of the devices with this name
}

// A hint is a decoded notice, or a report that notices were lost. It says only that something
// may have changed. Exactly one of its fields is set.
type hint struct {
	event  *rdmanl.Event
	uevent *notice.Uevent
	link   *netdev.Notice
	lost   bool // notices may have been missed
}

// A feed is an open socket for one kind of notice.
type feed struct {
	// next waits for a hint. After an error the feed is of no more use.
	next func() (hint, error)
	// Closing the feed ends a call of next.
	io.Closer
}

// A feedOpener opens a feed. It is called again to replace one that has failed.
type feedOpener func() (feed, error)

func (h *Host) feedOpeners() []feedOpener {
	links := nlsock.Links
	if h.config.AllNamespaces {
		// Only link notices are taken from other namespaces, not uevents. A uevent that
		// belongs to no namespace would arrive once for each of them, and in shared mode
		// each new namespace would cause a uevent for every device.
		links = nlsock.LinksOfPeers
	}
	return []feedOpener{
		h.openMonitor,
		h.broadcastOpener(nlsock.Uevents, func(datagram []byte) (hint, bool) {
			uevent, ok := notice.DecodeUevent(datagram)
			return hint{uevent: &uevent}, ok
		}),
		h.broadcastOpener(links, func(datagram []byte) (hint, bool) {
			link, ok := netdev.DecodeNotice(datagram)
			return hint{link: &link}, ok
		}),
	}
}

// errNoNetlinkNow replaces any error from opening RDMA netlink, so that keepReading tries again.
// It would give up on the original error if ib_core is not loaded, although the module can
// be loaded before the first poll. If the failure lasts, the next poll ends the Watch.
var errNoNetlinkNow = errors.New("RDMA netlink cannot be opened now")

func (h *Host) openMonitor() (feed, error) {
	var opened locate.Closers
	defer opened.Close() // The monitor has a socket of its own.
	home, err := h.locator.OpenHome(&opened)
	if err != nil {
		return feed{}, errNoNetlinkNow
	}
	m, err := home.Conn.Subscribe()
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

// broadcastOpener returns the opener of a feed of b. The feed skips the datagrams for which
// decode reports false.
func (h *Host) broadcastOpener(b nlsock.Broadcast, decode func([]byte) (hint, bool)) feedOpener {
	return func() (feed, error) {
		listener, err := h.locator.Namespace.Listen(b)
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
		// This uevent is about a uverbs node. It is the only notice of a device that comes or
		// goes in another namespace. It names no device, so the poll only lists them.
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
	// A rename matters even if the filter refuses the new name, since it may have passed the old one.
	if !renamed && h.filtersOut(name) {
		return nil
	}
	return []scope{{device: name}}
}

// mayAffect reports whether a notice about an interface can mean a change of the port.
func (h *Host) mayAffect(link netdev.Notice, p Port) bool {
	switch {
	case p.NetdevIndex == 0:
		// The port has no netdev. A new interface may be its netdev, just made or back from a pod.
		return link.Arrived && link.Hardware && p.LinkLayer != LinkLayerInfiniBand
	case link.Bond:
		// A card on a bond names a member as its netdev, but mlx5_query_port_roce gives
		// the state of the bond.
		return true
	case h.config.AllNamespaces:
		// The notice can be from any namespace, and an index is unique only within one. The
		// veth of every pod has a low index, so the index alone would often match by chance.
		return link.Index == p.NetdevIndex && (link.Hardware || link.Name == p.Netdev)
	}
	return link.Index == p.NetdevIndex
}
