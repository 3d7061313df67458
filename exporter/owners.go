package exporter

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"syscall"

	"github.com/rdmanl/rdmanl/inventory"
)

// An ownerKey is what tells owners apart in metrics. It has no PID, which
// would start new series at every restart of a program.
type ownerKey struct {
	kind                    inventory.OwnerKind
	command, container, pod string
}

// otherOwners is the row of all owners beyond the limit.
var otherOwners = ownerKey{kind: "other"}

// ownerFamilies are the metrics that each owner has.
var ownerFamilies = [...]*family{ownerQueuePairs, ownerRegions, ownerBytes}

// holdings are one owner's values, in the order of ownerFamilies. They are
// floats because the lengths of MRs can add up to more than 64 bits hold.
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
		// If objects only came and went too fast, a few may be missing, and the error
		// has no errno. After any other failure, a count would look as if most of the
		// objects had been freed.
		nearlyWhole := d.Err == nil || reasonOf(d.Err) == reasonIncomplete && !errors.As(d.Err, new(syscall.Errno))
		if !nearlyWhole && !d.OnlyQPsShort {
			continue
		}
		withQPs := nearlyWhole
		for owner, held := range keepLargest(groupOwners(d.Owners, withQPs), limit) {
			for i, f := range ownerFamilies {
				if withQPs || f != ownerQueuePairs {
					out.add(f, held[i], name, string(owner.kind), LabelValue(owner.command), LabelValue(owner.container), LabelValue(owner.pod))
				}
			}
		}
	}
	return statuses, err
}

// groupOwners adds up the processes that run one command in one container. Unless
// withQPs is true it leaves their QPs out, so that they do not decide which
// owners get series.
func groupOwners(owners []inventory.Owner, withQPs bool) map[ownerKey]holdings {
	rows := make(map[ownerKey]holdings)
	for _, o := range owners {
		if !withQPs {
			o.QPs = 0
		}
		if held := (holdings{float64(o.QPs), float64(o.MRs), float64(o.RegisteredBytes)}); held != (holdings{}) {
			owner := ownerKey{o.Kind, cmp.Or(o.Module, o.Command), o.ContainerID, o.PodUID}
			rows[owner] = rows[owner].plus(held)
		}
	}
	return rows
}

// keepLargest returns at most limit of the rows, plus otherOwners with the sum
// of the rest. It keeps the largest owner by QPs, then by MRs, then by bytes,
// then the second largest by each, and so on. That way many holders of QPs
// cannot crowd out the one that holds the memory.
func keepLargest(rows map[ownerKey]holdings, limit int) map[ownerKey]holdings {
	var rankings [len(ownerFamilies)][]ownerKey
	for m := range rankings {
		// Names settle ties, so that an idle host keeps the same series.
		rankings[m] = slices.SortedFunc(maps.Keys(rows), func(a, b ownerKey) int {
			return cmp.Or(cmp.Compare(rows[b][m], rows[a][m]),
				cmp.Compare(a.kind, b.kind), cmp.Compare(a.command, b.command),
				cmp.Compare(a.container, b.container), cmp.Compare(a.pod, b.pod))
		})
	}
	kept := make(map[ownerKey]holdings)
	for place := range len(rows) {
		for m, ranking := range rankings {
			if owner := ranking[place]; len(kept) < limit && rows[owner][m] > 0 {
				kept[owner] = rows[owner]
			}
		}
	}
	var rest holdings
	for _, owner := range rankings[0] {
		if _, ok := kept[owner]; !ok {
			rest = rest.plus(rows[owner])
		}
	}
	kept[otherOwners] = rest
	return kept
}
