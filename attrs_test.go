package rdmanl_test

import (
	"net/netip"
	"os"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/fixture"
	"github.com/rdmanl/rdmanl/internal/wire"
)

// The bytes in this file are built by hand: they are malformed, or come from
// kernels and devices that no guest has.

const dataType = 5<<10 | 1

// answers returns the steps of one request after another, each answered by one
// datagram to a message.
func answers(all ...[]wire.Message) (steps []fixture.Step) {
	for i, messages := range all {
		steps = append(steps, fixture.Step{Sent: []byte{}})
		for _, m := range messages {
			m.Seq = uint32(i + 1)
			steps = append(steps, fixture.Step{Received: wire.JoinMessages(m)})
		}
	}
	return steps
}

func reply(all ...wire.Attr) []wire.Message {
	return []wire.Message{{Type: dataType, Payload: wire.JoinAttrs(all...)}}
}

func answering(t *testing.T, all ...[]wire.Message) *rdmanl.Conn {
	return conntest.Open(t, fixture.Play(answers(all...)))
}

func TestMalformedReplies(t *testing.T) {
	index := wire.U32(1, 0)
	for name, answer := range map[string][]wire.Message{
		"a u32 of one byte":      reply(wire.U8(1, 0)),
		"a u64 of four bytes":    reply(index, wire.U32(4, 0)),
		"a u8 of four bytes":     reply(index, wire.U32(14, 0)),
		"an unterminated string": reply(index, wire.Attr{Type: 5, Value: []byte("1.0")}),
		"no attributes":          reply(),
		"an attribute of size 0": {{Type: dataType, Payload: make([]byte, 8)}},
		"an ack for a reply":     {{Type: wire.TypeError, Payload: wire.ErrorCode(0)}},
		"an error with no code":  {{Type: wire.TypeError}},
		"a positive error code":  {{Type: wire.TypeError, Payload: wire.Native.AppendUint32(nil, 5)}},
		"an oversized datagram":  reply(index, wire.Attr{Type: 999, Value: make([]byte, 40_000)}),
	} {
		t.Run(name, func(t *testing.T) {
			dev, err := answering(t, answer).Device(rdmanl.DeviceReq{})
			conntest.WantError(t, err, rdmanl.ErrMalformed, "rdmanl: get device 0: malformed message")
			test.Equal(t, "the device", dev, rdmanl.Device{})
		})
	}
}

// A kernel sends such a name, rarely, while the device is being renamed.
func TestTornNames(t *testing.T) {
	device := func(name string) []wire.Message {
		return reply(wire.U32(1, 0), wire.Attr{Type: 2, Value: []byte(name)}, wire.U32(3, 1))
	}
	torn, whole, done := device("rxe\xa5"), device("rxe0\x00"), wire.Message{Type: wire.TypeDone, Payload: wire.ErrorCode(0)}
	want := rdmanl.Device{Name: "rxe0", Ports: 1}
	dev, err := answering(t, torn, whole).Device(rdmanl.DeviceReq{})
	test.Check(t, err)
	test.Equal(t, "the device", dev, want)
	_, err = answering(t, torn, torn, torn, torn).Device(rdmanl.DeviceReq{})
	conntest.WantError(t, err, rdmanl.ErrMalformed, "attribute 2")

	// An interrupted dump costs its socket, so the sequence starts again.
	afterTorn := func(all ...[]wire.Message) *rdmanl.Conn {
		return conntest.Open(t, fixture.Play(append(answers(torn), answers(all...)...)))
	}
	all, err := afterTorn(append(whole, done), append(whole, done)).Devices()
	test.Check(t, err)
	test.Equal(t, "the devices", all, []rdmanl.Device{want})
	ports, err := afterTorn(append(whole, done), whole).Ports(rdmanl.PortReq{})
	test.Check(t, err)
	test.Equal(t, "the ports", ports, []rdmanl.Port{{DevName: "rxe0", Index: 1}})
}

func TestAddressFamilies(t *testing.T) {
	const cmIDN, src, familyInet6, familyIB = 63, 33, 10, 27
	sockaddr := func(family uint16, rest ...byte) []byte {
		return append(append(wire.Native.AppendUint16(nil, family), rest...), make([]byte, 126-len(rest))...)
	}
	linkLocal := netip.MustParseAddr("fe80::1")
	scoped := append(append([]byte{0x1c, 0x06, 1, 2, 3, 4}, linkLocal.AsSlice()...), 9, 9, 9, 9)
	for want, value := range map[netip.AddrPort][]byte{
		{}:                                  sockaddr(familyIB, 0xff, 0xff, 1, 2, 3, 4),
		netip.AddrPortFrom(linkLocal, 7174): sockaddr(familyInet6, scoped...),
	} {
		id, err := answering(t, reply(wire.U32(cmIDN, 0), wire.Attr{Type: src, Value: value})).CMID(rdmanl.CMIDReq{})
		test.Check(t, err)
		test.Equal(t, "Src", id.Src, want)
	}
	_, err := answering(t, reply(wire.U32(cmIDN, 0), wire.Attr{Type: src, Value: []byte{2, 0}})).CMID(rdmanl.CMIDReq{})
	conntest.WantError(t, err, rdmanl.ErrMalformed, "attribute 33 has the wrong form")
}

func TestUnevenDriverAttributes(t *testing.T) {
	const cqn, driver, entry, text, value = 61, 52, 53, 54, 57
	cq, err := answering(t, reply(wire.U32(cqn, 0),
		wire.Nest(driver, wire.U32(value, 1), wire.String(text, "lone"), wire.Nest(entry, wire.String(text, "a"), wire.String(text, "b"))),
		wire.Nest(driver, wire.String(text, "last")),
	)).CQ(rdmanl.CQReq{})
	test.Check(t, err)
	test.Equal(t, "Driver", cq.Driver, []rdmanl.Driver{{U32: test.Ptr[uint32](1)}, {Name: "lone"}, {Name: "a", String: test.Ptr("b")}, {Name: "last"}})
}

func TestSwitch(t *testing.T) {
	device := reply(wire.U32(1, 0), wire.String(2, "switch0"), wire.U32(3, 0))
	ports, err := answering(t, append(device, wire.Message{Type: wire.TypeDone, Payload: wire.ErrorCode(0)}), device).Ports(rdmanl.PortReq{})
	test.Check(t, err)
	test.Equal(t, "the ports", ports, []rdmanl.Port{{DevName: "switch0"}})
	_, err = answering(t, []wire.Message{{Type: wire.TypeError, Payload: wire.ErrorCode(syscall.EINVAL)}}, device).Port(rdmanl.PortReq{PortIndex: 1})
	conntest.WantError(t, err, os.ErrNotExist, "switch0 has only port 0")
}
