//go:build linux

package inventory_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

func TestIsRoCEHealthCounter(t *testing.T) {
	for want, list := range map[bool]string{
		true: `rx_prio3_pause tx_prio0_pause_duration rx_global_pause rx_prio3_buf_discard rx_prio3_cong_discard rx_prio3_marked
			rx_discards_phy rx_corrected_bits_phy rx_crc_errors_phy link_down_events_phy outbound_pci_stalled_wr_events
			rx_pfc_ena_frames_pri3 rx_fec_uncorrectable_blocks tx_priority_3_xoff.nic frames_rx_pripause rx_queue_0_drops`,
		false: `rx_packets rx_prio3_bytes rx0_ecn_mark tx12_dropped rx_xdp_drop frames_rx_pri_3 peer_ifindex rx_prio3_pause_x`,
	} {
		for name := range strings.FieldsSeq(list) {
			test.Equal(t, name, inventory.IsRoCEHealthCounter(name), want)
		}
	}
}

func TestHandBuiltNetdevCountersFail(t *testing.T) {
	h, _ := mellanox(t, inventory.Config{NetdevCounters: true})
	h.RemoveNetdevs(syscall.EIO)
	devices := snapshot(t, h)
	fails(t, devices[0].Err, syscall.EIO, "eth0")
	test.Equal(t, "the rest of the port", *devices[0].Ports[0].Traffic.TxBytes, 1000)
	test.Check(t, devices[3].Err) // IPoIB is not asked.
}
