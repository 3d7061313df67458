package sysfs

import (
	"slices"
)

// pmaQueries groups the standard counters that show_pma_counter reads with the
// same query of the driver, on every card.
var pmaQueries = [][]string{
	{
		"symbol_error", "link_error_recovery", "link_downed", "port_rcv_errors", "port_rcv_remote_physical_errors",
		"port_rcv_switch_relay_errors", "port_xmit_discards", "port_xmit_constraint_errors", "port_rcv_constraint_errors",
		"local_link_integrity_errors", "excessive_buffer_overrun_errors", "VL15_dropped", "port_xmit_wait",
	},
	{
		"port_xmit_data", "port_rcv_data", "port_xmit_packets", "port_rcv_packets",
		"unicast_xmit_packets", "unicast_rcv_packets", "multicast_xmit_packets", "multicast_rcv_packets",
	},
}

// queryWasAnswered reports whether a counter that gave EINVAL has failed, and is
// not just absent.
//
// get_perf_mad gives EINVAL both for a query that the driver does not support and
// for a firmware command that failed. But the driver is not told which counter is
// wanted, so it supports the query if it has answered it for another.
func queryWasAnswered(name string, answered map[string]uint64) bool {
	isAnswered := func(name string) bool { _, ok := answered[name]; return ok }
	return slices.ContainsFunc(pmaQueries, func(query []string) bool {
		return slices.Contains(query, name) && slices.ContainsFunc(query, isAnswered)
	})
}
