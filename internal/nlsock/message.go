package nlsock

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"syscall"
)

// The framing of linux/netlink.h. Package x/sys/unix has these only on Linux.
const (
	headerLen     = 16
	attrHeaderLen = 4

	typeNoop    = 1
	typeError   = 2
	typeDone    = 3
	typeMinData = 0x10

	flagRequest = 0x1
	flagAck     = 0x4
	flagDump    = 0x300
	flagCapped  = 0x100
	flagAckTLVs = 0x200

	attrErrorText = 1
)

// ErrMalformed marks bytes that break the protocol.
var ErrMalformed = errors.New("malformed message")

// A KernelError is the kernel's refusal of a request.
type KernelError struct {
	Errno syscall.Errno
	// Text is the extended acknowledgement, if there was one.
	Text string
	// InDump is set when the error ended a dump that had started.
	InDump bool
}

func (e *KernelError) Error() string { return e.Errno.Error() }
func (e *KernelError) Unwrap() error { return e.Errno }

type message struct {
	typ, flags uint16
	seq        uint32
	payload    []byte
}

func appendMessage(b []byte, m message) []byte {
	b = binary.NativeEndian.AppendUint32(b, uint32(headerLen+len(m.payload)))
	b = binary.NativeEndian.AppendUint16(b, m.typ)
	b = binary.NativeEndian.AppendUint16(b, m.flags)
	b = binary.NativeEndian.AppendUint32(b, m.seq)
	b = binary.NativeEndian.AppendUint32(b, 0) // The kernel answers the sending socket.
	return append(b, m.payload...)
}

// cutMessage splits the first message from a datagram.
func cutMessage(b []byte) (m message, rest []byte, err error) {
	if len(b) < headerLen {
		return message{}, nil, fmt.Errorf("%w: %d bytes are too few for a header", ErrMalformed, len(b))
	}
	length := binary.NativeEndian.Uint32(b)
	if length < headerLen || uint64(length) > uint64(len(b)) {
		return message{}, nil, fmt.Errorf("%w: it claims %d bytes of %d", ErrMalformed, length, len(b))
	}
	return message{
		typ:     binary.NativeEndian.Uint16(b[4:]),
		flags:   binary.NativeEndian.Uint16(b[6:]),
		seq:     binary.NativeEndian.Uint32(b[8:]),
		payload: b[headerLen:length],
	}, skip(b, int(length)), nil
}

// skip drops n bytes and their padding from b.
func skip(b []byte, n int) []byte { return b[min((n+3)&^3, len(b)):] }

// received trims buf to the datagram of length n that was read into it.
func received(buf []byte, n int) ([]byte, error) {
	if n > len(buf) || n == 0 {
		return nil, fmt.Errorf("%w: a datagram of %d bytes, for a buffer of %d", ErrMalformed, n, len(buf))
	}
	return buf[:n], nil
}

// status reads the outcome from an NLMSG_ERROR or NLMSG_DONE.
func (m message) status() error {
	errno, err := m.errno()
	if errno == 0 {
		return err
	}
	return &KernelError{Errno: errno, Text: m.errorText(), InDump: m.typ == typeDone}
}

// errno returns the code of an NLMSG_ERROR or NLMSG_DONE, which is 0 for success.
func (m message) errno() (syscall.Errno, error) {
	if len(m.payload) < 4 {
		return 0, fmt.Errorf("%w: the closing message has no error code", ErrMalformed)
	}
	code := int32(binary.NativeEndian.Uint32(m.payload))
	if code > 0 || code < -4095 {
		return 0, fmt.Errorf("%w: error code %d", ErrMalformed, code)
	}
	return syscall.Errno(-code), nil
}

// errorText returns the kernel's explanation. A damaged one is dropped, so
// that it cannot mask the errno.
func (m message) errorText() string {
	if m.flags&flagAckTLVs == 0 {
		return ""
	}
	attrs := m.payload[4:]
	switch {
	case m.typ == typeDone:
	case m.flags&flagCapped != 0:
		attrs = skip(attrs, headerLen)
	default:
		_, attrs, _ = cutMessage(attrs) // The echoed request.
	}
	for len(attrs) >= attrHeaderLen {
		length := int(binary.NativeEndian.Uint16(attrs))
		if length < attrHeaderLen || length > len(attrs) {
			break
		}
		if binary.NativeEndian.Uint16(attrs[2:]) == attrErrorText {
			text, _, _ := bytes.Cut(attrs[attrHeaderLen:length], []byte{0})
			return string(text)
		}
		attrs = skip(attrs, length)
	}
	return ""
}
