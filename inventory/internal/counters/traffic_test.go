package counters

import (
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

func totals(txBytes, rxBytes, txPackets, rxPackets uint64) Totals {
	return Totals{&txBytes, &rxBytes, &txPackets, &rxPackets}
}

func TestHardwareTraffic(t *testing.T) {
	all := totals(11, 22, 33, 44)
	packets := Totals{TxPackets: all.TxPackets, RxPackets: all.RxPackets}
	for name, c := range map[string]struct {
		values values
		want   Totals
	}{
		"rxe":          {values{"sent_bytes": 11, "rcvd_bytes": 22, "sent_pkts": 33, "rcvd_pkts": 44}, all},
		"rxe on 6.12":  {values{"sent_pkts": 33, "rcvd_pkts": 44}, packets},
		"bnxt_re, efa": {values{"tx_bytes": 11, "rx_bytes": 22, "tx_pkts": 33, "rx_pkts": 44}, all},
		"mana":         {values{"tx_bytes": 11, "rx_bytes": 22, "tx_packets": 33, "rx_packets": 44}, all},
		"hns":          {values{"tx_pkt": 33, "rx_pkt": 44, "tx_rc_pkt": 1}, packets},
		"erdma":        {values{"tx_bytes_cnt": 11, "rx_bytes_cnt": 22, "tx_packets_cnt": 33, "rx_packets_cnt": 44}, all},
		"Alibaba's erdma": {values{
			"hw_tx_bytes_cnt": 11, "hw_rx_bytes_cnt": 22, "hw_tx_packets_cnt": 33, "hw_rx_packets_cnt": 44,
		}, all},
		"irdma": {values{
			"ip4OutOctets": 10, "ip4InOctets": 20, "ip4OutPkts": 30, "ip4InPkts": 40,
			"ip6OutOctets": 1, "ip6InOctets": 2, "ip6OutPkts": 3, "ip6InPkts": 4,
		}, all},
		"ionic": {values{
			"tx_rdma_ucast_bytes": 10, "rx_rdma_ucast_bytes": 20, "tx_rdma_ucast_pkts": 30, "rx_rdma_ucast_pkts": 40,
			"tx_rdma_mcast_bytes": 1, "rx_rdma_mcast_bytes": 2, "tx_rdma_mcast_pkts": 3, "rx_rdma_mcast_pkts": 4,
		}, all},
		"half of a sum": {values{"ip4OutOctets": 10}, Totals{}},
		"mlx5":          {card(mlx5, values{"rdma_tx_bytes": 11}), Totals{}},
	} {
		test.Equal(t, name, HardwareTraffic(c.values), c.want)
	}
}

func TestStandardTraffic(t *testing.T) {
	got := StandardTraffic(values{"port_xmit_data": 1, "port_rcv_data": 2, "port_xmit_packets": 3, "port_rcv_packets": 5})
	test.Equal(t, "totals", got, totals(4, 8, 3, 5))
}

func TestTrafficBetween(t *testing.T) {
	between := func(d driver, from, to Reading) Totals {
		return Between(Reading{Hardware: card(d, from.Hardware), Standard: from.Standard}, Reading{Hardware: card(d, to.Hardware), Standard: to.Standard}, nil).Traffic
	}
	got := between(mlx5,
		Reading{Standard: values{"port_xmit_data": 10, "port_rcv_data": 1<<32 - 1}},
		Reading{Standard: values{"port_xmit_data": 15, "port_rcv_data": 1<<32 - 1}})
	test.Equal(t, "one has stopped", got, Totals{TxBytes: test.Ptr[uint64](20)})

	got = between(irdma, Reading{Hardware: values{"ip6OutOctets": 5}}, Reading{Hardware: values{"ip4OutOctets": 100}})
	test.Equal(t, "a part was reset, though the sum rose", got.TxBytes, nil)

	got = Between(
		Reading{Standard: values{"port_xmit_data": 10}},
		Reading{Hardware: card(rxe, values{"sent_bytes": 60}), Standard: values{"port_xmit_data": 15}}, nil).Traffic
	test.Equal(t, "the hardware counters were missed once", got, Totals{})
}

func TestUnreadableTrafficIsAbsent(t *testing.T) {
	got := HardwareTraffic(card(ionic, values{"tx_rdma_ucast_bytes": 1<<64 - 1, "tx_rdma_mcast_bytes": 5}))
	test.Equal(t, "bytes sent", got.TxBytes, nil)
}
