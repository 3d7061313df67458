package health

import (
	"cmp"
	"slices"
)

// A modelSummary sums up the same function of each card of one model, so that no rule compares every pair.
// It is zero for a device without a model, such as a VF.
type modelSummary struct {
	count    int
	firmware string // the usual one
	// bestPCIe holds the devices with the fastest and the widest PCIe link.
	bestPCIe []*device
	// fastest holds the device whose active link of each kind is the fastest.
	fastest map[linkKind]*device
	ports   map[uint32]portSummary
}

// A portSummary sums up the ports of one number.
type portSummary struct {
	mtu         int // the usual one
	bondMembers int // the most
	// active holds the devices on which it is active, from the card with the most active ports to that with the fewest.
	active []*device
}

func summarize(devices []*device) modelSummary {
	m := modelSummary{
		count: len(devices), firmware: usual(devices, func(d *device) string { return d.Firmware }),
		fastest: make(map[linkKind]*device), ports: make(map[uint32]portSummary),
		bestPCIe: []*device{
			slices.MaxFunc(devices, func(a, b *device) int { return cmp.Compare(a.PCI.LinkSpeed, b.PCI.LinkSpeed) }),
			slices.MaxFunc(devices, func(a, b *device) int { return cmp.Compare(a.PCI.LinkWidth, b.PCI.LinkWidth) }),
		},
	}
	for _, d := range devices {
		for _, p := range d.ports {
			sum := m.ports[p.Number]
			sum.bondMembers = max(sum.bondMembers, p.bondMembers())
			if p.isActive() {
				sum.active = append(sum.active, d)
				if best := m.fastest[p.linkKind()].port(p.Number); best == nil || cmp.Or(cmp.Compare(p.rate(), best.rate()), p.Width-best.Width) > 0 {
					m.fastest[p.linkKind()] = d
				}
			}
			m.ports[p.Number] = sum
		}
	}
	for number, sum := range m.ports {
		sum.mtu = usual(sum.active, func(d *device) int { return d.port(number).MTU })
		slices.SortStableFunc(sum.active, func(a, b *device) int { return b.cardsActivePorts - a.cardsActivePorts })
		m.ports[number] = sum
	}
	return m
}

// usual returns the most common of the values that are not zero, and the greatest of those that tie.
func usual[T cmp.Ordered](devices []*device, valueOf func(*device) T) (best T) {
	var zero T
	counts := make(map[T]int)
	for _, d := range devices {
		if v := valueOf(d); v != zero {
			if counts[v]++; counts[v] > counts[best] || counts[v] == counts[best] && v > best {
				best = v
			}
		}
	}
	return best
}
