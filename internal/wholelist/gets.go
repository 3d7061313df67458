package wholelist

import (
	"cmp"
	"slices"
)

// Presence is the answer to a get.
type Presence uint8

// The answers to a get. Absent and Listed cover the ID. The others leave it to
// another pass.
const (
	Unknown Presence = iota // the get failed, or found an object that dumps may hide
	Absent                  // no object with this ID belongs in the list
	Listed                  // the Source has put the object into the list
	Present                 // there is an object, which the get cannot describe
)

// getBudget returns how many gets are worth making after pass n. A get costs
// about as much as two entries of a dump. The budget grows with each pass, because
// further passes have then been seen to fail.
func getBudget(n int, p *Pass) uint64 { return uint64(32+len(p.ids)/2) << min(n, 3) }

// splitGaps chooses the gaps that a budget of gets can close. If it cannot close
// them all, another pass is needed anyway. Then only those within an even share of
// the budget are chosen, which lets that pass end sooner.
func splitGaps(gaps []span, budget uint64) (narrow, wide []span) {
	var total uint64
	for _, gap := range gaps {
		total += gap.size()
	}
	if total <= budget {
		return gaps, nil
	}
	for _, gap := range gaps {
		if gap.size() <= budget/uint64(len(gaps)) {
			narrow = append(narrow, gap)
		} else {
			wide = append(wide, gap)
		}
	}
	return narrow, wide
}

// getAhead asks for the start of the widest gap, which is where IDs that rise are
// given out next. Those that are free now belong to no lasting object, so the next
// pass will leave out the objects that get them meanwhile.
//
// A table that seems quiet gets a few gets. Otherwise there are enough for the
// whole table to be replaced during a pass.
func (s *scan) getAhead(wide []span, p *Pass) error {
	if len(wide) == 0 {
		return nil
	}
	gap := slices.MaxFunc(wide, func(a, b span) int { return cmp.Compare(a.size(), b.size()) })
	few := min(gap.size(), uint64(4+2*p.messages))
	many := min(gap.size(), few+uint64(len(p.ids)))
	_, err := s.get(span{gap.first, gap.first + uint32(few-1)})
	if err == nil && s.changing && many > few {
		_, err = s.get(span{gap.first + uint32(few), gap.first + uint32(many-1)})
	}
	return err
}

// get asks for every ID in the spans, and covers those that it settles. It reports
// whether it found an object which the list surely lacks.
func (s *scan) get(spans ...span) (skipped bool, err error) {
	if s.OnePerMessage {
		return false, nil
	}
	var ids []uint32
	for _, gap := range spans {
		for i := range gap.size() {
			if id := gap.first + uint32(i); !s.unordered[id] {
				ids = append(ids, id)
			}
		}
	}
	if len(ids) == 0 {
		return false, nil
	}
	answers := make([]Presence, len(ids))
	if err := s.source.Get(ids, answers); err != nil {
		return false, err
	}
	for i, answer := range answers {
		if answer == Absent || answer == Listed {
			s.covered.add(span{ids[i], ids[i]})
		}
		skipped = skipped || answer == Present && !s.Hidden
		s.changing = s.changing || answer == Listed || answer == Present
	}
	return skipped, nil
}
