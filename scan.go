package rdmanl

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/wholelist"
)

// A scan gives up after minPasses dumps, or later while it has been cheap.
const (
	minPasses    = 8
	maxPasses    = 64
	cheapEntries = 50_000
)

// A visitor takes an entry that a scan has not reported before. It returns
// false to end the scan.
type visitor func(d *decoder, key uint32, entry []byte) bool

// errStopped carries a visitor's wish to stop out of a pass.
var errStopped = errors.New("stopped")

// A scanner dumps one kind of object until its census has no doubt left.
// docs/architecture.md gives the reasoning.
type scanner struct {
	*layout
	conn     *Conn
	selector selector
	request  *request
	visit    visitor

	census    wholelist.Census
	walked    int // entries, over all passes
	largest   int // entry, in bytes
	roomyEnds int // passes whose last message had room for more
}

// A pass is what one dump showed.
type pass struct {
	keys     []uint32
	messages int
	// last is the last message's last ID, and room what more it could have
	// held. room is 0 if it had no ID.
	last uint32
	room int
}

// scan visits every object that lives through the call exactly once, or says
// why it could not.
func (l *layout) scan(c *Conn, s selector, visit visitor) error {
	sc := scanner{layout: l, conn: c, selector: s, visit: visit}
	if l.isDevice() {
		sc.request = &request{op: "list devices", cmd: cmdGet}
	} else {
		// No port is sent: entries that the kernel filters out still take
		// positions, and would hide what is in doubt.
		sc.request = l.listRequest(onDevice(s.dev), s.details)
	}
	switch err := sc.run(); {
	case err == nil, errors.Is(err, errStopped):
		return nil
	case errors.Is(err, errStalled):
		return l.tooLarge(sc.request)
	default:
		return c.fail(sc.request, err)
	}
}

func (sc *scanner) run() error {
	if err := sc.checkPort(); err != nil {
		return err
	}
	var previous pass
	witness := false // previous is whole if all that it listed is listed again
	n := 0
	for ; n < minPasses || n < maxPasses && sc.walked < cheapEntries; n++ {
		current, err := sc.dump(sc.stagger(n, previous))
		if err != nil {
			return err
		}
		sc.settleEnd(current)
		missed, err := sc.probe(n, len(current.keys))
		if err != nil || sc.census.Doubtful() == 0 {
			return err
		}
		if witness && !missed && wholelist.Survived(previous.keys, slices.Sorted(slices.Values(current.keys))) {
			return nil
		}
		if witness, err = sc.canWitness(current); err != nil {
			return err
		}
		previous = current
	}
	return &Error{Op: sc.request.describe(), cause: because(ErrIncomplete,
		"%ss came and went too fast to be sure of the list after %d passes (try again)", sc.noun, n)}
}

// checkPort refuses to filter by a port that does not exist.
func (sc *scanner) checkPort() error {
	dev, port := sc.selector.dev, sc.selector.port
	if port == 0 {
		return nil
	}
	device, err := ask(sc.conn, deviceRequest(dev), decodeDevice)
	if err != nil || device.hasPort(port) {
		return err
	}
	r := request{op: sc.request.op, attrs: onPort(dev, port)}
	return &Error{Op: r.describe(), Errno: syscall.EINVAL, cause: device.noSuchPort()}
}

// stagger moves the seams of further passes. Devices come one to a message, so
// theirs cannot move, and a single message rarely needs it.
func (sc *scanner) stagger(n int, previous pass) int {
	if sc.isDevice() || n == 1 && previous.messages == 1 {
		return 0
	}
	return n
}

func (sc *scanner) dump(stagger int) (p pass, err error) {
	e := sc.conn.start(sc.request, nlsock.Dump, stagger)
	defer e.Close()
	d := newDecoder()
	defer d.release()

	var stall stallGuard
	take := func(entry []byte) bool {
		key, certain := sc.key(d, entry)
		if d.err != nil {
			return false
		}
		var news bool
		if certain && sc.census.Follows(key) {
			news = sc.census.Add(key)
		} else {
			news = sc.census.AddStray(key)
		}
		p.keys = append(p.keys, key)
		sc.largest = max(sc.largest, len(entry))
		if news && sc.onPort(d, entry) && !sc.visit(d, key, entry) {
			d.err = cmp.Or(d.err, errStopped)
		}
		return d.err == nil
	}
	sc.census.StartPass()
	for d.err == nil && e.Next() {
		before := len(p.keys)
		sc.eachEntry(d, e.Payload(), take)
		p.messages, p.room = p.messages+1, 0
		if last, ok := sc.census.EndMessage(); ok {
			p.last, p.room = last, e.Room()
		}
		d.err = cmp.Or(d.err, stall.check(len(p.keys)-before))
	}
	sc.walked += len(p.keys)
	return p, cmp.Or(d.err, e.Err())
}

func (sc *scanner) onPort(d *decoder, entry []byte) bool {
	if sc.selector.port == 0 {
		return true
	}
	w := d.walk(entry)
	return w.seek(attrPortIndex) && w.u32() == sc.selector.port
}

// settleEnd settles the IDs after a pass's last entry, if the kernel stopped
// there for want of entries and not for want of space.
func (sc *scanner) settleEnd(p pass) {
	if p.messages == 0 {
		sc.census.SettleFrom(0)
		return
	}
	// The margin covers optional attributes that no entry has shown yet.
	if sc.isDevice() || p.room < 2*sc.largest+256 {
		return
	}
	// No margin covers an unbounded entry, so then it takes a second sighting.
	if sc.roomyEnds++; !sc.unbounded || sc.roomyEnds > 1 {
		sc.census.SettleFrom(p.last)
	}
}

// probe asks for each ID in doubt, if that is cheaper than another pass, and
// stops at one that exists. That object is left to the next pass: a single get
// fails for a QP that has no port, and succeeds for one that the list should
// hide. missed says that the list surely lacks it.
func (sc *scanner) probe(n, entries int) (missed bool, err error) {
	budget := uint64(16+entries/8) << min(n, 4)
	if doubtful := sc.census.Doubtful(); sc.isDevice() || doubtful == 0 || doubtful > budget {
		return false, nil
	}
	for id := range sc.census.Doubts() {
		err := sc.conn.exchange(sc.getRequest(selector{dev: sc.selector.dev, port: 1, id: id}), nlsock.Reply, nil)
		if !errors.Is(err, syscall.ENOENT) {
			exists := err == nil || errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EMSGSIZE)
			return exists && !sc.isQP(), sc.conn.pool.Interrupted(sc.conn.ctx)
		}
		sc.census.Settle(wholelist.Span{First: id, Last: id})
	}
	return false, nil
}

// canWitness reports whether p is proved whole by the survival of its entries.
// A dump skips only when an earlier position is vacated, so that holds wherever
// every position is listed. Hidden QPs are not; there the device's count, taken
// between the two passes, must show that p missed none.
func (sc *scanner) canWitness(p pass) (bool, error) {
	if !sc.isQP() {
		return true, nil
	}
	counts, err := sc.conn.Resources(ResourcesReq{DevIndex: sc.selector.dev, DriverDetails: sc.selector.details})
	if errors.Is(err, os.ErrNotExist) {
		return false, nil // The next pass reports it, as this operation.
	}
	return slices.ContainsFunc(counts, func(c ResourceCount) bool {
		return c.Name == "qp" && c.Curr == uint64(len(p.keys))
	}), err
}
