package rdmanl_test

import (
	"net/netip"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/fixture"
)

// The bytes in this file are built by hand: they are malformed, or come from
// kernels and devices that no guest has.

const dataType = 5<<10 | 1

// answers returns the steps of one request after another, each answered by one
// datagram to a message.
func answers(all ...[]message) (steps []fixture.Step) {
	for i, messages := range all {
		steps = append(steps, fixture.Step{Sent: []byte{}})
		for _, m := range messages {
			m.seq = uint32(i + 1)
			steps = append(steps, fixture.Step{Received: joinMessages(m)})
		}
	}
	return steps
}

func reply(all ...attribute) []message { return []message{{typ: dataType, payload: joinAttrs(all...)}} }

func answering(t *testing.T, all ...[]message) *rdmanl.Conn {
	return openOn(t, fixture.Play(answers(all...)))
}

func TestMalformedReplies(t *testing.T) {
	index := u32Attr(1, 0)
	for name, answer := range map[string][]message{
		"a u32 of one byte":      reply(u8Attr(1, 0)),
		"a u64 of four bytes":    reply(index, u32Attr(4, 0)),
		"a u8 of four bytes":     reply(index, u32Attr(14, 0)),
		"an unterminated string": reply(index, attribute{5, []byte("1.0")}),
		"no attributes":          reply(),
		"an attribute of size 0": {{typ: dataType, payload: make([]byte, 8)}},
		"an ack for a reply":     {{typ: typeError, payload: errorCode(0)}},
		"an error with no code":  {{typ: typeError}},
		"a positive error code":  {{typ: typeError, payload: native.AppendUint32(nil, 5)}},
		"an oversized datagram":  reply(index, attribute{999, make([]byte, 40_000)}),
	} {
		t.Run(name, func(t *testing.T) {
			dev, err := answering(t, answer).Device(rdmanl.DeviceReq{})
			wantError(t, err, nlsock.ErrMalformed, "rdmanl: get device 0: malformed message")
			wantEqual(t, "the device", dev, rdmanl.Device{})
		})
	}
}

// A kernel sends such a name, rarely, while the device is being renamed.
func TestTornNames(t *testing.T) {
	device := func(name string) []message { return reply(u32Attr(1, 0), attribute{2, []byte(name)}, u32Attr(3, 1)) }
	torn, whole, done := device("rxe\xa5"), device("rxe0\x00"), message{typ: typeDone, payload: errorCode(0)}
	want := rdmanl.Device{Name: "rxe0", Ports: 1}
	dev, err := answering(t, torn, whole).Device(rdmanl.DeviceReq{})
	test.Check(t, err)
	wantEqual(t, "the device", dev, want)
	_, err = answering(t, torn, torn, torn, torn).Device(rdmanl.DeviceReq{})
	wantError(t, err, nlsock.ErrMalformed, "attribute 2")

	// An interrupted dump costs its socket, so the sequence starts again.
	afterTorn := func(all ...[]message) *rdmanl.Conn {
		return openOn(t, fixture.Play(append(answers(torn), answers(all...)...)))
	}
	all, err := afterTorn(append(whole, done), append(whole, done)).Devices()
	test.Check(t, err)
	wantEqual(t, "the devices", all, []rdmanl.Device{want})
	ports, err := afterTorn(append(whole, done), whole).Ports(rdmanl.PortReq{})
	test.Check(t, err)
	wantEqual(t, "the ports", ports, []rdmanl.Port{{DevName: "rxe0", Index: 1}})
}

func TestErrorAfterGoodMessages(t *testing.T) {
	const cqTable, cqEntry, cqn, ackTLVs = 35, 36, 61, 0x200
	dump := append(reply(nestAttr(cqTable, nestAttr(cqEntry, u32Attr(cqn, 7)))),
		message{typ: typeDone, flags: ackTLVs, payload: append(errorCode(syscall.EIO), joinAttrs(u32Attr(2, 0), stringAttr(1, "no\nluck"))...)})
	all, err := answering(t, dump).CQs(rdmanl.CQReq{})
	wantError(t, err, syscall.EIO, `(the kernel says "no\nluck")`)
	wantEqual(t, "the CQs", all, nil)
}

func TestEndlessRawDump(t *testing.T) {
	const qpTable, qpEntry, raw = 19, 20, 85
	dump := reply(nestAttr(qpTable, nestAttr(qpEntry, attribute{raw, []byte{1}})))
	for range 100 {
		dump = append(dump, reply(nestAttr(qpTable))...)
	}
	all, err := answering(t, dump).RawQPs(rdmanl.QPReq{})
	wantError(t, err, rdmanl.ErrIncomplete, "one raw QP is too large")
	wantEqual(t, "the entries", all, [][]byte{{1}})
}

