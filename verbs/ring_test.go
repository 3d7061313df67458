package verbs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

func TestRingChecksItsLayout(t *testing.T) {
	for name, mem := range map[string][]byte{
		"no room for the header": make([]byte, 100),
		"slots too small":        ringMemory(t, 5, 7),
		"a byte too short":       ringMemory(t, 6, 7)[:384+8*64-1],
		"not a power of two":     ringMemory(t, 6, 6),
		"huge":                   ringMemory(t, 1<<32-1, 1<<32-1),
	} {
		test.ErrorIs(t, name, new(ring).attach(mem, 48), errors.ErrUnsupported)
	}
	test.ErrorIs(t, "an exact fit", new(ring).attach(ringMemory(t, 6, 7)[:384+8*64], 64), nil)
}

// The test is the other end of the ring, and knows only the offsets of struct
// rxe_queue_buf.
func TestRingKeepsOrderAsItWraps(t *testing.T) {
	const producer, consumer, data, slotSize, slots = 128, 256, 384, 64, 8
	for _, sending := range []bool{true, false} {
		mem, order := ringMemory(t, 6, slots-1), binary.NativeEndian
		var r ring
		test.Check(t, r.attach(mem, 8))
		// advance returns the slot at one of the indices, and moves that index on.
		advance := func(index int) []byte {
			i := order.Uint32(mem[index:])
			order.PutUint32(mem[index:], (i+1)%slots)
			return mem[data+i*slotSize:]
		}

		random := rand.New(rand.NewPCG(1, 1))
		var put, taken uint64
		for range 500 {
			n := random.IntN(r.room() + 1)
			for i := range n {
				if sending {
					order.PutUint64(r.freeSlot(i), put)
				} else {
					order.PutUint64(advance(producer), put)
				}
				put++
			}
			if sending {
				r.publish(n)
			}
			for ; random.IntN(4) > 0 && taken < put; taken++ {
				var got uint64
				if sending {
					got = order.Uint64(advance(consumer))
				} else {
					got = order.Uint64(r.oldest())
					r.consume()
				}
				if got != taken {
					t.Fatalf("sending %t: took entry %d, want %d", sending, got, taken)
				}
			}
			left := int(put - taken)
			got := [...]int{r.len(), r.room(), int(order.Uint32(mem[producer:])), int(order.Uint32(mem[consumer:]))}
			if want := [...]int{left, slots - 1 - left, int(put % slots), int(taken % slots)}; got != want {
				t.Fatalf("sending %t: len, room and the two indices are %v, want %v", sending, got, want)
			}
		}
	}
}

func TestRingLength(t *testing.T) {
	for asked, want := range map[uint32]int{0: 0, 1: 1, 2: 3, 3: 3, 4: 7, 127: 127, 128: 255} {
		test.Equal(t, fmt.Sprint("the room for ", asked), ringLength(asked), want)
	}
}
