package verbs

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"unsafe"
)

// A CQ is a completion queue. Take its completions with Poll. To sleep while
// there are none, use Arm and WaitEvent. Wait does all three to get the
// completion of one request.
type CQ struct {
	object

	mu         sync.Mutex
	ring       ring
	size       int
	unclaimed  []Completion   // taken from the ring and not yet claimed, oldest first
	awaited    map[uint64]int // the number of Wait calls for each ID
	notified   bool           // an event has come since the last WaitEvent
	overflowed bool
	changed    broadcaster
	notify     notifyCQCmd
}

// CreateCQ makes a queue for at least size completions. If more than that are
// left in it, the kernel drops the newest: see [ErrOverflow].
func (c *Context) CreateCQ(size int) (*CQ, error) {
	cq := new(CQ)
	return create(&orZero(c).object, "CQ", cq, func() error { return cq.create(size) })
}

func (cq *CQ) create(size int) error {
	c := cq.ctx
	if err := checkRanges(rangeCheck{"the size", size, 1, c.limits.MaxCQE}); err != nil {
		return err
	}
	var err error
	if c.withWriteLock(func() { err = c.openChannel() }); err != nil {
		return err
	}
	cmd := createCQCmd{userHandle: cq.id, entries: uint32(size), channel: c.events.channelFD}
	var resp createCQResp
	err = c.command(cmdCreateCQ, buffers{in: bytesOf(&cmd), out: bytesOf(&resp), driverOut: bytesOf(&cq.ring.info)})
	cq.handle, cq.size = resp.handle, int(resp.entries)
	return err
}

// Size returns the number of completions that the queue has room for.
func (cq *CQ) Size() int {
	cq = orZero(cq)
	cq.mu.Lock()
	defer cq.mu.Unlock()
	return cq.size
}

// Resize makes room for at least size completions, and keeps those in the queue.
func (cq *CQ) Resize(size int) error {
	return orZero(cq).withReadLock("resize CQ", func() error {
		cq.mu.Lock()
		defer cq.mu.Unlock()
		if err := checkRanges(rangeCheck{"the size", size, 1, cq.ctx.limits.MaxCQE}); err != nil {
			return err
		}
		// Empty the ring first: the kernel refuses a size below what is in it.
		if err := cq.drainRing(); err != nil {
			return err
		}
		var (
			entries [2]uint32
			info    mmapInfo
		)
		cmd := handleCmd{handle: cq.handle, arg: uint32(size)}
		if err := cq.ctx.command(cmdResizeCQ, buffers{in: bytesOf(&cmd), out: bytesOf(&entries), driverOut: bytesOf(&info)}); err != nil {
			return err
		}
		cq.ring.replace(info)
		cq.size = int(entries[0])
		return nil
	})
}

// Close destroys the queue, whose QPs must be closed first, and ends the calls
// that wait on it with [os.ErrClosed].
func (cq *CQ) Close() error { return closeResource(orZero(cq)) }

func (cq *CQ) destroy() error { return cq.destroyQueue(cmdDestroyCQ) }

func (cq *CQ) release() {
	cq.update(func() {
		cq.ring.replace(mmapInfo{})
		cq.unclaimed = nil
	})
}

// Poll moves completions into out, oldest first, and returns their number. It
// leaves those that a [CQ.Wait] is waiting for. It never waits for a completion.
//
// Poll enters the kernel only to map a new or resized queue, and after a request
// has failed. It allocates only then, or to keep a completion for Wait.
//
// When there are no completions, it returns [ErrOverflow] or [ErrDeviceRemoved]
// if the kernel has reported either.
func (cq *CQ) Poll(out []Completion) (int, error) {
	if cq == nil || cq.ctx == nil {
		return 0, wrap("poll CQ", errZero)
	}
	// This does what withReadLock does but without a closure, because callers poll in
	// a tight loop.
	cq.ctx.mu.RLock()
	cq.mu.Lock()
	n, err := cq.poll(out)
	cq.mu.Unlock()
	cq.ctx.mu.RUnlock()
	if err != nil {
		return 0, wrap("poll CQ", err)
	}
	return n, nil
}

func (cq *CQ) poll(out []Completion) (n int, err error) {
	if cq.ring.mem == nil { // not used yet, or closed
		if cq.closed {
			return 0, closed(cq.kind)
		}
		if err := cq.prepare(); err != nil {
			return 0, err
		}
	}
	if len(cq.unclaimed) > 0 {
		n = cq.takeUnclaimed(out)
	}
	for n < len(out) && cq.ring.len() > 0 {
		out[n] = cq.pop()
		if cq.awaited[out[n].ID] > 0 {
			cq.unclaimed = append(cq.unclaimed, out[n])
		} else {
			n++
		}
	}
	if n == 0 && len(out) > 0 {
		return 0, cq.lossError()
	}
	return n, nil
}

// takeUnclaimed moves unclaimed completions into out, except those that a Wait
// call is waiting for.
func (cq *CQ) takeUnclaimed(out []Completion) (n int) {
	cq.unclaimed = slices.DeleteFunc(cq.unclaimed, func(c Completion) bool {
		if n == len(out) || cq.awaited[c.ID] > 0 {
			return false
		}
		out[n] = c
		n++
		return true
	})
	return n
}

