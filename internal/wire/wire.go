// Package wire reads and writes netlink messages in the plainest way, apart from
// the library's own code. Package rdmafake answers requests with it. Tests use it
// to take recorded bytes apart and to build others by hand.
package wire

import (
	"encoding/binary"
	"syscall"
)

// The framing of linux/netlink.h.
const (
	HeaderLen = 16     // NLMSG_HDRLEN
	TypeNoop  = 1      // NLMSG_NOOP
	TypeError = 2      // NLMSG_ERROR
	TypeDone  = 3      // NLMSG_DONE
	NestedBit = 0x8000 // NLA_F_NESTED

	FlagAck       = 0x4   // NLM_F_ACK
	FlagDump      = 0x300 // NLM_F_DUMP
	FlagAckTLVs   = 0x200 // NLM_F_ACK_TLVS
	AttrErrorText = 1     // NLMSGERR_ATTR_MSG
)

// Native is netlink's byte order.
var Native = binary.NativeEndian

func padded(n int) int { return (n + 3) &^ 3 }

// An Attr is one attribute.
type Attr struct {
	Type  uint16 // with its flags
	Value []byte
}

// U8 returns an attribute of one byte.
func U8(typ uint16, v uint8) Attr { return Attr{typ, []byte{v}} }

// U32 returns an attribute of four bytes.
func U32(typ uint16, v uint32) Attr { return Attr{typ, Native.AppendUint32(nil, v)} }

// U64 returns an attribute of eight bytes.
func U64(typ uint16, v uint64) Attr { return Attr{typ, Native.AppendUint64(nil, v)} }

// String returns an attribute that holds v and a NUL.
func String(typ uint16, v string) Attr { return Attr{typ, []byte(v + "\x00")} }

// Nest returns an attribute that holds others.
func Nest(typ uint16, inner ...Attr) Attr { return Attr{typ, JoinAttrs(inner...)} }

// SplitAttrs takes well-formed attributes apart.
func SplitAttrs(b []byte) (all []Attr) {
	for len(b) > 0 {
		length := int(Native.Uint16(b))
		all = append(all, Attr{Native.Uint16(b[2:]), b[4:length]})
		b = b[padded(length):]
	}
	return all
}

// JoinAttrs encodes attributes.
func JoinAttrs(all ...Attr) (b []byte) {
	for _, a := range all {
		b = Native.AppendUint16(Native.AppendUint16(b, uint16(4+len(a.Value))), a.Type)
		b = append(append(b, a.Value...), make([]byte, padded(len(a.Value))-len(a.Value))...)
	}
	return b
}

// A Message is one message of a datagram.
type Message struct {
	Type, Flags uint16
	Seq         uint32
	Payload     []byte
}

// HasAttrs reports whether the payload is attributes, and not an error code.
func (m Message) HasAttrs() bool { return m.Type != TypeError && m.Type != TypeDone }

// ErrorCode returns the payload of an NLMSG_ERROR or NLMSG_DONE. Zero is success.
func ErrorCode(errno syscall.Errno) []byte { return Native.AppendUint32(nil, -uint32(errno)) }

// SplitMessages takes a well-formed datagram apart.
func SplitMessages(b []byte) (all []Message) {
	for len(b) > 0 {
		length := int(Native.Uint32(b))
		all = append(all, Message{Native.Uint16(b[4:]), Native.Uint16(b[6:]), Native.Uint32(b[8:]), b[HeaderLen:length]})
		b = b[padded(length):]
	}
	return all
}

// JoinMessages encodes a datagram.
func JoinMessages(all ...Message) (b []byte) {
	for _, m := range all {
		b = Native.AppendUint32(b, uint32(HeaderLen+len(m.Payload)))
		b = Native.AppendUint16(Native.AppendUint16(b, m.Type), m.Flags)
		b = Native.AppendUint32(Native.AppendUint32(b, m.Seq), 0)
		b = append(append(b, m.Payload...), make([]byte, padded(len(m.Payload))-len(m.Payload))...)
	}
	return b
}
