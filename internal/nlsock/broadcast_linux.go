package nlsock

import (
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const (
	kernelUevents = 1 // the group that kobject_uevent_env sends to
	// broadcastBuffer is doubled by the kernel, and then holds a few hundred notices.
	broadcastBuffer = 512 << 10
)

// ListenTo opens a socket for b in the dialer's namespace.
func ListenTo(d Dialer, b Broadcast) (Listener, error) {
	protocol, group := unix.NETLINK_ROUTE, uint32(unix.RTNLGRP_LINK)
	if b == Uevents {
		protocol, group = unix.NETLINK_KOBJECT_UEVENT, kernelUevents
	}
	conn, raw, err := dialProtocol(d, protocol)
	if err != nil {
		return nil, err
	}
	if b == LinksOfPeers {
		_ = conn.SetOption(netlink.ListenAllNSID, true) // Without the capability, this namespace is still heard.
	}
	return join(conn, raw, group, broadcastBuffer)
}
