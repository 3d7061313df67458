package wholelist_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/wholelist"
)

// spaced returns n IDs, from 0, that are step apart.
func spaced(n, step uint32) (ids []uint32) {
	for i := range n {
		ids = append(ids, i*step)
	}
	return ids
}

// Each row is decided by one rule of the package's documentation.
func TestQuietTables(t *testing.T) {
	for _, tt := range []struct {
		name         string
		table        table
		traits       wholelist.Traits
		passes, gets int
	}{
		{name: "empty", table: table{perMessage: 10}, passes: 1},
		{name: "consecutive IDs", table: table{ids: spaced(25, 1), perMessage: 10}, passes: 1},
		{name: "narrow gaps", table: table{ids: spaced(25, 3), perMessage: 10}, passes: 1, gets: 4},
		{name: "wide gaps", table: table{ids: spaced(25, 1000), perMessage: 10}, passes: 2, gets: 10},
		{name: "seams that cannot move", table: table{ids: spaced(25, 1000), perMessage: 10, fixedSeams: true}, passes: 2, gets: 10},
		{name: "a full last message", table: table{ids: spaced(10, 1), perMessage: 10}, passes: 2, gets: 6},
		{name: "unbounded entries", table: table{ids: spaced(5, 1), perMessage: 10}, traits: wholelist.Traits{Unbounded: true}, passes: 2, gets: 6},
		{name: "one to a message", table: table{ids: spaced(5, 2), perMessage: 1}, traits: wholelist.Traits{OnePerMessage: true}, passes: 2},
	} {
		t.Run(tt.name, func(t *testing.T) {
			test.Check(t, wholelist.Scan(&tt.table, tt.traits))
			test.Equal(t, "the list", tt.table.listed, tt.table.ids)
			test.Equal(t, "passes", tt.table.passes, tt.passes)
			test.Equal(t, "gets", tt.table.gets, tt.gets)
		})
	}
}

func TestChurn(t *testing.T) {
	seeds, incomplete, needed := test.Scale[uint64](3000, 100_000), uint64(0), uint64(0)
	for seed := range seeds {
		random := rand.New(rand.NewPCG(seed, 0))
		traits := wholelist.Traits{Hidden: seed%2 == 0}
		step := []uint32{2, 5, 1000}[seed%3]
		tb := &table{ids: spaced(random.Uint32N(200), step), perMessage: 5 + random.IntN(30), fixedSeams: seed%5 == 0, hidden: map[uint32]bool{}, portless: map[uint32]bool{}}
		lasting := map[uint32]bool{}
		for _, id := range tb.ids {
			tb.hidden[id] = traits.Hidden && random.IntN(5) == 0
			tb.portless[id] = random.Uint64N(4) < seed%7
			lasting[id] = !tb.hidden[id]
		}
		unborn := slices.Clone(tb.ids)
		changes := random.IntN(20)
		tb.between = func() {
			if changes--; changes < 0 || len(tb.ids) == 0 {
				return
			}
			if random.IntN(3) > 0 {
				id := tb.ids[random.IntN(len(tb.ids))]
				lasting[id] = false
				tb.destroy(id)
			} else if len(unborn) > 0 { // No ID is made twice.
				i := random.IntN(len(unborn))
				tb.ids, unborn = append(tb.ids, unborn[i]+1), slices.Delete(unborn, i, i+1)
				slices.Sort(tb.ids)
			}
		}

		err := wholelist.Scan(tb, traits)
		sorted := slices.Sorted(slices.Values(tb.listed))
		if len(slices.Compact(slices.Clone(sorted))) != len(sorted) {
			t.Fatalf("seed %d: the list has repeats: %v", seed, sorted)
		}
		if err != nil {
			incomplete++
			continue
		}
		for id, lasts := range lasting {
			if lasts && !slices.Contains(sorted, id) {
				t.Fatalf("seed %d: object %d was lost, with no error", seed, id)
			}
		}
		if !slices.IsSorted(tb.listed) {
			needed++
		}
	}
	if incomplete*100 > seeds || needed*10 < seeds {
		t.Errorf("of %d lists, %d were incomplete and only %d had a skip to repair", seeds, incomplete, needed)
	}
}

