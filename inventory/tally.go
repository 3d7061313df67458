package inventory

import (
	"cmp"
	"iter"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory/internal/procfs"
)

// An origin is all that an object tells of its owner.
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

// A batch counts the objects of one origin.
type batch struct {
	origin origin
	counts Owner
}

// A census counts a device's objects as they arrive, so that its size depends
// on the number of origins and not of objects.
type census struct {
	step    stepFunc
	batches map[origin]*batch
	order   []*batch // as first seen: contexts, PDs, then the rest
	last    *batch
	pds     map[uint32]origin
	err     error
}

// of returns the counts of an origin. Neighbours mostly share theirs.
func (c *census) of(o origin) *Owner {
	if c.last == nil || c.last.origin != o {
		if c.last = c.batches[o]; c.last == nil {
			c.last = &batch{origin: o}
			c.batches[o] = c.last
			c.order = append(c.order, c.last)
		}
	}
	return &c.last.counts
}

func (c *census) take(k kernel, device uint32) {
	count(c, k.ContextsSeq(rdmanl.ContextReq{DevIndex: device}), func(ctx rdmanl.Context) {
		c.of(origin{ctx.KernName, ctx.PID, noObject, objectID(ctx.ID)}).Contexts++
	})
	count(c, k.PDsSeq(rdmanl.PDReq{DevIndex: device}), func(pd rdmanl.PD) {
		c.pds[pd.ID] = origin{pd.KernName, pd.PID, noObject, idOf(pd.CtxN)}
		c.of(c.pds[pd.ID]).PDs++
	})
	count(c, k.CQsSeq(rdmanl.CQReq{DevIndex: device}), func(cq rdmanl.CQ) {
		c.of(origin{cq.KernName, cq.PID, noObject, idOf(cq.CtxN)}).CQs++
	})
	count(c, k.MRsSeq(rdmanl.MRReq{DevIndex: device}), func(mr rdmanl.MR) {
		c.of(origin{mr.KernName, mr.PID, idOf(mr.PDN), noObject}).add(Owner{MRs: 1, RegisteredBytes: mr.Length})
	})
	count(c, k.QPsSeq(rdmanl.QPReq{DevIndex: device}), func(qp rdmanl.QP) {
		c.of(origin{qp.KernName, qp.PID, idOf(qp.PDN), noObject}).addQPs(rdmanl.QPState(qp.State), 1)
	})
}

// count feeds a list to note. A list that fails does not stop the next.
func count[T any](c *census, list iter.Seq2[T, error], note func(T)) {
	for object, err := range list {
		if err != nil {
			c.err = cmp.Or(c.err, err)
			return
		}
		note(object)
	}
}

func (o *Owner) addQPs(state rdmanl.QPState, n int) {
	if o.QPStates == nil {
		o.QPStates = make(map[rdmanl.QPState]int)
	}
	o.QPStates[state] += n
	o.QPs += n
}

func (o *Owner) add(more Owner) {
	o.Contexts += more.Contexts
	o.PDs += more.PDs
	o.CQs += more.CQs
	o.MRs += more.MRs
	// One implicit on-demand MR covers the whole address space.
	o.RegisteredBytes += min(more.RegisteredBytes, ^o.RegisteredBytes)
	for state, n := range more.QPStates {
		o.addQPs(state, n)
	}
}

// lineage returns the thread that made an object's PD, and its context.
func (c *census) lineage(o origin) (pdThread uint32, context objectID) {
	if pd, ok := c.pds[uint32(o.pd)]; ok && o.pd != noObject {
		return pd.thread, pd.context
	}
	return 0, o.context
}

// owners folds the batches into rows. An object goes to the process of the
// thread that made it; if that is gone, of its PD's; and then of any thread
// that made something in its context, starting with the context itself.
func (c *census) owners(procs *procfs.Reader) []Owner {
	witness := make(map[objectID]uint32) // a thread for each context
	for _, b := range c.order {
		_, context := c.lineage(b.origin)
		thread := b.origin.thread
		if context == noObject || thread == 0 || c.step() != nil {
			continue
		}
		if known := witness[context]; known == 0 || procs.Process(known) == nil && procs.Process(thread) != nil {
			witness[context] = thread
		}
	}

	type rowKey struct {
		module string
		pid    int
	}
	var rows []Owner
	rowOf := make(map[rowKey]int)
	for _, b := range c.order {
		if c.step() != nil {
			return nil
		}
		pdThread, context := c.lineage(b.origin)
		who := identify(procs, b.origin.module, b.origin.thread, pdThread, witness[context])
		key := rowKey{who.Module, who.PID}
		i, ok := rowOf[key]
		if !ok {
			i, rowOf[key] = len(rows), len(rows)
			rows = append(rows, who)
		}
		rows[i].add(b.counts)
	}
	slices.SortFunc(rows, CompareOwners)
	return rows
}

// identify returns an Owner that holds nothing yet.
func identify(procs *procfs.Reader, module string, own, ofPD, ofContext uint32) Owner {
	if module != "" {
		return Owner{Kind: OwnerKernel, Module: module}
	}
	for _, thread := range []uint32{own, ofPD, ofContext} {
		if process := procs.Process(thread); process != nil {
			return Owner{Kind: OwnerProcess, PID: process.PID, Command: process.Command, Cgroup: process.Cgroup, ContainerID: process.ContainerID, PodUID: process.PodUID}
		}
	}
	// Without procfs, the context is all that ties threads together.
	if thread := cmp.Or(ofContext, ofPD, own); thread != 0 {
		return Owner{Kind: OwnerProcess, PID: int(thread)}
	}
	return Owner{Kind: OwnerUnknown}
}
