package health

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file has the rules on the state and speed of ports.

// awaitsAddress is true for an iWARP port that iw_query_port keeps in INIT until it has an address.
func (s subject) awaitsAddress() bool {
	return s.device.Protocol == "iw" && s.port.State == rdmanl.PortStateInit
}

func noSubnetManager(f finder) {
	if p := f.port; (p.State == rdmanl.PortStateInit || p.State == rdmanl.PortStateArmed) && !f.awaitsAddress() {
		f.report("it has a link but is %v, so no subnet manager has set it up; see that one runs and reaches this port", p.State)
	}
}

// portsInPods lists the ports in namespaces that were not read as unchecked. The verdict is then
// Unknown only if no other device is left to judge.
func portsInPods(f finder) {
	reason := NotRead
	if len(f.devices) == 0 {
		reason = Hidden
	}
	if f.hasDevicesInPods() && len(f.expect.Only) == 0 {
		f.cannotTell(reason, "other network namespaces have %d of the devices; read all namespaces to judge them", len(f.now.Elsewhere))
	}
}

// whyExpected says why a port that is down should not be, or returns "" for one that may never have been cabled.
func (s subject) whyExpected() string {
	d, p := s.device, s.port
	switch {
	case !d.main:
		return "a program has it open"
	case p.hasCarriedTraffic():
		return "it has carried traffic"
	case p.StandardCounters[linkDowned] > 0, d.PCI == nil && p.CarrierUps > 0 && p.Traffic.TxBytes == nil:
		return "it has had a link"
	case d.was.port(p.Number).isActive():
		return "it was active before"
	case d.good.port(p.Number).isActive():
		return "the good host's is active"
	}
	if peer := s.betterCabledPeer(); peer != nil {
		return fmt.Sprintf("that of %s, of the same model, is active", peer.text())
	}
	if p.needed {
		return "no other port has a link"
	}
	return ""
}

func (p *port) hasCarriedTraffic() bool {
	t := p.Traffic
	return slices.ContainsFunc([]*uint64{t.TxBytes, t.RxBytes, t.TxPackets, t.RxPackets}, func(n *uint64) bool { return n != nil && *n > 0 })
}

// betterCabledPeer returns a card of the same model that has this port active, and more active ports
// in all. If this card has another active port, at least half of the others must have this one
// active, since a host may use the second port of only a few.
func (s subject) betterCabledPeer() *device {
	own, peers := s.device.cardsActivePorts, s.device.sameModel
	active := peers.ports[s.port.Number].active
	betterCount := sort.Search(len(active), func(i int) bool { return active[i].cardsActivePorts <= own })
	if betterCount == 0 || own > 0 && 2*betterCount < peers.count-1 {
		return nil
	}
	return active[0]
}

func activePorts(card []*device) (n int) {
	for _, function := range card {
		for _, p := range function.ports {
			if p.isActive() && !function.isRepresentor(p) {
				n++
			}
		}
	}
	return n
}

// isNetdevDown is false for IPoIB, on which a port does not depend.
func (p *port) isNetdevDown() bool {
	return p.LinkLayer == inventory.LinkLayerEthernet && p.NetdevUp != nil && !*p.NetdevUp
}

// isSetDown reports whether the port is down because its netdev is. That is no excuse for
// one that should be active and has never been.
func (s subject) isSetDown() bool {
	p := s.port
	return p.isDown() && p.isNetdevDown() && (s.hasBeenUp() || s.whyExpected() == "")
}

// hasBeenUp is true for any software device, since someone made it to use it.
func (s subject) hasBeenUp() bool {
	return s.port.CarrierUps > 0 || s.port.hasCarriedTraffic() || s.device.PCI == nil
}

func (s subject) hasUnknownRole() bool { return s.device.IsSwitchdev() && !s.device.knowsUplinks() }

func portDown(f finder) {
	p := f.port
	switch why := f.whyExpected; {
	case p.State == 0:
		f.cannotTell(Hidden, "the snapshot does not have its state")
	case f.awaitsAddress():
		f.report("it has a link but is INIT; give %s an IPv4 address", errs.Printable(p.Netdev))
	case !p.isDown(), f.isSetDown():
	case f.hasUnknownRole() && !p.needed:
		if f.require(inventory.PartNetdev) {
			f.cannotTell(NoBasis, "it is down, but may be a representor")
		}
	case why() == "":
		// It is a spare, unless its traffic or its model could not be seen.
		if f.require(inventory.PartCounters|inventory.PartStandardCounters|inventory.PartPCI) && p.CarrierUps > 0 {
			f.cannotTell(NoBasis, "it is down and has had a carrier, but has never carried RDMA traffic")
		}
	case p.isNetdevDown():
		f.report("its netdev %s has never been up, and %s; check the host's network configuration", errs.Printable(p.Netdev), why())
	default:
		f.report("it is down, though %s; check the cable and the switch's port", why())
	}
}

func netdevDown(f finder) {
	if f.isSetDown() && f.hasBeenUp() {
		f.report("its netdev was set down, as happens when it returns from a pod; run: ip link set %s up", errs.Printable(f.port.Netdev))
	}
}

