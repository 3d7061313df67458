package counters

import (
	"maps"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

// All readings in these tests are hand-built.
type values = map[string]uint64

// card returns all of a driver's counters, at zero unless set says otherwise.
func card(d driver, set values) values {
	all := make(values)
	for _, name := range d.allNames() {
		all[name] = 0
	}
	maps.Copy(all, set)
	return all
}

func describe(t *testing.T, r Reading, id ID) Counter {
	t.Helper()
	for c := range r.All {
		if c.ID == id {
			return c
		}
	}
	t.Fatalf("no %v", id)
	return Counter{}
}

func TestKnownClasses(t *testing.T) {
	for class, list := range map[Class]names{
		Traffic:    {"rx_write_requests", "tx_rdma_mcast_bytes", "hw_rx_packets_cnt"},
		Congestion: {"np_cnp_sent", "roce_slow_restart", "cnpIgnored"},
		LinkFault:  {"rx_icrc_encapsulated", "link_downed", "CRC errors"},
		TransportFault: {
			"req_remote_invalid_request", "roce_adp_retrans", "vport_roce_adp_retrans", "unresponsive_remote_events",
			"impaired_remote_conn_events", "to_retransmits", "RTO", "resp_rx_outouf_seq", "tx_rdma_retx_pkts",
			"resp_rx_dup_request", "req_rx_inval_pkts",
		},
		NotReady: {"resp_rx_outof_buf", "out_of_buffer", "rnr_nak_retry_err", "send_rnr_err"},
		Other:    {"req_cqe_flush_error", "resp_cqe_flush_error", "retrans_bytes", "ack_deferred", "create_qp_err"},
	} {
		for _, name := range list {
			c := describe(t, Reading{Hardware: values{name: 0}}, ID{Name: name})
			test.Equal(t, name, c.Class, class)
			test.Equal(t, name+" is a guess", c.Guess, false)
		}
	}
}

func TestMLX4HasOnlyFaultsAndFlushes(t *testing.T) {
	port := card(mlx4, nil)
	delete(port, "num_cqovf")
	delete(port, "rq_num_udsdprd")
	var others []string
	for c := range (Reading{Hardware: port}).All {
		if !c.Class.IsFault() {
			others = append(others, c.Name)
		}
	}
	test.Equal(t, "counters", len(port), 23)
	test.Equal(t, "no faults", others, names{"rq_num_wrfe", "sq_num_wrfe"})
}

func TestSharedNames(t *testing.T) {
	id := ID{Name: "resp_cqe_error"}
	test.Equal(t, "mlx5", describe(t, Reading{Hardware: card(mlx5, nil)}, id), Counter{
		ID: id, Class: TransportFault, Kind: Wrapping, Bits: 32,
		Includes: names{"resp_cqe_flush_error", "resp_local_length_error", "resp_remote_access_errors"},
	})
	test.Equal(t, "bnxt_re", describe(t, Reading{Hardware: card(bnxtRE, nil)}, id), Counter{
		ID: id, Class: TransportFault, Kind: Wrapping, Bits: 64, Includes: names{"res_cmp_err", "res_cq_load_err"},
	})

	both := Reading{Hardware: card(rxe, values{"link_downed": 255}), Standard: values{"link_downed": 255}}
	hardware, copied := describe(t, both, ID{"link_downed", false}), describe(t, both, ID{"link_downed", true})
	test.Equal(t, "widths", []int{hardware.Bits, copied.Bits}, []int{64, 8})
	test.Equal(t, "original", copied.CopyOf, "link_downed")
	test.Equal(t, "stopped", hardware.Stopped() || copied.Stopped(), false)
}

func TestWidthOfStandardTraffic(t *testing.T) {
	for _, c := range []struct {
		other string
		value uint64
		bits  int
	}{{"port_rcv_data", 5, 32}, {"port_rcv_data", 1 << 32, 64}, {"unicast_rcv_packets", 0, 64}} {
		r := Reading{Standard: values{"port_xmit_data": 1<<32 - 1, c.other: c.value}}
		got := describe(t, r, ID{"port_xmit_data", true})
		test.Equal(t, "bits", got.Bits, c.bits)
		test.Equal(t, "stopped", got.Stopped(), c.bits == 32)
	}
}

func TestHFI1InternalsAreNoFaults(t *testing.T) {
	id := ID{Name: "TxLinkdownErr"}
	test.Equal(t, "on hfi1", describe(t, Reading{Hardware: card(hfi1, values{id.Name: 0})}, id), Counter{ID: id, Class: Other, Kind: Unknown})
	test.Equal(t, "elsewhere", describe(t, Reading{Hardware: values{id.Name: 0}}, id).Guess, true)
}

func TestGuesses(t *testing.T) {
	for class, list := range map[Class]names{
		LinkFault: {"rx_foo_drops", "FooDiscarded", "rxCRCErrors", "FOO_ICRC_ERR", "ip4FooDrop"},
		TransportFault: {
			"foo_err", "FOO_ERROR", "fooErrors", "Foo Error", "foo-retrans", "tcpFooRetransSegs", "FooTimeOut",
			"foo_timeouts", "foo_out_of_seq", "foo_err2", "fooNAKs",
		},
		NotReady:   {"foo_rnr_err", "foo_out_of_buffer"},
		Congestion: {"foo_cnp_sent", "fooECNMarked"},
		Other: {
			"", "foo", "foo_deferred", "interrupts", "Interrupts", "backdrop", "foo_flush_err", "FooFlushedErrors",
			"foo_retrans_bytes", "dropOctets", "ack_timeout_ms", "error_rate", "last_error", "crc_ok", "\xff",
		},
	} {
		for _, name := range list {
			for _, r := range []Reading{{Hardware: values{name: 0}}, {Standard: values{name: 0}}} {
				id := ID{name, r.Standard != nil}
				test.Equal(t, name, slices.Collect(r.All), []Counter{{ID: id, Class: class, Kind: Unknown, Guess: true}})
			}
		}
	}
}
