package nlserver

import (
	"errors"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/wire"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

const (
	// overhead is the part of a message's buffer that the kernel uses for itself, as in
	// SKB_WITH_OVERHEAD.
	overhead = 320
	// maxReply is the room for attributes in a single reply: NLMSG_DEFAULT_SIZE.
	maxReply = 4096 - overhead - wire.HeaderLen
	// maxDevName is the most that nldev_policy allows, without the NUL.
	maxDevName = 64
)

// An extAckError is an errno with an extended acknowledgement.
type extAckError struct {
	errno syscall.Errno
	text  string
}

func (r extAckError) Error() string { return r.text }
func (r extAckError) Unwrap() error { return r.errno }

var errNotModelled = extAckError{syscall.EOPNOTSUPP, "rdmafake does not model this request"}

// A dump returns the attributes of its next message, in at most room bytes, or nil
// at the end. It is called with the Machine locked.
type dump func(room int) ([]wire.Attr, error)

// A socket has one user at a time.
type socket struct {
	machine *machine.Machine
	ns      *machine.NetNS
	before  func(hook.Request) error
	queued  []wire.Message
	// dump, unless nil, answers dumpRequest.
	dump        dump
	dumpRequest wire.Message
}

func (*socket) Close() error { return nil }

// Send answers each request of a datagram in turn, as rdma_nl_rcv_skb does.
func (s *socket) Send(datagram []byte) error {
	for _, m := range wire.SplitMessages(datagram) {
		if err := s.answer(m); err != nil {
			return err
		}
	}
	return nil
}

// answer handles a request and queues the reply. For a dump, Receive builds the replies later.
func (s *socket) answer(m wire.Message) error {
	reply, err := s.handle(m)
	switch {
	case err != nil && !errors.As(err, new(syscall.Errno)):
		return err
	case reply != nil:
		s.queued = append(s.queued, wire.Message{Type: m.Type, Seq: m.Seq, Payload: reply})
	case err != nil || m.Flags&wire.FlagAck != 0:
		s.queued = append(s.queued, acknowledge(m, err))
	}
	return nil
}

// handle returns the payload of the reply, if the request has one.
func (s *socket) handle(m wire.Message) ([]byte, error) {
	if m.Type == wire.TypeNoop {
		return nil, nil
	}
	r := newRequest(s.machine, s.ns, m.Payload)
	number, isDump := m.Type&^(nldev.ClientNLDEV<<10), m.Flags&wire.FlagDump != 0
	if err := s.before(hook.Request{Command: number, Dump: isDump, Device: r.optional(nldev.AttrDevIndex), Port: r.optional(nldev.AttrPortIndex)}); err != nil {
		return nil, err
	}
	c := commands[number]
	switch {
	case isDump && c.dump == nil, !isDump && c.get == nil && c.set == nil:
		return nil, errNotModelled
	case len(r.string(nldev.AttrDevName)) > maxDevName:
		// The library sends this to learn whether the kernel knows a command.
		return nil, extAckError{syscall.EINVAL, "Attribute failed policy validation"}
	case isDump && s.dump != nil:
		return nil, syscall.EBUSY
	case isDump:
		return nil, s.machine.Read(func() (err error) {
			s.dumpRequest = m
			s.dump, err = c.dump(r)
			return err
		})
	}
	handler, run := c.get, s.machine.Read
	if c.set != nil {
		handler, run = c.set, s.machine.Change
	}
	var attrs []wire.Attr
	if err := run(func() (err error) { attrs, err = handler(r); return err }); err != nil {
		return nil, err
	}
	if reply := wire.JoinAttrs(attrs...); len(reply) <= maxReply {
		return reply, nil
	}
	return nil, syscall.EMSGSIZE
}

// acknowledge returns the NLMSG_ERROR for a request. A nil err is success.
func acknowledge(m wire.Message, err error) wire.Message {
	var errno syscall.Errno
	errors.As(err, &errno)
	ack := wire.Message{Type: wire.TypeError, Seq: m.Seq, Payload: append(wire.ErrorCode(errno), wire.JoinMessages(m)...)}
	if r := (extAckError{}); errors.As(err, &r) {
		ack.Flags = wire.FlagAckTLVs
		ack.Payload = append(ack.Payload, wire.JoinAttrs(wire.String(wire.AttrErrorText, r.text))...)
	}
	return ack
}

// Receive builds a dump's next message if nothing else is queued.
func (s *socket) Receive(buf []byte) (int, error) {
	if len(s.queued) == 0 && s.dump != nil {
		if err := s.continueDump(len(buf) - overhead - wire.HeaderLen); err != nil {
			return 0, err
		}
	}
	if len(s.queued) == 0 {
		return 0, nlsock.ErrEmpty
	}
	datagram := wire.JoinMessages(s.queued[0])
	s.queued = s.queued[1:]
	copy(buf, datagram)
	return len(datagram), nil
}

// continueDump follows netlink_dump, which puts a handler's error into NLMSG_DONE.
func (s *socket) continueDump(room int) error {
	var attrs []wire.Attr
	err := s.machine.Read(func() (err error) { attrs, err = s.dump(room); return err })
	var errno syscall.Errno
	if err != nil && !errors.As(err, &errno) {
		return err
	}
	m := wire.Message{Type: s.dumpRequest.Type, Seq: s.dumpRequest.Seq, Payload: wire.JoinAttrs(attrs...)}
	if attrs == nil {
		m.Type, m.Payload, s.dump = wire.TypeDone, wire.ErrorCode(errno), nil
	}
	s.queued = append(s.queued, m)
	return nil
}
