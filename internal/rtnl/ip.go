package rtnl

import (
	"encoding/binary"
	"net"
	"net/netip"

	"github.com/mdlayher/netlink"
)

// From linux/rtnetlink.h, if_addr.h, neighbour.h, fib_rules.h, if_link.h, in.h and ip.h.
const (
	rtmNewAddr  = 20
	rtmDelAddr  = 21
	rtmNewRoute = 24
	rtmDelRoute = 25
	rtmNewNeigh = 28
	rtmDelNeigh = 29
	rtmNewRule  = 32

	afInet  = 2
	afInet6 = 10

	ifaLocal = 2
	ifaNoDAD = 0x02

	rtaDst        = 1
	rtaOIF        = 4
	rtProtoStatic = 4
	rtScopeHost   = 254
	rtnLocal      = 2

	frActToTable = 1
	fraOIFName   = 17
	fraIPProto   = 22
	ipProtoUDP   = 17

	ndaDst       = 1
	ndaLLAddr    = 2
	nudPermanent = 0x80

	iflaAFSpec         = 26
	iflaInetConf       = 1
	devconfRPFilter    = 8
	devconfAcceptLocal = 23
	devconfARPIgnore   = 19
	arpIgnoreAll       = 8
	rpFilterLoose      = 2
)

// AddAddr gives a netdev a host address, IPv4 or IPv6.
func (c *Conn) AddAddr(index uint32, addr netip.Addr) error {
	return c.AddPrefix(index, netip.PrefixFrom(addr, addr.BitLen()))
}

// AddPrefix gives a netdev an address, and a route to the rest of its subnet.
func (c *Conn) AddPrefix(index uint32, prefix netip.Prefix) error {
	return c.address("add", rtmNewAddr, netlink.Create|netlink.Excl, index, prefix)
}

// DeleteAddr undoes AddAddr.
func (c *Conn) DeleteAddr(index uint32, addr netip.Addr) error {
	return c.address("delete", rtmDelAddr, 0, index, netip.PrefixFrom(addr, addr.BitLen()))
}

func (c *Conn) address(verb string, kind netlink.HeaderType, flags netlink.HeaderFlags, index uint32, prefix netip.Prefix) error {
	addr, header := prefix.Addr(), []byte{afInet, byte(prefix.Bits()), 0, 0}
	if addr.Is6() {
		header[0], header[2] = afInet6, ifaNoDAD
	}
	_, err := c.do(verb+" address "+addr.String(), kind, flags, binary.NativeEndian.AppendUint32(header, index),
		func(ae *netlink.AttributeEncoder) { ae.Bytes(ifaLocal, addr.AsSlice()) })
	return err
}

// A Table is the number of a routing table.
type Table uint8

// LocalTable is the table in which the kernel looks first.
const LocalTable Table = 255

// AddUDPRule makes the kernel look in table, before the main one, for the IPv4 UDP
// packets of a sender that chooses the named netdev as its output interface.
func (c *Conn) AddUDPRule(table Table, netdev string) error {
	header := []byte{afInet, 0, 0, 0, byte(table), 0, 0, frActToTable, 0, 0, 0, 0} // a struct fib_rule_hdr
	_, err := c.do("add rule for "+netdev, rtmNewRule, netlink.Create, header, func(ae *netlink.AttributeEncoder) {
		ae.String(fraOIFName, netdev)
		ae.Uint8(fraIPProto, ipProtoUDP)
	})
	return err
}

// AddLocalRoute makes the packets that a netdev is to send to an IPv4 address go to
// lo instead. If the route exists, the error is EEXIST.
func (c *Conn) AddLocalRoute(table Table, index uint32, addr netip.Addr) error {
	return c.localRoute("add", rtmNewRoute, netlink.Create|netlink.Append, table, index, addr)
}

// DeleteLocalRoute undoes AddLocalRoute. If there is no such route, the error is ESRCH.
func (c *Conn) DeleteLocalRoute(table Table, index uint32, addr netip.Addr) error {
	return c.localRoute("delete", rtmDelRoute, 0, table, index, addr)
}

func (c *Conn) localRoute(verb string, kind netlink.HeaderType, flags netlink.HeaderFlags, table Table, index uint32, addr netip.Addr) error {
	header := []byte{afInet, 32, 0, 0, byte(table), rtProtoStatic, rtScopeHost, rtnLocal, 0, 0, 0, 0} // a struct rtmsg
	_, err := c.do(verb+" route to "+addr.String(), kind, flags, header, func(ae *netlink.AttributeEncoder) {
		ae.Bytes(rtaDst, addr.AsSlice())
		ae.Uint32(rtaOIF, index)
	})
	return err
}

// SetNeighbor makes a netdev send the packets for an IPv4 address to mac, without
// ARP. The kernel forgets that when the netdev is taken down.
func (c *Conn) SetNeighbor(index uint32, addr netip.Addr, mac net.HardwareAddr) error {
	_, err := c.do("set neighbour "+addr.String(), rtmNewNeigh, netlink.Create|netlink.Replace, neighborHeader(index),
		func(ae *netlink.AttributeEncoder) {
			ae.Bytes(ndaDst, addr.AsSlice())
			ae.Bytes(ndaLLAddr, mac)
		})
	return err
}

// DeleteNeighbor undoes SetNeighbor. If there is no such neighbour, the error is ENOENT.
func (c *Conn) DeleteNeighbor(index uint32, addr netip.Addr) error {
	_, err := c.do("delete neighbour "+addr.String(), rtmDelNeigh, 0, neighborHeader(index),
		func(ae *netlink.AttributeEncoder) { ae.Bytes(ndaDst, addr.AsSlice()) })
	return err
}

// neighborHeader encodes a struct ndmsg.
func neighborHeader(index uint32) []byte {
	header := binary.NativeEndian.AppendUint32([]byte{afInet, 0, 0, 0}, index)
	return append(binary.NativeEndian.AppendUint16(header, nudPermanent), 0, 0)
}

// IgnoreARP keeps a netdev from answering ARP requests.
func (c *Conn) IgnoreARP(index uint32) error {
	return c.setIPv4("ignore ARP", index, map[uint16]uint32{devconfARPIgnore: arpIgnoreAll})
}

// AcceptLocal makes a netdev accept IPv4 packets that come from another address of
// its own namespace. fib_validate_source drops them unless accept_local is set and
// rp_filter is not strict.
func (c *Conn) AcceptLocal(index uint32) error {
	return c.setIPv4("accept local packets", index, map[uint16]uint32{devconfAcceptLocal: 1, devconfRPFilter: rpFilterLoose})
}

// setIPv4 changes settings that are also in /proc/sys/net/ipv4/conf.
func (c *Conn) setIPv4(op string, index uint32, settings map[uint16]uint32) error {
	return c.set(op, index, func(ae *netlink.AttributeEncoder) {
		ae.Nested(iflaAFSpec, func(families *netlink.AttributeEncoder) error {
			families.Nested(afInet, func(inet *netlink.AttributeEncoder) error {
				inet.Nested(iflaInetConf, func(conf *netlink.AttributeEncoder) error {
					for setting, value := range settings {
						conf.Uint32(setting, value)
					}
					return nil
				})
				return nil
			})
			return nil
		})
	})
}
