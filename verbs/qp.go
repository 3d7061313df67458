package verbs

import (
	"cmp"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rdmanl/rdmanl"
)

const (
	defaultDepth  = 127 // a ring of 128 slots
	defaultSGE    = 4
	defaultInline = 64
)

// QPConfig describes a queue pair to make. Its zero value is a usable RC QP.
// The kernel rounds the sizes up.
type QPConfig struct {
	// Type is [rdmanl.QPTypeRC], [rdmanl.QPTypeUC] or [rdmanl.QPTypeUD]; 0 means RC.
	Type rdmanl.QPType

	// SendCQ and RecvCQ get its completions, and can be the same CQ. If one is nil,
	// the QP creates a CQ as long as that queue, which closes with the QP.
	SendCQ, RecvCQ *CQ
	// SRQ, unless nil, replaces its receive queue. It must be of the same PD.
	SRQ *SRQ

	MaxSend, MaxRecv       int // requests in each queue; 0 means 127
	MaxSendSGE, MaxRecvSGE int // SGEs in a request; 0 means 4
	MaxInline              int // bytes of inline data, up to 512; 0 means 64
}

// A QP is a queue pair. It starts in the reset state. [QP.Connect] makes an RC or
// UC QP ready to send, and [QP.Activate] a UD one. [QP.Modify] makes one change
// of state at a time.
type QP struct {
	object
	pd     *PD
	qpn    uint32
	config QPConfig
	ownCQs []*CQ

	send, recv workQueue
	doorbell   *doorbell                   // guarded by send.mu
	idleBuffer atomic.Pointer[batchBuffer] // left by the last batch, for the next to reuse

	// These are written under modifyMu and both queue locks. state is the last state
	// that this package set. The kernel may since have moved the QP to the error state.
	modifyMu    sync.Mutex
	state       rdmanl.QPState
	readyAt     time.Time
	mtu         int  // of a UD QP
	peerIsLocal bool // its peer is on the same device
	guard       guard

	mayHaveFailed atomic.Bool        // PostRecv must call flushIfFailed
	windows       int                // open type 2 windows that it has bound; guarded by windowsMu
	groups        map[netip.Addr]int // a socket for each multicast group; guarded by ctx.control
}

// CreateQP makes a queue pair.
func (pd *PD) CreateQP(config QPConfig) (*QP, error) {
	qp := &QP{pd: pd, config: config}
	return create(&orZero(pd).object, "QP", qp, func() error {
		if err := qp.config.applyDefaultsAndCheck(pd); err != nil {
			return err
		}
		if err := qp.makeCQs(); err != nil {
			return err
		}
		return qp.create()
	})
}

// applyDefaultsAndCheck fills in the defaults and checks the result.
func (c *QPConfig) applyDefaultsAndCheck(pd *PD) error {
	c.Type = cmp.Or(c.Type, rdmanl.QPTypeRC)
	if c.Type != rdmanl.QPTypeRC && c.Type != rdmanl.QPTypeUC && c.Type != rdmanl.QPTypeUD {
		return unsupported("QPs of type " + c.Type.String())
	}
	for _, cq := range []*CQ{c.SendCQ, c.RecvCQ} {
		if cq != nil {
			if err := cq.checkUsable(pd.ctx); err != nil {
				return err
			}
		}
	}
	if c.SRQ != nil {
		if err := pd.checkOwns(&c.SRQ.object, &c.SRQ.pd); err != nil {
			return err
		}
	}
	c.MaxSend, c.MaxRecv = cmp.Or(c.MaxSend, defaultDepth), cmp.Or(c.MaxRecv, defaultDepth)
	c.MaxSendSGE, c.MaxRecvSGE = cmp.Or(c.MaxSendSGE, defaultSGE), cmp.Or(c.MaxRecvSGE, defaultSGE)
	c.MaxInline = cmp.Or(c.MaxInline, defaultInline)
	limits := &pd.ctx.limits
	return checkRanges(
		rangeCheck{"MaxSend", c.MaxSend, 1, limits.MaxQPWR},
		rangeCheck{"MaxRecv", c.MaxRecv, 1, limits.MaxQPWR},
		rangeCheck{"MaxSendSGE", c.MaxSendSGE, 1, limits.MaxSGE},
		rangeCheck{"MaxRecvSGE", c.MaxRecvSGE, 1, limits.MaxSGE},
		rangeCheck{"MaxInline", c.MaxInline, 1, maxInline},
	)
}

