package inventory

import (
	"errors"
	"iter"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/internal/procfs"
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
	counts Owner
	owner  QPOwner // set by identifyGroups
}

// A tally counts a device's objects as they arrive, so that its size depends on
// the number of origins and not of objects. It goes on after a failure.
type tally struct {
	step         stepFunc
	procs        *procfs.Reader
	threadExists func(uint32) bool
	// onQP, if set, is shown each QP and the group that counts it.
	onQP func(rdmanl.QP, *group)

	groups map[origin]*group
	order  []*group // as first seen: contexts, PDs, then the rest
	last   *group
	pds    map[objectID]origin

	contextsInferred bool
	// shortQPs is the error of a list of QPs that is incomplete, and err any other.
	shortQPs, err error
}

// groupOf returns the group of an origin. Most objects have the origin of the
// one before them, which saves the lookup.
func (t *tally) groupOf(o origin) *group {
	if t.last == nil || t.last.origin != o {
		if t.last = t.groups[o]; t.last == nil {
			t.last = &group{origin: o}
			t.groups[o] = t.last
			t.order = append(t.order, t.last)
		}
	}
	return t.last
}

func (t *tally) countsOf(o origin) *Owner { return &t.groupOf(o).counts }

// countObjects lists the objects of a device.
func (t *tally) countObjects(k platform.Conn, device uint32) {
	k = k.WithStep(t.step)
	t.listAllButQPs(k, device)
	t.listQPs(k, device)
}

func (t *tally) listAllButQPs(k platform.Conn, device uint32) {
	t.groups, t.pds = make(map[origin]*group), make(map[objectID]origin)
	err := forEach(k.ContextsSeq(rdmanl.ContextReq{DevIndex: device}), func(ctx rdmanl.Context) {
		t.countsOf(origin{ctx.KernName, ctx.PID, noObject, objectID(ctx.ID)}).Contexts++
	})
	t.contextsInferred = errors.Is(err, errors.ErrUnsupported)
	t.keep(unlessUnsupported(err))
	t.keep(forEach(k.PDsSeq(rdmanl.PDReq{DevIndex: device}), func(pd rdmanl.PD) {
		o := origin{pd.KernName, pd.PID, noObject, idOf(pd.CtxN)}
		t.pds[objectID(pd.ID)] = o
		t.countsOf(o).PDs++
	}))
	t.keep(forEach(k.CQsSeq(rdmanl.CQReq{DevIndex: device}), func(cq rdmanl.CQ) {
		t.countsOf(origin{cq.KernName, cq.PID, noObject, idOf(cq.CtxN)}).CQs++
	}))
	if t.contextsInferred {
		t.inferContexts()
	}
	t.keep(forEach(k.MRsSeq(rdmanl.MRReq{DevIndex: device}), func(mr rdmanl.MR) {
		t.countsOf(origin{mr.KernName, mr.PID, idOf(mr.PDN), noObject}).add(Owner{MRs: 1, RegisteredBytes: mr.Length})
	}))
}

func (t *tally) listQPs(k platform.Conn, device uint32) {
	err := forEach(k.QPsSeq(rdmanl.QPReq{DevIndex: device, DriverDetails: true}), func(qp rdmanl.QP) {
		g := t.groupOf(origin{qp.KernName, qp.PID, idOf(qp.PDN), noObject})
		g.counts.QPs++
		g.counts.addState(rdmanl.QPState(qp.State), 1)
		if t.onQP != nil {
			t.onQP(qp, g)
		}
	})
	if errors.Is(err, rdmanl.ErrIncomplete) {
		t.shortQPs = err
	} else {
		t.keep(err)
	}
}

// inferContexts counts the contexts that the PDs and CQs name. Each goes to the
// owner of the first of them.
func (t *tally) inferContexts() {
	seen := map[objectID]bool{noObject: true}
	for _, g := range t.order {
		if !seen[g.origin.context] {
			seen[g.origin.context] = true
			g.counts.Contexts++
		}
	}
}

func (t *tally) keep(err error) { t.err = errs.Worse(t.err, err) }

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

func (o *Owner) addState(state rdmanl.QPState, n int) {
	if o.QPStates == nil {
		o.QPStates = make(map[rdmanl.QPState]int)
	}
	o.QPStates[state] += n
}

