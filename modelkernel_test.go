package rdmanl_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test/fixture"
)

// A modelKernel imitates how the kernel dumps one kind of object: by position,
// into messages of limited size, building the next when one is read. Its bytes
// are built by hand. It reaches states that a guest cannot, such as hidden
// entries, failed allocations and IDs far apart; guests test the real thing.
type modelKernel struct {
	*fixture.Player // for the rest of nlsock.Dialer
	modelKind
	random  *rand.Rand
	objects []modelObject // by ID

	// between runs before each message of a dump is built.
	between func()
	// starved is the chance that a large allocation fails.
	starved float64
	// maxSockets, unless 0, makes further dials fail.
	maxSockets int

	sockets, dumps, gets int
}

type modelKind struct {
	cmd, table, entry, id uint16
}

var (
	modelDevices = modelKind{cmd: 1, id: 1}
	modelQPs     = modelKind{cmd: 10, table: 19, entry: 20, id: 21}
	modelCQs     = modelKind{cmd: 12, table: 35, entry: 36, id: 61}
	modelSRQs    = modelKind{cmd: 23, table: 88, entry: 89, id: 90}
)

type modelObject struct {
	id     uint32
	size   int  // of an attribute that only takes room
	hidden bool // from dumps, though it takes a position
}

const modelPorts = 2

func (k *modelKernel) find(id uint32) (int, bool) {
	return slices.BinarySearchFunc(k.objects, id, func(o modelObject, id uint32) int { return cmp.Compare(o.id, id) })
}

func (k *modelKernel) attrs(o modelObject) []attribute {
	all := []attribute{u32Attr(k.id, o.id), {typ: 999, value: make([]byte, o.size)}}
	if port := o.id >> 24; k.modelKind == modelQPs && port != 0 {
		const portIndex, resType = 3, 26
		qpn := o.id & 0xffffff
		all[0] = u32Attr(k.id, qpn)
		all = append(all, u32Attr(portIndex, port), u8Attr(resType, uint8(min(qpn, 1))))
	}
	return all
}

func (k *modelKernel) Dial() (nlsock.Transport, error) {
	if k.maxSockets != 0 && k.sockets == k.maxSockets {
		return nil, syscall.EMFILE
	}
	k.sockets++
	return &modelSocket{kernel: k}, nil
}

type modelSocket struct {
	kernel   *modelKernel
	request  message // of the dump
	queued   [][]byte
	dumping  bool
	position int
	maxRead  int
}

func (s *modelSocket) Close() error {
	s.kernel.sockets--
	return nil
}

func (s *modelSocket) answer(seq uint32, typ uint16, payload []byte) {
	s.queued = append(s.queued, joinMessages(message{typ: typ, seq: seq, payload: payload}))
}

func (s *modelSocket) Send(datagram []byte) error {
	const noop, cmdGet, cmdResGet, dump = 1, 1, 9, 0x300
	k := s.kernel
	req := splitMessages(datagram)[0]
	switch cmd := req.typ & 0x3ff; {
	case req.typ == noop:
		s.answer(req.seq, typeError, errorCode(0))
	case req.flags&dump != 0 && s.dumping:
		s.answer(req.seq, typeError, errorCode(syscall.EBUSY))
	case req.flags&dump != 0:
		k.dumps++
		s.request, s.dumping, s.position = req, true, 0
		s.build()
	case cmd == cmdGet:
		s.answer(req.seq, req.typ, joinAttrs(u32Attr(1, 0), u32Attr(3, modelPorts)))
	case cmd == cmdResGet:
		shown := 0
		for _, o := range k.objects {
			if !o.hidden {
				shown++
			}
		}
		s.answer(req.seq, req.typ, joinAttrs(nestAttr(15, nestAttr(16, stringAttr(17, "qp"), u64Attr(18, uint64(shown))))))
	default:
		k.gets++
		asked := splitAttrs(req.payload)
		if i, found := k.find(native.Uint32(asked[len(asked)-1].value)); found {
			s.answer(req.seq, req.typ, joinAttrs(k.attrs(k.objects[i])...))
		} else {
			s.answer(req.seq, typeError, errorCode(syscall.ENOENT))
		}
	}
	return nil
}

func errorCode(errno syscall.Errno) []byte { return native.AppendUint32(nil, -uint32(errno)) }

func (s *modelSocket) Receive(buf []byte) (int, error) {
	if len(s.queued) == 0 {
		return 0, nlsock.ErrEmpty
	}
	n := len(s.queued[0])
	copy(buf, s.queued[0])
	s.queued, s.maxRead = s.queued[1:], max(s.maxRead, len(buf))
	if s.dumping {
		s.build()
	}
	return n, nil
}

// build follows res_get_common_dumpit and netlink_dump.
func (s *modelSocket) build() {
	k := s.kernel
	if k.between != nil {
		k.between()
	}
	const small, large = 4096 - 320, 32768 - 320
	space := max(min(s.maxRead, large), small)
	if k.random.Float64() < k.starved {
		space = small
	}
	space -= headerLen + 4

	var entries []byte
	filled := false
	for ; s.position < len(k.objects); s.position++ {
		o := k.objects[s.position]
		if o.hidden {
			continue
		}
		filled = true
		if k.table == 0 {
			s.position++
			s.answer(s.request.seq, s.request.typ, joinAttrs(k.attrs(o)...))
			return
		}
		entry := joinAttrs(nestAttr(k.entry, k.attrs(o)...))
		if len(entries)+len(entry) > space {
			break
		}
		entries = append(entries, entry...)
	}
	if s.dumping = filled; filled {
		s.answer(s.request.seq, s.request.typ, joinAttrs(attribute{k.table, entries}))
	} else {
		s.answer(s.request.seq, typeDone, errorCode(0))
	}
}
