//go:build linux

package inventory_test

import (
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/inventory"
)

func TestHandBuiltVendorTraffic(t *testing.T) {
	standard := []string{
		"ports/1/counters/port_xmit_data", "1000", "ports/1/counters/port_rcv_data", "2000",
		"ports/1/counters/port_xmit_packets", "30", "ports/1/counters/port_rcv_packets", "40",
	}
	all := inventory.Traffic{test.Ptr[uint64](4000), test.Ptr[uint64](8000), test.Ptr[uint64](30), test.Ptr[uint64](40)}
	type counters = map[string]uint64
	for driver, tt := range map[string]struct {
		counters counters
		files    []string
		want     inventory.Traffic
	}{
		"mlx5":    {counters{"rx_write_requests": 9, "rdma_tx_bytes": 1, "rdma_tx_packets": 1}, standard, all},
		"mlx4 VF": {nil, standard, all},
		"bnxt_re": {counters{"tx_bytes": 4000, "rx_bytes": 8000, "tx_pkts": 30, "rx_pkts": 40, "tx_roce_only_bytes": 1}, []string{standard[0], "1"}, all},
		"efa":     {counters{"tx_bytes": 4000, "rx_bytes": 8000, "tx_pkts": 30, "rx_pkts": 40, "send_bytes": 1}, nil, all},
		"erdma":   {counters{"tx_bytes_cnt": 4000, "rx_bytes_cnt": 8000, "tx_packets_cnt": 30, "rx_packets_cnt": 40}, nil, all},
		"mana":    {counters{"tx_bytes": 4000, "rx_bytes": 8000, "tx_packets": 30, "rx_packets": 40}, nil, all},
		"hns":     {counters{"tx_pkt": 30, "rx_pkt": 40, "tx_rc_pkt": 1}, nil, inventory.Traffic{TxPackets: all.TxPackets, RxPackets: all.RxPackets}},
		"irdma": {counters{
			"ip4OutOctets": 3000, "ip6OutOctets": 1000, "ip4InOctets": 7000, "ip6InOctets": 1000,
			"ip4OutPkts": 20, "ip6OutPkts": 10, "ip4InPkts": 30, "ip6InPkts": 10,
		}, nil, all},
		"rxe 7.3":  {counters{"sent_bytes": 4000, "rcvd_bytes": 8000, "sent_pkts": 30, "rcvd_pkts": 40}, standard, all},
		"rxe 6.12": {counters{"sent_pkts": 30, "rcvd_pkts": 40}, nil, inventory.Traffic{TxPackets: all.TxPackets, RxPackets: all.RxPackets}},
		"siw":      {},
	} {
		sys, d := filetree.New(t), roce(0, "dev0", "eth0")
		d.Ports[0].Counters = tt.counters
		addCard(sys, pfPath, d, tt.files...)
		h, k := fakeHost(t, inventory.Config{SysRoot: sys.Root}, d)
		got := snapshot(t, h)[0]
		test.Check(t, got.Err)
		test.Equal(t, driver, got.Ports[0].Traffic, tt.want)

		intercept(k, failing(getCounters, 0))
		test.Equal(t, driver+" while netlink fails", snapshot(t, h)[0].Ports[0].Traffic, inventory.Traffic{})
	}
}
