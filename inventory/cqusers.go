package inventory

import (
	"maps"
	"slices"

	"github.com/rdmanl/rdmanl"
)

// This file counts QPs without listing them.
//
// ib_qp_usecnt_inc gives a QP's send CQ one user and its receive CQ another, and uverbs
// takes both CQs from the QP's own context. So a context has half as many QPs as its CQs
// have users. These objects break the rule:
//
//	                                                     users   counted as QPs
//	work queue (ib_create_wq)                            1       no
//	XRC or tag-matching SRQ (ib_create_srq_user)         1       no
//	QP hidden by rdma_restrack_no_track, as mlx5's DCT   2       no
//	XRC initiator                                        1       since Linux 5.11
//	XRC target                                           0       since Linux 5.11
//	RSS QP                                               0 or 1  unless mlx5 hides it
//	QP on a CQ that the kernel does not list             0       yes
//
// They make a context's users odd, or the sum differ from the device's count of QPs, and the
// QPs are then listed. Only errors that cancel each other exactly get past both checks.

const (
	usersPerQP = 2
	// maxCounts is how often the device's count is asked for before the QPs are listed.
	maxCounts = 4
	// maxSRQs is the most SRQs that are listed to avoid a list of QPs. For each of
	// them fill_res_srq_qps walks all QPs.
	maxSRQs = 256
)

// A cqReading holds the CQs that have users, by ID.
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

// byContext adds up the users of the CQs that are not the kernel's.
func (r cqReading) byContext() map[origin]uint64 {
	users := make(map[origin]uint64)
	for _, cq := range r {
		if cq.origin.module == "" {
			users[cq.origin.ofContext()] += cq.users
		}
	}
	return users
}

// ofContext returns an origin that all objects of o's context share.
func (o origin) ofContext() origin {
	if o.context != noObject {
		o.thread = 0
	}
	return o
}

// A cqRange holds the fewest and the most users that each CQ has had in a series of
// readings. A CQ has none in a reading that lacks it.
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
// if a context's users have been one odd number throughout. If they have changed, an odd
// number only shows that a QP came or went between the readings of its two CQs.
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

// A qpCounter counts the QPs of one device for a tally that has its other objects.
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
	if c.err == nil && kernelQPs != nil && !c.memo.fewerCQs && c.agreesWithDevice(kernelQPs) && c.addFromCQs(kernelQPs) {
		return
	}
	listed, fewerCQs := make(moduleQPs), false
	c.onQP = func(qp rdmanl.QP, _ *group) {
		if qp.KernName != "" {
			listed[qp.KernName]++
		}
		fewerCQs = fewerCQs || canHaveFewerCQs(qp)
	}
	c.listQPs(c.kernel, c.device)
	if c.err != nil || c.shortQPs != nil {
		return
	}
	c.memo.fewerCQs = fewerCQs
	if kernelQPs == nil || !maps.Equal(listed, kernelQPs) {
		// The list is remembered only if the kernel's CQs did not change during it. If they
		// cannot be read, the next call just lists again.
		before := c.kernelObjects(c.cqs)
		if after, err := readCQs(c.kernel, c.device); err == nil && before.equal(c.kernelObjects(after)) {
			c.memo.remember(before, listed)
			// A wrong number of kernel QPs explains a mismatch that this call has found. To keep
			// it would mean a list at every call until the device is seen at rest.
			if !knownMismatch && listed.total() != kernelQPs.total() {
				c.memo.mismatch = false
			}
		}
	}
}

// canHaveFewerCQs reports whether a process has made a QP that may have fewer than two
// CQs. The kernel reports an XRC target under ib_uverbs, and an RSS QP as a raw packet QP.
func canHaveFewerCQs(qp rdmanl.QP) bool {
	typ := rdmanl.QPType(qp.Type)
	return typ == rdmanl.QPTypeXRCTarget || qp.KernName == "" && (typ == rdmanl.QPTypeXRCInitiator || typ == rdmanl.QPTypeRawPacket)
}

// agreesWithDevice reports whether the CQs and kernelQPs account for the device's count of
// QPs. It leaves its last reading in c.cqs.
//
// The count and the CQs cannot be read at one instant. So if they differ, both are read
// again, and they agree once the ranges of their values overlap. The tolerance is thus no
// more than the change that was seen, and is zero at rest. Churn could still hide a lasting
// mismatch of that size, so a device that has shown one at rest must also agree at rest.
func (c *qpCounter) agreesWithDevice(kernelQPs moduleQPs) bool {
	ofKernel, users := c.kernelObjects(c.cqs), newCQRange(c.cqs)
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
			return false // The list needs no count, and reports a failure that lasts.
		}
		counts, srqs = append(counts, resources["qp"]), resources["srq"]
		if agree, _ := compare(); agree && !c.memo.mismatch {
			return c.noSRQHasCQ(srqs)
		}
		next, err := readCQs(c.kernel, c.device)
		if err != nil {
			return false
		}
		if c.cqs = next; !ofKernel.equal(c.kernelObjects(next)) {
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

// noSRQHasCQ reports whether it is certain that no process has an SRQ with a CQ. XRC
// receives through such SRQs, whose users could make up for those that its QPs lack.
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
		note(origin{g.origin.module, g.origin.thread, noObject, context}.ofContext(), g.owner)
	}
	// A CQ that is newer than the tally has no group yet.
	contextThreads, makers := c.contextThreads(), make(map[origin]origin)
	for _, cq := range c.cqs {
		if c.groups[cq.origin] == nil {
			note(cq.origin.ofContext(), c.identify(cq.origin.module, cq.origin.thread, 0, contextThreads[cq.origin.context]))
		}
		makers[cq.origin.ofContext()] = cq.origin
	}
	users := c.cqs.byContext()
	for context := range users {
		if shared[context] || owners[context] == (ownerKey{}) {
			return false
		}
	}
	for context, n := range users {
		c.countsOf(makers[context]).QPs += int(n / usersPerQP)
	}
	for module, n := range kernelQPs {
		c.countsOf(origin{module, 0, noObject, noObject}).QPs += n
	}
	return true
}
