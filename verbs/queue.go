package verbs

import (
	"sync"
	"unsafe"
)

const (
	sizeofSGE  = int(unsafe.Sizeof(rxeSGE{}))
	maxMessage = 1<<31 - 1 // rxe keeps a message's remaining length in an int
	maxInline  = 512
)

// QueueStats counts the requests of a send or receive queue since it was made.
type QueueStats struct {
	// Posted counts the requests that were put in the queue.
	Posted uint64
	// Rung counts the requests for which the doorbell has been rung, that is, which
	// the kernel has been told about. rxe needs no doorbell to find a receive, so for
	// a receive queue it equals Posted.
	Rung uint64
	// Completed counts those that have left the queue: done, failed, or dropped
	// by a reset, and whether or not they were signaled or have been polled.
	Completed uint64
	// Doorbells counts the system calls that rang the doorbell, one for each batch.
	Doorbells uint64
}

// A workQueue is a send or receive queue.
type workQueue struct {
	mu                      sync.Mutex
	ring                    ring
	maxSGE                  int
	posted, rung, doorbells uint64
}

func (q *workQueue) stats() QueueStats {
	q.mu.Lock()
	defer q.mu.Unlock()
	return QueueStats{Posted: q.posted, Rung: q.rung, Completed: q.posted - uint64(q.ring.len()), Doorbells: q.doorbells}
}

// unmap takes the lock because a QP of another Context may be counting the receives.
func (q *workQueue) unmap() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ring.replace(mmapInfo{})
}

// mapRecvRing maps a receive queue. The caller holds q.mu.
func (q *workQueue) mapRecvRing(c *Context) error {
	return q.ring.ensureMapped(c, unsafe.Sizeof(recvWQE{})+uintptr(q.maxSGE*sizeofSGE))
}

// postRecv posts to a receive queue. The caller holds q.mu.
func (q *workQueue) postRecv(pd *PD, id uint64, sges []SGE) error {
	if err := q.mapRecvRing(pd.ctx); err != nil {
		return err
	}
	if q.ring.room() == 0 {
		return ErrQueueFull
	}
	slot := q.ring.freeSlot(0)
	dma, err := q.putSGEs(slot[unsafe.Sizeof(recvWQE{}):], sges, pd, AccessLocalWrite)
	if err != nil {
		return err
	}
	*viewAs[recvWQE](slot) = recvWQE{id: id, dma: dma}
	q.ring.publish(1)
	q.posted++
	q.rung++
	return nil
}

// putSGEs checks a request's SGEs and writes them to the payload of its slot.
func (q *workQueue) putSGEs(payload []byte, sges []SGE, pd *PD, need Access) (dmaInfo, error) {
	if len(sges) > q.maxSGE {
		return dmaInfo{}, invalid("%d SGEs are more than the queue's %d", len(sges), q.maxSGE)
	}
	var length uint64
	for i, s := range sges {
		sge, err := s.encode(pd, need)
		if err != nil {
			return dmaInfo{}, err
		}
		*viewAs[rxeSGE](payload[i*sizeofSGE:]) = sge
		length += uint64(s.Length)
	}
	if length > maxMessage {
		return dmaInfo{}, invalid("a message of %d bytes is not under 2 GiB", length)
	}
	return dmaInfo{length: uint32(length), resid: uint32(length), numSGE: uint32(len(sges))}, nil
}
