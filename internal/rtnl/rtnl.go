// Package rtnl makes and alters dummy netdevs over NETLINK_ROUTE, for tests.
// Errors wrap the kernel's errno. Changes need CAP_NET_ADMIN.
package rtnl

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/mdlayher/netlink"
)

// From linux/rtnetlink.h, if_link.h and if_addr.h; x/sys has them on Linux only.
const (
	familyRoute = 0

	rtmNewLink = 16
	rtmDelLink = 17
	rtmGetLink = 18
	rtmSetLink = 19
	rtmNewAddr = 20
	rtmDelAddr = 21

	iflaName     = 3
	iflaLinkInfo = 18
	iflaGroup    = 27
	iflaNetNSFD  = 28
	iflaInfoKind = 1

	ifaLocal = 2
	ifaNoDAD = 0x02
	iffUp    = 0x1

	afInet  = 2
	afInet6 = 10

	linkHeaderSize = 16
)

// A Conn alters the netdevs of one network namespace.
type Conn struct{ nl *netlink.Conn }

// Open connects to the namespace with the descriptor netNS; 0 is the caller's.
func Open(netNS int) (*Conn, error) {
	nl, err := netlink.Dial(familyRoute, &netlink.Config{NetNS: netNS})
	if err != nil {
		return nil, fmt.Errorf("open rtnetlink: %w", err)
	}
	return &Conn{nl}, nil
}

// Close closes the connection.
func (c *Conn) Close() error { return c.nl.Close() }

// AddDummy makes a dummy netdev that is up, and returns its index. Group 0 is the
// default. The netdevs of any other group can be deleted together, with
// DeleteGroup.
func (c *Conn) AddDummy(name string, group uint32) (uint32, error) {
	_, err := c.do("add netdev "+name, rtmNewLink, netlink.Create|netlink.Excl, linkHeader(0, iffUp, iffUp),
		func(ae *netlink.AttributeEncoder) {
			ae.String(iflaName, name)
			ae.Uint32(iflaGroup, group)
			ae.Nested(iflaLinkInfo, func(info *netlink.AttributeEncoder) error {
				info.String(iflaInfoKind, "dummy")
				return nil
			})
		})
	if err != nil {
		return 0, err
	}
	return c.Index(name)
}

// Index returns the index of the named netdev.
func (c *Conn) Index(name string) (uint32, error) {
	replies, err := c.do("find netdev "+name, rtmGetLink, 0, linkHeader(0, 0, 0),
		func(ae *netlink.AttributeEncoder) { ae.String(iflaName, name) })
	if err != nil {
		return 0, err
	}
	if len(replies) == 0 || len(replies[0].Data) < linkHeaderSize {
		return 0, fmt.Errorf("find netdev %s: short reply", name)
	}
	return binary.NativeEndian.Uint32(replies[0].Data[4:]), nil
}

// SetUp takes a netdev up or down.
func (c *Conn) SetUp(index uint32, up bool) error {
	var flags uint32
	if up {
		flags = iffUp
	}
	_, err := c.do("set netdev state", rtmSetLink, 0, linkHeader(index, flags, iffUp), nil)
	return err
}

// Rename renames a netdev. Before Linux 6.2 it must be down.
func (c *Conn) Rename(index uint32, name string) error {
	return c.set("rename netdev", index, func(ae *netlink.AttributeEncoder) { ae.String(iflaName, name) })
}

// Move moves a netdev into the namespace with the descriptor netNS. The kernel
// removes any rxe or siw device from it.
func (c *Conn) Move(index uint32, netNS int) error {
	return c.set("move netdev", index, func(ae *netlink.AttributeEncoder) { ae.Uint32(iflaNetNSFD, uint32(netNS)) })
}

// Delete deletes a netdev.
func (c *Conn) Delete(index uint32) error {
	_, err := c.do("delete netdev", rtmDelLink, 0, linkHeader(index, 0, 0), nil)
	return err
}

// DeleteGroup deletes all netdevs of a group, which takes about as long as
// deleting one. If the group is empty, the error is ENODEV.
func (c *Conn) DeleteGroup(group uint32) error {
	_, err := c.do("delete netdevs", rtmDelLink, 0, linkHeader(0, 0, 0),
		func(ae *netlink.AttributeEncoder) { ae.Uint32(iflaGroup, group) })
	return err
}

// AddAddr gives a netdev a host address, IPv4 or IPv6.
func (c *Conn) AddAddr(index uint32, addr netip.Addr) error {
	return c.address("add", rtmNewAddr, netlink.Create|netlink.Excl, index, addr)
}

// DeleteAddr undoes AddAddr.
func (c *Conn) DeleteAddr(index uint32, addr netip.Addr) error {
	return c.address("delete", rtmDelAddr, 0, index, addr)
}

func (c *Conn) address(verb string, kind netlink.HeaderType, flags netlink.HeaderFlags, index uint32, addr netip.Addr) error {
	header := []byte{afInet, byte(addr.BitLen()), 0, 0}
	if addr.Is6() {
		header[0], header[2] = afInet6, ifaNoDAD
	}
	_, err := c.do(verb+" address "+addr.String(), kind, flags, binary.NativeEndian.AppendUint32(header, index),
		func(ae *netlink.AttributeEncoder) { ae.Bytes(ifaLocal, addr.AsSlice()) })
	return err
}

func (c *Conn) set(op string, index uint32, attrs func(*netlink.AttributeEncoder)) error {
	_, err := c.do(op, rtmSetLink, 0, linkHeader(index, 0, 0), attrs)
	return err
}

func (c *Conn) do(op string, kind netlink.HeaderType, flags netlink.HeaderFlags, header []byte, attrs func(*netlink.AttributeEncoder)) ([]netlink.Message, error) {
	ae := netlink.NewAttributeEncoder()
	if attrs != nil {
		attrs(ae)
	}
	body, err := ae.Encode()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", op, err)
	}
	if kind != rtmGetLink { // a query gets a reply, so it needs no acknowledgement
		flags |= netlink.Acknowledge
	}
	replies, err := c.nl.Execute(netlink.Message{
		Header: netlink.Header{Type: kind, Flags: netlink.Request | flags},
		Data:   append(header, body...),
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", op, err)
	}
	return replies, nil
}

// linkHeader encodes a struct ifinfomsg.
func linkHeader(index, flags, change uint32) []byte {
	header := make([]byte, 4, linkHeaderSize)
	for _, field := range []uint32{index, flags, change} {
		header = binary.NativeEndian.AppendUint32(header, field)
	}
	return header
}
