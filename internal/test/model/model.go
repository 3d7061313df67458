// Package model imitates how the kernel dumps one kind of object: by position,
// into messages of limited size, building the next when one is read. It also
// answers single gets, of which one send may hold any number.
//
// Its bytes are built by hand. It reaches states that a guest cannot, such as
// hidden entries, failed allocations and IDs far apart. Guests test the real
// thing.
package model

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test/fixture"
	"github.com/rdmanl/rdmanl/internal/wire"
)

// A Kernel is an nlsock.Dialer whose sockets answer from Objects.
type Kernel struct {
	*fixture.Player // for the rest of nlsock.Dialer
	Kind
	Random  *rand.Rand
	Objects []Object // sorted by ID

	// Between, if set, runs before each message of a dump is built, and BeforeGets
	// before each send of single gets is handled.
	Between, BeforeGets func()
	// MaxQueued, unless 0, is how many answers fit into a socket's receive buffer.
	MaxQueued int
	// EmptyReplies makes a get on the wrong port succeed with no object in its reply.
	// Kernels before Linux 6.2 do that for CM IDs.
	EmptyReplies bool
	// Starved is the chance that the allocation of a large message fails.
	Starved float64
	// MaxSockets, unless 0, makes further dials fail.
	MaxSockets int

	// Sockets counts the open sockets. Dumps and Gets count requests, and
	// GetSends the datagrams that held the gets.
	Sockets, Dumps, Gets, GetSends int
	// Described counts the objects that were put into an answer. A real kernel queries
	// the driver each time that it describes a QP.
	Described int
}

// A Kind is the command and the attributes of one kind of object.
type Kind struct {
	Cmd, table, entry, id uint16
}

// The kinds that a Kernel can dump.
var (
	Devices = Kind{Cmd: nldev.CmdGet, id: nldev.AttrDevIndex}
	QPs     = Kind{Cmd: nldev.CmdResQPGet, table: nldev.AttrResQP, entry: nldev.AttrResQPEntry, id: nldev.AttrResLQPN}
	CQs     = Kind{Cmd: nldev.CmdResCQGet, table: nldev.AttrResCQ, entry: nldev.AttrResCQEntry, id: nldev.AttrResCQN}
	CMIDs   = Kind{Cmd: nldev.CmdResCMIDGet, table: nldev.AttrResCMID, entry: nldev.AttrResCMIDEntry, id: nldev.AttrResCMIDN}
	SRQs    = Kind{Cmd: nldev.CmdResSRQGet, table: nldev.AttrResSRQ, entry: nldev.AttrResSRQEntry, id: nldev.AttrResSRQN}
)

// perPort reports whether a single get must name the object's port.
func (k Kind) perPort() bool { return k == QPs || k == CMIDs }

// An Object is one entry of the kernel's table.
type Object struct {
	ID     uint32
	Size   int  // of an attribute that only takes room
	Hidden bool // from dumps without driver details, though it takes a position
	// Port is that of a CM ID or an ordinary QP, or 0 if it has none.
	Port uint32
	// GetErrno, unless 0, is how a single get of the object fails.
	GetErrno syscall.Errno
}

const ports = 2

// The sizes of a message. A single reply is always small.
const small, large = 4096 - 320, 32768 - 320

func (k *Kernel) find(id uint32) (int, bool) {
	return slices.BinarySearchFunc(k.Objects, id, func(o Object, id uint32) int { return cmp.Compare(o.ID, id) })
}

// port returns the port of a QP. The IDs of SMI and GSI QPs contain it.
func (o Object) port() uint32 { return cmp.Or(o.ID>>24, o.Port) }

// The types of QP.
const smi, gsi, rc, driver = 0, 1, 2, 255

// HiddenType returns the type that a hidden QP is reported with. A driver's own types
// are cut to a byte, so some look like SMI and GSI.
func HiddenType(qpn uint32) uint8 { return []uint8{smi, gsi, driver}[qpn%3] }

func (k *Kernel) attrs(o Object) []wire.Attr {
	all := []wire.Attr{wire.U32(k.id, o.ID), {Type: 999, Value: make([]byte, o.Size)}}
	if k.Kind == CMIDs && o.Port != 0 {
		all = append(all, wire.U32(nldev.AttrPortIndex, o.Port))
	}
	if k.Kind != QPs {
		return all
	}
	qpn, typ := o.ID&0xffffff, uint8(rc)
	switch {
	case qpn != o.ID:
		typ = uint8(min(qpn, gsi))
	case o.Hidden:
		typ = HiddenType(qpn)
	}
	all[0] = wire.U32(k.id, qpn)
	if o.port() != 0 {
		all = append(all, wire.U32(nldev.AttrPortIndex, o.port()))
	}
	return append(all, wire.U8(nldev.AttrResType, typ))
}

// Dial implements nlsock.Dialer.
func (k *Kernel) Dial() (nlsock.Transport, error) {
	if k.MaxSockets != 0 && k.Sockets == k.MaxSockets {
		return nil, syscall.EMFILE
	}
	k.Sockets++
	return &socket{kernel: k}, nil
}

type socket struct {
	kernel   *Kernel
	request  wire.Message // of the dump
	queued   [][]byte
	dumping  bool
	position int
	maxRead  int
	// As in netlink_overrun, an overflow fails one read, and answers are dropped
	// until the queue is empty.
	overflowed, congested bool
}

func (s *socket) Close() error {
	s.kernel.Sockets--
	return nil
}

