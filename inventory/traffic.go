package inventory

import (
	"github.com/rdmanl/rdmanl/inventory/internal/counters"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// Traffic is what a port has sent and received since its counters were last
// reset. A field is nil if the driver does not count it, if its counters were not
// read, or if they repeat another port's: see [Port.Traffic]. Whether bytes include
// packet headers is up to the driver.
type Traffic struct {
	TxBytes   *uint64 `json:"tx_bytes,omitzero"`
	RxBytes   *uint64 `json:"rx_bytes,omitzero"`
	TxPackets *uint64 `json:"tx_packets,omitzero"`
	RxPackets *uint64 `json:"rx_packets,omitzero"`
}

// addTraffic sets each port's Traffic from the counters that have been read.
func (p *progress) addTraffic(listed locate.Device) {
	d := &p.device
	for i := range d.Ports {
		port := &d.Ports[i]
		// One source must not stand in while another fails, or the totals would jump.
		if p.done&PartCounters == 0 || d.UnreadOf(PartCounters, port.Number) != nil || port.Unused || d.repeatsAnother(*port) {
			continue
		}
		totals := port.reading().Traffic()
		if totals == (counters.Totals{}) && !p.hasStandard && listed.Ports == 1 {
			totals = counters.HardwareTraffic(d.Counters)
		}
		port.Traffic = Traffic(totals)
	}
}
