package rdmatest

import (
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/opened"
	"github.com/rdmanl/rdmanl/internal/rtnl"
)

// NewPair returns two active rxe devices on hosts of their own, and the link
// between them. A host is a network namespace, in which [Device.Command] runs a
// program and [Device.Do] a function. The hosts reach each other's Addr, by RDMA
// and by IP.
//
// When the test ends, the processes that still run on the hosts are killed, and
// everything is removed. The clean-up returns when the namespaces are gone, unless the
// test still has a socket there.
//
// NewPair needs CAP_SYS_ADMIN as well as what [New] needs, and it uses the modules
// veth and macvlan in place of dummy.
//
// A host has only its own device's nodes in /dev/infiniband, so libibverbs finds no other
// device there. In shared namespace mode, which is the kernel's default, netlink and /sys
// still list them all.
//
// In exclusive mode each host lists only its own device, and the test is skipped on
// a kernel that cannot move one there, such as 6.12. Linux 7.3 can, but the device
// then lacks QP 1, so the connection manager cannot connect. NewPair logs that.
func NewPair(tb TB) (a, b *Device, link *Link) {
	tb.Helper()
	set, link := newDeviceSet(tb, RXE), new(Link)
	skipOrCheck(tb, set.createPair(link), modules[RXE], "ib_uverbs", "veth", "macvlan")
	a, b = set.devices[0], set.devices[1]
	// Moving a device destroys QP 1 and makes it again, which rxe_qp_chk_init refuses.
	qps, err := a.list(QPs)
	check(tb, err)
	if !slices.ContainsFunc(qps, func(qp object) bool { return qp.id == 1 }) {
		tb.Logf("rdmatest: the devices lost QP 1 when they moved to their hosts, so programs that use rdma_cm need shared namespace mode")
	}
	return a, b, link
}

// The netdevs of a pair:
//
//	host a          the caller's namespace          host b
//	macvlan ------- veth =========== veth ------- macvlan
//
// The veth is the link, and each macvlan is a host's interface. When the veth goes down,
// the macvlans stay up but lose carrier, as if a cable were pulled.
//
// That keeps the QPs alive. If an rxe device's own netdev were taken down,
// Linux 7.3.8's rxe_flush_qps would fail all its QPs.

const (
	subnetBits = 15 // of 198.18.0.0/15
	// A host's netdev has the index of its end of the veth, plus this. No netdev of the
	// caller's namespace has such an index, which addSender relies on.
	hostIndexOffset = 1 << 30
)

// An end is one side of a pair's link.
type end struct {
	*Device
	peer               *end
	veth               netdev
	vethMAC, hostMAC   net.HardwareAddr
	unplugged          bool
	detoured, diverted bool // see addToVeth and divert
	paths              []path
}

func (s *deviceSet) createPair(link *Link) error {
	if err := s.connect(); err != nil {
		return err
	}
	a, b := s.newEnd(link), s.newEnd(link)
	a.peer, b.peer, link.ends = b, a, []*end{a, b}
	if err := s.route.AddVeth(a.vethConfig(), b.vethConfig()); err != nil {
		return asUnavailable(err, "this kernel has no veth netdevs", "veth")
	}
	s.devices = []*Device{a.Device, b.Device}
	return link.onBothEnds((*end).addHost, (*end).setVeth, (*end).addDevice, (*end).findNodes, (*end).openPaths)
}

// findNodes limits the host to the nodes of its device. Asking for a node loads its
// module, which would be too late once a program asked.
func (e *end) findNodes() error {
	var names []string
	for _, req := range []rdmanl.ChardevReq{
		{ChardevType: "uverbs", DevIndex: &e.Index},
		{ChardevType: "umad", DevIndex: &e.Index, PortIndex: port},
		{ChardevType: "issm", DevIndex: &e.Index, PortIndex: port},
		{ChardevType: "rdma_cm"},
	} {
		if node, err := e.rdma.Chardev(req); err == nil {
			names = append(names, node.Name)
		} else if req.ChardevType == "uverbs" { // the others are optional
			return err
		}
	}
	e.host.nodes.Store(&names)
	return nil
}

func (s *deviceSet) newEnd(link *Link) *end {
	e := &end{Device: s.newDevice(), vethMAC: randomMAC(), hostMAC: randomMAC()}
	e.link = link
	return e
}

