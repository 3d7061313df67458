package wholelist

import (
	"errors"
	"fmt"
)

// A Source reads one table of objects. Any error from it but [ErrRestart] ends
// the scan.
type Source interface {
	// Dump makes one pass over the table. It gives p each entry and the end of
	// each message, and keeps the entries that p calls new.
	Dump(p *Pass) error
	// Get asks for each of the objects with these IDs, none of which has been
	// listed. It keeps those that a dump would have shown, and puts what it learned
	// of ids[i] into answers[i], which starts as Unknown.
	Get(ids []uint32, answers []Presence) error
	// Count returns how many objects a dump would show now. It is called only
	// for a table with [Traits.Hidden].
	Count() (uint64, error)
}

// ErrRestart is returned by a [Source.Dump] that stopped between two messages and
// wants another pass. What its messages have covered stays covered.
var ErrRestart = errors.New("restart the dump")

// Traits are the ways in which a table departs from the plain case. The zero
// value is that case.
type Traits struct {
	// OnePerMessage tables, such as that of devices, have a seam after every
	// entry. Only two passes that agree can show such a list to be whole.
	OnePerMessage bool
	// Unbounded entries can be of any size, so spare room in the last message
	// does not prove that the table has ended.
	Unbounded bool
	// Hidden objects take positions in the table, and a get finds them, but a
	// dump does not show them. A driver's private QPs are such.
	Hidden bool
}

// An IncompleteError says that gaps were left after the last pass allowed.
type IncompleteError struct{ Passes int }

func (e *IncompleteError) Error() string {
	return fmt.Sprintf("gaps were left after %d passes", e.Passes)
}

// A scan may make minPasses passes, or up to maxPasses as long as it has read
// fewer than cheapEntries entries in all. Then it gives up.
const (
	minPasses    = 8
	maxPasses    = 64
	cheapEntries = 50_000
)

// A scan is the state of one call of Scan.
type scan struct {
	Traits
	source Source

	covered   coverage
	unordered map[uint32]bool // the IDs that were reported outside any range

	largestEntry int // in bytes
	roomyEnds    int // passes whose last message had room for another entry
	// changing is set once a get has found an object. That suggests that objects are
	// being made or destroyed: unless it is a hidden one, the dump either skipped it
	// or ended before it was made.
	changing bool
}

// Scan makes passes and gets until source has reported every lasting object
// once. It returns source's error or an *IncompleteError.
func Scan(source Source, traits Traits) error {
	s := &scan{Traits: traits, source: source}
	previous := new(Pass)
	previousCanBeConfirmed := false
	n := 0
	for entries := 0; n < minPasses || n < maxPasses && entries < cheapEntries; n++ {
		current := &Pass{SeamVariant: s.seamVariant(n, previous), scan: s}
		err := source.Dump(current)
		entries += len(current.ids)
		if errors.Is(err, ErrRestart) {
			previousCanBeConfirmed = false
			continue
		} else if err != nil {
			return err
		}
		s.coverEnd(current)
		narrow, wide := splitGaps(s.covered.gaps(), getBudget(n, current))
		missing, err := s.get(narrow...)
		if err != nil || s.covered.isComplete() {
			return err
		}
		if previousCanBeConfirmed && !missing && previous.isListedAgainBy(current) {
			return nil
		}
		if err := s.getAhead(wide, current); err != nil || s.covered.isComplete() {
			return err
		}
		if previousCanBeConfirmed, err = s.canBeConfirmed(current); err != nil {
			return err
		}
		previous = current
	}
	return &IncompleteError{Passes: n}
}

// seamVariant chooses the seams of pass n, counted from 0. Moving them costs a
// socket, so it is not asked for where it cannot help, or seldom does.
func (s *scan) seamVariant(n int, previous *Pass) int {
	if s.OnePerMessage || n == 1 && previous.messages == 1 {
		return 0
	}
	return n
}

// coverEnd covers the IDs after a pass's last entry, if the dump stopped there
// because the table ended and not because the message was full.
func (s *scan) coverEnd(p *Pass) {
	if p.messages == 0 {
		s.covered.addFrom(0)
		return
	}
	if !p.roomy {
		return
	}
	// An unbounded entry can exceed any margin. It is then left for the next
	// message, and lost if an object is destroyed just before that one. So two
	// passes must end with room to spare.
	if s.roomyEnds++; !s.Unbounded || s.roomyEnds > 1 {
		s.covered.addFrom(p.current.last)
	}
}

// canBeConfirmed reports whether p is whole if the next pass lists all of its
// entries again. That holds when a dump shows every object. A hidden object can
// be destroyed unseen and cause a skip, so with those the table's own count,
// taken between the two passes, must also match p.
func (s *scan) canBeConfirmed(p *Pass) (bool, error) {
	if !s.Hidden {
		return true, nil
	}
	count, err := s.source.Count()
	return count == uint64(len(p.ids)), err
}
