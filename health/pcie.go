package health

import (
	"fmt"
	"slices"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file has the rules on the PCIe links above a card.

// A pcieLink is the speed of each lane, in transfers per second, and their number. Zero is not known.
type pcieLink struct {
	speed uint64
	width int
}

func (l pcieLink) isBelow(other pcieLink) bool {
	return 0 < l.speed && l.speed < other.speed || 0 < l.width && l.width < other.width
}

func (l pcieLink) String() string { return fmt.Sprintf("%v GT/s x%d", float64(l.speed)/1e9, l.width) }

// carries errs towards true, since it leaves out encoding and headers.
func (l pcieLink) carries(d *device) bool {
	return l.speed == 0 || l.width == 0 || !slices.ContainsFunc(d.ports, func(p *port) bool { return p.Bond == nil && l.speed*uint64(l.width) < p.rate() })
}

// ownLink is zero for a nil device.
func (d *device) ownLink() pcieLink {
	if d == nil || d.PCI == nil {
		return pcieLink{}
	}
	return pcieLink{d.PCI.LinkSpeed, d.PCI.LinkWidth}
}

func (d *device) hops() []inventory.PCIeHop {
	if d == nil || d.PCI == nil || d.PCI.Path == nil {
		return nil
	}
	return d.PCI.Path.Hops
}

// pcieDegraded is critical if the link is too slow for a port.
func pcieDegraded(f finder) {
	f.require(inventory.PartPCIePath)
	d, hops := f.device, f.device.hops()
	seesSlot, degraded := false, false
	for i := len(hops) - 1; i > 0; i -= 2 {
		upper, lower := hops[i-1], hops[i]
		link, best := pcieLink{lower.LinkSpeed, lower.LinkWidth}, pcieLink{min(upper.MaxLinkSpeed, lower.MaxLinkSpeed), min(upper.MaxLinkWidth, lower.MaxLinkWidth)}
		seesSlot = seesSlot || i == len(hops)-1 && best != pcieLink{}
		if link.isBelow(best) {
			degraded = true
			f.warnIf(link.carries(d)).report("the PCIe link from %s to %s runs at %v, though both can do %v; reseat the card or its riser",
				errs.Printable(upper.Address), errs.Printable(lower.Address), link, best).PCIAddress = lower.Address
		}
	}
	if degraded || d.PCI == nil {
		return
	}
	// Only other cards can show what to expect of a slot that a virtual machine hides.
	others := []*device{d.good}
	if !seesSlot {
		others = append(append(others, d.was), d.sameModel.bestPCIe...)
	}
	for _, other := range others {
		if d.ownLink().isBelow(other.ownLink()) {
			f.warnIf(true).report("the PCIe link of %s runs at %v, where such a card has run at %v; reseat the card, or check its slot",
				errs.Printable(d.address()), d.ownLink(), other.ownLink())
			return
		}
	}
	if !seesSlot && hops != nil && d.ownLink().isBelow(pcieLink{d.PCI.MaxLinkSpeed, d.PCI.MaxLinkWidth}) {
		f.cannotTell(NoBasis, "its PCIe link runs at %v, and what its slot can do cannot be seen", d.ownLink())
	}
}

func pcieErrors(f finder) {
	hops := f.device.hops()
	if hops == nil || !f.requirePast() {
		return
	}
	compared := false
	for _, hop := range hops {
		for _, was := range f.device.recent().hops() {
			if was.Address != hop.Address || was.AER == nil || hop.AER == nil {
				continue
			}
			compared = true
			corrected, failed := rise(was.AER.Correctable, hop.AER.Correctable), rise(was.AER.NonFatal, hop.AER.NonFatal)+rise(was.AER.Fatal, hop.AER.Fatal)
			if corrected > 0 || failed > 0 {
				p := f.report("the PCIe link at %s had %d corrected and %d uncorrected errors in %v; if that goes on, reseat the card or its riser", errs.Printable(hop.Address), corrected, failed, f.elapsed())
				p.PCIAddress, p.Event = hop.Address, true
			}
		}
	}
	if !compared {
		f.cannotTell(NoBasis, "there are no AER totals to compare")
	}
}

func rise(from, to uint64) uint64 { return to - min(from, to) }