// Wait returns the completion of the request with the given ID, sleeping until it
// comes or ctx ends. If the request failed, the error matches its [Status].
//
// Any number of goroutines can wait for their own requests. Other completions are
// kept for another Wait or for [CQ.Poll]. Give distinct IDs to requests that
// share a CQ: if several completions have the ID, Wait returns the oldest. After
// an overflow it returns [ErrOverflow] instead of sleeping.
func (cq *CQ) Wait(ctx context.Context, id uint64) (Completion, error) {
	var (
		found   Completion
		failure error
		waiting bool
	)
	defer func() {
		if waiting {
			cq.stopWaiting(id)
		}
	}()
	err := orZero(cq).await(ctx, "wait for completion", func() (done bool, err error) {
		// Look a second time after arming, because a completion that arrived just before
		// the CQ was armed raises no event.
		for armed := false; ; armed = true {
			if err := cq.drainRing(); err != nil {
				return false, err
			}
			if i := slices.IndexFunc(cq.unclaimed, func(c Completion) bool { return c.ID == id }); i >= 0 {
				found = cq.unclaimed[i]
				cq.unclaimed = slices.Delete(cq.unclaimed, i, i+1)
				if found.Status != StatusSuccess {
					failure = cq.ctx.failure(found)
				}
				return true, nil
			}
			if armed {
				break
			}
			if err := cq.arm(false); err != nil {
				return false, err
			}
		}
		if !waiting {
			waiting = true
			cq.startWaiting(id)
		}
		return false, cq.lossError()
	})
	if failure != nil {
		err = fmt.Errorf("verbs: request %d on QP %d: %w", id, found.QPN, failure)
	}
	return found, err
}

func (cq *CQ) startWaiting(id uint64) {
	if cq.awaited == nil {
		cq.awaited = map[uint64]int{}
	}
	cq.awaited[id]++
}

func (cq *CQ) stopWaiting(id uint64) {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	if cq.awaited[id]--; cq.awaited[id] == 0 {
		delete(cq.awaited, id)
	}
}

// Arm asks for one event when the next completion arrives or, if solicitedOnly,
// the next message that was sent [Batch.Solicited]. Completions already in the
// queue raise none, so Poll after Arm and before WaitEvent.
func (cq *CQ) Arm(solicitedOnly bool) error {
	return orZero(cq).withReadLock("arm CQ", func() error {
		cq.mu.Lock()
		defer cq.mu.Unlock()
		return cq.arm(solicitedOnly)
	})
}

func (cq *CQ) arm(solicitedOnly bool) error {
	cq.notify = notifyCQCmd{handle: cq.handle}
	if solicitedOnly {
		cq.notify.solicitedOnly = 1
	}
	return cq.ctx.command(cmdReqNotifyCQ, buffers{in: bytesOf(&cq.notify)})
}

// WaitEvent sleeps until the event that [CQ.Arm] asked for has come, or ctx
// ends. Events that nobody has taken merge into one, and need no
// acknowledgement. [CQ.Wait] arms the queue too.
func (cq *CQ) WaitEvent(ctx context.Context) error {
	return orZero(cq).await(ctx, "wait for CQ event", func() (bool, error) {
		if !cq.notified {
			return false, cq.lossError()
		}
		cq.notified = false
		return true, nil
	})
}

func (cq *CQ) await(ctx context.Context, op string, try func() (done bool, err error)) error {
	return cq.object.await(ctx, op, &cq.mu, &cq.changed, try)
}

// update runs f under cq.mu, and wakes the calls that wait on the queue.
func (cq *CQ) update(f func()) {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	f()
	cq.changed.broadcast()
}

// lossError returns the reason why a completion that is not in the queue may
// never arrive, or nil.
func (cq *CQ) lossError() error {
	if cq.overflowed {
		return ErrOverflow
	}
	return cq.ctx.events.errIfRemoved()
}

// prepare maps the ring and starts the Context's event readers, if need be.
func (cq *CQ) prepare() error {
	cq.ctx.startReaders()
	return cq.ring.ensureMapped(cq.ctx, unsafe.Sizeof(cqe{}))
}

// drainRing moves every completion in the ring to cq.unclaimed.
func (cq *CQ) drainRing() error {
	if err := cq.prepare(); err != nil {
		return err
	}
	for cq.ring.len() > 0 {
		cq.unclaimed = append(cq.unclaimed, cq.pop())
	}
	return nil
}

// pop takes the oldest completion from a ring that is not empty. If it shows that
// a window was invalidated or that a QP has failed, pop records that too.
func (cq *CQ) pop() Completion {
	c := viewAs[cqe](cq.ring.oldest()).decode()
	cq.ring.consume()
	if c.InvalidatedKey != 0 {
		cq.ctx.recordInvalidation(c.InvalidatedKey)
	}
	if c.Status != StatusSuccess {
		if qp := cq.ctx.qps[c.QPN]; qp != nil {
			qp.notePossibleFailure()
		}
	}
	return c
}
