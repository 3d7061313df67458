package verbs

import (
	"errors"
	"math/rand/v2"
	"testing"
)

func ringMemory(slotShift, mask uint32) []byte {
	mem := make([]byte, 4096)
	header := viewAs[ringHeader](mem)
	header.slotShift, header.mask = slotShift, mask
	return mem
}

func TestRingRefusesForeignLayout(t *testing.T) {
	for name, mem := range map[string][]byte{
		"no room for the header": make([]byte, 100),
		"slots too small":        ringMemory(5, 7),
		"slots past the end":     ringMemory(6, 63),
		"not a power of two":     ringMemory(6, 6),
		"huge":                   ringMemory(1<<32-1, 1<<32-1),
	} {
		if err := new(ring).attach(mem, 48); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%s: got %v, want ErrUnsupported", name, err)
		}
	}
}

func TestRingKeepsOrderAsItWraps(t *testing.T) {
	var r ring
	if err := r.attach(ringMemory(6, 7), 8); err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 1))
	var put, taken uint64
	for range 1000 {
		n := random.IntN(r.room() + 1)
		for i := range n {
			*viewAs[uint64](r.freeSlot(i)) = put
			put++
		}
		r.publish(n)
		for ; random.IntN(4) > 0 && r.len() > 0; taken++ {
			if got := *viewAs[uint64](r.oldest()); got != taken {
				t.Fatalf("took entry %d, want %d", got, taken)
			}
			r.consume()
		}
		if left := int(put - taken); r.len() != left || r.room() != 7-left {
			t.Fatalf("with %d entries left, len is %d and room %d", left, r.len(), r.room())
		}
	}
}
