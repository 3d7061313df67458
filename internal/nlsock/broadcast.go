package nlsock

// A Broadcast is a multicast group outside RDMA netlink. Joining one needs no
// privilege and loads no module.
type Broadcast uint8

const (
	// Uevents are those that the kernel sends, not udev's copies of them.
	Uevents Broadcast = iota
	// Links are rtnetlink's notices about the network interfaces of one namespace.
	Links
	// LinksOfPeers are the same as Links. With CAP_NET_BROADCAST they also include the
	// notices of every other namespace that has an ID (an nsid) in this one. The kernel
	// assigns that ID when an interface moves from here to the other namespace. Neither
	// the ID nor the socket keeps the other namespace alive.
	LinksOfPeers
)

// largestBroadcast holds a notice about an interface with 64 KiB of alternative names.
const largestBroadcast = 72 << 10

// SubscribeToBroadcast is [Subscribe] for the listener of a [Broadcast].
func SubscribeToBroadcast(listener Listener) *Subscription {
	return &Subscription{listener: listener, buf: make([]byte, largestBroadcast)}
}

// NextDatagram is like [Subscription.Next], but returns a datagram as it came. A
// uevent has no netlink header.
func (s *Subscription) NextDatagram() ([]byte, error) {
	err := s.read()
	datagram := s.unread
	s.unread = nil
	return datagram, err
}
