package verbs

import (
	"fmt"
	"math/bits"
	"sync/atomic"
	"unsafe"
)

// ringHeader is struct rxe_queue_buf. The slots follow it.
type ringHeader struct {
	slotShift, mask uint32
	_               [30]uint32
	producer        atomic.Uint32
	_               [31]uint32
	consumer        atomic.Uint32
	_               [31]uint32
}

// A ring is a queue in memory that is shared with the kernel. The producer fills
// slots and then advances its index; the consumer reads slots and then advances
// its own. One slot always stays empty, so that equal indices mean an empty ring.
// The lock of the CQ or work queue guards this process's side.
//
// A ring is mapped on first use, because vm.max_map_count allows a process some
// 65,000 mappings, and it can have more QPs than that.
type ring struct {
	info     mmapInfo
	mem      []byte
	header   *ringHeader
	mask     uint32
	slotSize int
}

// ringLength returns how many entries fit in a ring that was requested for n.
// rxe_queue_init rounds n+1 slots up to a power of two. Linux 6.1 does so too,
// but reports the length that a QP asked for.
func ringLength(n uint32) int { return 1<<bits.Len32(n) - 1 }

// ensureMapped maps the ring if it is not mapped yet. Each slot must have room
// for entrySize bytes.
func (r *ring) ensureMapped(c *Context, entrySize uintptr) error {
	if r.mem != nil {
		return nil
	}
	return r.mapMemory(c, entrySize)
}

func (r *ring) mapMemory(c *Context, entrySize uintptr) error {
	mem, err := mmap(c.fd, r.info)
	if err != nil {
		return fmt.Errorf("map its ring: %w", translateErrno(err))
	}
	if err := r.attach(mem, entrySize); err != nil {
		munmap(mem)
		return err
	}
	return nil
}

// attach makes mem the ring's memory, after checking that the slots which its
// header describes are large enough and lie inside it.
func (r *ring) attach(mem []byte, entrySize uintptr) error {
	const headerSize = uint64(unsafe.Sizeof(ringHeader{}))
	if uint64(len(mem)) >= headerSize {
		header := viewAs[ringHeader](mem)
		slots, size := uint64(header.mask)+1, uint64(1)<<min(header.slotShift, 31)
		if slots&(slots-1) == 0 && size >= uint64(entrySize) && headerSize+slots*size <= uint64(len(mem)) {
			r.mem, r.header, r.mask, r.slotSize = mem, header, header.mask, int(size)
			return nil
		}
	}
	return unsupported("the ring layout that this package knows")
}

// replace unmaps the ring. info says where to map it from next time, and is zero
// for a ring that has been destroyed.
func (r *ring) replace(info mmapInfo) {
	if r.mem != nil {
		munmap(r.mem)
	}
	*r = ring{info: info}
}

func (r *ring) slot(index uint32) []byte {
	start := int(unsafe.Sizeof(ringHeader{})) + int(index&r.mask)*r.slotSize
	return r.mem[start : start+r.slotSize : start+r.slotSize]
}

// len returns the number of entries that the consumer has yet to release.
func (r *ring) len() int {
	if r.mem == nil {
		return 0
	}
	return int((r.header.producer.Load() - r.header.consumer.Load()) & r.mask)
}

func (r *ring) room() int { return int(r.mask) - r.len() }

// freeSlot returns the ith free slot, which the kernel does not look at yet.
func (r *ring) freeSlot(i int) []byte { return r.slot(r.header.producer.Load() + uint32(i)) }

// publish hands the first n free slots to the kernel.
func (r *ring) publish(n int) {
	r.header.producer.Store((r.header.producer.Load() + uint32(n)) & r.mask)
}

// oldest returns the first entry of a ring that is not empty.
func (r *ring) oldest() []byte { return r.slot(r.header.consumer.Load()) }

// consume hands the oldest entry's slot back to the kernel.
func (r *ring) consume() { r.header.consumer.Store((r.header.consumer.Load() + 1) & r.mask) }
