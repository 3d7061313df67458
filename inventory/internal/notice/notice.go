// Package notice decodes the uevents and rtnetlink notices that can mean that an RDMA
// device has changed. They say where to look, and are never taken for a device's state.
package notice

import (
	"bytes"
	"encoding/binary"
	"math"
	"path"

	"github.com/mdlayher/netlink"
)

// A Uevent is about an RDMA device or its uverbs node.
//
// kobject_uevent_net_broadcast sends a device's uevents only to its own network namespace.
// In shared mode each other namespace hears of its own copy, which add_one_compat_dev
// makes. A uverbs node belongs to no namespace, so its uevents go to all that the initial
// user namespace owns. The node is removed and added again when its device moves.
type Uevent struct {
	// Device is the device's name, or "" for a uverbs node.
	Device string
	// Renamed is true if Device is a new name.
	Renamed bool
}

// DecodeUevent reports false for a uevent about anything else.
func DecodeUevent(datagram []byte) (_ Uevent, ok bool) {
	var action, devpath, subsystem []byte
	for field := range bytes.SplitSeq(datagram, []byte{0}) {
		switch key, value, _ := bytes.Cut(field, []byte("=")); string(key) {
		case "ACTION":
			action = value
		case "DEVPATH":
			devpath = value
		case "SUBSYSTEM":
			subsystem = value
		}
	}
	switch string(subsystem) {
	case "infiniband":
		return Uevent{Device: path.Base(string(devpath)), Renamed: string(action) == "move"}, true
	case "infiniband_verbs":
		return Uevent{}, true
	}
	return Uevent{}, false
}

// A Link says that a network interface has come, gone or changed.
type Link struct {
	Index uint32
	Name  string
	// Hardware is true for an Ethernet interface that has no IFLA_INFO_KIND, unlike a veth or a VLAN.
	Hardware bool
	// Bond is true for a bond or a team, but not for its members.
	Bond bool
	// Arrived is true if the interface was made, or moved into its namespace.
	Arrived bool
}

// These are Linux's numbers. They are spelled out because rdmafake runs on other systems too.
const (
	headerSize = 16 // struct nlmsghdr
	infoSize   = 16 // struct ifinfomsg

	newLink      = 16 // RTM_NEWLINK
	delLink      = 17 // RTM_DELLINK
	ethernet     = 1  // ARPHRD_ETHER
	attrName     = 3  // IFLA_IFNAME
	attrLinkInfo = 18 // IFLA_LINKINFO
	attrKind     = 1  // IFLA_INFO_KIND
)

// DecodeLink decodes a datagram of RTNLGRP_LINK, which rtmsg_ifinfo fills with one
// message. It reports false for any other, and for what a bridge says of its ports.
func DecodeLink(datagram []byte) (_ Link, ok bool) {
	if len(datagram) < headerSize+infoSize {
		return Link{}, false
	}
	order := binary.NativeEndian
	messageType, info := order.Uint16(datagram[4:]), datagram[headerSize:]
	if family := info[0]; family != 0 || messageType != newLink && messageType != delLink {
		return Link{}, false
	}
	name, kind := nameAndKind(info[infoSize:])
	return Link{
		Index:    order.Uint32(info[4:]),
		Name:     name,
		Hardware: kind == "" && order.Uint16(info[2:]) == ethernet,
		Bond:     kind == "bond" || kind == "team",
		// register_netdevice and dev_change_net_namespace mark every flag as changed.
		Arrived: messageType == newLink && order.Uint32(info[12:]) == math.MaxUint32,
	}, true
}

// nameAndKind leaves empty what it cannot decode, since the index alone is worth having.
func nameAndKind(data []byte) (name, kind string) {
	attrs, err := netlink.NewAttributeDecoder(data)
	for err == nil && attrs.Next() {
		switch attrs.Type() {
		case attrName:
			name = attrs.String()
		case attrLinkInfo:
			attrs.Nested(func(info *netlink.AttributeDecoder) error {
				for info.Next() {
					if info.Type() == attrKind {
						kind = info.String()
					}
				}
				return nil
			})
		}
	}
	return name, kind
}
