package inventory

import "cmp"

// Traffic is what a port has sent and received since its counters were last
// reset. A field is nil if the driver does not count it. Whether bytes include
// packet headers is up to the driver.
type Traffic struct {
	TxBytes   *uint64 `json:"tx_bytes,omitzero"`
	RxBytes   *uint64 `json:"rx_bytes,omitzero"`
	TxPackets *uint64 `json:"tx_packets,omitzero"`
	RxPackets *uint64 `json:"rx_packets,omitzero"`
}

// trafficNames lists, for each total, the counters that add up to it.
type trafficNames struct {
	txBytes, rxBytes, txPackets, rxPackets []string
}

// driverTraffic holds the drivers' names for their hardware counters. mlx5 is
// not here: its rdma_tx_bytes and the like are optional and start anew when
// turned on, so its traffic comes from the standard counters.
var driverTraffic = []trafficNames{
	// sw/rxe/rxe_hw_counters.c. Linux 6.12 and earlier count packets only.
	{[]string{"sent_bytes"}, []string{"rcvd_bytes"}, []string{"sent_pkts"}, []string{"rcvd_pkts"}},
	// hw/bnxt_re/hw_counters.c and hw/efa/efa_verbs.c.
	{[]string{"tx_bytes"}, []string{"rx_bytes"}, []string{"tx_pkts"}, []string{"rx_pkts"}},
	// hw/mana/counters.c.
	{[]string{"tx_bytes"}, []string{"rx_bytes"}, []string{"tx_packets"}, []string{"rx_packets"}},
	// hw/hns/hns_roce_main.c.
	{txPackets: []string{"tx_pkt"}, rxPackets: []string{"rx_pkt"}},
	// hw/erdma/erdma_verbs.c.
	{[]string{"tx_bytes_cnt"}, []string{"rx_bytes_cnt"}, []string{"tx_packets_cnt"}, []string{"rx_packets_cnt"}},
	// hw/irdma/verbs.c.
	{
		[]string{"ip4OutOctets", "ip6OutOctets"}, []string{"ip4InOctets", "ip6InOctets"},
		[]string{"ip4OutPkts", "ip6OutPkts"}, []string{"ip4InPkts", "ip6InPkts"},
	},
}

// hardwareTraffic looks for each total by itself, because drivers share some
// names and not others.
func hardwareTraffic(counters map[string]uint64) Traffic {
	var t Traffic
	for _, names := range driverTraffic {
		t.TxBytes = cmp.Or(t.TxBytes, total(counters, 1, names.txBytes...))
		t.RxBytes = cmp.Or(t.RxBytes, total(counters, 1, names.rxBytes...))
		t.TxPackets = cmp.Or(t.TxPackets, total(counters, 1, names.txPackets...))
		t.RxPackets = cmp.Or(t.RxPackets, total(counters, 1, names.rxPackets...))
	}
	return t
}

func standardTraffic(counters map[string]uint64) Traffic {
	const word = 4 // The two data counters count in words of four bytes.
	return Traffic{
		TxBytes:   total(counters, word, "port_xmit_data"),
		RxBytes:   total(counters, word, "port_rcv_data"),
		TxPackets: total(counters, 1, "port_xmit_packets"),
		RxPackets: total(counters, 1, "port_rcv_packets"),
	}
}

// total returns unit times the sum of the named counters, or nil if there are
// no names or one is missing.
func total(counters map[string]uint64, unit uint64, names ...string) *uint64 {
	if len(names) == 0 {
		return nil
	}
	var sum uint64
	for _, name := range names {
		value, ok := counters[name]
		if !ok {
			return nil
		}
		sum += value
	}
	sum *= unit
	return &sum
}
