package wholelist

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

// The spans are compared with a plain set, at both ends of the range of IDs.
func TestCoverage(t *testing.T) {
	const width = 40
	var ids []uint32
	for i := range uint32(width) {
		ids = append(ids, i, math.MaxUint32-i)
	}
	slices.Sort(ids)
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		c, gaps := coverage{{width, math.MaxUint32 - width}}, slices.Clone(ids)
		for range 30 {
			i := random.IntN(len(ids))
			s := span{ids[i], ids[min(i+random.IntN(5), len(ids)-1)]}
			c.add(s)
			gaps = slices.DeleteFunc(gaps, func(id uint32) bool { return s.first <= id && id <= s.last })
			var uncovered []uint32
			for _, gap := range c.gaps() {
				for i := range gap.size() {
					uncovered = append(uncovered, gap.first+uint32(i))
				}
			}
			if !slices.Equal(uncovered, gaps) || c.isComplete() != (len(gaps) == 0) {
				t.Fatalf("seed %d: the spans %v do not have the gaps %v", seed, c, gaps)
			}
			for _, id := range ids {
				if c.contains(id) == slices.Contains(gaps, id) {
					t.Fatalf("seed %d: the spans %v are wrong about %d", seed, c, id)
				}
			}
		}
		c.addFrom(0)
		test.Equal(t, "spans once all is covered", len(c), 1)
	}
}
