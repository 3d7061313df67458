package verbs

import (
	"cmp"
	"runtime"
)

// SRQAttr describes a shared receive queue.
type SRQAttr struct {
	// MaxRecv is its length in requests, which the kernel rounds up; 0 means 127.
	MaxRecv int
	// MaxSGE is the greatest number of SGEs in a request; 0 means 4.
	MaxSGE int
	// Limit asks for one [EventSRQLimit] when fewer requests than this are left.
	// It is 0 if none was asked for, and once the event has come.
	Limit int
}

// An SRQ is a receive queue that several QPs share.
type SRQ struct {
	object
	pd    *PD
	queue workQueue
}

// CreateSRQ makes a shared receive queue, for [QPConfig.SRQ].
func (pd *PD) CreateSRQ(attr SRQAttr) (*SRQ, error) {
	srq := &SRQ{pd: pd}
	return create(&orZero(pd).object, "SRQ", srq, func() error {
		maxRecv, maxSGE := cmp.Or(attr.MaxRecv, defaultDepth), cmp.Or(attr.MaxSGE, defaultSGE)
		if err := checkRanges(
			rangeCheck{"MaxRecv", maxRecv, 1, pd.ctx.limits.MaxSRQWR},
			rangeCheck{"MaxSGE", maxSGE, 1, pd.ctx.limits.MaxSRQSGE},
			rangeCheck{"Limit", attr.Limit, 0, maxRecv},
		); err != nil {
			return err
		}
		cmd := createSRQCmd{userHandle: srq.id, pd: pd.handle, maxWR: uint32(maxRecv), maxSGE: uint32(maxSGE), limit: uint32(attr.Limit)}
		var (
			resp createSRQResp
			rxe  rxeCreateSRQResp
		)
		err := pd.ctx.command(cmdCreateSRQ, buffers{in: bytesOf(&cmd), out: bytesOf(&resp), driverOut: bytesOf(&rxe)})
		srq.handle, srq.queue.maxSGE, srq.queue.ring.info = resp.handle, maxSGE, rxe.ring
		return err
	})
}

// Query returns the queue's attributes, as the kernel has them now.
func (srq *SRQ) Query() (attr SRQAttr, err error) {
	err = orZero(srq).withControl("query SRQ", func() error {
		attr, err = srq.query()
		return err
	})
	return attr, err
}

func (srq *SRQ) query() (SRQAttr, error) {
	var resp querySRQResp
	err := srq.ctx.command(cmdQuerySRQ, buffers{in: bytesOf(&handleCmd{handle: srq.handle}), out: bytesOf(&resp)})
	return SRQAttr{MaxRecv: int(resp.maxWR), MaxSGE: int(resp.maxSGE), Limit: int(resp.limit)}, err
}

// SetLimit modifies [SRQAttr.Limit].
func (srq *SRQ) SetLimit(limit int) error {
	return orZero(srq).withControl("set SRQ limit", func() error {
		attr, err := srq.query()
		if err = cmp.Or(err, checkRanges(rangeCheck{"the limit", limit, 0, attr.MaxRecv})); err != nil {
			return err
		}
		_, err = srq.modify(modifySRQCmd{mask: srqMaskLimit, limit: uint32(limit)})
		return err
	})
}

// Resize modifies [SRQAttr.MaxRecv], and keeps the requests in the queue. The
// new length must hold them, and be no less than the limit.
func (srq *SRQ) Resize(maxRecv int) error {
	return orZero(srq).withSoleControl("resize SRQ", func() error {
		q := &srq.queue
		q.mu.Lock()
		defer q.mu.Unlock()
		if err := checkRanges(rangeCheck{"the length", maxRecv, max(1, q.ring.len()), srq.ctx.limits.MaxSRQWR}); err != nil {
			return err
		}
		info, err := srq.modify(modifySRQCmd{mask: srqMaskMaxWR, maxWR: uint32(maxRecv)})
		if err != nil {
			return err
		}
		q.ring.replace(info)
		return q.mapRecvRing(srq.ctx) // map it now, or Stats would take it to be empty
	})
}

// modify runs cmd. If that replaces the ring, it returns where to map the new one.
func (srq *SRQ) modify(cmd modifySRQCmd) (mmapInfo, error) {
	var (
		info mmapInfo
		pins runtime.Pinner
	)
	defer pins.Unpin()
	// The command has no reply, so rxe_srq_from_attr writes the new ring's offset
	// and size to an address that the command gives it.
	addr := pin(&pins, bytesOf(&info))
	cmd.handle = srq.handle
	err := srq.ctx.command(cmdModifySRQ, buffers{in: bytesOf(&cmd), driverIn: bytesOf(&addr)})
	return info, err
}

// PostRecv is like [QP.PostRecv]. The request completes on the receive CQ of the
// QP that takes it.
func (srq *SRQ) PostRecv(id uint64, sges ...SGE) error {
	return orZero(srq).withReadLock("post receive", func() error {
		srq.queue.mu.Lock()
		defer srq.queue.mu.Unlock()
		return srq.queue.postRecv(srq.pd, id, sges)
	})
}

// Stats counts the queue's requests. One leaves it when a QP takes it.
func (srq *SRQ) Stats() (stats QueueStats, err error) {
	err = orZero(srq).withReadLock("read SRQ statistics", func() error {
		stats = srq.queue.stats()
		return nil
	})
	return stats, err
}

// Close destroys the queue, whose QPs must be closed first.
func (srq *SRQ) Close() error { return closeResource(orZero(srq)) }

func (srq *SRQ) destroy() error { return srq.destroyQueue(cmdDestroySRQ) }

func (srq *SRQ) release() { srq.queue.unmap() }
