// Package owners joins the objects of an RDMA device with the processes that hold them,
// and its QPs with their peers.
package owners

import (
	"net/netip"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/internal/procfs"
)

// An Owner is a kernel module or a process. The zero Owner stands for all unknown ones.
type Owner struct {
	Module string
	procfs.Process
}

// An ownerKey tells one owner from another.
type ownerKey struct {
	module string
	pid    int
}

func (o Owner) key() ownerKey { return ownerKey{o.Module, o.PID} }

// Counts says how much is held. Package inventory's Owner explains the fields.
type Counts struct {
	Contexts, PDs, CQs, QPs, MRs, CMIDs int
	QPStates                            map[rdmanl.QPState]int
	RegisteredBytes                     uint64
	Listening                           []netip.AddrPort // in any order, and with repeats
}

func (c *Counts) addState(state rdmanl.QPState, n int) {
	if c.QPStates == nil {
		c.QPStates = make(map[rdmanl.QPState]int)
	}
	c.QPStates[state] += n
}

func (c *Counts) add(more Counts) {
	c.Contexts += more.Contexts
	c.PDs += more.PDs
	c.CQs += more.CQs
	c.QPs += more.QPs
	c.MRs += more.MRs
	c.CMIDs += more.CMIDs
	c.Listening = append(c.Listening, more.Listening...)
	// The sum must not wrap: one implicit on-demand MR covers the whole address space.
	c.RegisteredBytes += min(more.RegisteredBytes, ^c.RegisteredBytes)
	for state, n := range more.QPStates {
		c.addState(state, n)
	}
}

// A Holding is what one owner holds on a device.
type Holding struct {
	Owner
	Counts
	LockedMemory procfs.Limit
}

// Holdings is the result of counting a device's objects. Package inventory's DeviceOwners
// explains the flags.
type Holdings struct {
	Rows                                           []Holding
	OnlyQPsShort, OnlyCMIDsShort, ContextsInferred bool
}

// A Reader remembers the processes that it has seen, so it must not outlive one call of
// a Host. It is safe for concurrent use.
type Reader struct {
	system platform.System
	procs  *procfs.Reader
}

// NewReader returns a Reader that finds processes in the procfs at procRoot.
func NewReader(system platform.System, procRoot string) Reader {
	return Reader{system, procfs.NewReader(procRoot)}
}

// Holdings returns a row for each owner of a device's objects, even with an error. It
// calls step as it goes, and returns no rows once that fails.
func (r Reader) Holdings(conn platform.Conn, step func() error, device uint32) (Holdings, error) {
	c := census{Reader: r, step: step, withCMIDs: true}
	c.countObjects(conn.WithStep(step), device)
	if !c.identifyGroups() {
		return Holdings{}, c.err
	}
	found := Holdings{ContextsInferred: c.contextsInferred}
	rowOf := make(map[ownerKey]int)
	for _, g := range c.order {
		i, ok := rowOf[g.owner.key()]
		if !ok {
			if err := step(); err != nil {
				return Holdings{}, errs.Worse(c.err, err)
			}
			i, rowOf[g.owner.key()] = len(found.Rows), len(found.Rows)
			found.Rows = append(found.Rows, Holding{Owner: g.owner, LockedMemory: c.lockedMemory(g.owner)})
		}
		found.Rows[i].add(g.counts)
	}
	found.OnlyQPsShort = c.shortQPs != nil && c.shortCMIDs == nil && c.err == nil
	found.OnlyCMIDsShort = c.shortCMIDs != nil && c.shortQPs == nil && c.err == nil
	return found, errs.Worse(c.err, errs.Worse(c.shortQPs, c.shortCMIDs))
}
