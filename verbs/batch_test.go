package verbs

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

// Random batches, some invalid and some too long, go to a queue that is emptied
// at random times. A slice is the model of what it must hold.
func TestBatchIsPostedWholeOrNotAtAll(t *testing.T) {
	h := newHandBuilt(t)
	qp, random := h.newQP(rdmanl.QPTypeRC), rand.New(rand.NewPCG(2, 2))
	var (
		queued         []uint64
		nextID, posted uint64
	)
	for round := 0; round < 500 && !t.Failed(); round++ {
		batch, want := qp.Start(), errNoFile
		ids := make([]uint64, 1+random.IntN(ringDepth+1))
		for i := range ids {
			nextID++
			ids[i] = nextID
			if batch.Send(nextID); random.IntN(12) == 0 {
				batch.SGE(SGE{})
				want = os.ErrInvalid
			}
		}
		if len(queued)+len(ids) > ringDepth {
			want = ErrQueueFull
		}
		test.ErrorIs(t, fmt.Sprint("round ", round), batch.Complete(), want)
		if want == errNoFile { //nolint:errorlint // want is one of three values, never wrapped
			queued = append(queued, ids...)
			posted += uint64(len(ids))
		}
		// Rung and Doorbells stay 0, because the doorbell fails.
		test.Equal(t, "the statistics", test.Must(qp.Stats())(t).Send, QueueStats{Posted: posted, Completed: posted - uint64(len(queued))})
		if random.IntN(2) == 0 {
			test.Equal(t, "the queue", takeIDs(&qp.send), queued)
			queued = nil
		}
	}
}

func TestEachRequestHasItsOwnData(t *testing.T) {
	h := newHandBuilt(t)
	qp, mr, data := h.newQP(rdmanl.QPTypeRC), h.newMR(0), []byte("one")
	batch := qp.Start().Send(1).Inline(data).Send(2).SGE(mr.SGE(1, 2)).Send(3).Inline([]byte("three")).Send(4).SGE(mr.SGE(3, 4)).Send(5)
	clear(data) // Inline has copied it
	h.post(batch)
	for i, want := range [][]fields{
		{dmaFields(0, 3), {24: []byte("one")}},
		{dmaFields(0, 2, [2]uint32{1, 2})},
		{dmaFields(0, 5), {24: []byte("three")}},
		{dmaFields(0, 4, [2]uint32{3, 4})},
		nil,
	} {
		got := qp.send.ring.slot(uint32(i))[atDMA:]
		test.Equal(t, fmt.Sprint("request ", i+1), got, build(t, len(got), want...))
	}
}

func TestFinishedBatchLeavesTheNextAlone(t *testing.T) {
	h := newHandBuilt(t)
	qp := h.newQP(rdmanl.QPTypeRC)
	test.ErrorIs(t, "an empty batch", qp.Start().Complete(), nil)
	test.ErrorIs(t, "the zero batch", Batch{}.Send(0).Fence().Complete(), os.ErrClosed)
	test.ErrorIs(t, "a flag before any request", qp.Start().Fence().Send(0).Complete(), os.ErrInvalid)

	aborted := qp.Start().Send(1)
	aborted.Abort()
	next := qp.Start().Send(2)
	if next.buffer != aborted.buffer {
		t.Error("a batch did not reuse the memory of the one before it")
	}
	test.ErrorIs(t, "an aborted batch", aborted.SGE(SGE{}).Send(3).Complete(), os.ErrClosed)
	aborted.Abort()
	overlapping := qp.Start().Send(4)
	h.post(next)
	test.ErrorIs(t, "completing twice", next.Complete(), os.ErrClosed)
	h.post(overlapping)
	test.Equal(t, "the queue", takeIDs(&qp.send), []uint64{2, 4})
}
