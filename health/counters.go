package health

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file has the rules on counters.

// hourlyLimit returns how many faults a healthy link can count in an hour. The sources are the
// defaults of NVIDIA's NVSentinel (docs/configuration/nic-health-monitor.md), and the example
// in rdma-core's infiniband-diags/etc/error_thresholds, which names no period.
func hourlyLimit(c inventory.CounterInfo) float64 {
	switch c.Name {
	case "symbol_error":
		return 120 // NVSentinel, for the bit error rate that the InfiniBand specification allows
	case "link_error_recovery", "port_rcv_errors", "local_link_integrity_errors", "excessive_buffer_overrun_errors":
		return 10 // rdma-core
	}
	if strings.Contains(strings.ToLower(c.Name), "crc") {
		return 10 // RoCE's counterparts of port_rcv_errors
	}
	if c.Standard {
		return 100 // rdma-core
	}
	return 10 * 3600 // NVSentinel's 10 a second for roce_slow_restart
}

// flaps is how often a link must go down within a day to flap. NVSentinel allows two changes of carrier.
const flaps = 3

const linkDowned = "link_downed"

func (s subject) rises() *inventory.CounterRates {
	switch {
	case s.port != nil:
		return s.port.rises
	case s.device.rises != nil:
		return &s.device.rises.CounterRates
	}
	return nil
}

// faults returns zero if the count is not known. Without boot IDs, a reset may be a reboot.
func (h *host) faults(c inventory.CounterRate) float64 {
	if c.Faults == nil || c.Reset && !h.knowsBoots() {
		return 0
	}
	return *c.Faults
}

// linkDowns returns how often the port went down, and whether anything counts that.
func (s subject) linkDowns() (downs float64, known bool) {
	if was := s.device.recent().port(s.port.Number); was != nil && was.NetdevIndex == s.port.NetdevIndex && was.CarrierUps > 0 {
		downs, known = float64(rise(uint64(was.CarrierUps), uint64(s.port.CarrierUps))), true
	}
	for _, c := range cmp.Or(s.rises(), &inventory.CounterRates{}).Counters {
		if c.Name == linkDowned && c.Faults != nil {
			downs, known = max(downs, s.faults(c)), true
		}
	}
	return downs, known
}

func linkFlapping(f finder) {
	if !f.requirePast() {
		return
	}
	if downs, known := f.linkDowns(); downs >= flaps*max(1, f.elapsed().Hours()/24) {
		f.report("its link went down %.0f times in %v; replace the cable, or check the switch's port", downs, f.elapsed()).Event = true
		f.noteReported(linkDowned)
	} else if !known && f.require(inventory.PartCounters|inventory.PartStandardCounters) {
		f.cannotTell(NoBasis, "there is no count of its link's failures to compare")
	}
}

// linkErrors is critical only for symbol errors, and not if the link was trained again, which causes some.
func linkErrors(f finder) {
	for _, c := range f.overLimit(func(c inventory.CounterRate) bool { return c.Class == inventory.ClassLinkFault && c.Name != linkDowned }) {
		mild := c.Name != "symbol_error" || f.port == nil
		if !mild {
			downs, _ := f.linkDowns()
			mild = downs > 0
		}
		f.warnIf(mild).reportRise(c, "clean or replace the cable, and check the switch's port")
	}
}

func transportErrors(f finder) {
	for _, c := range f.overLimit(func(c inventory.CounterRate) bool { return c.Class != inventory.ClassLinkFault }) {
		cure := "look for loss in the fabric, or a peer that has failed"
		if c.Class == inventory.ClassNotReady {
			cure = "a program must post more receives"
		}
		f.reportRise(c, cure)
	}
}

// overLimit allows a whole hour's faults in a shorter time, so that a few just after one snapshot are no alarm.
func (f finder) overLimit(chosen func(inventory.CounterRate) bool) (over []inventory.CounterRate) {
	if !f.requirePast() {
		return nil
	}
	rises := f.rises()
	if f.require(counterParts) && f.port != nil && (rises == nil || rises.Unread != nil) {
		f.cannotTell(NoBasis, "the earlier snapshot does not have its counters")
	}
	for _, c := range cmp.Or(rises, &inventory.CounterRates{}).Counters {
		if faults := f.faults(c); faults > 0 && chosen(c) && faults > hourlyLimit(c.CounterInfo)*max(1, f.elapsed().Hours()) {
			over = append(over, c)
		}
	}
	return over
}

func (f finder) reportRise(c inventory.CounterRate, cure string) {
	p := f.report("%s rose by %.0f in %v, where %.0f an hour is the limit; %s", errs.Printable(c.Name), *c.Faults, f.elapsed(), hourlyLimit(c.CounterInfo), cure)
	p.Counter, p.Event = c.Name, true
	f.noteReported(c.Name)
	for _, sum := range f.rises().Counters {
		if slices.Contains(sum.Includes, c.Name) {
			f.noteReported(sum.Name)
		}
	}
}

// noteReported keeps a counter's rise out of the baseline, so that it is reported once.
func (s subject) noteReported(name string) {
	if s.port != nil {
		s.port.reported = append(s.port.reported, name)
	} else {
		s.device.reported = append(s.device.reported, name)
	}
}

// counterStopped leaves out port_xmit_wait and the like, which fill up on a healthy link.
func counterStopped(f finder) {
	f.require(counterParts)
	stopped := f.device.StoppedCounters
	if f.port != nil {
		stopped = f.port.StoppedCounters
	}
	for _, c := range stopped() {
		if c.Class.IsFault() {
			f.report("%s is at its largest value and hides further errors; reset it, as with: perfquery -R", errs.Printable(c.Name)).Counter = c.Name
		}
	}
}