// randomMAC returns a unicast address that is locally administered.
func randomMAC() net.HardwareAddr {
	mac := net.HardwareAddr{2, 0, 0, 0, 0, 0}
	for i := 1; i < len(mac); i++ {
		mac[i] = byte(rand.Uint32())
	}
	return mac
}

func (e *end) vethConfig() rtnl.Netdev {
	return rtnl.Netdev{Name: e.Netdev, Group: e.set.group, MAC: e.vethMAC}
}

// addHost makes the host, with its netdev and address.
func (e *end) addHost() (err error) {
	e.veth.route = e.set.route
	if e.veth.index, err = e.set.route.Index(e.Netdev); err != nil {
		return err
	}
	if e.host, err = newHost(); errors.Is(err, os.ErrPermission) {
		return &unavailableError{reason: "making a host needs privilege (CAP_SYS_ADMIN)", cause: err}
	} else if err != nil {
		return err
	}
	e.NetdevIndex, e.Addr = e.veth.index+hostIndexOffset, addrOf(e.veth.index)
	config := rtnl.Netdev{Name: e.Netdev, Index: e.NetdevIndex, MAC: e.hostMAC, NetNS: e.host.fd}
	if err := e.set.route.AddMacvlan(config, e.veth.index); err != nil {
		return asUnavailable(err, "this kernel has no macvlan netdevs", "macvlan")
	}
	return errors.Join(
		e.addPath(netdev{e.host.route, e.NetdevIndex}, e.peer.hostMAC),
		e.veth.route.IgnoreARP(e.veth.index),
		e.host.route.SetUp(loopbackIndex, true),
		e.host.route.AddPrefix(e.NetdevIndex, netip.PrefixFrom(e.Addr, subnetBits)),
	)
}

// needsInitialNamespace is set once addDevice has found that this kernel's rxe
// works only in the initial network namespace.
var needsInitialNamespace atomic.Bool

// addDevice adds the RDMA device to the host's netdev, and keeps it there if rxe
// opens its UDP socket on the host. Otherwise it takes the detour; see detour.go.
func (e *end) addDevice() error {
	sys, err := e.set.rdma.Sys()
	if err != nil {
		return err
	}
	if !needsInitialNamespace.Load() {
		if err := e.addTo(netdev{e.host.route, e.NetdevIndex}, e.host.rdma); err != nil {
			return err
		}
		switch err := e.Do(checkRXEListens); {
		case err == nil:
			return e.moveToHost(sys.NetNSShared)
		case !errors.Is(err, errRXENotListening):
			return err
		}
		needsInitialNamespace.Store(true)
		if err := e.delete(); err != nil {
			return err
		}
		e.added = false
	}
	if !sys.NetNSShared {
		return cannotMove(nil)
	}
	return e.addToVeth()
}

// addTo adds the RDMA device to base, which is in conn's namespace. The kernel puts
// the device itself in the initial namespace.
func (e *end) addTo(base netdev, conn *rdmanl.Conn) error {
	e.base = base
	if err := e.add(conn); err != nil {
		return err
	}
	return e.set.findIndices()
}

// moveToHost makes the device the host's, and sets GIDIndex.
func (e *end) moveToHost(shared bool) error {
	if !shared && e.added {
		err := e.set.rdma.SetNetNS(rdmanl.SetNetNSReq{DevIndex: e.Index, NetNSFD: e.host.fd})
		if errors.Is(err, errors.ErrUnsupported) {
			return cannotMove(err)
		} else if err != nil {
			return err
		}
	}
	if err := e.host.route.AddUDPRule(rxeTable, e.Netdev); err != nil {
		return asUnavailable(err, "this kernel has no routing rules (CONFIG_IP_MULTIPLE_TABLES)", "")
	}
	e.rdma = e.host.rdma
	if err := e.findGID(); err != nil {
		return err
	}
	opened.SetNetdev(e.Index, &opened.Netdev{Index: e.NetdevIndex, Enter: e.Do})
	return nil
}

func cannotMove(cause error) error {
	return &unavailableError{
		reason: "in exclusive namespace mode, this kernel cannot give an rxe device to a host (use shared mode, or Linux 7.3)",
		cause:  cause,
	}
}