func (s *socket) answer(seq uint32, typ uint16, payload []byte) {
	if !s.congested && s.kernel.MaxQueued != 0 && len(s.queued) == s.kernel.MaxQueued {
		s.overflowed, s.congested = true, true
	}
	if s.congested {
		return
	}
	s.queued = append(s.queued, wire.JoinMessages(wire.Message{Type: typ, Seq: seq, Payload: payload}))
}

func (s *socket) Send(datagram []byte) error {
	for i, req := range wire.SplitMessages(datagram) {
		s.handle(req, i == 0)
	}
	return nil
}

func (s *socket) handle(req wire.Message, firstOfSend bool) {
	k := s.kernel
	switch cmd := req.Type & 0x3ff; {
	case req.Type == wire.TypeNoop:
		s.answer(req.Seq, wire.TypeError, wire.ErrorCode(0))
	case req.Flags&wire.FlagDump != 0 && s.dumping:
		s.answer(req.Seq, wire.TypeError, wire.ErrorCode(syscall.EBUSY))
	case req.Flags&wire.FlagDump != 0:
		k.Dumps++
		req.Payload = slices.Clone(req.Payload) // The caller reuses its buffer.
		s.request, s.dumping, s.position = req, true, 0
		s.build()
	case cmd == nldev.CmdGet:
		s.answer(req.Seq, req.Type, wire.JoinAttrs(wire.U32(nldev.AttrDevIndex, 0), wire.U32(nldev.AttrPortIndex, ports)))
	case cmd == nldev.CmdResGet:
		shown := 0
		for _, o := range k.Objects {
			if !o.Hidden || wantsDetails(req) {
				shown++
			}
		}
		count := wire.Nest(nldev.AttrResSummaryEntry, wire.String(nldev.AttrResSummaryEntryName, "qp"), wire.U64(nldev.AttrResSummaryEntryCurr, uint64(shown)))
		s.answer(req.Seq, req.Type, wire.JoinAttrs(wire.Nest(nldev.AttrResSummary, count)))
	default:
		if firstOfSend {
			k.GetSends++
			if k.BeforeGets != nil {
				k.BeforeGets()
			}
		}
		switch reply, errno := k.get(req); errno {
		case 0:
			s.answer(req.Seq, req.Type, reply)
		case syscall.EINTR: // rdma_nl_rcv_skb sends nothing.
		default:
			s.answer(req.Seq, wire.TypeError, wire.ErrorCode(errno))
		}
	}
}

func wantsDetails(req wire.Message) bool {
	return slices.ContainsFunc(wire.SplitAttrs(req.Payload), func(a wire.Attr) bool { return a.Type == nldev.AttrDriverDetails })
}

// get follows res_get_common_doit.
func (k *Kernel) get(req wire.Message) ([]byte, syscall.Errno) {
	k.Gets++
	asked := map[uint16]uint32{}
	for _, a := range wire.SplitAttrs(req.Payload) {
		asked[a.Type] = wire.Native.Uint32(a.Value)
	}
	port := asked[nldev.AttrPortIndex]
	if port > ports || (port != 0) != k.perPort() {
		return nil, syscall.EINVAL
	}
	i, found := k.find(asked[k.id])
	if !found {
		return nil, syscall.ENOENT
	}
	o := k.Objects[i]
	device := []wire.Attr{wire.U32(nldev.AttrDevIndex, 0), wire.String(nldev.AttrDevName, "model0")}
	reply := wire.JoinAttrs(append(device, k.attrs(o)...)...)
	switch elsewhere := k.perPort() && port != o.port(); {
	case elsewhere && k.EmptyReplies:
		return wire.JoinAttrs(device...), 0
	case elsewhere:
		return nil, syscall.EAGAIN
	case o.GetErrno != 0:
		return nil, o.GetErrno
	case len(reply) > small-wire.HeaderLen:
		return nil, syscall.EMSGSIZE
	}
	k.Described++
	return reply, 0
}

func (s *socket) Receive(buf []byte) (int, error) {
	if s.overflowed {
		s.overflowed = false
		return 0, syscall.ENOBUFS
	}
	if len(s.queued) == 0 {
		return 0, nlsock.ErrEmpty
	}
	n := len(s.queued[0])
	copy(buf, s.queued[0])
	s.queued, s.maxRead = s.queued[1:], max(s.maxRead, len(buf))
	s.congested = s.congested && len(s.queued) > 0
	if s.dumping {
		s.build()
	}
	return n, nil
}

// build follows res_get_common_dumpit and netlink_dump.
func (s *socket) build() {
	k := s.kernel
	if k.Between != nil {
		k.Between()
	}
	space := max(min(s.maxRead, large), small)
	if k.Random.Float64() < k.Starved {
		space = small
	}
	space -= wire.HeaderLen + 4

	var entries []byte
	filled, details := false, wantsDetails(s.request)
	for ; s.position < len(k.Objects); s.position++ {
		o := k.Objects[s.position]
		if o.Hidden && !details {
			continue
		}
		filled = true
		if k.table == 0 {
			s.position++
			s.answer(s.request.Seq, s.request.Type, wire.JoinAttrs(k.attrs(o)...))
			return
		}
		entry := wire.JoinAttrs(wire.Nest(k.entry, k.attrs(o)...))
		if len(entries)+len(entry) > space {
			break
		}
		entries = append(entries, entry...)
		k.Described++
	}
	if s.dumping = filled; filled {
		s.answer(s.request.Seq, s.request.Type, wire.JoinAttrs(wire.Attr{Type: k.table, Value: entries}))
	} else {
		s.answer(s.request.Seq, wire.TypeDone, wire.ErrorCode(0))
	}
}