func (o *Owner) add(more Owner) {
	o.Contexts += more.Contexts
	o.PDs += more.PDs
	o.CQs += more.CQs
	o.QPs += more.QPs
	o.MRs += more.MRs
	// The sum must not wrap: one implicit on-demand MR covers the whole address space.
	o.RegisteredBytes += min(more.RegisteredBytes, ^o.RegisteredBytes)
	for state, n := range more.QPStates {
		o.addState(state, n)
	}
}

// parents returns the thread that made an object's PD, and the object's context.
func (t *tally) parents(o origin) (pdThread uint32, context objectID) {
	if pd, ok := t.pds[o.pd]; ok {
		return pd.thread, pd.context
	}
	return 0, o.context
}

// identifyGroups finds the owner of each group. It reports false if the read is
// abandoned.
func (t *tally) identifyGroups() bool {
	contextThreads := t.contextThreads()
	for _, g := range t.order {
		if err := t.step(); err != nil {
			t.keep(err)
			return false
		}
		pdThread, context := t.parents(g.origin)
		g.owner = t.identify(g.origin.module, g.origin.thread, pdThread, contextThreads[context])
	}
	return true
}

// An ownerKey tells one owner from another. All unknown owners have the zero key.
type ownerKey struct {
	module string
	pid    int
}

func (o QPOwner) key() ownerKey { return ownerKey{o.Module, o.PID} }

// row returns an Owner that holds nothing yet.
func (o QPOwner) row() Owner {
	return Owner{
		Kind: o.Kind, Module: o.Module, PID: o.PID, Command: o.Command, Cgroup: o.Cgroup,
		ContainerID: o.ContainerID, PodUID: o.PodUID, JobID: o.JobID, UID: o.UID,
	}
}

// owners adds the groups up into one row for each owner. It returns nil if the
// read is abandoned.
func (t *tally) owners() []Owner {
	if !t.identifyGroups() {
		return nil
	}
	var rows []Owner
	rowOf := make(map[ownerKey]int)
	for _, g := range t.order {
		i, ok := rowOf[g.owner.key()]
		if !ok {
			i, rowOf[g.owner.key()] = len(rows), len(rows)
			rows = append(rows, g.owner.row())
		}
		rows[i].add(g.counts)
	}
	slices.SortFunc(rows, CompareOwners)
	return rows
}

// contextThreads chooses a thread to stand for each context, among those that
// made something in it: the first that procfs shows, or else the first that is
// alive. The thread that opened the context comes first.
func (t *tally) contextThreads() map[objectID]uint32 {
	threads := make(map[objectID]uint32)
	for _, g := range t.order {
		_, context := t.parents(g.origin)
		thread, chosen := g.origin.thread, threads[context]
		if context == noObject || t.step() != nil || t.process(chosen) != nil {
			continue
		}
		if t.process(thread) != nil || chosen == 0 && t.alive(thread) {
			threads[context] = thread
		}
	}
	return threads
}

// identify returns the owner of an object. An object goes to the process of the
// thread that made it, or failing that of its PD's or its context's thread.
func (t *tally) identify(module string, own, ofPD, ofContext uint32) QPOwner {
	if module != "" {
		return QPOwner{Kind: OwnerKernel, Module: module}
	}
	for _, thread := range []uint32{own, ofPD, ofContext} {
		if p := t.process(thread); p != nil {
			return QPOwner{
				Kind: OwnerProcess, PID: p.PID, Command: p.Command, Cgroup: p.Cgroup,
				ContainerID: p.ContainerID, PodUID: p.PodUID, JobID: p.JobID, UID: p.UID,
			}
		}
	}
	// Without procfs, only a shared context shows that threads are of one process,
	// so the context's thread comes first.
	for _, thread := range []uint32{ofContext, ofPD, own} {
		if t.alive(thread) {
			return QPOwner{Kind: OwnerProcess, PID: int(thread)}
		}
	}
	return QPOwner{Kind: OwnerUnknown}
}

// process returns nil for thread 0, for one that procfs does not show, and after
// a failure, which it keeps.
func (t *tally) process(thread uint32) *procfs.Process {
	if thread == 0 {
		return nil
	}
	p, err := t.procs.Process(thread)
	t.keep(err)
	return p
}

// alive reports false for a thread that has exited since its objects were listed.
func (t *tally) alive(thread uint32) bool { return thread != 0 && t.threadExists(thread) }
