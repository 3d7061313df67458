package machine

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

// A Kind is a kind of object, under its name in [inventory.Device.Resources].
type Kind string

// The kinds. Of SRQs a Device knows only the number.
const (
	Contexts Kind = "ctx"
	PDs      Kind = "pd"
	CQs      Kind = "cq"
	QPs      Kind = "qp"
	MRs      Kind = "mr"
	CMIDs    Kind = "cm_id"
	SRQs     Kind = "srq"
)

// listedKinds are the kinds whose objects a Device can list.
var listedKinds = []Kind{Contexts, PDs, CQs, QPs, MRs, CMIDs}

// idLimit is above every ID, since a QP's number has 24 bits.
const idLimit = 1 << 24

// firstQPN leaves out the numbers of the SMI and GSI QPs.
const firstQPN = 2

// A Run is a series of objects that differ only in their IDs, so that a million QPs
// cost no more than one.
type Run struct {
	First, Count uint32
	// Holding is nil for the objects that a snapshot counts, whose owner is not known.
	Holding *Holding
	Port    uint32         // of a QP or a CM ID
	State   rdmanl.QPState // of a QP
	PSN     uint32         // of a QP, in both directions
	Length  uint64         // of an MR
	Listens netip.AddrPort // of a CM ID that is a listener
}

// CQUsers returns the use count of a CQ of the run. All of a holding's QPs send and receive
// through its first CQ.
func (r *Run) CQUsers(id uint32) uint64 {
	if r.Holding == nil || id != r.First {
		return 0
	}
	return 2 * uint64(r.Holding.Owner.QPs)
}

// A Holding stands for the objects that one call of AddOwner has made, and their owner.
type Holding struct {
	Owner inventory.Owner
	// Context and PD are the IDs of the first context and the first PD, to which the other
	// objects belong. Each is nil if the owner has no object of that kind.
	Context, PD *uint32
}

// NoResources returns the counts of a device that has no objects.
func NoResources() map[string]inventory.Resource {
	resources := make(map[string]inventory.Resource)
	for _, kind := range append([]Kind{SRQs}, listedKinds...) {
		resources[string(kind)] = inventory.Resource{}
	}
	return resources
}

// Count returns how many objects of a kind the device has.
func (d *Device) Count(kind Kind) uint64 {
	if !slices.Contains(listedKinds, kind) {
		return d.Info.Resources[string(kind)].Used
	}
	var n uint64
	for _, run := range d.Objects[kind] {
		n += uint64(run.Count)
	}
	return n
}

// ObjectFrom returns the first object whose ID is at least id, and its Run.
func (d *Device) ObjectFrom(kind Kind, id uint32) (uint32, *Run) {
	runs := d.Objects[kind]
	i, _ := slices.BinarySearchFunc(runs, id, func(run Run, id uint32) int { return cmp.Compare(run.First+run.Count-1, id) })
	if i == len(runs) {
		return 0, nil
	}
	return max(id, runs[i].First), &runs[i]
}

// addObjects gives n objects the next IDs, and returns the first, or nil if n is 0.
func (d *Device) addObjects(kind Kind, n int, run Run) *uint32 {
	if n == 0 {
		return nil
	}
	run.First, run.Count = d.nextID[kind], uint32(n)
	d.nextID[kind] += run.Count
	d.Objects[kind] = append(d.Objects[kind], run)
	return &run.First
}

// addSnapshotObjects makes the objects that a snapshot counts. The QPs that it shows as bound to
// counters are among them.
func (d *Device) addSnapshotObjects() {
	bound := make(map[uint32]uint32) // from a QP's number to its port
	for _, p := range d.Ports {
		for _, c := range p.Info.QPCounters {
			for _, qpn := range c.QPs {
				if uint64(len(bound)) < d.Info.Resources[string(QPs)].Used {
					bound[qpn] = p.Info.Number
				}
			}
		}
	}
	qp := Run{Port: d.Ports[0].Info.Number, State: rdmanl.QPStateRTS}
	unbound := int(d.Info.Resources[string(QPs)].Used) - len(bound)
	d.nextID[QPs] = firstQPN
	for _, qpn := range slices.Sorted(maps.Keys(bound)) {
		before := min(unbound, max(int(qpn)-int(d.nextID[QPs]), 0))
		d.addObjects(QPs, before, qp)
		unbound -= before
		d.nextID[QPs] = qpn
		d.addObjects(QPs, 1, Run{Port: bound[qpn], State: qp.State})
		d.nextID[QPs] = max(d.nextID[QPs], firstQPN)
	}
	d.addObjects(QPs, unbound, qp)
	d.addObjects(CMIDs, int(d.Info.Resources[string(CMIDs)].Used), Run{Port: qp.Port})
	for _, kind := range []Kind{Contexts, PDs, CQs, MRs} {
		d.addObjects(kind, int(d.Info.Resources[string(kind)].Used), Run{})
	}
}

// AddOwner makes the objects that o counts.
func (m *Machine) AddOwner(d *Device, o inventory.Owner) (*Holding, error) {
	o = completeOwner(o)
	if err := m.checkOwner(o); err != nil {
		return nil, err
	}
	counts := map[Kind]int{Contexts: o.Contexts, PDs: o.PDs, CQs: o.CQs, QPs: o.QPs, MRs: o.MRs, CMIDs: o.CMIDs}
	for _, kind := range listedKinds {
		if counts[kind] > idLimit-int(d.nextID[kind]) {
			return nil, fmt.Errorf("%q has too few IDs left for %d more objects of kind %s", d.Info.Name, counts[kind], kind)
		}
	}
	if d.Info.Resources == nil {
		d.Info.Resources = NoResources()
	}
	for kind, n := range counts {
		if _, ok := d.Info.Resources[string(kind)]; !ok && n > 0 {
			d.Info.Resources[string(kind)] = inventory.Resource{}
		}
	}

	h := &Holding{Owner: o}
	d.holdings = append(d.holdings, h)
	m.remember(h)
	h.Context = d.addObjects(Contexts, o.Contexts, Run{Holding: h})
	h.PD = d.addObjects(PDs, o.PDs, Run{Holding: h})
	d.addObjects(CQs, o.CQs, Run{Holding: h})
	for _, state := range slices.Sorted(maps.Keys(o.QPStates)) {
		d.addObjects(QPs, o.QPStates[state], Run{Holding: h, Port: d.Ports[0].Info.Number, State: state})
	}
	d.addCMIDs(h)
	if o.MRs > 0 {
		length, longer := o.RegisteredBytes/uint64(o.MRs), int(o.RegisteredBytes%uint64(o.MRs))
		d.addObjects(MRs, longer, Run{Holding: h, Length: length + 1})
		d.addObjects(MRs, o.MRs-longer, Run{Holding: h, Length: length})
	}
	return h, nil
}

// Release destroys a holding's objects, if they still exist.
func (d *Device) Release(h *Holding) {
	d.machine.forget(h)
	d.holdings = slices.DeleteFunc(d.holdings, func(other *Holding) bool { return other == h })
	for kind, runs := range d.Objects {
		d.Objects[kind] = slices.DeleteFunc(runs, func(run Run) bool { return run.Holding == h })
	}
}
