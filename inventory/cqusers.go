package inventory

import (
	"maps"
	"slices"

	"github.com/rdmanl/rdmanl"
)

// This file counts QPs without listing them.
//
// The kernel reports each CQ's usecnt, called its users here. ib_qp_usecnt_inc adds one user
// to a QP's send CQ and one to its receive CQ, and uverbs takes both CQs from the QP's own
// context. So a context has half as many QPs as its CQs have users. The sum is checked against
// the device's count, which is the number of QPs that Resources reports. These objects break
// the rule:
//
//	                                                     users   in the device's count
//	work queue (ib_create_wq)                            1       no
//	XRC or tag-matching SRQ (ib_create_srq_user)         1       no
//	QP hidden by rdma_restrack_no_track, as mlx5's DCT   2       no
//	XRC initiator                                        1       since Linux 5.11
//	XRC target                                           0       since Linux 5.11
//	RSS QP                                               0 or 1  unless mlx5 hides it
//	QP on a CQ that the kernel does not list             0       yes
//
// Such an object leaves a context with an odd number of users, or makes the sum differ from the
// device's count. In either case the QPs are listed. Both checks pass only if the extra users
// of some objects exactly make up for the missing users of others.

const (
	usersPerQP = 2
	// maxCounts is how many times the device's count is read in search of an agreement with
	// the CQs, before the QPs are listed instead.
	maxCounts = 4
	// maxSRQs is the most SRQs that noSRQHasCQ lists. With more, the QPs are listed instead,
	// because fill_res_srq_qps walks all QPs for each SRQ.
	maxSRQs = 256
)

// A cqReading is the result of one list of a device's CQs. It holds those that have users, by ID.
type cqReading map[uint32]usedCQ

type usedCQ struct {
	origin origin
	users  uint64
}

func (r cqReading) add(cq rdmanl.CQ) {
	if cq.Users > 0 {
		r[cq.ID] = usedCQ{originOfCQ(cq), cq.Users}
	}
}

func readCQs(k kernel, device uint32) (cqReading, error) {
	r := make(cqReading)
	return r, forEach(k.CQsSeq(rdmanl.CQReq{DevIndex: device}), r.add)
}

// byContext adds up the users of each context's CQs, and leaves out the kernel's CQs.
func (r cqReading) byContext() map[origin]uint64 {
	users := make(map[origin]uint64)
	for _, cq := range r {
		if cq.origin.module == "" {
			users[cq.origin.contextKey()] += cq.users
		}
	}
	return users
}

// contextKey returns an origin that is the same for all CQs of o's context, whichever threads
// made them. If the context is not known, the thread stands for it.
func (o origin) contextKey() origin {
	if o.context != noObject {
		o.thread = 0
	}
	return o
}

// A cqRange holds the fewest and the most users that each CQ has had in a series of
// readings. A CQ that is missing from a reading had no users in it.
type cqRange struct{ fewest, most cqReading }

func newCQRange(first cqReading) cqRange { return cqRange{maps.Clone(first), maps.Clone(first)} }

func (r cqRange) widen(next cqReading) {
	for id, cq := range r.fewest {
		cq.users = min(cq.users, next[id].users)
		r.fewest[id] = cq
	}
	for id, cq := range next {
		cq.users = max(cq.users, r.most[id].users)
		r.most[id] = cq
	}
}

// qps returns the fewest and the most QPs that the contexts can have had. It reports false
// if a context had the same odd number of users in every reading. An odd number that changes
// is accepted, because a QP can come or go after one of its CQs is read and before the other.
func (r cqRange) qps() (fewest, most uint64, ok bool) {
	low := r.fewest.byContext()
	for context, high := range r.most.byContext() {
		if high == low[context] && high%usersPerQP != 0 {
			return 0, 0, false
		}
		fewest += low[context] / usersPerQP
		most += (high + 1) / usersPerQP
	}
	return fewest, most, true
}

// A qpCounter adds a device's QPs to a tally that has already counted its other objects.
type qpCounter struct {
	*tally
	kernel kernel
	device uint32
	memo   qpMemo
}

// count adds the QPs to the tally, from their CQs if that can be trusted and otherwise
// from a list. It updates c.memo.
func (c *qpCounter) count() {
	kernelQPs, knownMismatch := c.memo.kernelQPs(c.kernelObjects(c.cqs)), c.memo.mismatch
	if c.err == nil && kernelQPs != nil && !c.memo.qpMayLackCQ && c.agreesWithDevice(kernelQPs) && c.addFromCQs(kernelQPs) {
		return
	}
	listed, qpMayLackCQ := make(moduleQPs), false
	c.onQP = func(qp rdmanl.QP, _ *group) {
		if qp.KernName != "" {
			listed[qp.KernName]++
		}
		qpMayLackCQ = qpMayLackCQ || mayLackCQ(qp)
	}
	c.listQPs(c.kernel, c.device)
	if c.err != nil || c.shortQPs != nil {
		return
	}
	c.memo.qpMayLackCQ = qpMayLackCQ
	if kernelQPs == nil || !maps.Equal(listed, kernelQPs) {
		// The list is remembered only if the kernel's CQs did not change during it. If they
		// cannot be read, the next call just lists again.
		before := c.kernelObjects(c.cqs)
		if after, err := readCQs(c.kernel, c.device); err == nil && before.equal(c.kernelObjects(after)) {
			c.memo.remember(before, listed)
			// If this call found a mismatch while it assumed the wrong number of kernel QPs, the
			// list has removed the cause. Leaving the flag set would make every call list the QPs
			// until one finds the device at rest.
			if !knownMismatch && listed.total() != kernelQPs.total() {
				c.memo.mismatch = false
			}
		}
	}
}

