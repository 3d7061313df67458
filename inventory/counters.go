package inventory

import "github.com/rdmanl/rdmanl"

func (r *deviceReader) readCounters(port *Port) {
	if r.wants(PartCounters) {
		counters, err := r.kernel.Counters(rdmanl.CountersReq{DevIndex: r.listed.Index, PortIndex: port.Number})
		if r.ok(unlessUnsupported(err)) {
			port.Counters = byName(counters)
			port.Traffic = hardwareTraffic(port.Counters)
			return
		}
	}
	r.unknownCounters = append(r.unknownCounters, port.Number)
}

func (r *deviceReader) readQPCounters() {
	sets, err := r.kernel.withStep(r.step).QPCounters(rdmanl.QPCounterReq{DevIndex: r.listed.Index})
	r.ok(unlessUnsupported(err)) // The sets in an incomplete list are right, so go on.
	for i := range r.device.Ports {
		port := &r.device.Ports[i]
		for _, set := range sets {
			if set.Port == port.Number {
				port.QPCounters = append(port.QPCounters, newQPCounter(set))
			}
		}
	}
}

// refusals remembers the counter files that drivers have refused.
type refusals struct{}
