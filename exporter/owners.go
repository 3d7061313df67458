package exporter

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

// An ownerKey is what tells owners apart in metrics. It has no PID, which
// would start new series at every restart of a program.
type ownerKey struct {
	kind                         inventory.OwnerKind
	command, container, pod, job string
}

// otherOwners is the row of all owners beyond the limit.
var otherOwners = ownerKey{kind: "other"}

func (k ownerKey) compare(other ownerKey) int {
	return cmp.Or(cmp.Compare(k.kind, other.kind), cmp.Compare(k.command, other.command),
		cmp.Compare(k.container, other.container), cmp.Compare(k.pod, other.pod), cmp.Compare(k.job, other.job))
}

// holdings are one owner's values. They are floats because the lengths of MRs can
// add up to more than 64 bits hold.
type holdings struct {
	qps, mrs, bytes, contexts, cmIDs float64
	states                           map[rdmanl.QPState]int // nil unless QPs are counted by state
	lockLimit                        *float64               // the lowest that is known, or nil
}

func (h *holdings) add(more holdings) {
	h.qps += more.qps
	h.mrs += more.mrs
	h.bytes += more.bytes
	h.contexts += more.contexts
	h.cmIDs += more.cmIDs
	if h.lockLimit == nil || more.lockLimit != nil && *more.lockLimit < *h.lockLimit {
		h.lockLimit = more.lockLimit
	}
	for state, n := range more.states {
		if h.states == nil {
			h.states = make(map[rdmanl.QPState]int)
		}
		h.states[state] += n
	}
}

// measures are what owners are ranked by, in order of precedence.
var measures = [...]func(holdings) float64{
	func(h holdings) float64 { return float64(h.states[rdmanl.QPStateErr]) },
	func(h holdings) float64 { return h.qps },
	func(h holdings) float64 { return h.mrs },
	func(h holdings) float64 { return h.bytes },
	func(h holdings) float64 { return h.contexts },
	func(h holdings) float64 { return h.cmIDs },
}

// qpDetail says how much of an owner's QPs is reported.
type qpDetail int

const (
	noQPs qpDetail = iota
	qpTotal
	qpsByState
)

// ownerRows are the owners of one device that get series.
type ownerRows struct {
	detail    qpDetail
	withCMIDs bool
	held      map[ownerKey]holdings
}

func rowsOf(d inventory.DeviceOwners, config *Config) ownerRows {
	rows := ownerRows{detail: qpTotal, withCMIDs: !d.OnlyCMIDsShort}
	switch {
	case d.OnlyQPsShort:
		rows.detail = noQPs
	case config.QPStates:
		rows.detail = qpsByState
	}
	rows.held = keepLargest(rows.group(d.Owners), config.OwnerLimit)
	return rows
}

func (s sink) owners(rows ownerRows) {
	for owner, held := range rows.held {
		s.owner(owner, held, rows)
	}
}

func (s sink) owner(k ownerKey, held holdings, rows ownerRows) {
	labels := []string{string(k.kind), LabelValue(k.command), LabelValue(k.container), LabelValue(k.pod), LabelValue(k.job)}
	s.add(ownerRegions, held.mrs, labels...)
	s.add(ownerBytes, held.bytes, labels...)
	s.add(ownerContexts, held.contexts, labels...)
	if rows.withCMIDs {
		s.add(ownerCMIDs, held.cmIDs, labels...)
	}
	if held.lockLimit != nil {
		s.add(ownerLockLimit, *held.lockLimit, labels...)
	}
	if rows.detail >= qpTotal {
		s.add(ownerQueuePairs, held.qps, labels...)
	}
	if rows.detail == qpsByState {
		// The error state has a series even at zero, so that min_over_time tells QPs
		// that stay in it from those that pass through it as they disconnect.
		states := map[rdmanl.QPState]int{rdmanl.QPStateErr: 0}
		maps.Copy(states, held.states)
		for state, n := range states {
			s.add(ownerQPStates, float64(n), slices.Concat(labels, []string{state.String()})...)
		}
	}
}

// group adds up the processes that run one command in one container and job.
// It leaves out what is not reported, so that this does not decide which owners get series.
func (r ownerRows) group(owners []inventory.Owner) map[ownerKey]holdings {
	rows := make(map[ownerKey]holdings)
	for _, o := range owners {
		held := holdings{mrs: float64(o.MRs), bytes: float64(o.RegisteredBytes), contexts: float64(o.Contexts), lockLimit: lockLimitOf(o)}
		if r.withCMIDs {
			held.cmIDs = float64(o.CMIDs)
		}
		if r.detail >= qpTotal {
			held.qps = float64(o.QPs)
		}
		if r.detail == qpsByState {
			held.states = o.QPStates
		}
		if held.qps+held.mrs+held.bytes+held.contexts+held.cmIDs > 0 {
			owner := ownerKey{o.Kind, cmp.Or(o.Module, o.Command), o.ContainerID, o.PodUID, o.JobID}
			row := rows[owner]
			row.add(held)
			rows[owner] = row
		}
	}
	return rows
}

// lockLimitOf returns nil if o's limit on locked memory is not known.
func lockLimitOf(o inventory.Owner) *float64 {
	limit := math.Inf(1)
	switch {
	case o.LockedMemoryLimit != nil:
		limit = float64(*o.LockedMemoryLimit)
	case !o.LockedMemoryUnlimited:
		return nil
	}
	return &limit
}

// keepLargest returns at most limit of the rows, plus otherOwners with the sum
// of the rest. It keeps the largest owner by each of the measures, then the second
// largest by each, and so on. That way many holders of QPs cannot crowd out the one
// that holds the memory, or the one whose QPs have failed.
func keepLargest(rows map[ownerKey]holdings, limit int) map[ownerKey]holdings {
	// Names settle ties, so that an idle host keeps the same series.
	byName := slices.SortedFunc(maps.Keys(rows), ownerKey.compare)
	var rankings [len(measures)][]ownerKey
	for m, measure := range measures {
		rankings[m] = slices.DeleteFunc(slices.Clone(byName), func(k ownerKey) bool { return measure(rows[k]) == 0 })
		slices.SortFunc(rankings[m], func(a, b ownerKey) int {
			return cmp.Or(cmp.Compare(measure(rows[b]), measure(rows[a])), a.compare(b))
		})
	}
	kept := make(map[ownerKey]holdings)
	for place := range len(rows) {
		for _, ranking := range rankings {
			if len(kept) < limit && place < len(ranking) {
				kept[ranking[place]] = rows[ranking[place]]
			}
		}
	}
	var rest holdings
	for _, owner := range byName {
		if _, ok := kept[owner]; !ok {
			rest.add(rows[owner])
		}
	}
	kept[otherOwners] = rest
	return kept
}
