package rdmatest

import (
	"errors"

	"github.com/rdmanl/rdmanl/internal/opened"
	"github.com/rdmanl/rdmanl/internal/rtnl"
)

// On Linux 6.12 and before, rxe has its UDP socket in the initial network
// namespace, and rxe_find_route4 looks for routes only there. An rxe device on a
// host's netdev can then neither send nor receive. So a pair takes a detour:
//
//   - The device is added to the veth, in the initial namespace. The kernel also
//     gives it a GID for the address of the host's netdev, which is stacked on the
//     veth. Through that GID, the host's programs find the device by its address.
//   - To send with that GID, rxe asks the initial namespace for a route through the
//     index of the host's netdev. A second macvlan, the sender, has that index there.
//   - The sender addresses its packets to the other end of the veth, where rxe's
//     socket gets them. The veth has the host's address too, because rxe_chk_dgid
//     wants a GID on the netdev that a packet came in by.
//
// So RDMA packets cross the same link as the hosts' IP packets.

const rxeUDPPort = 4791

var errRXENotListening = errors.New("rxe has no UDP socket in this network namespace")

// checkRXEListens looks for rxe's socket in the calling thread's namespace.
func checkRXEListens() error {
	sockets, err := boundSockets("udp", udpUnconnected, rxeUDPPort)
	if err == nil && len(sockets) == 0 {
		return errRXENotListening
	}
	return err
}

func onlyInInitialNamespace(cause error) error {
	return &unavailableError{
		reason: "this kernel's rxe carries traffic only in the initial network namespace, and the test runs in another (use Linux 7.3)",
		cause:  cause,
	}
}

// addToVeth adds the RDMA device by way of the detour, and sets GIDIndex.
func (e *end) addToVeth() error {
	if err := checkRXEListens(); errors.Is(err, errRXENotListening) {
		return onlyInInitialNamespace(nil)
	} else if err != nil {
		return err
	}
	e.detoured = true
	if err := errors.Join(e.addTo(e.veth, e.set.rdma), e.veth.route.SetUp(loopbackIndex, true)); err != nil {
		return err
	}
	// The host's GID must come before the veth's. The connection manager takes the first
	// that matches a request, and looks for the listener in that GID's namespace.
	if err := e.findGID(); err != nil {
		return err
	}
	if err := errors.Join(e.addSender(), e.addPath(e.veth, e.peer.vethMAC)); err != nil {
		return err
	}
	if err := errors.Join(e.veth.route.AcceptLocal(e.veth.index), e.veth.route.AddAddr(e.veth.index, e.Addr)); err != nil {
		return err
	}
	if _, err := e.awaitGID(e.veth.index); err != nil {
		return err
	}
	opened.SetNetdev(e.Index, &opened.Netdev{Index: e.veth.index, Enter: e.set.home.enter})
	return nil
}

// addSender needs to add no route: when it is given a netdev, the kernel's
// ip_route_output_key takes any address to be on that netdev's link.
func (e *end) addSender() error {
	if err := e.veth.route.AddMacvlan(rtnl.Netdev{Name: e.Netdev + "s", Index: e.NetdevIndex, Group: e.set.group}, e.veth.index); err != nil {
		return err
	}
	return e.addPath(netdev{e.veth.route, e.NetdevIndex}, e.peer.vethMAC)
}
