package inventory

import (
	"os"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// A Distance says what lies between two PCI functions, in nvidia-smi's words. Less is nearer.
// Zero is [DistanceUnknown], which is the greatest.
type Distance int8

// The distances, nearest first.
const (
	DistancePIX     Distance = iota - 5 // at most one PCIe switch
	DistancePXB                         // several switches
	DistancePHB                         // one host bridge
	DistanceNODE                        // two host bridges of one NUMA node
	DistanceSYS                         // the link between two NUMA nodes
	DistanceUnknown                     // not known
)

var distanceNames = []string{"PIX", "PXB", "PHB", "NODE", "SYS", "unknown"}

// String returns "PIX", "PXB", "PHB", "NODE", "SYS" or "unknown".
func (d Distance) String() string {
	if d < DistancePIX || d > DistanceSYS {
		d = DistanceUnknown
	}
	return distanceNames[d-DistancePIX]
}

// MarshalText writes what String returns.
func (d Distance) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads what MarshalText writes. Other text gives [os.ErrInvalid].
func (d *Distance) UnmarshalText(text []byte) error {
	i := slices.Index(distanceNames, string(text))
	if i < 0 {
		return errs.New(os.ErrInvalid, "inventory: %q is not a distance; %s", text, listChoices("distances", distanceNames))
	}
	*d = DistancePIX + Distance(i)
	return nil
}

// DistanceBetween returns the distance between two functions of one host. A VF is where its
// physical function is. As in NCCL, the two levels that a Broadcom switch shows count as one,
// which can make PIX of what nvidia-smi calls PXB.
//
// The distance is not known if a function is nil or has no Path, or if it depends on a NUMA node that
// is not known. Nor is it for a function that is not below a root port, which is how a virtual
// machine hides the tree. A tree that it invents is taken as real.
func DistanceBetween(a, b *PCI) Distance {
	if !a.isInTree() || !b.isInTree() {
		return DistanceUnknown
	}
	x, y := a.Path.Hops, b.Path.Hops
	shared := 0 // bridges
	for shared < min(len(x), len(y))-1 && x[shared].Address == y[shared].Address {
		shared++
	}
	hasNodes := a.NUMANode != nil && b.NUMANode != nil
	switch {
	case shared == 1 && !sysfs.SameSlot(x[1].Address, y[1].Address):
		return DistanceUnknown // A root port has one slot, so this is a virtual machine's plain PCI bridge.
	case shared > 0 && (hasSwitchFrom(x, shared) || hasSwitchFrom(y, shared)):
		return DistancePXB
	case shared > 0:
		return DistancePIX
	case hasNodes && *a.NUMANode != *b.NUMANode:
		return DistanceSYS
	case a.Path.Root == b.Path.Root:
		return DistancePHB
	case hasNodes || a.Path.SingleNUMANode:
		return DistanceNODE
	}
	return DistanceUnknown
}

func (p *PCI) isInTree() bool { return p != nil && p.Path != nil && len(p.Path.Hops) > 1 }

// hasSwitchFrom reports whether a switch begins at hops[first] or below. After the root port,
// each switch is two hops: its upstream port and a downstream one.
func hasSwitchFrom(hops []PCIeHop, first int) bool {
	merged := false
	for i := 1; i < len(hops)-1; i += 2 {
		merged = i > 1 && !merged && isSecondLevel(hops[i-2], hops[i])
		if i >= first && !merged {
			return true
		}
	}
	return false
}

// isSecondLevel reports whether two upstream ports, one below the other, are of one Broadcom
// chip of PCIe 4 or 5. These are the IDs by which NCCL's getBcmGen tells.
func isSecondLevel(upper, lower PCIeHop) bool {
	is := func(h PCIeHop, device, subsystem string) bool {
		return h.VendorID == "1000" && h.DeviceID == device && strings.HasPrefix(h.Subsystem, subsystem)
	}
	return is(upper, "c010", "1000:a") && is(lower, "c010", "1000:a") ||
		is(upper, "c030", "1000:0") && is(lower, "c030", "1000:1")
}