func TestAddressFamilies(t *testing.T) {
	const cmIDN, src, familyInet6, familyIB = 63, 33, 10, 27
	sockaddr := func(family uint16, rest ...byte) []byte {
		return append(append(native.AppendUint16(nil, family), rest...), make([]byte, 126-len(rest))...)
	}
	linkLocal := netip.MustParseAddr("fe80::1")
	scoped := append(append([]byte{0x1c, 0x06, 1, 2, 3, 4}, linkLocal.AsSlice()...), 9, 9, 9, 9)
	for want, value := range map[netip.AddrPort][]byte{
		{}:                                  sockaddr(familyIB, 0xff, 0xff, 1, 2, 3, 4),
		netip.AddrPortFrom(linkLocal, 7174): sockaddr(familyInet6, scoped...),
	} {
		id, err := answering(t, reply(u32Attr(cmIDN, 0), attribute{src, value})).CMID(rdmanl.CMIDReq{})
		test.Check(t, err)
		wantEqual(t, "Src", id.Src, want)
	}
	_, err := answering(t, reply(u32Attr(cmIDN, 0), attribute{src, []byte{2, 0}})).CMID(rdmanl.CMIDReq{})
	wantError(t, err, nlsock.ErrMalformed, "attribute 33 has the wrong form")
}

func TestUnevenDriverAttributes(t *testing.T) {
	const cqn, driver, entry, text, value = 61, 52, 53, 54, 57
	cq, err := answering(t, reply(u32Attr(cqn, 0),
		nestAttr(driver, u32Attr(value, 1), stringAttr(text, "lone"), nestAttr(entry, stringAttr(text, "a"), stringAttr(text, "b"))),
		nestAttr(driver, stringAttr(text, "last")),
	)).CQ(rdmanl.CQReq{})
	test.Check(t, err)
	wantEqual(t, "Driver", cq.Driver, []rdmanl.Driver{{U32: test.Ptr[uint32](1)}, {Name: "lone"}, {Name: "a", String: test.Ptr("b")}, {Name: "last"}})
}

func TestSwitch(t *testing.T) {
	device := reply(u32Attr(1, 0), stringAttr(2, "switch0"), u32Attr(3, 0))
	ports, err := answering(t, append(device, message{typ: typeDone, payload: errorCode(0)}), device).Ports(rdmanl.PortReq{})
	test.Check(t, err)
	wantEqual(t, "the ports", ports, []rdmanl.Port{{DevName: "switch0"}})
	_, err = answering(t, []message{{typ: typeError, payload: errorCode(syscall.EINVAL)}}, device).Port(rdmanl.PortReq{PortIndex: 1})
	wantError(t, err, os.ErrNotExist, "switch0 has only port 0")
}

func TestMonitorQueue(t *testing.T) {
	const netNSMode, monitorMode, eventType, monitorType = 66, 103, 102, 5<<10 | 28
	event := func(all ...attribute) fixture.Step {
		return fixture.Step{Received: joinMessages(message{typ: monitorType, payload: joinAttrs(all...)})}
	}
	c := openOn(t, fixture.Play(append(answers(reply(u8Attr(netNSMode, 1), u8Attr(monitorMode, 1))),
		fixture.Step{Errno: syscall.ENOBUFS}, event(u8Attr(eventType, 2)), fixture.Step{Errno: syscall.EAGAIN},
		event(), fixture.Step{Received: joinMessages(reply()...)}, event(u8Attr(eventType, 99)),
	)))
	m, err := c.Monitor()
	test.Check(t, err)
	test.Check(t, m.SetDeadline(time.Time{}))
	for _, want := range []struct {
		event rdmanl.Event
		err   error
	}{
		{event: rdmanl.Event{Type: rdmanl.EventNetdevAttach}},
		{err: rdmanl.ErrEventsLost},
		{err: nlsock.ErrMalformed},
		{event: rdmanl.Event{Type: 99}},
		{err: os.ErrDeadlineExceeded},
	} {
		got, err := m.Receive()
		wantEqual(t, "the event", got, want.event)
		if want.err == nil {
			test.Check(t, err)
		} else {
			wantError(t, err, want.err, "receive event")
		}
	}
	test.Check(t, m.Close())
	_, err = m.Receive()
	wantError(t, err, os.ErrClosed, "receive event")
}
