package netdev

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/mdlayher/netlink"

	"github.com/rdmanl/rdmanl/internal/lazy"
)

// These are Linux's numbers. They are spelled out because rdmafake runs on other systems too.
const (
	headerSize = 16 // struct nlmsghdr
	infoSize   = 16 // struct ifinfomsg

	newLink = 16 // RTM_NEWLINK
	delLink = 17 // RTM_DELLINK

	typeEthernet   = 1       // ARPHRD_ETHER
	typeInfiniBand = 32      // ARPHRD_INFINIBAND
	flagUp         = 0x1     // IFF_UP
	flagSlave      = 0x800   // IFF_SLAVE
	flagLowerUp    = 0x10000 // IFF_LOWER_UP

	attrAddress      = 1  // IFLA_ADDRESS
	attrName         = 3  // IFLA_IFNAME
	attrMTU          = 4  // IFLA_MTU
	attrLink         = 5  // IFLA_LINK
	attrMaster       = 10 // IFLA_MASTER
	attrLinkInfo     = 18 // IFLA_LINKINFO
	attrLinkNetNSID  = 37 // IFLA_LINK_NETNSID
	attrPhysPortName = 38 // IFLA_PHYS_PORT_NAME
	attrCarrierUps   = 47 // IFLA_CARRIER_UP_COUNT
	attrKind         = 1  // IFLA_INFO_KIND
	attrData         = 2  // IFLA_INFO_DATA
	attrSlaveKind    = 4  // IFLA_INFO_SLAVE_KIND
	attrSlaveData    = 5  // IFLA_INFO_SLAVE_DATA
	attrVXLANLink    = 3  // IFLA_VXLAN_LINK

	attrMemberState = 1    // IFLA_BOND_SLAVE_STATE
	attrMemberMII   = 2    // IFLA_BOND_SLAVE_MII_STATUS
	attrMemberLACP  = 7    // IFLA_BOND_SLAVE_AD_ACTOR_OPER_PORT_STATE
	memberBackup    = 1    // BOND_STATE_BACKUP
	memberLinkDown  = 2    // BOND_LINK_DOWN
	lacpNoPartner   = 0xc0 // LACP_STATE_DEFAULTED and LACP_STATE_EXPIRED
)

// stackedKinds are those whose IFLA_LINK is the interface below. For veth and netkit
// it is the peer, and for an IP tunnel a hint for routing. For an IPoIB partition it
// is the parent's index, with nothing to say which namespace the parent is in.
var stackedKinds = []string{"vlan", "macvlan", "macvtap", "ipvlan", "ipvtap", "macsec", "dsa", "virt_wifi"}

// decodeLink decodes an RTM_NEWLINK about an interface of the given namespace.
func decodeLink(data []byte, in namespace) (Link, error) {
	attrs, err := attributes(data, infoSize)
	if err != nil {
		return Link{}, err
	}
	l := Link{id: id{in, binary.NativeEndian.Uint32(data[4:])}, lower: id{namespace: in}}
	flags := binary.NativeEndian.Uint32(data[8:])
	l.up, l.settings.Up = flags&flagLowerUp != 0, flags&flagUp != 0
	var iflink uint32
	for attrs.Next() {
		switch attrs.Type() {
		case attrName:
			l.Name = attrs.String()
		case attrAddress:
			l.HardwareAddr = attrs.Bytes()
		case attrMTU:
			l.settings.MTU = attrs.Uint32()
		case attrCarrierUps:
			l.carrierUps = attrs.Uint32()
		case attrPhysPortName:
			l.physPortName = attrs.String()
		case attrMaster:
			l.master = id{in, attrs.Uint32()}
		case attrLink:
			iflink = attrs.Uint32()
		case attrLinkNetNSID:
			// rtnl_fill_link_netnsid gives the ID that the asking socket's namespace uses.
			l.lower.namespace = namespace(attrs.Int32())
		case attrLinkInfo:
			attrs.Nested(l.decodeInfo)
		}
	}
	if slices.Contains(stackedKinds, l.kind) {
		l.lower.index = iflink
	}
	// Hyper-V's netvsc has no kind, but marks its VF as bonding marks a member. mana's
	// port then names the netvsc interface, while the VF carries the traffic.
	l.bonded = l.bonded || l.master.index != 0 && flags&flagSlave != 0
	l.IPoIB = binary.NativeEndian.Uint16(data[2:]) == typeInfiniBand && !isBond(l.kind)
	l.Secondary = l.IPoIB && iflink != 0 && iflink != l.id.index || representorPattern().MatchString(l.physPortName)
	return l, attrs.Err()
}

