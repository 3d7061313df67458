package rdmatest

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/rdmanl/rdmanl"
)

// WaitListening returns once a server on the device's host listens on a port, with
// the RDMA connection manager or with TCP. Call it before starting a client, which
// could otherwise be refused. It does not connect to the server. rping's port is 7174,
// and perftest's is 18515.
//
// The server must accept connections to Addr, or to an address that the test has given
// the netdev. A loopback address counts only if the device is not one of a pair.
//
// WaitListening ends the test if a server from [Device.Start] fails, or if none
// listens within two minutes.
func (d *Device) WaitListening(tb TB, port uint16) {
	tb.Helper()
	d.checkMade(tb)
	var others []netip.Addr
	err := pollUntil(fmt.Sprintf("a server on port %d of %s", port, d.Name), waitLimit, func() (found bool, err error) {
		if err := d.set.serverFailure(); err != nil {
			return false, err
		}
		ended := d.lastServerEnded()
		if found, others, err = d.listens(port); !found && err == nil {
			err = ended
		}
		return found, err
	})
	if errors.Is(err, errTimeout) && len(others) > 0 {
		err = fmt.Errorf("%w; the servers on %v cannot be reached at %v", err, others, d.Addr)
	}
	check(tb, err)
}

// listens reports whether a client can reach a server on a port, and where all the
// port's servers listen.
func (d *Device) listens(port uint16) (found bool, all []netip.Addr, err error) {
	err = d.Do(func() error {
		listeners, err := d.listeners(port)
		for _, l := range listeners {
			found = found || l.serves(d.addrs()) || d.host == nil && l.addr.IsLoopback()
			all = append(all, l.addr)
		}
		return err
	})
	return found, all, err
}

// A listener is where a TCP socket or a CM ID listens.
type listener struct {
	addr   netip.Addr
	v6Only bool
}

// serves reports whether l accepts connections to any of the addresses.
func (l listener) serves(addrs []netip.Addr) bool {
	return slices.ContainsFunc(addrs, func(addr netip.Addr) bool {
		switch l.addr {
		case netip.IPv4Unspecified():
			return addr.Is4()
		case netip.IPv6Unspecified():
			return addr.Is6() || !l.v6Only
		}
		return addr == l.addr
	})
}

// addrs returns the addresses of the device's netdev, apart from the link-local ones
// that the kernel adds by itself. The caller is on the host.
func (d *Device) addrs() []netip.Addr {
	found := []netip.Addr{d.Addr}
	addrs, _ := (&net.Interface{Index: int(d.NetdevIndex)}).Addrs() // the test may have deleted the netdev
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil && !prefix.Addr().IsLinkLocalUnicast() {
			found = append(found, prefix.Addr())
		}
	}
	return found
}

// listeners returns those on a port. The caller is on the host.
func (d *Device) listeners(port uint16) (found []listener, err error) {
	for _, table := range []string{"tcp", "tcp6"} {
		sockets, err := boundSockets(table, tcpListen, port)
		if err != nil && !errors.Is(err, os.ErrNotExist) { // a kernel may lack IPv6
			return nil, err
		}
		for _, s := range sockets {
			found = append(found, listener{s.addr, s.addr == netip.IPv6Unspecified() && isV6Only(s.inode)})
		}
	}
	ids, err := d.rdma.CMIDs(rdmanl.CMIDReq{DevIndex: d.Index})
	if errors.Is(err, rdmanl.ErrIncomplete) {
		err = nil
	}
	for _, id := range ids {
		if rdmanl.CMState(id.State) == rdmanl.CMStateListen && id.Src.Port() == port && !d.isForeign(id) {
			found = append(found, listener{addr: id.Src.Addr().Unmap().WithZone("")})
		}
	}
	return found, err
}

// isForeign reports whether id belongs to a server in another network namespace.
// In shared mode, cma_listen_on_all gives every device a CM ID for each server that
// listens on all addresses, or on a loopback address.
func (d *Device) isForeign(id rdmanl.CMID) bool {
	if addr := id.Src.Addr(); !addr.IsUnspecified() && !addr.IsLoopback() {
		return false
	}
	home := d.set.home.id()
	if d.host != nil {
		home = d.host.id
	}
	ownerNS := namespaceOf(int(id.PID))
	return ownerNS != 0 && ownerNS != home
}
