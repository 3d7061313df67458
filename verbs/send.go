package verbs

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/rdmanl/rdmanl"
)

// rxe hardly checks the WQEs that it finds in a send ring, and a bad one fails
// the whole QP with a misleading status. So this file checks each request first.

// A payload says what a kind of request does with local memory.
type payload uint8

const (
	payloadNone payload = iota
	payloadOut          // reads SGEs or inline data
	payloadIn           // writes SGEs
)

var requestKinds = [...]struct {
	name    string
	payload payload
	uc, ud  bool // whether those types of QP take it; RC takes every kind
}{
	wrSend:            {"Send", payloadOut, true, true},
	wrSendImm:         {"SendImm", payloadOut, true, true},
	wrSendInvalidate:  {"SendInvalidate", payloadOut, false, false},
	wrWrite:           {"Write", payloadOut, true, false},
	wrWriteImm:        {"WriteImm", payloadOut, true, false},
	wrRead:            {"Read", payloadIn, false, false},
	wrCompareSwap:     {"CompareSwap", payloadIn, false, false},
	wrFetchAdd:        {"FetchAdd", payloadIn, false, false},
	wrAtomicWrite:     {"AtomicWrite", payloadNone, false, false},
	wrFlush:           {"Flush", payloadNone, false, false},
	wrBind:            {"Bind", payloadNone, true, false},
	wrLocalInvalidate: {"LocalInvalidate", payloadNone, false, false},
}

const wordSize = 8 // bytes in an atomic's operand

// post writes a batch to free slots of the send ring. It publishes them to the
// kernel only if every request is valid.
func (qp *QP) post(buf *batchBuffer) error {
	if buf.err != nil || len(buf.requests) == 0 {
		return buf.err
	}
	q := &qp.send
	q.mu.Lock()
	defer q.mu.Unlock()
	if qp.state < rdmanl.QPStateRTS {
		return invalid("the QP is in state %v, not ready to send", qp.state)
	}
	if err := q.ring.ensureMapped(qp.ctx, unsafe.Sizeof(sendWQE{})+uintptr(max(q.maxSGE*sizeofSGE, qp.config.MaxInline))); err != nil {
		return err
	}
	if len(buf.requests) > qp.config.MaxSend {
		return &kindError{fmt.Sprintf("%d requests can never fit in a queue of %d", len(buf.requests), qp.config.MaxSend), ErrQueueFull}
	}
	if len(buf.requests) > q.ring.room() {
		return ErrQueueFull
	}
	// A mistake in a request is reported before the lack of a receive. So the batch is
	// encoded either way, and then dropped.
	if err := qp.encodeBatch(buf, qp.checkReceives(buf.requests)); err != nil {
		return err
	}
	q.ring.publish(len(buf.requests))
	q.posted += uint64(len(buf.requests))
	return qp.ringDoorbell()
}

// encodeBatch writes each request to a free slot, and returns the first error or else
// refusal. Encoding a bind or an invalidation changes its window's binding, so after
// an error encodeBatch undoes those changes.
func (qp *QP) encodeBatch(buf *batchBuffer, refusal error) error {
	if buf.hasWindows {
		windowsMu.Lock()
		defer windowsMu.Unlock()
	}
	for i := range buf.requests {
		r := &buf.requests[i]
		if err := qp.encode(qp.send.ring.freeSlot(i), r, buf); err != nil {
			restoreBindings(buf.requests[:i])
			return fmt.Errorf("%s with ID %d: %w", requestKinds[r.opcode].name, r.id, err)
		}
	}
	if refusal != nil {
		restoreBindings(buf.requests)
		return refusal
	}
	for i := range buf.requests {
		if r := &buf.requests[i]; r.opcode == wrBind {
			r.mw.recordBoundThrough(qp)
		}
	}
	return nil
}

