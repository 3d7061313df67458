package nlserver

import (
	"fmt"

	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/wire"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

// ListenTo stands for [nlsock.ListenTo]. Its datagrams have no more than the fields that
// package inventory reads. A link notice has only the netdev's index and name.
func ListenTo(m *machine.Machine, ns *machine.NetNS, b nlsock.Broadcast) (nlsock.Listener, error) {
	l := newListener(m, ns)
	if b == nlsock.Uevents {
		l.subscription.Uevent = func(u machine.Uevent) { l.deliver(encodeUevent(u)) }
	} else {
		l.subscription.Link = func(n *machine.Netdev) {
			if n.NetNS == ns || b == nlsock.LinksOfPeers {
				l.deliver(encodeLink(n))
			}
		}
	}
	return l.start()
}

func encodeUevent(u machine.Uevent) []byte {
	return fmt.Appendf(nil, "%[1]s@%[2]s\x00ACTION=%[1]s\x00DEVPATH=%[2]s\x00SUBSYSTEM=%[3]s\x00",
		u.Action, "/devices/virtual/"+u.Subsystem+"/"+u.Name, u.Subsystem)
}

func encodeLink(n *machine.Netdev) []byte {
	const (
		newLink  = 16 // RTM_NEWLINK
		attrName = 3  // IFLA_IFNAME
	)
	info := make([]byte, 16) // struct ifinfomsg
	wire.Native.PutUint32(info[4:], n.Index)
	return wire.JoinMessages(wire.Message{Type: newLink, Payload: append(info, wire.JoinAttrs(wire.String(attrName, n.Name))...)})
}
