package health

import (
	"errors"
	"slices"

	"github.com/rdmanl/rdmanl/inventory"
)

// Early releases saved neither which parts were read nor which of them failed. They had these.
const (
	earlySysfsParts = inventory.PartPCI | inventory.PartNodes | inventory.PartRate | inventory.PartStandardCounters
	earlyParts      = earlySysfsParts | inventory.PartLink | inventory.PartResources | counterParts
)

func isEarly(s *inventory.Snapshot) bool { return s != nil && s.Parts == 0 }

// withParts returns an early snapshot as it would be taken now, and any other as it is.
func withParts(s *inventory.Snapshot) *inventory.Snapshot {
	if !isEarly(s) {
		return s
	}
	whole := *s
	whole.Parts, whole.Devices = earlyParts, slices.Clone(s.Devices)
	for i, d := range whole.Devices {
		portHasSysfs := slices.ContainsFunc(d.Ports, func(p inventory.Port) bool { return p.Rate != nil || p.StandardCounters != nil })
		for parts := earlySysfsParts; parts != 0 && d.PCI == nil && d.Nodes == nil && !portHasSysfs; parts &= parts - 1 {
			unread := inventory.Unread{Part: parts & -parts, Kind: inventory.UnreadHidden, Err: errors.New("the snapshot has nothing from sysfs")}
			whole.Devices[i].Unread = append(slices.Clip(whole.Devices[i].Unread), unread)
		}
	}
	return &whole
}
