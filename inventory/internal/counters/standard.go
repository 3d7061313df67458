package counters

// standard holds the counters of InfiniBand's performance management, which
// core/sysfs.c shows in each port's counters folder.
var standard = driver{
	name: "core",
	rows: []row{
		// These four have 64 bits on most cards: see hasWideTraffic.
		{Traffic, stopsAt(32), names{"port_xmit_data", "port_rcv_data", "port_xmit_packets", "port_rcv_packets"}},
		{Traffic, stopsAt(64), names{
			"unicast_xmit_packets", "unicast_rcv_packets", "multicast_xmit_packets", "multicast_rcv_packets",
		}},
		{Congestion, stopsAt(32), names{"port_xmit_wait"}},
		{LinkFault, stopsAt(16), names{
			"symbol_error", "port_rcv_errors", "port_rcv_remote_physical_errors", "port_rcv_switch_relay_errors",
			"port_xmit_discards", "VL15_dropped",
		}},
		{LinkFault, stopsAt(8), names{
			"link_downed", "link_error_recovery", "port_xmit_constraint_errors", "port_rcv_constraint_errors",
		}},
		{LinkFault, stopsAt(4), names{"local_link_integrity_errors", "excessive_buffer_overrun_errors"}},
	},
	traffic: trafficNames{
		txBytes: names{"port_xmit_data"}, txPackets: names{"port_xmit_packets"},
		rxBytes: names{"port_rcv_data"}, rxPackets: names{"port_rcv_packets"},
	},
}

// standardDataUnit is how many bytes port_xmit_data and port_rcv_data count as one.
const standardDataUnit = 4

// hasWideTraffic reports whether a port's data and packet counters are seen to
// have 64 bits. get_counter_table gives a card all four in one width, and does
// not say which. They are wide if one has passed 32 bits, or if the port has
// the unicast and multicast counters, which come only with the wide ones.
func hasWideTraffic(values map[string]uint64) bool {
	for name, value := range values {
		for _, e := range standardEntries[name] {
			if e.class == Traffic && (e.width.bits == 64 || value > largest(32)) {
				return true
			}
		}
	}
	return false
}