// mayLackCQ reports whether qp was made by a process and may lack a send CQ, a receive CQ
// or both. The kernel reports an XRC target under ib_uverbs, and an RSS QP as a raw packet QP.
func mayLackCQ(qp rdmanl.QP) bool {
	typ := rdmanl.QPType(qp.Type)
	return typ == rdmanl.QPTypeXRCTarget || qp.KernName == "" && (typ == rdmanl.QPTypeXRCInitiator || typ == rdmanl.QPTypeRawPacket)
}

// agreesWithDevice reports whether the CQs and kernelQPs account for the device's count of
// QPs. It leaves its last reading in c.cqs.
//
// The count and the CQs cannot be read at one instant. So if they differ, both are read
// again, and they agree once the ranges of their values overlap. For example, if the CQs give
// 10 QPs, the count is 11, and the CQs then give 12, they agree. If no value changes between
// readings, the device is at rest, and the two must be equal.
//
// QPs that come and go can thus hide a lasting mismatch, if it is no larger than the change
// that was seen. So once the two have differed at rest, which c.memo.mismatch records, they
// are not trusted until they are equal at rest.
func (c *qpCounter) agreesWithDevice(kernelQPs moduleQPs) bool {
	kernelAtStart, users := c.kernelObjects(c.cqs), newCQRange(c.cqs)
	var counts []uint64
	var srqs uint64
	compare := func() (agree, atRest bool) {
		fewest, most, even := users.qps()
		low, high := slices.Min(counts), slices.Max(counts)
		agree = even && fewest+kernelQPs.total() <= high && low <= most+kernelQPs.total()
		return agree, low == high && maps.Equal(users.fewest, users.most)
	}
	for len(counts) < maxCounts {
		resources, err := c.readResources()
		if err != nil {
			return false // The QPs can be listed without the count. If the failure lasts, that list reports it.
		}
		counts, srqs = append(counts, resources["qp"]), resources["srq"]
		if agree, _ := compare(); agree && !c.memo.mismatch {
			return c.noSRQHasCQ(srqs)
		}
		next, err := readCQs(c.kernel, c.device)
		if err != nil {
			return false
		}
		if c.cqs = next; !kernelAtStart.equal(c.kernelObjects(next)) {
			return false
		}
		users.widen(next)
		agree, atRest := compare()
		if c.memo.mismatch && (!agree || !atRest) {
			return false
		}
		if agree {
			c.memo.mismatch = false
			return c.noSRQHasCQ(srqs)
		}
	}
	_, c.memo.mismatch = compare()
	return false
}

func (c *qpCounter) readResources() (map[string]uint64, error) {
	counts, err := c.kernel.Resources(rdmanl.ResourcesReq{DevIndex: c.device, DriverDetails: true})
	used := make(map[string]uint64, len(counts))
	for _, count := range counts {
		used[count.Name] = count.Curr
	}
	return used, err
}

// noSRQHasCQ reports whether it is certain that no process has an SRQ with a CQ. srqs is
// the device's number of SRQs. A program that uses XRC has both such SRQs, which add users to
// CQs, and QPs that add too few, so the sum could be right by accident.
func (c *qpCounter) noSRQHasCQ(srqs uint64) bool {
	if srqs == 0 || srqs > maxSRQs {
		return srqs == 0
	}
	for srq, err := range c.kernel.SRQsSeq(rdmanl.SRQReq{DevIndex: c.device}) {
		if err != nil || srq.KernName == "" && srq.CQN != nil {
			return false
		}
	}
	return true
}

// addFromCQs gives each context's QPs to its owner. It adds none, and reports false, if
// a context that has QPs is shared by processes or has no known owner. A list could then
// give another result, because it shows the thread that made each QP.
func (c *qpCounter) addFromCQs(kernelQPs moduleQPs) bool {
	if !c.identifyGroups() {
		return false
	}
	owners, shared := make(map[origin]ownerKey), make(map[origin]bool)
	note := func(context origin, owner QPOwner) {
		if other, ok := owners[context]; ok && other != owner.key() {
			shared[context] = true
		}
		owners[context] = owner.key()
	}
	for _, g := range c.order {
		_, context := c.parents(g.origin)
		note(origin{g.origin.module, g.origin.thread, noObject, context}.contextKey(), g.owner)
	}
	// c.cqs can be a later reading than the tally's, and so have CQs that are in no group yet.
	contextThreads, cqOrigins := c.contextThreads(), make(map[origin]origin)
	for _, cq := range c.cqs {
		if c.groups[cq.origin] == nil {
			note(cq.origin.contextKey(), c.identify(cq.origin.module, cq.origin.thread, 0, contextThreads[cq.origin.context]))
		}
		cqOrigins[cq.origin.contextKey()] = cq.origin
	}
	users := c.cqs.byContext()
	for context := range users {
		if shared[context] || owners[context] == (ownerKey{}) {
			return false
		}
	}
	for context, n := range users {
		c.countsOf(cqOrigins[context]).QPs += int(n / usersPerQP)
	}
	for module, n := range kernelQPs {
		c.countsOf(origin{module, 0, noObject, noObject}).QPs += n
	}
	return true
}
