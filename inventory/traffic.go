package inventory

import "github.com/rdmanl/rdmanl/inventory/internal/counters"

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
func (r *deviceReader) addTraffic() {
	for i, state := range r.counterStates {
		port := &r.device.Ports[i]
		// One source must not stand in while another fails, or the totals would jump.
		if !state.hardwareKnown || r.device.repeatsAnother(*port) {
			continue
		}
		totals := port.reading().Traffic()
		if totals == (counters.Totals{}) && !state.hasStandard && r.listed.Ports == 1 {
			totals = counters.HardwareTraffic(r.device.Counters)
		}
		port.Traffic = Traffic(totals)
	}
}