func (qp *QP) makeCQs() (err error) {
	c := &qp.config
	if c.SendCQ == nil {
		if c.SendCQ, err = qp.makeCQ(c.MaxSend); err != nil {
			return err
		}
	}
	if c.RecvCQ != nil {
		return nil
	}
	size := c.MaxRecv
	if c.SRQ != nil {
		attr, err := c.SRQ.query()
		if err != nil {
			return err
		}
		size = attr.MaxRecv
	}
	c.RecvCQ, err = qp.makeCQ(size)
	return err
}

func (qp *QP) makeCQ(size int) (*CQ, error) {
	cq := new(CQ)
	err := qp.ctx.add("CQ", cq, func() error { return cq.create(min(size, qp.ctx.limits.MaxCQE)) })
	if err == nil {
		qp.ownCQs = append(qp.ownCQs, cq)
	}
	return cq, err
}

func (qp *QP) create() error {
	c := &qp.config
	cmd := createQPCmd{
		userHandle: qp.id, pd: qp.pd.handle, sendCQ: c.SendCQ.handle, recvCQ: c.RecvCQ.handle, kind: uint8(c.Type),
		caps: qpCaps{uint32(c.MaxSend), uint32(c.MaxRecv), uint32(c.MaxSendSGE), uint32(c.MaxRecvSGE), uint32(c.MaxInline)},
	}
	if c.SRQ != nil {
		cmd.srq, cmd.hasSRQ, cmd.caps.recvWR, cmd.caps.recvSGE = c.SRQ.handle, 1, 0, 0
	}
	var (
		resp createQPResp
		rxe  rxeCreateQPResp
	)
	if err := qp.ctx.command(cmdCreateQP, buffers{in: bytesOf(&cmd), out: bytesOf(&resp), driverOut: bytesOf(&rxe)}); err != nil {
		return err
	}
	qp.handle, qp.qpn = resp.handle, resp.qpn
	c.MaxSend, c.MaxSendSGE, c.MaxInline = ringLength(resp.caps.sendWR), int(resp.caps.sendSGE), int(resp.caps.inline)
	c.MaxRecv, c.MaxRecvSGE = ringLength(resp.caps.recvWR), int(resp.caps.recvSGE)
	qp.send.ring.info, qp.send.maxSGE = rxe.send, c.MaxSendSGE
	qp.recv.ring.info, qp.recv.maxSGE = rxe.recv, c.MaxRecvSGE
	return nil
}

// QPN returns the QP's number, as [rdmanl.QP] lists it.
func (qp *QP) QPN() uint32 { return orZero(qp).qpn }

// Config returns the QP's type, its CQs, and the sizes that the kernel gave it.
func (qp *QP) Config() QPConfig { return orZero(qp).config }

// SendCQ returns the CQ on which its send queue's requests complete.
func (qp *QP) SendCQ() *CQ { return orZero(qp).config.SendCQ }

// RecvCQ returns the CQ on which its receives complete.
func (qp *QP) RecvCQ() *CQ { return orZero(qp).config.RecvCQ }

// PostSend sends the bytes of sges as one message. It is short for a [Batch] of
// one [Batch.Send].
func (qp *QP) PostSend(id uint64, sges ...SGE) error {
	return qp.Start().Send(id).SGE(sges...).Complete()
}