// A hidden object goes in each of two passes, so both skip object 4000 and agree.
func TestHiddenObjectsNeedTheCount(t *testing.T) {
	for _, hidden := range []bool{false, true} {
		tb := &table{ids: []uint32{1, 2, 1000, 2000, 4000, 6000}, hidden: map[uint32]bool{1: true, 2: true}, perMessage: 2, fixedSeams: true}
		tb.between = func() { tb.destroy(uint32(tb.passes)) }
		test.Check(t, wholelist.Scan(tb, wholelist.Traits{Hidden: hidden}))
		test.Equal(t, "whether the skipped object is found", slices.Contains(tb.listed, 4000), hidden)
	}
}

// remaking destroys object 0 after each pass's first message, and makes it again before
// the next pass.
type remaking struct{ table }

func (r *remaking) Dump(p *wholelist.Pass) error {
	r.ids, r.between = spaced(6, 1), func() { r.destroy(0) }
	return r.table.Dump(p)
}

// Every pass skips object 2, so they all agree. Only a get shows that they are wrong.
func TestGetOverrulesPassesThatAgree(t *testing.T) {
	r := &remaking{table{portless: map[uint32]bool{2: true}, perMessage: 2, fixedSeams: true}}
	var incomplete *wholelist.IncompleteError
	if err := wholelist.Scan(r, wholelist.Traits{}); !errors.As(err, &incomplete) {
		t.Errorf("listed %v with the error %v, want an IncompleteError", r.listed, err)
	}
}

// The kernel would go on with this dump for as long as objects are made.
func TestGrowingTable(t *testing.T) {
	tb := &table{ids: spaced(25, 1), perMessage: 10}
	tb.between = func() {
		if n := len(tb.ids); n < 1000 {
			tb.ids = append(tb.ids, uint32(n))
		}
	}
	test.Check(t, wholelist.Scan(tb, wholelist.Traits{}))
	test.Equal(t, "the list", tb.listed, spaced(29, 1))
}

// overstating says that every message had room for some more entries.
type overstating struct{ table }

func (o *overstating) Dump(p *wholelist.Pass) error {
	for message := range slices.Chunk(o.ids, o.perMessage) {
		for _, id := range message {
			if p.Add(id, entrySize) {
				o.listed = append(o.listed, id)
			}
		}
		if p.EndMessage(spareRoom) {
			break
		}
	}
	return nil
}

// Each of these messages is far from full, as one is when the next entry is too large for it.
func TestShortMessagesDoNotEndAnUnboundedList(t *testing.T) {
	o := &overstating{table{ids: spaced(10, 1), perMessage: 1}}
	test.Check(t, wholelist.Scan(o, wholelist.Traits{Unbounded: true}))
	test.Equal(t, "the list", o.listed, o.ids)
}

// unorderedAtSeam starts its second message with an unordered entry, whose ID is
// therefore left in a gap.
type unorderedAtSeam struct{ table }

func (u *unorderedAtSeam) Dump(p *wholelist.Pass) error {
	keep := func(id uint32, add func(uint32, int) bool) {
		if add(id, entrySize) {
			u.listed = append(u.listed, id)
		}
	}
	keep(2, p.Add)
	p.EndMessage(0)
	keep(3, p.AddUnordered)
	keep(4, p.Add)
	p.EndMessage(spareRoom)
	return nil
}

func TestGetsDoNotRepeatAnUnorderedEntry(t *testing.T) {
	u := &unorderedAtSeam{table{ids: []uint32{2, 3, 4}}}
	test.Check(t, wholelist.Scan(u, wholelist.Traits{}))
	test.Equal(t, "the list", u.listed, u.ids)
}