// These match the phys_port_name of a representor, and that of a physical port, which can be split.
var (
	representorPattern = lazy.Regexp(`^(c\d+)?pf\d`)
	uplinkPattern      = lazy.Regexp(`^p\d+(s\d+)?$`)
)

func isBond(kind string) bool { return kind == "bond" || kind == "team" }

// decodeInfo relies on rtnl_link_info_fill to put the kind before its data.
func (l *Link) decodeInfo(info *netlink.AttributeDecoder) error {
	var masterKind string
	for info.Next() {
		switch {
		case info.Type() == attrKind:
			l.kind = info.String()
		case info.Type() == attrSlaveKind:
			masterKind = info.String()
			l.bonded = isBond(masterKind)
		case info.Type() == attrSlaveData && masterKind == "bond":
			info.Nested(l.decodeMember)
		case info.Type() == attrData && l.kind == "vxlan":
			info.Nested(l.decodeVXLAN)
		}
	}
	return nil
}

// decodeMember takes a member for down if its bond does, or if LACP has left it out for want of a partner.
func (l *Link) decodeMember(data *netlink.AttributeDecoder) error {
	var backup, alone bool
	for data.Next() {
		switch data.Type() {
		case attrMemberState:
			backup = data.Uint8() == memberBackup
		case attrMemberMII:
			l.up = l.up && data.Uint8() < memberLinkDown
		case attrMemberLACP:
			alone = data.Uint8()&lacpNoPartner != 0
		}
	}
	l.up = l.up && (!backup || !alone)
	return nil
}

// decodeVXLAN finds the interface that a VXLAN was stacked on, if any.
func (l *Link) decodeVXLAN(data *netlink.AttributeDecoder) error {
	for data.Next() {
		if data.Type() == attrVXLANLink {
			l.lower.index = data.Uint32()
		}
	}
	return nil
}

var errShortMessage = errors.New("short rtnetlink message")

// attributes returns a decoder for what follows a header of the given size.
func attributes(data []byte, headerSize int) (*netlink.AttributeDecoder, error) {
	if len(data) < headerSize {
		return nil, fmt.Errorf("%w: %d bytes", errShortMessage, len(data))
	}
	return netlink.NewAttributeDecoder(data[headerSize:])
}

// A Notice says that a network interface has come, gone or changed.
type Notice struct {
	Index uint32
	Name  string
	// Hardware is true for an Ethernet interface that has no IFLA_INFO_KIND, unlike a veth or a VLAN.
	Hardware bool
	// Bond is true for a bond or a team, but not for its members.
	Bond bool
	// Arrived is true if the interface was made, or moved into its namespace.
	Arrived bool
}

// DecodeNotice decodes a datagram of RTNLGRP_LINK, which rtmsg_ifinfo fills with one
// message. It reports false for any other, and for what a bridge says of its ports.
func DecodeNotice(datagram []byte) (_ Notice, ok bool) {
	if len(datagram) < headerSize+infoSize {
		return Notice{}, false
	}
	order := binary.NativeEndian
	messageType, info := order.Uint16(datagram[4:]), datagram[headerSize:]
	if family := info[0]; family != 0 || messageType != newLink && messageType != delLink {
		return Notice{}, false
	}
	link, _ := decodeLink(info, ownNamespace) // The index alone is worth having.
	return Notice{
		Index:    order.Uint32(info[4:]),
		Name:     link.Name,
		Hardware: link.kind == "" && order.Uint16(info[2:]) == typeEthernet,
		Bond:     isBond(link.kind),
		// register_netdevice and dev_change_net_namespace mark every flag as changed.
		Arrived: messageType == newLink && order.Uint32(info[12:]) == math.MaxUint32,
	}, true
}
