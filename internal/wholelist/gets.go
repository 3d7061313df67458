package wholelist

import (
	"cmp"
	"slices"
)

// Presence is what a get showed about an ID.
type Presence uint8

// Absent and Listed cover the ID. The others leave it to another pass.
const (
	Unknown Presence = iota // the get failed, or found an object that dumps may hide
	Absent                  // no object with this ID belongs in the list
	Listed                  // the Source has put the object into the list
	Present                 // there is an object, which the get cannot describe
)

// getBudget returns how many gets are worth making after pass n. A get costs
// about as much as two entries of a dump, so the first budget costs about as much as
// another pass. It doubles after each of the next three passes, because a pass that
// has left gaps makes it likelier that the next will too.
func getBudget(n int, p *Pass) uint64 { return uint64(32+len(p.ids)/2) << min(n, 3) }

// splitGaps separates the narrow gaps, which gets are to close, from the wide ones,
// which are left to another pass. If the budget is enough for all gaps, all are narrow.
// Otherwise a gap is narrow if it needs no more than an equal share of the budget.
// Closing those does not save the next pass, but it lets that pass end sooner.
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

// getAhead keeps new objects out of the next pass. It asks for the first IDs of the
// widest gap, which are the next to be given out if the kernel gives them out in rising
// order. An ID that is free now belongs to no lasting object, so it is covered, and the
// next pass leaves out any object that has taken it since.
//
// It asks for only a few IDs while the table seems quiet. Once a get has found an
// object, it asks for as many more as p had entries, which is enough even if every
// object is replaced during the next pass.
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

// get asks for every ID in the spans, and covers those that are Absent or Listed. It
// reports whether it found an object that belongs in the list and could not be put
// there. With [Traits.Hidden] it never does, since that object may be a hidden one.
func (s *scan) get(spans ...span) (missing bool, err error) {
	if s.OnePerMessage {
		return false, nil
	}
	var ids []uint32
	for _, gap := range spans {
		for i := range gap.size() {
			// An unordered entry is in the list though its ID is not covered.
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
		missing = missing || answer == Present && !s.Hidden
		s.changing = s.changing || answer == Listed || answer == Present
	}
	return missing, nil
}