func tooFewPorts(f finder) {
	if f.expect.Ports <= 0 {
		return
	}
	active, fast, unknown := f.activeMainPorts(), 0, 0
	for _, s := range active {
		switch {
		case f.now.ManagesNVSwitches(s.device.Device):
		case s.hasUnknownRole(), s.port.Rate == nil && f.expect.Rate > 0:
			unknown++
		case s.port.rate() >= f.expect.Rate:
			fast++
		}
	}
	atRate := ""
	if f.expect.Rate > 0 {
		atRate = " at " + rateText(f.expect.Rate) + " or more"
	}
	switch want := f.expect.Ports; {
	case fast >= want:
	case fast+unknown >= want:
		f.cannotTell(Hidden, "the rates or roles of %d active ports are not known", unknown)
	case f.hasDevicesInPods() && fast+unknown+len(f.now.Elsewhere) >= want:
		f.cannotTell(Hidden, "%d of %d ports are active here, and the others may be in pods; read all network namespaces", fast, want)
	default:
		f.report("it has %d of %d active ports%s; see which with: rdmanl show", fast, want, atRate)
	}
}

// rate is zero if it is not known.
func (p *port) rate() uint64 { return *cmp.Or(p.Rate, new(uint64)) }

// isSlowerThan is also true for a link with fewer lanes at the same rate, but not on
// Ethernet, where the kernel makes up the width. other can be nil.
func (p *port) isSlowerThan(other *port) bool {
	if p.Rate == nil || !other.isActive() {
		return false
	}
	return p.rate() < other.rate() || p.rate() == other.rate() && p.LinkLayer == inventory.LinkLayerInfiniBand && 0 < p.Width && p.Width < other.Width
}

// A linkKind tells ports apart whose rates differ by design. A bond's is the sum of its
// members', and without its netdev an Ethernet port has only the driver's figure.
type linkKind struct {
	number              uint32
	layer               inventory.LinkLayer
	bonded, lacksNetdev bool
}

func (p *port) linkKind() linkKind {
	return linkKind{p.Number, p.LinkLayer, p.Bond != nil, p.LinkLayer == inventory.LinkLayerEthernet && p.Netdev == ""}
}

// isSameKindOfLink is false if other is nil.
func (p *port) isSameKindOfLink(other *port) bool {
	return other != nil && p.linkKind() == other.linkKind()
}

func linkSlower(f finder) {
	d, p := f.device, f.port
	slowerThan := func(other *port, whose string) bool {
		if p.isSlowerThan(other) {
			f.report("its link runs at %s, and %s at %s; reseat or replace the cable, and check the switch's port", p.linkText(), whose, other.linkText())
		}
		return p.isSlowerThan(other)
	}
	if f.expect.Ports <= 0 && p.rate() < f.expect.Rate && !f.now.ManagesNVSwitches(d.Device) {
		if p.Rate != nil {
			slowerThan(&port{Port: inventory.Port{State: rdmanl.PortStateActive, Rate: &f.expect.Rate}}, "should run")
		} else {
			f.cannotTell(Hidden, "its rate is not known")
		}
		return
	}
	if p.membersDown() != nil {
		return // bondMemberDown gives the cause.
	}
	if peer := d.sameModel.fastest[p.linkKind()]; p.isSlowerThan(peer.port(p.Number)) {
		slowerThan(peer.port(p.Number), "that of "+peer.text()+", of the same model,")
		return
	}
	if was := d.was.port(p.Number); !p.isSameKindOfLink(was) || !slowerThan(was, "ran before") {
		slowerThan(d.good.port(p.Number), "the good host's")
	}
}

func (p *port) linkText() string {
	if p.LinkLayer == inventory.LinkLayerInfiniBand && p.Width > 0 {
		return fmt.Sprintf("%s (%dX)", rateText(p.rate()), p.Width)
	}
	return rateText(p.rate())
}

func rateText(bitsPerSecond uint64) string { return fmt.Sprint(float64(bitsPerSecond)/1e9, " Gb/s") }

// membersDown names the members that the port's bond has lost, or is nil.
func (p *port) membersDown() (names []string) {
	for _, m := range cmp.Or(p.Bond, &inventory.Bond{}).Members {
		if !m.Up {
			names = append(names, errs.Printable(m.Name))
		}
	}
	return names
}

func bondMemberDown(f finder) {
	bond := f.port.Bond
	if bond == nil {
		return
	}
	if down := f.port.membersDown(); down != nil {
		f.report("the bond %s has lost %s; check that cable and the switch's port", errs.Printable(bond.Name), strings.Join(down, " and "))
		return
	}
	// A member whose function has failed leaves the bond.
	d, number := f.device, f.port.Number
	if most := max(d.was.port(number).bondMembers(), d.good.port(number).bondMembers(), d.sameModel.ports[number].bondMembers); len(bond.Members) < most {
		f.report("the bond %s has %d of %d members; look in the kernel's log for the others", errs.Printable(bond.Name), len(bond.Members), most)
	}
}

// bondMembers is zero for a nil port.
func (p *port) bondMembers() int {
	if p == nil || p.Bond == nil {
		return 0
	}
	return len(p.Bond.Members)
}
