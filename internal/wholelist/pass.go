package wholelist

import "slices"

// A Pass takes the entries of one dump from a [Source].
type Pass struct {
	// SeamVariant, unless 0, asks that the dump break between messages in other
	// places than usual. Different values should give different places. A
	// Source that cannot do so may ignore it.
	SeamVariant int

	scan     *scan
	ids      []uint32 // of every entry, in the dump's order
	messages int

	// current is the range that the message being read covers so far. It is
	// valid only while hasRange is set.
	current  span
	hasRange bool
	// roomy is set if the last message covered a range, and had room for another
	// entry.
	roomy bool
	// bytes is the size of the current message's entries.
	bytes int
	// shortMessages counts towards maxShortMessages.
	shortMessages int
}

// Add takes the next entry of the current message, and its size in bytes. It
// reports whether the entry belongs in the list, which it does only once.
func (p *Pass) Add(id uint32, size int) (isNew bool) {
	switch {
	case p.hasRange && id <= p.current.last:
		return p.AddUnordered(id, size)
	case p.hasRange:
		p.current.last = id
	case p.messages == 0:
		p.current, p.hasRange = span{0, id}, true
	default:
		p.current, p.hasRange = span{id, id}, true
	}
	p.record(id, size)
	return !p.scan.covered.contains(id)
}

// AddUnordered is Add for an entry whose place in the table is not certain. It
// covers no range, so its repeats are recognized by the ID alone.
func (p *Pass) AddUnordered(id uint32, size int) (isNew bool) {
	p.record(id, size)
	if p.scan.unordered == nil {
		p.scan.unordered = map[uint32]bool{}
	}
	isNew = !p.scan.unordered[id]
	p.scan.unordered[id] = true
	return isNew
}

func (p *Pass) record(id uint32, size int) {
	p.ids = append(p.ids, id)
	p.bytes += size
	p.scan.largestEntry = max(p.scan.largestEntry, size)
}

// EndMessage ends the current message. room is how many more bytes it could
// surely have held. It reports whether the rest of the dump can add nothing that
// the list needs. The Source should then stop reading it.
func (p *Pass) EndMessage(room int) (enough bool) {
	s := p.scan
	p.messages++
	// The next entry could be larger than any so far, by optional attributes.
	p.roomy = p.hasRange && !s.OnePerMessage && room >= 2*s.largestEntry+256
	if p.hasRange {
		s.covered.add(p.current)
		p.hasRange = false
	}
	if p.roomy && !s.Unbounded && room >= p.bytes/2 {
		if p.shortMessages++; p.shortMessages == maxShortMessages {
			s.covered.addFrom(p.current.last)
			return true
		}
	}
	p.bytes = 0
	return s.covered.isComplete()
}

// maxShortMessages is how many short messages end a pass. Without such a limit, the
// kernel continues a dump for as long as objects are made between its messages. If a
// program is leaking objects, that is for ever.
//
// A message is short if it has room for another entry and is at most two thirds full.
// The second condition keeps a small overestimate of the room from ending a pass early.
//
// One short message does not prove that the kernel reached the end of the table: it may
// have stopped before an entry that did not fit. But such an entry is over twice the
// size of any before it. For that to happen three times, entries would have to differ
// in size more than eightfold, and only [Traits.Unbounded] ones do.
const maxShortMessages = 3

// isListedAgainBy reports whether p's IDs were in rising order, and next listed
// every one of them.
func (p *Pass) isListedAgainBy(next *Pass) bool {
	rest := slices.Sorted(slices.Values(next.ids))
	for _, id := range p.ids {
		i, found := slices.BinarySearch(rest, id)
		if !found {
			return false
		}
		// Keep only greater IDs, so that a repeat or a step back in p fails.
		for i < len(rest) && rest[i] == id {
			i++
		}
		rest = rest[i:]
	}
	return true
}
