package verbs

import "sync/atomic"

// A Batch gathers requests for a QP's send queue, as libibverbs' ibv_wr_*
// functions do. [QP.Start] begins one. A method that takes an ID adds a request,
// and SGE, Inline, To, Fence, Solicited and Unsignaled apply to the latest. All
// return the batch, for chaining:
//
//	err := qp.Start().
//		Write(1, remote).SGE(mr.SGE(0, 4096)).Unsignaled().
//		Send(2).Inline([]byte("done")).
//		Complete()
//
// Complete posts all of the requests or, if one is invalid, none. Until then the
// batch holds no lock, so each goroutine can have its own on the same QP. Batches
// that follow each other reuse their memory and do not allocate.
//
// An RC QP takes every request. A UC one takes Send, SendImm, Write, WriteImm and
// Bind, and a UD one Send and SendImm.
type Batch struct {
	buffer     *batchBuffer
	generation uint64
}

// A batchBuffer holds the requests of a Batch until they are posted. The QP then
// keeps it for its next batch.
type batchBuffer struct {
	qp         *QP
	generation atomic.Uint64 // grows as each batch finishes, so that a stale Batch does nothing
	requests   []request
	sges       []SGE
	inline     []byte
	hasWindows bool // encoding the requests needs windowsMu
	err        error
}

// A request is a send work request as the caller gave it, not yet checked.
type request struct {
	id     uint64
	opcode wrOpcode
	flags  uint32
	remote Remote

	// The request's ranges in the batchBuffer's sges and inline.
	sgeStart, sgeEnd       int
	inlineStart, inlineEnd int

	imm           uint32
	operand, swap uint64

	flushLength int
	flushWhole  bool

	access     Access // of a flush or a bind
	mw         *MW
	target     SGE
	oldBinding binding // mw's binding before this request, restored if the batch is invalid

	ah        *AH
	hasDest   bool
	qpn, qkey uint32
}

// Start begins a batch.
func (qp *QP) Start() Batch {
	qp = orZero(qp)
	buf := qp.idleBuffer.Swap(nil)
	if buf == nil {
		buf = &batchBuffer{qp: qp}
	}
	return Batch{buf, buf.generation.Load()}
}

// Complete checks the requests, posts them and tells the kernel with one system
// call. The QP must have become ready to send. If the queue lacks room for them
// all, the error is [ErrQueueFull]. The batch is finished even if Complete fails.
func (b Batch) Complete() error {
	if !b.isOpen() {
		return wrap("post send", closed("batch"))
	}
	qp := b.buffer.qp
	err := qp.withReadLock("post send", func() error { return qp.post(b.buffer) })
	b.Abort()
	return err
}

// Abort finishes the batch and posts nothing. After Complete it does nothing, so
// it can be deferred.
func (b Batch) Abort() {
	if !b.isOpen() {
		return
	}
	buf := b.buffer
	buf.generation.Add(1)
	clear(buf.requests) // so that an idle buffer keeps no MR or MW alive
	clear(buf.sges)
	buf.requests, buf.sges, buf.inline = buf.requests[:0], buf.sges[:0], buf.inline[:0]
	buf.hasWindows, buf.err = false, nil
	buf.qp.idleBuffer.Store(buf)
}

// isOpen reports whether the batch has been started, and not yet completed or
// aborted.
func (b Batch) isOpen() bool { return b.buffer != nil && b.buffer.generation.Load() == b.generation }

func (b Batch) add(r request) Batch {
	if buf := b.buffer; b.isOpen() {
		r.flags = sendSignaled
		r.sgeStart, r.sgeEnd = len(buf.sges), len(buf.sges)
		r.inlineStart, r.inlineEnd = len(buf.inline), len(buf.inline)
		buf.requests = append(buf.requests, r)
		buf.hasWindows = buf.hasWindows || r.mw != nil || r.opcode == wrSendInvalidate
	}
	return b
}

// updateLast applies f to the request that was added last. If there is none,
// Complete will fail with an error that names method.
func (b Batch) updateLast(method string, f func(*request)) Batch {
	switch buf := b.buffer; {
	case !b.isOpen():
	case len(buf.requests) == 0:
		buf.err = invalid("%s comes before any request", method)
	default:
		f(&buf.requests[len(buf.requests)-1])
	}
	return b
}

// Send adds a message, which uses up one of the peer's receives.
func (b Batch) Send(id uint64) Batch { return b.add(request{id: id, opcode: wrSend}) }

// SendImm adds a message whose receiver also gets imm, as [Completion.Imm]. It
// travels in network byte order.
func (b Batch) SendImm(id uint64, imm uint32) Batch {
	return b.add(request{id: id, opcode: wrSendImm, imm: imm})
}

// SendInvalidate adds a message that also invalidates the peer's type 2 window
// with the given key. The window must be bound. rxe does not check that: if it is
// not, its source shows that the peer's kernel follows a null pointer. Complete can
// check it only for a window of this process on the same device. Otherwise invalidate
// once for each bind, and from one end only.
func (b Batch) SendInvalidate(id uint64, key uint32) Batch {
	return b.add(request{id: id, opcode: wrSendInvalidate, remote: Remote{Key: key}})
}

