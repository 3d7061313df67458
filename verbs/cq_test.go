package verbs

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

// pollIDs polls once for up to n completions, and returns their IDs.
func (h *handBuilt) pollIDs(cq *CQ, n int) (ids []uint64) {
	h.Helper()
	out := make([]Completion, n)
	for _, c := range out[:test.Must(cq.Poll(out))(h)] {
		ids = append(ids, c.ID)
	}
	return ids
}

// Completions arrive, are polled and are waited for in a random order. A slice is
// the model of those that nobody has taken.
func TestEachCompletionIsReturnedOnceAndInOrder(t *testing.T) {
	h := newHandBuilt(t)
	cq, random := h.newCQ(), rand.New(rand.NewPCG(3, 3))
	var (
		pending []uint64
		nextID  uint64
	)
	for round := 0; round < 500 && !t.Failed(); round++ {
		for range min(random.IntN(4), cq.ring.room()) {
			nextID++
			h.complete(cq, cqe{id: nextID})
			pending = append(pending, nextID)
		}
		if len(pending) > 0 && random.IntN(3) == 0 {
			i := random.IntN(len(pending))
			test.Equal(t, fmt.Sprint("Wait in round ", round), test.Must(cq.Wait(t.Context(), pending[i]))(t).ID, pending[i])
			pending = slices.Delete(pending, i, i+1)
			continue
		}
		size := random.IntN(5)
		n := min(size, len(pending))
		test.Equal(t, fmt.Sprint("Poll in round ", round), h.pollIDs(cq, size), append([]uint64(nil), pending[:n]...))
		pending = pending[n:]
	}
}

func TestPollLeavesWhatIsAwaited(t *testing.T) {
	h := newHandBuilt(t)
	cq := h.newCQ()
	cq.startWaiting(2) // as two sleeping Wait calls would
	cq.startWaiting(2)
	for id := range uint64(4) {
		h.complete(cq, cqe{id: id})
	}
	test.Equal(t, "with two waiters", h.pollIDs(cq, 9), []uint64{0, 1, 3})
	cq.stopWaiting(2)
	test.Equal(t, "with one", h.pollIDs(cq, 9), nil)
	cq.stopWaiting(2)
	test.Equal(t, "with none", h.pollIDs(cq, 9), []uint64{2})
}

func TestWaitReturnsTheOldestWithItsStatus(t *testing.T) {
	h := newHandBuilt(t)
	cq, failed, healthy := h.newCQ(), h.newQP(rdmanl.QPTypeRC), h.newQP(rdmanl.QPTypeRC)
	h.complete(cq, cqe{id: 1, qpn: failed.qpn, status: StatusRemoteAccess})
	h.complete(cq, cqe{id: 1, qpn: healthy.qpn})

	got, err := cq.Wait(t.Context(), 1)
	test.ErrorIs(t, "the first", err, StatusRemoteAccess)
	test.Equal(t, "the first", got, Completion{ID: 1, QPN: failed.qpn, Status: StatusRemoteAccess})
	test.Equal(t, "the second", test.Must(cq.Wait(t.Context(), 1))(t), Completion{ID: 1, QPN: healthy.qpn})

	// Only the QP that failed asks the kernel to flush a new receive.
	test.ErrorIs(t, "a receive on the failed QP", failed.PostRecv(0), errNoFile)
	test.ErrorIs(t, "a receive on the other", healthy.PostRecv(0), nil)
}

func TestCQSizeIsChecked(t *testing.T) {
	h := newHandBuilt(t)
	most := h.ctx.limits.MaxCQE
	for size, want := range map[int]error{-1: os.ErrInvalid, 0: os.ErrInvalid, 1: errNoFile, most: errNoFile, most + 1: os.ErrInvalid} {
		test.ErrorIs(t, fmt.Sprint("CreateCQ with ", size), test.ErrOf(h.ctx.CreateCQ(size)), want)
		test.ErrorIs(t, fmt.Sprint("Resize to ", size), h.newCQ().Resize(size), want)
	}
}
