// Package rtnl makes and alters virtual netdevs over NETLINK_ROUTE, for tests.
// Errors wrap the kernel's errno. Changes need CAP_NET_ADMIN.
package rtnl

import (
	"encoding/binary"
	"fmt"
	"net"

	"github.com/mdlayher/netlink"
)

// From linux/rtnetlink.h, if_link.h, if.h and veth.h; x/sys has them on Linux only.
const (
	familyRoute = 0

	rtmNewLink = 16
	rtmDelLink = 17
	rtmGetLink = 18
	rtmSetLink = 19

	iflaAddress  = 1
	iflaName     = 3
	iflaLink     = 5
	iflaLinkInfo = 18
	iflaGroup    = 27
	iflaNetNSFD  = 28
	iflaInfoKind = 1
	iflaInfoData = 2
	vethInfoPeer = 1

	iffUp      = 0x1
	iffRunning = 0x40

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
	if err := c.add("dummy", Netdev{Name: name, Group: group}, iffUp, 0, nil); err != nil {
		return 0, err
	}
	return c.Index(name)
}

// A Netdev describes a netdev to make. The kernel chooses whatever is left zero,
// but Name is required.
type Netdev struct {
	Name  string
	Index uint32
	Group uint32
	MAC   net.HardwareAddr
	NetNS int // a descriptor of the namespace to make it in; 0 is the Conn's
}

func (n Netdev) header(flags uint32) []byte { return linkHeader(n.Index, flags, iffUp) }

func (n Netdev) encode(ae *netlink.AttributeEncoder) {
	ae.String(iflaName, n.Name)
	ae.Uint32(iflaGroup, n.Group)
	if n.MAC != nil {
		ae.Bytes(iflaAddress, n.MAC)
	}
	if n.NetNS != 0 {
		ae.Uint32(iflaNetNSFD, uint32(n.NetNS))
	}
}

// AddVeth makes two netdevs that are joined to each other. Both are down.
func (c *Conn) AddVeth(a, b Netdev) error {
	return c.add("veth", a, 0, 0, func(data *netlink.AttributeEncoder) error {
		peer := netlink.NewAttributeEncoder()
		b.encode(peer)
		attrs, err := peer.Encode()
		data.Bytes(vethInfoPeer, append(b.header(0), attrs...))
		return err
	})
}

// AddMacvlan makes a netdev that is up, and that sends and receives through the
// netdev with the index lower. It has a carrier as long as the lower netdev does.
func (c *Conn) AddMacvlan(n Netdev, lower uint32) error {
	return c.add("macvlan", n, iffUp, lower, nil)
}

// add makes a netdev. lower is 0 and data is nil for a kind that takes none.
func (c *Conn) add(kind string, n Netdev, flags, lower uint32, data func(*netlink.AttributeEncoder) error) error {
	_, err := c.do("add netdev "+n.Name, rtmNewLink, netlink.Create|netlink.Excl, n.header(flags),
		func(ae *netlink.AttributeEncoder) {
			n.encode(ae)
			if lower != 0 {
				ae.Uint32(iflaLink, lower)
			}
			ae.Nested(iflaLinkInfo, func(info *netlink.AttributeEncoder) error {
				info.String(iflaInfoKind, kind)
				if data != nil {
					info.Nested(iflaInfoData, data)
				}
				return nil
			})
		})
	return err
}

// Index returns the index of the named netdev.
func (c *Conn) Index(name string) (uint32, error) {
	index, _, err := c.get("find netdev "+name, 0, func(ae *netlink.AttributeEncoder) { ae.String(iflaName, name) })
	return index, err
}

// IsRunning reports whether a netdev is up, and the kernel has seen its carrier.
// Until then the netdev drops what it is given to send.
func (c *Conn) IsRunning(index uint32) (bool, error) {
	_, flags, err := c.get("get netdev state", index, nil)
	return flags&iffRunning != 0, err
}

func (c *Conn) get(op string, byIndex uint32, attrs func(*netlink.AttributeEncoder)) (index, flags uint32, err error) {
	replies, err := c.do(op, rtmGetLink, 0, linkHeader(byIndex, 0, 0), attrs)
	if err != nil {
		return 0, 0, err
	}
	if len(replies) == 0 || len(replies[0].Data) < linkHeaderSize {
		return 0, 0, fmt.Errorf("%s: short reply", op)
	}
	header := replies[0].Data
	return binary.NativeEndian.Uint32(header[4:]), binary.NativeEndian.Uint32(header[8:]), nil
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
// removes any rxe or siw device that is on the netdev.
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

// MoveGroup is like Move, for all netdevs of a group.
func (c *Conn) MoveGroup(group uint32, netNS int) error {
	_, err := c.do("move netdevs", rtmNewLink, 0, linkHeader(0, 0, 0), func(ae *netlink.AttributeEncoder) {
		ae.Uint32(iflaGroup, group)
		ae.Uint32(iflaNetNSFD, uint32(netNS))
	})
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
func linkHeader(index, flags, change uint32) []byte { return words(0, index, flags, change) }

// words encodes a struct of 32-bit fields.
func words(fields ...uint32) (b []byte) {
	for _, field := range fields {
		b = binary.NativeEndian.AppendUint32(b, field)
	}
	return b
}
