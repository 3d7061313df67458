package owners

import "github.com/rdmanl/rdmanl/internal/procfs"

// parents returns the thread that made an object's PD, and the object's context.
func (c *census) parents(o origin) (pdThread uint32, context objectID) {
	if pd, ok := c.pds[o.pd]; ok {
		return pd.thread, pd.context
	}
	return 0, o.context
}

// identifyGroups finds the owner of each group. It reports false if the read is
// abandoned.
func (c *census) identifyGroups() bool {
	contextThreads := c.contextThreads()
	for _, g := range c.order {
		if err := c.step(); err != nil {
			c.keep(err)
			return false
		}
		pdThread, context := c.parents(g.origin)
		g.owner = c.identify(g.origin.module, g.origin.thread, pdThread, contextThreads[context])
	}
	return true
}

// contextThreads chooses a thread to stand for each context, among those that
// made something in it: the first that procfs shows, or else the first that is
// alive. The thread that opened the context comes first.
func (c *census) contextThreads() map[objectID]uint32 {
	threads := make(map[objectID]uint32)
	for _, g := range c.order {
		_, context := c.parents(g.origin)
		thread, chosen := g.origin.thread, threads[context]
		if context == noObject || c.step() != nil || c.process(chosen) != nil {
			continue
		}
		if c.process(thread) != nil || chosen == 0 && c.alive(thread) {
			threads[context] = thread
		}
	}
	return threads
}

// identify returns the owner of an object. An object goes to the process of the
// thread that made it, or failing that of its PD's or its context's thread.
func (c *census) identify(module string, own, ofPD, ofContext uint32) Owner {
	if module != "" {
		return Owner{Module: module}
	}
	for _, thread := range []uint32{own, ofPD, ofContext} {
		if p := c.process(thread); p != nil {
			return Owner{Process: *p}
		}
	}
	// Without procfs, only a shared context shows that threads are of one process,
	// so the context's thread comes first.
	for _, thread := range []uint32{ofContext, ofPD, own} {
		if c.alive(thread) {
			return Owner{Process: procfs.Process{PID: int(thread)}}
		}
	}
	return Owner{}
}

// process returns nil for thread 0, for one that procfs does not show, and after
// a failure, which it keeps.
func (c *census) process(thread uint32) *procfs.Process {
	if thread == 0 {
		return nil
	}
	p, err := c.procs.Process(thread)
	c.keep(err)
	return p
}

// lockedMemory returns the limit of an owner that is a process, and keeps a failure.
func (c *census) lockedMemory(o Owner) procfs.Limit {
	if o.PID == 0 {
		return procfs.Limit{}
	}
	limit, err := c.procs.LockedMemory(o.PID)
	c.keep(err)
	return limit
}

// alive reports false for a thread that has exited since its objects were listed.
func (c *census) alive(thread uint32) bool { return thread != 0 && c.system.ThreadExists(thread) }
