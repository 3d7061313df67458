package wholelist

import (
	"iter"
	"math"
	"slices"
	"sort"
)

// A Span is an inclusive range of IDs.
type Span struct{ First, Last uint32 }

// A census knows for which IDs a list is settled.
//
// The kernel resumes a dump by position, so it skips or repeats entries when
// others come and go. But it fills each message in one walk, in ID order, so a
// message has no holes: any lasting object between its first and last entries
// is in it. Only the ranges between messages, and after the last, are in doubt.
//
// An entry in a settled range is a repeat, or was made during the call. Either
// way it can be dropped, so the census needs no set of the IDs reported.
type Census struct {
	settled []Span // sorted, and neither overlapping nor adjacent
	strays  map[uint32]bool

	run     Span // the current message so far
	inRun   bool
	atStart bool
}

// add records the next entry of the current message, and reports whether it is
// news. The entry must follow.
func (c *Census) Add(id uint32) bool {
	if !c.inRun {
		c.run, c.inRun = Span{id, id}, true
		if c.atStart {
			c.run.First = 0
		}
	}
	c.run.Last = id
	return !c.isSettled(id)
}

// follows reports whether id comes after every entry of the current message.
func (c *Census) Follows(id uint32) bool { return !c.inRun || id > c.run.Last }

// addStray is add for an entry whose place in the order is unknown. It settles
// nothing.
func (c *Census) AddStray(id uint32) bool {
	if c.strays == nil {
		c.strays = map[uint32]bool{}
	}
	news := !c.strays[id]
	c.strays[id] = true
	return news
}

// startPass says that no entry precedes those of the next message.
func (c *Census) StartPass() { c.atStart = true }

// endMessage returns the message's last ID, if it had one.
func (c *Census) EndMessage() (last uint32, ok bool) {
	if ok = c.inRun; ok {
		c.Settle(c.run)
	}
	c.inRun, c.atStart = false, false
	return c.run.Last, ok
}

func (c *Census) isSettled(id uint32) bool {
	n := len(c.settled)
	if n == 0 || id > c.settled[n-1].Last {
		return false
	}
	i := sort.Search(n, func(i int) bool { return c.settled[i].Last >= id })
	return c.settled[i].First <= id
}

// settle records that s holds no lasting object that has not been reported.
func (c *Census) Settle(s Span) {
	all := c.settled
	from := sort.Search(len(all), func(i int) bool { return uint64(all[i].Last)+1 >= uint64(s.First) })
	to := sort.Search(len(all), func(i int) bool { return uint64(all[i].First) > uint64(s.Last)+1 })
	if from < to {
		s = Span{min(s.First, all[from].First), max(s.Last, all[to-1].Last)}
	}
	c.settled = slices.Replace(all, from, to, s)
}

// settleFrom settles id and everything above it.
func (c *Census) SettleFrom(id uint32) { c.Settle(Span{id, math.MaxUint32}) }

// doubtful counts the IDs that are not settled.
func (c *Census) Doubtful() uint64 {
	n := uint64(math.MaxUint32) + 1
	for _, s := range c.settled {
		n -= uint64(s.Last-s.First) + 1
	}
	return n
}

// doubts yields the IDs that are not settled. The loop may settle them.
func (c *Census) Doubts() iter.Seq[uint32] {
	settled := slices.Clone(c.settled)
	return func(yield func(uint32) bool) {
		rest := settled
		for id := uint64(0); id <= math.MaxUint32; id++ {
			if len(rest) > 0 && id == uint64(rest[0].First) {
				id, rest = uint64(rest[0].Last), rest[1:]
			} else if !yield(uint32(id)) {
				return
			}
		}
	}
}

// survived reports whether a pass listed its IDs in rising order, and the next
// pass, sorted, listed every one of them again.
func Survived(pass, next []uint32) bool {
	for _, id := range pass {
		i, found := slices.BinarySearch(next, id)
		if !found {
			return false
		}
		// Leave only greater IDs, so that a repeat or a step back fails.
		for i < len(next) && next[i] == id {
			i++
		}
		next = next[i:]
	}
	return true
}
