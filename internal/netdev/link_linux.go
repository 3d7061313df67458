package netdev

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"strings"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const (
	maxAltName = 127 // ALTIFNAMSIZ, less the NUL
	skipStats  = 8   // RTEXT_FILTER_SKIP_STATS
)

// Lookup returns the interface with a name or alternative name, or nil if there is none.
func (c *Conn) Lookup(name string) (*Link, error) {
	if name == "" || len(name) > maxAltName || strings.Contains(name, "\x00") {
		return nil, nil
	}
	// The kernel looks for either attribute among both kinds of name.
	attrs := netlink.NewAttributeEncoder()
	if len(name) < unix.IFNAMSIZ {
		attrs.String(unix.IFLA_IFNAME, name)
	} else {
		attrs.String(unix.IFLA_ALT_IFNAME, name)
	}
	return first(c.getLinks(id{namespace: ownNamespace}, 0, attrs))
}

// link returns nil if there is no such interface. In another namespace it needs
// CAP_NET_ADMIN there, and otherwise rtnl_get_net_ns_capable gives EACCES.
func (c *Conn) link(target id) (*Link, error) {
	return first(c.getLinks(target, 0, netlink.NewAttributeEncoder()))
}

func first(links []Link, err error) (*Link, error) {
	switch {
	case errors.Is(err, unix.ENODEV):
		return nil, nil
	case err != nil:
		return nil, err
	case len(links) == 0:
		return nil, errShortMessage
	}
	return &links[0], nil
}

// members returns the interfaces that have the given master.
func (c *Conn) members(master id) ([]Link, error) {
	attrs := netlink.NewAttributeEncoder()
	attrs.Uint32(unix.IFLA_MASTER, master.index)
	return c.getLinks(id{namespace: master.namespace}, netlink.Dump, attrs)
}

func (c *Conn) getLinks(target id, flags netlink.HeaderFlags, attrs *netlink.AttributeEncoder) ([]Link, error) {
	header := make([]byte, unix.SizeofIfInfomsg)
	binary.NativeEndian.PutUint32(header[4:], target.index)
	attrs.Uint32(unix.IFLA_EXT_MASK, skipStats)
	if target.namespace != ownNamespace {
		attrs.Int32(unix.IFLA_TARGET_NETNSID, int32(target.namespace))
	}
	replies, err := c.request(unix.RTM_GETLINK, flags, header, attrs)
	if err != nil {
		return nil, err
	}
	links := make([]Link, len(replies))
	for i, m := range replies {
		if links[i], err = decodeLink(m.Data, target.namespace); err != nil {
			return nil, err
		}
	}
	return links, nil
}

// Addrs returns the IP addresses of the Conn's namespace, each with the indices of the interfaces
// that have it.
func (c *Conn) Addrs() (map[netip.Addr][]uint32, error) {
	all, err := c.addrs()
	if err != nil {
		return nil, err
	}
	holders := make(map[netip.Addr][]uint32)
	for index, addrs := range all {
		for _, addr := range addrs {
			holders[addr] = append(holders[addr], index)
		}
	}
	return holders, nil
}

// HasAddress reports whether any interface has the IP address.
func (c *Conn) HasAddress(addr netip.Addr) (bool, error) {
	holders, err := c.Addrs()
	return holders[addr.Unmap()] != nil, err
}

// addrs returns the IP addresses of the Conn's namespace, by the index of their interface.
func (c *Conn) addrs() (map[uint32][]netip.Addr, error) {
	replies, err := c.request(unix.RTM_GETADDR, netlink.Dump, make([]byte, unix.SizeofIfAddrmsg), netlink.NewAttributeEncoder())
	if err != nil {
		return nil, err
	}
	addrs := make(map[uint32][]netip.Addr)
	for _, m := range replies {
		attrs, err := attributes(m.Data, unix.SizeofIfAddrmsg)
		if err != nil {
			return nil, err
		}
		var addr netip.Addr
		for attrs.Next() {
			// Where both are given, IFA_ADDRESS is the far end of a point-to-point link.
			if attrs.Type() == unix.IFA_LOCAL || attrs.Type() == unix.IFA_ADDRESS && !addr.IsValid() {
				addr, _ = netip.AddrFromSlice(attrs.Bytes())
			}
		}
		if err := attrs.Err(); err != nil {
			return nil, err
		}
		if index := binary.NativeEndian.Uint32(m.Data[4:]); addr.IsValid() && m.Data[2]&unix.IFA_F_DADFAILED == 0 {
			addrs[index] = append(addrs[index], addr)
		}
	}
	return addrs, nil
}