// PostRecv offers sges, whose regions need [AccessLocalWrite], for the next
// message. The QP must have left the reset state, and have no SRQ. If the QP has
// failed, the request completes with [StatusFlushed], but only after a completion
// or an event has reported the failure to this process.
func (qp *QP) PostRecv(id uint64, sges ...SGE) error {
	return orZero(qp).withReadLock("post receive", func() error {
		qp.recv.mu.Lock()
		defer qp.recv.mu.Unlock()
		switch {
		case qp.config.SRQ != nil:
			return invalid("the QP receives through its SRQ: post there")
		case qp.state == rdmanl.QPStateReset:
			return invalid("the QP is in the reset state: connect it first")
		}
		if err := qp.recv.postRecv(qp.pd, id, sges); err != nil {
			return err
		}
		if qp.mayHaveFailed.Load() {
			return qp.flushIfFailed()
		}
		return nil
	})
}

// notePossibleFailure is called when a completion or an event suggests that the
// QP has failed. It flushes the receives that were posted after the failure but
// before this process learned of it.
func (qp *QP) notePossibleFailure() {
	if qp.mayHaveFailed.Swap(true) {
		return // the flag was set already, so PostRecv has flushed them
	}
	qp.recv.mu.Lock()
	defer qp.recv.mu.Unlock()
	if qp.recv.ring.len() > 0 {
		_ = qp.flushIfFailed() // fails only if the device has gone
	}
}

// flushIfFailed flushes the QP's receives if it is in the error state. Posting a
// receive makes no system call, so rxe does not notice one that is posted after
// the failure. Setting the error state again makes it run flush_recv_queue. The
// caller holds the receive queue's lock.
func (qp *QP) flushIfFailed() error {
	qp.mayHaveFailed.Store(false)
	resp, err := qp.query()
	if err != nil || rdmanl.QPState(resp.state) != rdmanl.QPStateErr {
		return err
	}
	qp.mayHaveFailed.Store(true)
	cmd := modifyQPCmd{handle: qp.handle, mask: maskState, qpNumbers: qpNumbers{state: resp.state}}
	return qp.ctx.command(cmdModifyQP, buffers{in: bytesOf(&cmd)})
}

// QPStats tells how far a QP's work has got.
type QPStats struct {
	// Recv is zero for a QP with an SRQ: see [SRQ.Stats].
	Send, Recv QueueStats
	// ReadyAt is when it became ready to send. It is zero before that, and after
	// a reset.
	ReadyAt time.Time
}

// Stats returns the QP's counts, without entering the kernel.
func (qp *QP) Stats() (stats QPStats, err error) {
	err = orZero(qp).withReadLock("read QP statistics", func() error {
		stats = QPStats{Send: qp.send.stats(), Recv: qp.recv.stats()}
		qp.send.mu.Lock()
		defer qp.send.mu.Unlock()
		stats.ReadyAt = qp.readyAt
		return nil
	})
	return stats, err
}

// Close destroys the QP, and the CQs that it made unless another QP uses them.
// Its requests never complete. First detach it from its multicast groups, and
// close the type 2 windows that it has bound.
func (qp *QP) Close() error { return closeResource(orZero(qp)) }

// destroy marks the QP closed before it asks the kernel, so that nothing is posted
// while rxe_destroy_qp waits for the QP's packets to leave the netdev.
func (qp *QP) destroy() (err error) {
	qp.ctx.withWriteLock(func() {
		err = qp.checkUnused()
		qp.closed = err == nil
	})
	if err != nil {
		return err
	}
	if err = qp.destroyWithEvents(cmdDestroyQP); !isDestroyed(err) {
		qp.ctx.withWriteLock(func() { qp.closed = false })
	}
	return err
}

func (qp *QP) checkUnused() error {
	windowsMu.Lock()
	defer windowsMu.Unlock()
	switch {
	case qp.ctx.events.removed.Load():
	case qp.windows > 0:
		return busy("close the type 2 windows that it bound first")
	case len(qp.groups) > 0:
		return busy("detach it from its multicast groups first")
	}
	return nil
}

func (qp *QP) release() {
	qp.setReceiver(false)
	qp.send.unmap()
	qp.recv.unmap()
	if qp.doorbell != nil {
		qp.doorbell.call.pins.Unpin()
	}
	for _, socket := range qp.groups {
		closeFD(socket)
	}
	for _, cq := range qp.ownCQs {
		if !cq.closed {
			_ = qp.ctx.remove(cq) // one that is still in use stays until the context closes
		}
	}
}
