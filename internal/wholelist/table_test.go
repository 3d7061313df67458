package wholelist_test

import (
	"slices"

	"github.com/rdmanl/rdmanl/internal/wholelist"
)

// A table imitates the kernel's dump by position, over IDs alone.
type table struct {
	ids    []uint32 // sorted
	hidden map[uint32]bool
	// portless objects are found by a get, but not described.
	portless   map[uint32]bool
	perMessage int
	fixedSeams bool
	// between, if set, runs after each message.
	between func()
	// logf, if set, is told of each message and get.
	logf func(format string, args ...any)

	listed       []uint32
	passes, gets int
}

// Every entry has the same size. Each spare place in a message counts as enough
// room to show that the table has ended.
const entrySize, spareRoom = 100, 1000

func (t *table) destroy(id uint32) {
	t.ids = slices.DeleteFunc(t.ids, func(other uint32) bool { return other == id })
}

func (t *table) log(format string, args ...any) {
	if t.logf != nil {
		t.logf(format, args...)
	}
}

func (t *table) Dump(p *wholelist.Pass) error {
	t.passes++
	capacity := t.perMessage
	if p.SeamVariant != 0 && !t.fixedSeams {
		capacity = 1 + (p.SeamVariant-1)*7%t.perMessage
	}
	for position := 0; ; capacity = t.perMessage {
		var message []uint32
		for ; position < len(t.ids) && len(message) < capacity; position++ {
			if id := t.ids[position]; !t.hidden[id] {
				message = append(message, id)
			}
		}
		if message == nil {
			return nil
		}
		t.log("pass %d: %v\n", t.passes, message)
		for _, id := range message {
			if p.Add(id, entrySize) {
				t.listed = append(t.listed, id)
			}
		}
		if p.EndMessage((capacity - len(message)) * spareRoom) {
			return nil
		}
		if t.between != nil {
			t.between()
		}
	}
}

func (t *table) Get(ids []uint32, answers []wholelist.Presence) error {
	t.gets += len(ids)
	t.log("gets: %v\n", ids)
	for i, id := range ids {
		switch _, exists := slices.BinarySearch(t.ids, id); {
		case !exists:
			answers[i] = wholelist.Absent
		case t.portless[id]:
			answers[i] = wholelist.Present
		case !t.hidden[id]:
			answers[i], t.listed = wholelist.Listed, append(t.listed, id)
		}
	}
	return nil
}

func (t *table) Count() (n uint64, _ error) {
	for _, id := range t.ids {
		if !t.hidden[id] {
			n++
		}
	}
	return n, nil
}
