package verbs

import (
	"encoding/binary"
	"math/bits"
	"os"
	"testing"
	"unsafe"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

// The tests in package verbs itself need no RDMA. Their objects, rings and bytes
// are built by hand: no kernel made them. The offsets in them are what a C
// compiler gives for the uapi headers of Linux 7.3. The tests in package
// verbs_test use a real kernel.

const noFile = -1

// errNoFile is the result of every ioctl of a hand-built Context, which has no
// file. A call that fails with it has passed all of this package's checks.
var errNoFile = ioctl(noFile, new(ioctlHeader), false)

// fields maps byte offsets to values of a fixed size, such as uint32 or []byte.
type fields map[int]any

// build returns size bytes that are zero apart from the fields, which are in this
// machine's byte order.
func build(t *testing.T, size int, parts ...fields) []byte {
	t.Helper()
	b := make([]byte, size)
	for _, part := range parts {
		for offset, value := range part {
			test.Must(binary.Encode(b[offset:], binary.NativeEndian, value))(t)
		}
	}
	return b
}

// buildAs is like build, and views the result as one of the kernel's structures.
func buildAs[T any](t *testing.T, parts ...fields) *T {
	t.Helper()
	v := new(T)
	copy(bytesOf(v), build(t, len(bytesOf(v)), parts...))
	return v
}

// A handBuilt is a Context and a PD with no kernel behind them. The test acts as
// the kernel, through the rings and through pipes in place of the event files.
type handBuilt struct {
	*testing.T
	ctx                    *Context
	pd                     *PD
	asyncPipe, channelPipe *os.File
}

func newHandBuilt(t *testing.T) *handBuilt {
	c := &Context{fd: noFile, objects: map[uint64]resource{}, qps: map[uint32]*QP{}, limits: DeviceAttr{
		MaxCQE: 1000, MaxQPWR: 500, MaxSGE: 32, MaxSRQWR: 300, MaxSRQSGE: 27, MaxRdAtomic: 128, AtomicWrite: true, Flush: true,
	}}
	c.object = object{ctx: c, kind: "context"}
	h := &handBuilt{T: t, ctx: c}
	c.events.async, h.asyncPipe = h.pipe()
	c.events.channel, h.channelPipe = h.pipe()
	h.pd = h.newPD()
	t.Cleanup(func() { _ = c.Close() }) // it frees everything, but reports that its ioctls failed
	return h
}

func (h *handBuilt) pipe() (r, w *os.File) {
	r, w, err := os.Pipe()
	test.Check(h, err)
	h.Cleanup(func() { test.Check(h, w.Close()) })
	return r, w
}

// adopt adds r to the context, as if the kernel had created it.
func adopt[R resource](h *handBuilt, kind string, r R) R {
	return test.Must(create(&h.ctx.object, kind, r, func() error { return nil }))(h)
}

// markClosed makes r look closed to the calls that are given it.
func markClosed[R resource](r R) R {
	r.base().closed = true
	return r
}

func (h *handBuilt) newPD() *PD { return adopt(h, "PD", new(PD)) }

const (
	mrAddr = 0x7f00_0000_1000
	mrLKey = 0x0a01
	mrSize = 4096
)

func (h *handBuilt) newMR(access Access) *MR {
	return adopt(h, "MR", &MR{
		pd: h.pd, buf: make([]byte, mrSize), addr: mrAddr, lkey: mrLKey, access: access, writable: access&accessWritable != 0,
	})
}

func (h *handBuilt) newMW(typ MWType, key uint32) *MW {
	mw := adopt(h, "MW", &MW{pd: h.pd, typ: typ, binding: binding{remote: Remote{Key: key}}})
	windowsMu.Lock()
	defer windowsMu.Unlock()
	windows[h.ctx.windowID(key)] = mw
	return mw
}

const ahNumber = 0x33

func (h *handBuilt) newAH() *AH { return adopt(h, "AH", &AH{pd: h.pd, number: ahNumber}) }

// ringDepth is the number of entries that fit in each hand-built ring.
const ringDepth = 7

// ringMemory returns memory that starts with a struct rxe_queue_buf.
func ringMemory(t *testing.T, slotShift, mask uint32) []byte {
	return build(t, 8192, fields{0: slotShift, 4: mask})
}

func (h *handBuilt) attach(r *ring, entrySize uintptr) {
	test.Check(h, r.attach(ringMemory(h.T, uint32(bits.Len(uint(entrySize-1))), ringDepth), entrySize))
}

func (h *handBuilt) newCQ() *CQ {
	cq := adopt(h, "CQ", new(CQ))
	h.attach(&cq.ring, unsafe.Sizeof(cqe{}))
	return cq
}

// complete adds a completion to the ring, as the kernel would.
func (h *handBuilt) complete(cq *CQ, entry cqe) {
	*viewAs[cqe](cq.ring.freeSlot(0)) = entry
	cq.ring.publish(1)
}

const udMTU = 256

// newQP returns a QP in the RTS state, with the default limits on SGEs and inline
// data. Its peer is on the same device.
func (h *handBuilt) newQP(typ rdmanl.QPType) *QP {
	qp := adopt(h, "QP", &QP{
		pd: h.pd, qpn: uint32(0x10 + len(h.ctx.qps)), state: rdmanl.QPStateRTS, mtu: udMTU, peerIsLocal: true,
		config: QPConfig{Type: typ, MaxSend: ringDepth, MaxInline: defaultInline},
	})
	qp.send.maxSGE, qp.recv.maxSGE = defaultSGE, defaultSGE
	h.attach(&qp.send.ring, unsafe.Sizeof(sendWQE{})+defaultInline)
	h.attach(&qp.recv.ring, unsafe.Sizeof(recvWQE{})+uintptr(defaultSGE*sizeofSGE))
	return qp
}

// post completes a batch that must be valid. Its requests reach the ring, and only
// the doorbell fails.
func (h *handBuilt) post(b Batch) {
	h.Helper()
	test.ErrorIs(h, "posting a valid batch", b.Complete(), errNoFile)
}

// takeIDs empties a work queue as the kernel would, and returns the requests' IDs.
func takeIDs(q *workQueue) (ids []uint64) {
	for ; q.ring.len() > 0; q.ring.consume() {
		ids = append(ids, binary.NativeEndian.Uint64(q.ring.oldest()))
	}
	return ids
}
