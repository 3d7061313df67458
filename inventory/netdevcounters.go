package inventory

import (
	"strings"

	"github.com/rdmanl/rdmanl/internal/lazy"
	"github.com/rdmanl/rdmanl/internal/netdev"
)

func (r *deviceReader) readNetdevCounters(port *Port) error {
	return r.askNetdev(port, func(links netdev.Reader) (err error) {
		port.NetdevCounters, err = links.Counters(port.NetdevIndex)
		return err
	})
}

// IsRoCEHealthCounter reports whether a name in [Port.NetdevCounters] is one that
// RoCE's health is judged by: pause frames, discards, ECN marks, FEC, damaged frames,
// lost links and PCIe stalls. It knows the names of mlx5, bnxt_en, ice, ionic and
// veth. A card can have thousands of other counters, most of them for single queues.
func IsRoCEHealthCounter(name string) bool { return healthCounters().MatchString(name) }

// healthCounters has the names that each driver's ethtool code gives.
var healthCounters = lazy.Regexp(`^(` + strings.Join([]string{
	// mlx5: en_stats.c
	`[rt]x_(prio\d|global)_pause(_duration|_transition)?`, `[rt]x_pause_ctrl_phy`, `tx_pause_storm_(warning|error)_events`,
	`rx_prio\d_((buf|cong)_discard|discards|marked)`, `[rt]x_discards_phy`, `rx_out_of_buffer`, `rx_ecn_mark`,
	`rx_(corrected_bits|bits|crc_errors|symbol_err|pcs_symbol_err|err_lane_\d+)_phy`, `link_down_events_phy`,
	`outbound_pci_(stalled_(rd|wr)(_events)?|buffer_overflow)`,
	// bnxt_en: bnxt_ethtool.c
	`[rt]x_(pause|pfc)_frames`, `[rt]x_pfc_ena_frames_pri\d`, `pfc_pri\d_[rt]x_(duration_us|transitions)`,
	`(continuous|resume)_(roce_)?pause_events`, `[rt]x_(total_ring_discards|stat_discard)`, `rx_discard_(bytes|packets)_cos\d`,
	`rx_fec_(corrected|uncorrectable)_blocks`, `rx_(corrected_bits|bits|fcs_err_frames|pcs_symbol_err)`, `link_down_events`,
	// ice: ice_ethtool.c
	`(link_x(on|off)_[rt]x|[rt]x_priority_\d_x(on|off)|rx_dropped|tx_dropped_link_down|rx_crc_errors|mac_(local|remote)_faults)\.nic`,
	`rx_dropped`,
	// ionic: ionic_stats.c
	`frames_[rt]x_(pause|pripause)`, `[rt]x_pripause_\d_1us_count`, `rx_pause_1us_count`,
	`frames_rx_(dropped|bad_fcs)`, `hw_[rt]x_dropped`,
	// veth.c
	`rx_queue_\d+_drops`,
}, "|") + `)$`)