func restoreBindings(encoded []request) {
	for _, r := range slices.Backward(encoded) {
		if r.mw != nil {
			r.mw.binding = r.oldBinding
		}
	}
}

func (qp *QP) encode(slot []byte, r *request, buf *batchBuffer) error {
	kind, typ := &requestKinds[r.opcode], qp.config.Type
	if typ == rdmanl.QPTypeUC && !kind.uc || typ == rdmanl.QPTypeUD && !kind.ud {
		return invalid("a %v QP cannot do that", typ)
	}
	wqe, data := viewAs[sendWQE](slot), slot[unsafe.Sizeof(sendWQE{}):]
	*wqe = sendWQE{id: r.id, opcode: r.opcode, flags: r.flags, iova: r.remote.Addr}
	var err error
	if wqe.dma, err = qp.encodePayload(data, r, buf); err != nil {
		return err
	}
	if err := qp.encodeDest(wqe, r); err != nil {
		return err
	}

	args := bytesOf(&wqe.args)
	switch r.opcode {
	case wrSendImm:
		binary.BigEndian.PutUint32(wqe.extra[:], r.imm)
	case wrSendInvalidate:
		binary.NativeEndian.PutUint32(wqe.extra[:], r.remote.Key)
		return qp.invalidateAtPeer(r)
	case wrWrite, wrWriteImm, wrRead:
		binary.BigEndian.PutUint32(wqe.extra[:], r.imm)
		*viewAs[rdmaArgs](args) = rdmaArgs{addr: r.remote.Addr, rkey: r.remote.Key}
	case wrCompareSwap, wrFetchAdd:
		if wqe.dma.length != wordSize {
			return invalid("it needs an SGE of 8 bytes for the old value, not %d", wqe.dma.length)
		}
		*viewAs[atomicArgs](args) = atomicArgs{addr: r.remote.Addr, rkey: r.remote.Key, compareOrAdd: r.operand, swap: r.swap}
		return cmp.Or(checkAligned(r.remote), qp.checkAtomic())
	case wrAtomicWrite:
		if !qp.ctx.limits.AtomicWrite {
			return unsupported("atomic write")
		}
		*viewAs[rdmaArgs](args) = rdmaArgs{addr: r.remote.Addr, rkey: r.remote.Key}
		binary.NativeEndian.PutUint64(data, r.operand)
		wqe.dma = dmaInfo{length: wordSize, resid: wordSize}
		return checkAligned(r.remote)
	case wrFlush:
		return qp.encodeFlush(wqe, r)
	case wrBind, wrLocalInvalidate:
		return qp.encodeWindow(wqe, r)
	}
	return nil
}

func checkAligned(word Remote) error {
	if word.Addr%wordSize != 0 {
		return invalid("the remote address %#x is not aligned to 8 bytes", word.Addr)
	}
	return nil
}

func (qp *QP) encodePayload(data []byte, r *request, buf *batchBuffer) (dmaInfo, error) {
	sges, inline := buf.sges[r.sgeStart:r.sgeEnd], buf.inline[r.inlineStart:r.inlineEnd]
	switch payload, isInline := requestKinds[r.opcode].payload, r.flags&sendInline != 0; {
	case payload == payloadNone && len(sges) > 0:
		return dmaInfo{}, invalid("it takes no SGEs")
	case payload != payloadOut && isInline:
		return dmaInfo{}, invalid("it takes no inline data")
	case payload == payloadIn:
		return qp.send.putSGEs(data, sges, qp.pd, AccessLocalWrite)
	case !isInline:
		return qp.send.putSGEs(data, sges, qp.pd, 0)
	case len(sges) > 0:
		return dmaInfo{}, invalid("it has both SGEs and inline data")
	case len(inline) > qp.config.MaxInline:
		return dmaInfo{}, invalid("%d inline bytes are more than the QP's %d", len(inline), qp.config.MaxInline)
	}
	n := uint32(copy(data, inline))
	return dmaInfo{length: n, resid: n}, nil
}

