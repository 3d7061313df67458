package owners

import (
	"cmp"
	"errors"
	"iter"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/platform"
)

// An origin is all that netlink says about who made an object.
type origin struct {
	module      string
	thread      uint32 // 0 once it has exited, or if it is in another PID namespace
	pd, context objectID
}

// An objectID is the ID of a PD or context, or noObject. Zero is a real ID.
type objectID int64

const noObject objectID = -1

func idOf(id *uint32) objectID {
	if id == nil {
		return noObject
	}
	return objectID(*id)
}

// A group counts the objects of one origin.
type group struct {
	origin origin
	counts Counts
	owner  Owner // set by identifyGroups
}

// A census counts a device's objects as they arrive, so that its size depends on
// the number of origins and not of objects. It goes on after a failure.
type census struct {
	Reader
	step func() error
	// onQP, if set, is shown each QP and the group that counts it.
	onQP func(rdmanl.QP, *group)
	// withCMIDs makes it count CM IDs too.
	withCMIDs bool

	groups map[origin]*group
	order  []*group // as first seen: contexts, PDs, then the rest
	last   *group
	pds    map[objectID]origin

	contextsInferred bool
	// shortQPs and shortCMIDs are the errors of lists that are incomplete, and err any other.
	shortQPs, shortCMIDs, err error
}

// groupOf returns the group of an origin. Most objects have the origin of the
// one before them, which saves the lookup.
func (c *census) groupOf(o origin) *group {
	if c.last == nil || c.last.origin != o {
		if c.last = c.groups[o]; c.last == nil {
			c.last = &group{origin: o}
			c.groups[o] = c.last
			c.order = append(c.order, c.last)
		}
	}
	return c.last
}

func (c *census) countsOf(o origin) *Counts { return &c.groupOf(o).counts }

// countObjects lists the objects of a device.
func (c *census) countObjects(conn platform.Conn, device uint32) {
	c.groups, c.pds = make(map[origin]*group), make(map[objectID]origin)
	err := forEach(conn.ContextsSeq(rdmanl.ContextReq{DevIndex: device}), func(ctx rdmanl.Context) {
		c.countsOf(origin{ctx.KernName, ctx.PID, noObject, objectID(ctx.ID)}).Contexts++
	})
	if c.contextsInferred = errors.Is(err, errors.ErrUnsupported); !c.contextsInferred {
		c.keep(err)
	}
	c.keep(forEach(conn.PDsSeq(rdmanl.PDReq{DevIndex: device}), func(pd rdmanl.PD) {
		o := origin{pd.KernName, pd.PID, noObject, idOf(pd.CtxN)}
		c.pds[objectID(pd.ID)] = o
		c.countsOf(o).PDs++
	}))
	c.keep(forEach(conn.CQsSeq(rdmanl.CQReq{DevIndex: device}), func(cq rdmanl.CQ) {
		c.countsOf(origin{cq.KernName, cq.PID, noObject, idOf(cq.CtxN)}).CQs++
	}))
	if c.contextsInferred {
		c.inferContexts()
	}
	c.keep(forEach(conn.MRsSeq(rdmanl.MRReq{DevIndex: device}), func(mr rdmanl.MR) {
		c.countsOf(origin{mr.KernName, mr.PID, idOf(mr.PDN), noObject}).add(Counts{MRs: 1, RegisteredBytes: mr.Length})
	}))
	c.listQPs(conn, device)
}

// connectionManager is the module under which newer kernels list the QPs that rdma_create_qp
// makes for other modules, such as nvme_rdma.
const connectionManager = "rdma_cm"

// listQPs also lists the CM IDs, if they are to be counted or can name the owner of a QP.
func (c *census) listQPs(conn platform.Conn, device uint32) {
	var ofClients []rdmanl.QP
	c.keepQPError(forEach(conn.QPsSeq(rdmanl.QPReq{DevIndex: device, DriverDetails: true}), func(qp rdmanl.QP) {
		if qp.KernName == connectionManager {
			ofClients = append(ofClients, qp)
		} else {
			c.countQP(qp)
		}
	}))
	if ofClients == nil && !c.withCMIDs {
		return
	}
	clients := make(kernelClients)
	err := forEach(conn.CMIDsSeq(rdmanl.CMIDReq{DevIndex: device}), func(id rdmanl.CMID) {
		clients.add(id)
		if c.withCMIDs {
			c.countCMID(id)
		}
	})
	switch {
	case !errors.Is(err, rdmanl.ErrIncomplete):
		c.keep(err)
	case ofClients == nil:
		c.shortCMIDs = err
	default: // Some QPs may go to the wrong module too.
		c.shortCMIDs, c.shortQPs = err, errs.Worse(c.shortQPs, err)
	}
	for _, qp := range ofClients {
		qp.KernName = cmp.Or(clients[qp.QPN], connectionManager)
		c.countQP(qp)
	}
}

// kernelClients maps the number of a QP to the module whose CM ID has it. A CM ID keeps the
// number of a QP that has been destroyed, so one that two modules have maps to neither.
type kernelClients map[uint32]string

func (clients kernelClients) add(id rdmanl.CMID) {
	if id.KernName == "" || id.QPN == nil {
		return
	}
	if other, claimed := clients[*id.QPN]; claimed && other != id.KernName {
		id.KernName = ""
	}
	clients[*id.QPN] = id.KernName
}

// countCMID gives a CM ID to the thread that made it. It belongs to no context, and its QP's
// number may be left over from an earlier QP, so nothing else tells whose it is.
func (c *census) countCMID(id rdmanl.CMID) {
	counts := c.countsOf(origin{id.KernName, id.PID, noObject, noObject})
	counts.CMIDs++
	if rdmanl.CMState(id.State) == rdmanl.CMStateListen && id.Src.IsValid() {
		counts.Listening = append(counts.Listening, id.Src)
	}
}

func (c *census) countQP(qp rdmanl.QP) {
	g := c.groupOf(origin{qp.KernName, qp.PID, idOf(qp.PDN), noObject})
	g.counts.QPs++
	g.counts.addState(rdmanl.QPState(qp.State), 1)
	if c.onQP != nil {
		c.onQP(qp, g)
	}
}

// keepQPError is keep for an error that affects only the counts of QPs.
func (c *census) keepQPError(err error) {
	if errors.Is(err, rdmanl.ErrIncomplete) {
		c.shortQPs = errs.Worse(c.shortQPs, err)
	} else {
		c.keep(err)
	}
}

// inferContexts counts the contexts that the PDs and CQs name. Each goes to the
// owner of the first of them.
func (c *census) inferContexts() {
	seen := map[objectID]bool{noObject: true}
	for _, g := range c.order {
		if !seen[g.origin.context] {
			seen[g.origin.context] = true
			g.counts.Contexts++
		}
	}
}

func (c *census) keep(err error) { c.err = errs.Worse(c.err, err) }

// forEach passes each object of a list to count, and returns the list's error.
func forEach[T any](list iter.Seq2[T, error], count func(T)) error {
	for object, err := range list {
		if err != nil {
			return err
		}
		count(object)
	}
	return nil
}
