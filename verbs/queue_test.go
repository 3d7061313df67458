package verbs

import (
	"os"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

func TestRecvWQEEncoding(t *testing.T) {
	h := newHandBuilt(t)
	qp, mr := h.newQP(rdmanl.QPTypeRC), h.newMR(AccessLocalWrite)
	test.Check(t, qp.PostRecv(1<<40|9, mr.SGE(5, 10), mr.SGE(100, 7)))
	got := qp.recv.ring.oldest()
	test.Equal(t, "the rxe_recv_wqe", got, build(t, len(got), fields{0: uint64(1<<40 | 9)}, dmaFields(16, 17, [2]uint32{5, 10}, [2]uint32{100, 7})))
}

func TestReceiveQueue(t *testing.T) {
	h := newHandBuilt(t)
	qp := h.newQP(rdmanl.QPTypeRC)
	test.ErrorIs(t, "a read-only region", qp.PostRecv(0, h.newMR(0).SGE(0, 1)), os.ErrInvalid)
	for id := range uint64(ringDepth) {
		test.Check(t, qp.PostRecv(id))
	}
	test.ErrorIs(t, "one too many", qp.PostRecv(99), ErrQueueFull)
	qp.recv.ring.consume()
	test.Check(t, qp.PostRecv(7))
	test.Equal(t, "the statistics", test.Must(qp.Stats())(t).Recv, QueueStats{Posted: 8, Rung: 8, Completed: 1})
	test.Equal(t, "the queue", takeIDs(&qp.recv), []uint64{1, 2, 3, 4, 5, 6, 7})

	qp.config.SRQ = new(SRQ)
	test.ErrorIs(t, "a QP with an SRQ", qp.PostRecv(0), os.ErrInvalid)
}

func TestMessageIsUnder2GiB(t *testing.T) {
	const parts, part = 32, 64 << 20
	h := newHandBuilt(t)
	mr := h.newMR(0)
	mr.buf = make([]byte, part)
	sges := slices.Repeat([]SGE{mr.SGE(0, part)}, parts)
	q, slot := workQueue{maxSGE: parts}, make([]byte, parts*sizeofSGE)
	test.ErrorIs(t, "2 GiB", test.ErrOf(q.putSGEs(slot, sges, h.pd, 0)), os.ErrInvalid)
	sges[0].Length--
	test.Equal(t, "a byte less", test.Must(q.putSGEs(slot, sges, h.pd, 0))(t).length, 1<<31-1)
}