func TestOverstatedRoomDoesNotEndAList(t *testing.T) {
	o := &overstating{table{ids: spaced(300, 1), perMessage: 30}}
	test.Check(t, wholelist.Scan(o, wholelist.Traits{}))
	test.Equal(t, "the list", o.listed, o.ids)
}

// The first pass ends with a full message, and each message of the second comes after
// ten more objects have been replaced.
func TestLaterPassesAddNoNewObjects(t *testing.T) {
	tb := &table{ids: spaced(200, 1), perMessage: 20}
	next, firstMadeLater := uint32(200), uint32(0)
	tb.between = func() {
		for range 10 {
			tb.ids, next = append(tb.ids[1:], next), next+1
		}
		if tb.passes == 1 {
			firstMadeLater = next
		}
	}
	test.Check(t, wholelist.Scan(tb, wholelist.Traits{}))
	if newest := slices.Max(tb.listed); tb.passes < 2 || newest >= firstMadeLater {
		t.Errorf("%d passes listed object %d, and those from %d on were made after the first", tb.passes, newest, firstMadeLater)
	}
}

func TestEndlessChurn(t *testing.T) {
	for entries, passes := range map[uint32]int{10: 64, 10_000: 8} {
		tb := &table{ids: spaced(entries, 2), perMessage: 1}
		tb.between = func() { tb.ids[entries-1] += 2 } // The last object is replaced.
		var incomplete *wholelist.IncompleteError
		if err := wholelist.Scan(tb, wholelist.Traits{OnePerMessage: true}); !errors.As(err, &incomplete) {
			t.Fatalf("got the error %v", err)
		}
		test.Equal(t, "passes", []int{incomplete.Passes, tb.passes}, []int{passes, passes})
	}
}

// unordered gives the same message in every pass: one entry of uncertain place,
// and one that steps back.
type unordered struct{ table }

func (u *unordered) Dump(p *wholelist.Pass) error {
	u.passes++
	for i, id := range []uint32{5, 900, 7, 6} {
		add := p.Add
		if i == 1 {
			add = p.AddUnordered
		}
		if add(id, entrySize) {
			u.listed = append(u.listed, id)
		}
	}
	p.EndMessage(spareRoom)
	return nil
}

func TestUnorderedEntriesAreListedOnce(t *testing.T) {
	u := new(unordered)
	test.Check(t, wholelist.Scan(u, wholelist.Traits{Unbounded: true}))
	test.Equal(t, "passes", u.passes, 2)
	test.Equal(t, "the list", u.listed, []uint32{5, 900, 7, 6})
}

// failing fails in one of its methods.
type failing struct {
	table
	dump, get, count error
}

func (f *failing) Dump(p *wholelist.Pass) error             { return errors.Join(f.table.Dump(p), f.dump) }
func (f *failing) Get([]uint32, []wholelist.Presence) error { return f.get }
func (f *failing) Count() (uint64, error)                   { return 0, f.count }

func TestSourceErrorsEndTheScan(t *testing.T) {
	failure := errors.New("failure")
	for _, f := range []*failing{{dump: failure}, {get: failure}, {count: failure}} {
		for _, step := range []uint32{3, 1000} {
			f.table = table{ids: spaced(25, step), perMessage: 10}
			test.ErrorIs(t, "Scan", wholelist.Scan(f, wholelist.Traits{Hidden: true}), failure)
			test.Equal(t, "passes", f.passes, 1)
		}
	}
}

// restarting stops its first pass after a message that has room to spare.
type restarting struct{ table }

func (r *restarting) Dump(p *wholelist.Pass) error {
	if r.listed != nil {
		return r.table.Dump(p)
	}
	p.Add(r.ids[0], entrySize)
	p.EndMessage(spareRoom)
	r.listed = []uint32{r.ids[0]}
	return wholelist.ErrRestart
}

func TestRestart(t *testing.T) {
	r := &restarting{table{ids: spaced(25, 1), perMessage: 10}}
	test.Check(t, wholelist.Scan(r, wholelist.Traits{}))
	test.Equal(t, "the list", r.listed, r.ids)
}
