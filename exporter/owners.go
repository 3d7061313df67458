package exporter

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/rdmanl/rdmanl/inventory"
)

// An ownerKey is what tells owners apart in metrics. It has no PID, which
// would start new series at every restart of a program.
type ownerKey struct {
	kind                    inventory.OwnerKind
	command, container, pod string
}

// theRest is the row of all owners beyond the limit.
var theRest = ownerKey{kind: "other"}

// ownerFamilies are what an owner is measured by, and holdings its values for
// them. These are floats because the lengths of MRs can add up to over 64 bits.
var ownerFamilies = [...]*family{ownerQueuePairs, ownerRegions, ownerBytes}

type holdings [len(ownerFamilies)]float64

func (h holdings) plus(more holdings) holdings {
	for i := range h {
		h[i] += more[i]
	}
	return h
}

func readOwners(ctx context.Context, h host, out sink, limit int) ([]deviceStatus, error) {
	devices, err := h.Owners(ctx)
	statuses := make([]deviceStatus, len(devices))
	for i, d := range devices {
		name := LabelValue(d.Name)
		statuses[i] = deviceStatus{name, d.Duration, d.Err}
		// An incomplete list lacks a few objects. After any other failure whole
		// lists are missing, which would look as if everything had been freed.
		if d.Err != nil && reasonOf(d.Err) != reasonIncomplete {
			continue
		}
		for who, held := range keepLargest(groupOwners(d.Owners), limit) {
			for i, f := range ownerFamilies {
				out.add(f, held[i], name, string(who.kind), LabelValue(who.command), LabelValue(who.container), LabelValue(who.pod))
			}
		}
	}
	return statuses, err
}

// groupOwners adds up the processes that run one command in one container.
func groupOwners(owners []inventory.Owner) map[ownerKey]holdings {
	rows := make(map[ownerKey]holdings)
	for _, o := range owners {
		if held := (holdings{float64(o.QPs), float64(o.MRs), float64(o.RegisteredBytes)}); held != (holdings{}) {
			who := ownerKey{o.Kind, cmp.Or(o.Module, o.Command), o.ContainerID, o.PodUID}
			rows[who] = rows[who].plus(held)
		}
	}
	return rows
}

// keepLargest returns at most limit of the rows, and theRest. The measures
// take turns to choose their largest owner, so that many holders of QPs cannot
// hide the one that holds the memory.
func keepLargest(rows map[ownerKey]holdings, limit int) map[ownerKey]holdings {
	var rankings [len(ownerFamilies)][]ownerKey
	for m := range rankings {
		// Names settle ties, so that a host at rest keeps the same series.
		rankings[m] = slices.SortedFunc(maps.Keys(rows), func(a, b ownerKey) int {
			return cmp.Or(cmp.Compare(rows[b][m], rows[a][m]),
				cmp.Compare(a.kind, b.kind), cmp.Compare(a.command, b.command),
				cmp.Compare(a.container, b.container), cmp.Compare(a.pod, b.pod))
		})
	}
	kept := make(map[ownerKey]holdings)
	for place := range len(rows) {
		for m, ranking := range rankings {
			if who := ranking[place]; len(kept) < limit && rows[who][m] > 0 {
				kept[who] = rows[who]
			}
		}
	}
	var rest holdings
	for _, who := range rankings[0] {
		if _, ok := kept[who]; !ok {
			rest = rest.plus(rows[who])
		}
	}
	kept[theRest] = rest
	return kept
}