func (qp *QP) encodeDest(wqe *sendWQE, r *request) error {
	if qp.config.Type != rdmanl.QPTypeUD {
		if r.hasDest {
			return invalid("only a UD QP takes To")
		}
		return nil
	}
	switch {
	case r.ah == nil:
		return invalid("a datagram needs To, with an AH")
	case r.qpn > maxQPN:
		return invalid("QP number %#x has more than 24 bits", r.qpn)
	case wqe.dma.length > uint32(qp.mtu): // rxe_requester would drop it and report success
		return invalid("a datagram of %d bytes is longer than the MTU of %d", wqe.dma.length, qp.mtu)
	}
	*viewAs[udArgs](bytesOf(&wqe.args)) = udArgs{qpn: r.qpn, qkey: r.qkey, ah: r.ah.number}
	return qp.pd.checkOwns(&r.ah.object, &r.ah.pd)
}

func (qp *QP) encodeFlush(wqe *sendWQE, r *request) error {
	switch {
	case !qp.ctx.limits.Flush:
		return unsupported("flush")
	case r.access == 0 || r.access&^accessFlush != 0:
		return invalid("the placement must be AccessFlushGlobal, AccessFlushPersistent or both")
	case r.flushLength < 0 || uint64(r.flushLength) > math.MaxUint32:
		return invalid("the length %d is negative or has more than 32 bits", r.flushLength)
	}
	// The kernel's placement bits are the two flush rights, shifted down to bit 0.
	args := flushArgs{addr: r.remote.Addr, rkey: r.remote.Key, length: uint32(r.flushLength), placement: uint8(r.access / AccessFlushGlobal)}
	if r.flushWhole {
		args.level = flushWholeMR
	}
	*viewAs[flushArgs](bytesOf(&wqe.args)) = args
	wqe.dma = dmaInfo{length: args.length, resid: args.length}
	return nil
}

func (qp *QP) encodeWindow(wqe *sendWQE, r *request) (err error) {
	if r.mw == nil {
		return invalid("the MW is nil")
	}
	if err := qp.pd.checkOwns(&r.mw.object, &r.mw.pd); err != nil {
		return err
	}
	r.oldBinding = r.mw.binding
	if r.opcode == wrBind {
		*viewAs[bindArgs](bytesOf(&wqe.args)), err = r.mw.bind(r.target, r.access)
		return err
	}
	binary.NativeEndian.PutUint32(wqe.extra[:], r.oldBinding.remote.Key)
	return r.mw.invalidate(r.oldBinding.remote.Key)
}

// invalidateAtPeer checks a SendInvalidate, if the window is this process's.
func (qp *QP) invalidateAtPeer(r *request) error {
	mw := windows[qp.ctx.windowID(r.remote.Key)]
	if mw == nil || !qp.peerIsLocal {
		return nil
	}
	r.mw, r.oldBinding = mw, mw.binding
	return mw.invalidate(r.remote.Key)
}

// A doorbell is the ioctl that tells rxe to look at a QP's send ring. It is built
// on the QP's first send and then reused, so that posting does not allocate.
type doorbell struct {
	call  ioctlCall
	cmd   postSendCmd
	badWR uint32
}

// ringDoorbell tells the kernel to look at the send queue. The caller holds its lock.
func (qp *QP) ringDoorbell() error {
	if qp.doorbell == nil {
		bell := &doorbell{cmd: postSendCmd{handle: qp.handle, wqeSize: sizeofSendWR}}
		bell.call.setCommand(cmdPostSend, buffers{in: bytesOf(&bell.cmd), out: bytesOf(&bell.badWR)})
		qp.doorbell = bell
	}
	if err := qp.doorbell.call.invoke(qp.ctx.fd, methodInvokeWrite); err != nil {
		return err
	}
	qp.send.rung = qp.send.posted
	qp.send.doorbells++
	return nil
}
