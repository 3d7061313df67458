package rdmanl_test

import "encoding/binary"

// A second, naive reading of the wire format, for tests that take recorded
// bytes apart or build foreign ones by hand.

const (
	headerLen = 16
	typeError = 2
	typeDone  = 3
	nestedBit = 0x8000
)

var native = binary.NativeEndian

func padded(n int) int { return (n + 3) &^ 3 }

type attribute struct {
	typ   uint16 // with its flags
	value []byte
}

// splitAttrs takes well-formed attributes apart.
func splitAttrs(b []byte) (all []attribute) {
	for len(b) > 0 {
		length := int(native.Uint16(b))
		all = append(all, attribute{native.Uint16(b[2:]), b[4:length]})
		b = b[padded(length):]
	}
	return all
}

func joinAttrs(all ...attribute) (b []byte) {
	for _, a := range all {
		b = native.AppendUint16(native.AppendUint16(b, uint16(4+len(a.value))), a.typ)
		b = append(append(b, a.value...), make([]byte, padded(len(a.value))-len(a.value))...)
	}
	return b
}

func u8Attr(typ uint16, v uint8) attribute      { return attribute{typ, []byte{v}} }
func u32Attr(typ uint16, v uint32) attribute    { return attribute{typ, native.AppendUint32(nil, v)} }
func u64Attr(typ uint16, v uint64) attribute    { return attribute{typ, native.AppendUint64(nil, v)} }
func stringAttr(typ uint16, v string) attribute { return attribute{typ, []byte(v + "\x00")} }

func nestAttr(typ uint16, inner ...attribute) attribute { return attribute{typ, joinAttrs(inner...)} }

type message struct {
	typ, flags uint16
	seq        uint32
	payload    []byte
}

// splitMessages takes a well-formed datagram apart.
func splitMessages(b []byte) (all []message) {
	for len(b) > 0 {
		length := int(native.Uint32(b))
		all = append(all, message{native.Uint16(b[4:]), native.Uint16(b[6:]), native.Uint32(b[8:]), b[headerLen:length]})
		b = b[padded(length):]
	}
	return all
}

func joinMessages(all ...message) (b []byte) {
	for _, m := range all {
		b = native.AppendUint32(b, uint32(headerLen+len(m.payload)))
		b = native.AppendUint16(native.AppendUint16(b, m.typ), m.flags)
		b = native.AppendUint32(native.AppendUint32(b, m.seq), 0)
		b = append(append(b, m.payload...), make([]byte, padded(len(m.payload))-len(m.payload))...)
	}
	return b
}