// Write adds an RDMA write of the request's data to the peer's memory.
func (b Batch) Write(id uint64, to Remote) Batch {
	return b.add(request{id: id, opcode: wrWrite, remote: to})
}

// WriteImm adds an RDMA write that also uses up one of the peer's receives, to
// deliver imm.
func (b Batch) WriteImm(id uint64, to Remote, imm uint32) Batch {
	return b.add(request{id: id, opcode: wrWriteImm, remote: to, imm: imm})
}

// Read adds an RDMA read from the peer's memory into the request's SGEs.
func (b Batch) Read(id uint64, from Remote) Batch {
	return b.add(request{id: id, opcode: wrRead, remote: from})
}

// CompareSwap adds an atomic that stores swap if the peer's word equals compare.
// The word is a uint64 in the peer's byte order, aligned to 8 bytes. The request
// needs an SGE of 8 bytes, which gets the old value in this machine's order.
// Before Linux 6.1 most QPs refuse it: see the package's documentation.
func (b Batch) CompareSwap(id uint64, word Remote, compare, swap uint64) Batch {
	return b.add(request{id: id, opcode: wrCompareSwap, remote: word, operand: compare, swap: swap})
}

// FetchAdd adds an atomic that adds delta to the peer's word. It is otherwise
// like [Batch.CompareSwap].
func (b Batch) FetchAdd(id uint64, word Remote, delta uint64) Batch {
	return b.add(request{id: id, opcode: wrFetchAdd, remote: word, operand: delta})
}

// AtomicWrite adds a write of value, in this machine's byte order, to 8 aligned
// bytes that the peer never sees half-written. It takes no SGE, and needs
// [DeviceAttr.AtomicWrite].
func (b Batch) AtomicWrite(id uint64, word Remote, value uint64) Batch {
	return b.add(request{id: id, opcode: wrAtomicWrite, remote: word, operand: value})
}

// Flush adds a request that completes once earlier writes to length bytes of the
// peer's memory are visible to all ([AccessFlushGlobal]), durable
// ([AccessFlushPersistent]) or both, as placement says. The peer's region must
// grant the same. It needs [DeviceAttr.Flush].
func (b Batch) Flush(id uint64, from Remote, length int, placement Access) Batch {
	return b.add(request{id: id, opcode: wrFlush, remote: from, flushLength: length, access: placement})
}

// FlushMR is like [Batch.Flush], for the whole of the region that holds place.
func (b Batch) FlushMR(id uint64, place Remote, placement Access) Batch {
	return b.add(request{id: id, opcode: wrFlush, remote: place, flushWhole: true, access: placement})
}

// Bind adds a request that binds mw to target, which gives peers the remote
// rights in access to that range. The target's region needs [AccessBind]. After
// Complete, [MW.Remote] has the new key. If the request then fails or is dropped,
// close the window.
//
// Let an RC QP's earlier requests complete first. If rxe has to send one of them
// again it repeats the bind too, which fails or stalls the QP.
func (b Batch) Bind(id uint64, mw *MW, target SGE, access Access) Batch {
	return b.add(request{id: id, opcode: wrBind, mw: mw, target: target, access: access})
}

// LocalInvalidate adds a request that invalidates the key of a bound type 2
// window. It must not race with a [Batch.SendInvalidate] from another process:
// this process learns of that only when it takes the receive's completion from
// the CQ.
func (b Batch) LocalInvalidate(id uint64, mw *MW) Batch {
	return b.add(request{id: id, opcode: wrLocalInvalidate, mw: mw})
}

// SGE appends to the latest request's data. The memory must be left alone until
// the request completes.
func (b Batch) SGE(sges ...SGE) Batch {
	return b.updateLast("SGE", func(r *request) {
		b.buffer.sges = append(b.buffer.sges, sges...)
		r.sgeEnd = len(b.buffer.sges)
	})
}

// Inline appends to the data of the latest send or write, in place of SGEs. The
// bytes are copied at once and need no region; [QPConfig.MaxInline] limits them.
func (b Batch) Inline(data ...[]byte) Batch {
	return b.updateLast("Inline", func(r *request) {
		for _, part := range data {
			b.buffer.inline = append(b.buffer.inline, part...)
		}
		r.flags |= sendInline
		r.inlineEnd = len(b.buffer.inline)
	})
}

// To sets the destination of the latest request. Every request of a UD QP needs
// one, and must fit in the MTU that the port had when the QP became ready.
func (b Batch) To(ah *AH, qpn, qkey uint32) Batch {
	return b.updateLast("To", func(r *request) { r.hasDest, r.ah, r.qpn, r.qkey = true, ah, qpn, qkey })
}

// Unsignaled gives the latest request no completion, unless it fails.
func (b Batch) Unsignaled() Batch {
	return b.updateLast("Unsignaled", func(r *request) { r.flags &^= sendSignaled })
}

// Fence holds the latest request back until earlier reads and atomics are done.
func (b Batch) Fence() Batch {
	return b.updateLast("Fence", func(r *request) { r.flags |= sendFence })
}

// Solicited makes the latest message raise an event on a CQ that is armed for
// solicited ones only.
func (b Batch) Solicited() Batch {
	return b.updateLast("Solicited", func(r *request) { r.flags |= sendSolicited })
}
