package counters

// drivers is the table of hardware counters. Paths are under the kernel's
// drivers/infiniband. mthca, ocrdma, qedr, qib, siw, usnic and vmw_pvrdma have
// no hardware counters.
//
// Drivers that share a name must give it one class, but may differ in its
// width and in what it includes. Where a reading fits two drivers equally
// well, the earlier one wins.
var drivers = []driver{
	mlx5, mlx5.withPrefix("vport_"), // In switchdev mode, the ports of VFs have the prefix.
	mlx4, rxe, bnxtRE, efa, mana, hns, erdma, alibabaERDMA, irdma, ionic, cxgb4, hfi1,
}

// hw/mlx5/counters.c. The traffic totals are left to the standard counters,
// because rdma_tx_bytes and the like are optional and start anew when turned on.
var mlx5 = driver{
	name: "mlx5",
	rows: []row{
		{Traffic, u32, names{"rx_write_requests", "rx_read_requests", "rx_atomic_requests", "rx_dct_connect"}},
		{Traffic, u64, names{"rdma_tx_bytes", "rdma_rx_bytes", "rdma_tx_packets", "rdma_rx_packets"}},
		{Congestion, u32, names{"roce_slow_restart", "roce_slow_restart_cnps", "roce_slow_restart_trans"}},
		{Congestion, u64, names{
			"rp_cnp_handled", "rp_cnp_ignored", "np_cnp_sent", "np_ecn_marked_roce_packets",
			"cc_rx_ce_pkts", "cc_rx_cnp_pkts", "cc_tx_cnp_pkts",
		}},
		{LinkFault, u64, names{"rx_icrc_encapsulated"}},
		{TransportFault, u32, names{
			"out_of_sequence", "duplicate_request", "packet_seq_err", "implied_nak_seq_err",
			"local_ack_timeout_err", "roce_adp_retrans", "roce_adp_retrans_to",
			"req_cqe_error", "req_remote_invalid_request", "req_remote_access_errors", "req_transport_retries_exceeded",
			"resp_cqe_error", "resp_local_length_error", "resp_remote_access_errors",
		}},
		{NotReady, u32, names{"out_of_buffer", "rnr_nak_retry_err", "req_rnr_retries_exceeded"}},
		{Other, u32, names{"req_cqe_flush_error", "resp_cqe_flush_error"}},
	},
	// These two count every completion with an error, whatever its cause.
	includes: map[string]names{
		"req_cqe_error": {
			"req_cqe_flush_error", "req_remote_invalid_request", "req_remote_access_errors",
			"req_transport_retries_exceeded", "req_rnr_retries_exceeded",
		},
		"resp_cqe_error": {"resp_cqe_flush_error", "resp_local_length_error", "resp_remote_access_errors"},
	},
}

// hw/mlx4/main.c. The names abbreviate the statuses of completions: lle is a
// local length error, tree is transport retries exceeded, wrfe is a flush.
var mlx4 = driver{
	name:                  "mlx4",
	trafficOnlyOnEthernet: true, // edit_counter
	rows: []row{
		{TransportFault, u32, names{
			"sq_num_lle", "sq_num_lqpoe", "sq_num_lpe", "sq_num_mwbe", "sq_num_bre", "sq_num_rire", "sq_num_rae",
			"sq_num_roe", "sq_num_tree", "sq_num_oos", "sq_num_to",
			"rq_num_lle", "rq_num_lqpoe", "rq_num_lpe", "rq_num_rire", "rq_num_rae", "rq_num_oos", "rq_num_dup",
			"num_cqovf",
		}},
		{NotReady, u32, names{"sq_num_rnr", "sq_num_rree", "rq_num_rnr", "rq_num_udsdprd"}},
		{Other, u32, names{"sq_num_wrfe", "rq_num_wrfe"}},
	},
}

// sw/rxe/rxe_hw_counters.c and rxe_mad.c. Linux 6.12 and earlier count no bytes.
var rxe = driver{
	name: "rxe",
	rows: []row{
		{Traffic, u64, names{"sent_bytes", "rcvd_bytes", "sent_pkts", "rcvd_pkts", "rdma_sends", "rdma_recvs"}},
		{LinkFault, u64, names{"link_downed", "send_err"}},
		{TransportFault, u64, names{
			"duplicate_request", "out_of_seq_request", "rcvd_seq_err", "completer_retry_err", "retry_exceeded_err",
		}},
		{NotReady, u64, names{"rcvd_rnr_err", "send_rnr_err", "retry_rnr_exceeded_err"}},
		{Other, u64, names{"ack_deferred"}},
	},
	copies: map[string]string{"link_downed": "link_downed"},
	traffic: trafficNames{
		txBytes: names{"sent_bytes"}, txPackets: names{"sent_pkts"},
		rxBytes: names{"rcvd_bytes"}, rxPackets: names{"rcvd_pkts"},
	},
}

// hw/bnxt_re/hw_counters.c. bng_re has no counters in Linux 7.3, and those
// proposed for it have these names.
var bnxtRE = driver{
	name: "bnxt_re",
	rows: []row{
		{Traffic, u64, names{
			"tx_bytes", "tx_pkts", "tx_roce_only_bytes", "tx_roce_only_pkts",
			"rx_bytes", "rx_pkts", "rx_roce_only_bytes", "rx_roce_only_pkts", "rx_roce_good_bytes", "rx_roce_good_pkts",
			"tx_send_req", "tx_write_req", "tx_read_req", "tx_read_resp", "tx_atomic_req",
			"rx_send_req", "rx_write_requests", "rx_read_requests", "rx_read_resp", "rx_atomic_requests",
		}},
		{Congestion, u64, names{"np_cnp_pkts", "rp_cnp_handled", "np_ecn_marked_roce_packets"}},
		{LinkFault, u64, names{"tx_roce_errors", "tx_roce_discards", "rx_roce_errors", "rx_roce_discards"}},
		{TransportFault, u64, names{
			"out_of_sequence", "duplicate_request", "packet_seq_err", "implied_nak_seq_err",
			"local_ack_timeout_err", "max_retry_exceeded", "recoverable_errors", "unrecoverable_err",
			"req_cqe_error", "bad_resp_err", "local_qp_op_err", "local_protection_err", "mem_mgmt_op_err",
			"req_remote_invalid_request", "req_remote_access_errors", "remote_op_err",
			"resp_cqe_error", "resp_local_length_error", "resp_remote_access_errors",
			"res_rx_invalid_rkey", "res_rx_domain_err", "res_rx_no_perm", "res_rx_range_err", "res_rx_pci_err",
			"res_tx_invalid_rkey", "res_tx_domain_err", "res_tx_no_perm", "res_tx_range_err", "res_tx_pci_err",
			"res_exceed_max", "res_exceeds_wqe", "res_opcode_err", "res_unsup_opcode", "res_unaligned_atomic",
			"res_irrq_oflow", "res_rem_inv_err", "res_invalid_dup_rkey", "res_mem_err", "res_wqe_format_err",
			"res_cmp_err", "res_cq_load_err", "res_srq_err", "res_srq_load_err",
		}},
		{NotReady, u64, names{"out_of_buffer", "rnr_nak_retry_err"}},

		// Names of Linux 6.12 and earlier, and of Broadcom's own driver.
		{Traffic, u64, names{"rx_write_req", "rx_read_req", "rx_atomic_req", "rx_good_bytes", "rx_good_pkts"}},
		{Congestion, u64, names{"tx_cnp_pkts", "rx_cnp_pkts", "rx_ecn_marked_pkts"}},
		{LinkFault, u64, names{"rx_roce_drops"}},
		{TransportFault, u64, names{
			"oos_drop_count", "dup_req", "seq_err_naks_rcvd", "missing_resp", "to_retransmits",
			"remote_invalid_req_err", "remote_access_err", "res_length_mismatch",
		}},
		{NotReady, u64, names{"rx_out_of_buffer", "rnr_naks_rcvd"}},
		{Other, unknown, names{"resize_cq_cnt", "pacing_reschedule", "pacing_complete", "pacing_alerts"}},
		{Other, gauge, names{
			"active_pds", "active_ahs", "active_cqs", "active_mrs", "active_mws", "active_srqs",
			"active_qps", "active_rc_qps", "active_ud_qps",
			"watermark_pds", "watermark_ahs", "watermark_cqs", "watermark_mrs", "watermark_mws", "watermark_srqs",
			"watermark_qps", "watermark_rc_qps", "watermark_ud_qps", "db_fifo_register",
		}},
	},
	// bnxt_re_copy_err_stats adds these up.
	includes: map[string]names{
		"req_cqe_error": {
			"bad_resp_err", "local_qp_op_err", "local_protection_err", "mem_mgmt_op_err",
			"req_remote_invalid_request", "req_remote_access_errors", "remote_op_err",
			"remote_invalid_req_err", "remote_access_err", // The older names of two of the seven.
		},
		"resp_cqe_error":            {"res_cmp_err", "res_cq_load_err"},
		"resp_remote_access_errors": {"res_rx_no_perm", "res_tx_no_perm"},
	},
	// bnxt_re_assign_pma_port_counters copies the low 8 or 16 bits.
	copies: map[string]string{
		"port_xmit_constraint_errors": "tx_roce_errors", "port_xmit_discards": "tx_roce_discards",
		"port_rcv_errors": "rx_roce_errors", "port_rcv_constraint_errors": "rx_roce_discards",
	},
	traffic: trafficNames{
		txBytes: names{"tx_bytes"}, txPackets: names{"tx_pkts"},
		rxBytes: names{"rx_bytes"}, rxPackets: names{"rx_pkts"},
	},
}

// hw/efa/efa_verbs.c.
var efa = driver{
	name: "efa",
	rows: []row{
		{Traffic, u64, names{
			"tx_bytes", "tx_pkts", "rx_bytes", "rx_pkts", "send_bytes", "send_wrs", "recv_bytes", "recv_wrs",
			"rdma_read_wrs", "rdma_read_bytes", "rdma_read_resp_bytes",
			"rdma_write_wrs", "rdma_write_bytes", "rdma_write_recv_bytes",
		}},
		{LinkFault, u64, names{"rx_drops"}},
		{TransportFault, u64, names{
			"rdma_read_wr_err", "rdma_write_wr_err", "retrans_pkts", "retrans_timeout_events",
			"unresponsive_remote_events", "impaired_remote_conn_events",
		}},
		{Other, u64, names{"retrans_bytes"}},

		// The device's counters. A program that asks for more than the device
		// has raises these errors, so they are no faults.
		{Other, u64, names{
			"submitted_cmds", "completed_cmds", "cmds_err", "no_completion_cmds", "keep_alive_rcvd", "mmap_err",
			"alloc_ucontext_err", "alloc_pd_err", "create_qp_err", "create_cq_err", "create_ah_err", "reg_mr_err",
		}},
	},
	traffic: trafficNames{
		txBytes: names{"tx_bytes"}, txPackets: names{"tx_pkts"},
		rxBytes: names{"rx_bytes"}, rxPackets: names{"rx_pkts"},
	},
}

// hw/mana/counters.c.
var mana = driver{
	name: "mana",
	// mana_ib_get_hw_port_stats asks for the function's counters, whatever the port.
	sharedPortsSign: "requester_oos_nak",
	rows: []row{
		{Traffic, u64, names{
			"tx_bytes", "tx_packets", "rx_bytes", "rx_packets", "rx_send_requests", "rx_write_requests", "rx_read_requests",
		}},
		{Congestion, u64, names{"received_cnps", "num_qps_congested", "num_qps_recovered"}},
		{TransportFault, u64, names{
			"requester_timeout", "requester_oos_nak", "requester_implicit_nak", "requester_readresp_psn_mismatch",
			"requester_retries_exceeded", "requestor_local_prot_error",
			"responder_oos", "responder_dup_request", "dup_rx_requests", "responder_local_len_error",
			"responder_rem_access_error", "responder_local_qp_error", "responder_malformed_wqe",
			"nak_inv_req", "nak_inv_read", "nak_access_error", "nak_opp_error", "general_hw_error", "total_fatal_error",
		}},
		{NotReady, u64, names{"requester_rnr_nak", "responder_rnr_nak", "requester_rnr_nak_retries_exceeded"}},
		{Other, gauge, names{"current_rate"}},

		// The device's counters.
		{Congestion, u32, names{
			"sent_cnps", "received_ecns", "received_cnp_count", "qp_congested_events", "qp_recovered_events",
		}},
		// This has 64 bits on a port and 32 on the device.
		{Congestion, unknown, names{"rate_inc_events"}},
	},
	// The firmware does the counting, so these sums are inferred from the names.
	includes: map[string]names{
		"dup_rx_requests": {"responder_dup_request"},
		"total_fatal_error": {
			"requester_retries_exceeded", "requester_rnr_nak_retries_exceeded", "requestor_local_prot_error",
			"responder_local_len_error", "responder_rem_access_error", "responder_local_qp_error", "responder_malformed_wqe",
			"nak_inv_req", "nak_inv_read", "nak_access_error", "nak_opp_error", "general_hw_error",
		},
	},
	traffic: trafficNames{
		txBytes: names{"tx_bytes"}, txPackets: names{"tx_packets"},
		rxBytes: names{"rx_bytes"}, rxPackets: names{"rx_packets"},
	},
}

// hw/hns/hns_roce_main.c.
var hns = driver{
	name: "hns",
	rows: []row{
		{Traffic, u64, names{
			"tx_pkt", "tx_rc_pkt", "tx_uc_pkt", "tx_ud_pkt", "tx_xrc_pkt",
			"rx_pkt", "rx_rc_pkt", "rx_uc_pkt", "rx_ud_pkt", "rx_xrc_pkt",
		}},
		{Congestion, u64, names{"tx_cnp_pkt", "rx_cnp_pkt", "ecn_doorbell"}},
		{LinkFault, u64, names{"tx_err_pkt", "rx_err_pkt"}},
		{TransportFault, u64, names{"trp_get_mpt_err_pkt", "trp_get_irrl_err_pkt"}},
		{Other, u64, names{"rx_buffer", "trp_rx_sof", "cq_cqe", "cq_poe", "cq_notify"}},
	},
	traffic: trafficNames{txPackets: names{"tx_pkt"}, rxPackets: names{"rx_pkt"}},
}

// hw/erdma/erdma_verbs.c.
var erdma = driver{
	name: "erdma",
	rows: []row{
		{Traffic, u64, names{"tx_bytes_cnt", "tx_packets_cnt", "tx_reqs_cnt", "rx_bytes_cnt", "rx_packets_cnt"}},
		{LinkFault, u64, names{
			"tx_disable_drop_cnt", "tx_bps_limit_drop_cnt", "tx_pps_limit_drop_cnt",
			"rx_disable_drop_cnt", "rx_bps_limit_drop_cnt", "rx_pps_limit_drop_cnt",
		}},
	},
	traffic: trafficNames{
		txBytes: names{"tx_bytes_cnt"}, txPackets: names{"tx_packets_cnt"},
		rxBytes: names{"rx_bytes_cnt"}, rxPackets: names{"rx_packets_cnt"},
	},
}

// Alibaba's own erdma driver, which is not in the kernel.
var alibabaERDMA = driver{
	name: "erdma from Alibaba",
	rows: []row{
		{Traffic, u64, names{
			"hw_tx_bytes_cnt", "hw_tx_packets_cnt", "hw_tx_reqs_cnt", "hw_rx_bytes_cnt", "hw_rx_packets_cnt",
		}},
		{LinkFault, u64, names{
			"hw_disable_drop_cnt", "hw_bps_limit_drop_cnt", "hw_pps_limit_drop_cnt",
			"hw_rx_disable_drop_cnt", "hw_rx_bps_limit_drop_cnt", "hw_rx_pps_limit_drop_cnt",
		}},
		{TransportFault, u64, names{"connect_timeout_cnt"}},
		// Programs cause these failures, as by connecting before the peer listens.
		{Other, u64, names{
			"listen_create_cnt", "listen_ipv6_cnt", "listen_success_cnt", "listen_failed_cnt", "listen_destroy_cnt",
			"accept_total_cnt", "accept_success_cnt", "accept_failed_cnt", "reject_cnt", "reject_failed_cnt",
			"connect_total_cnt", "connect_success_cnt", "connect_failed_cnt", "connect_reset_cnt",
			"cmdq_submitted_cnt", "cmdq_comp_cnt", "cmdq_eq_notify_cnt", "cmdq_eq_event_cnt", "cmdq_cq_armed_cnt",
			"erdma_aeq_event_cnt", "erdma_aeq_notify_cnt",
			"verbs_alloc_uctx_cnt", "verbs_alloc_uctx_failed_cnt", "verbs_dealloc_uctx_cnt",
			"verbs_alloc_pd_cnt", "verbs_alloc_pd_failed_cnt", "verbs_dealloc_pd_cnt",
			"verbs_create_cq_cnt", "verbs_create_cq_failed_cnt", "verbs_destroy_cq_cnt", "verbs_destroy_cq_failed_cnt",
			"verbs_create_qp_cnt", "verbs_create_qp_failed_cnt", "verbs_destroy_qp_cnt", "verbs_destroy_qp_failed_cnt",
			"verbs_alloc_mr_cnt", "verbs_alloc_mr_failed_cnt", "verbs_get_dma_mr_cnt", "verbs_get_dma_mr_failed_cnt",
			"verbs_reg_usr_mr_cnt", "verbs_reg_usr_mr_failed_cnt", "verbs_dereg_mr_cnt", "verbs_dereg_mr_failed_cnt",
		}},
	},
	traffic: trafficNames{
		txBytes: names{"hw_tx_bytes_cnt"}, txPackets: names{"hw_tx_packets_cnt"},
		rxBytes: names{"hw_rx_bytes_cnt"}, rxPackets: names{"hw_rx_packets_cnt"},
	},
}

// hw/irdma/verbs.c, and hw/i40iw/i40iw_verbs.c before it. The card's counters
// are narrower, but irdma_update_stats adds their changes up in 64 bits.
var irdma = driver{
	name: "irdma",
	rows: []row{
		{Traffic, u64, names{
			"ip4OutOctets", "ip4OutPkts", "ip4OutMcastOctets", "ip4OutMcastPkts",
			"ip6OutOctets", "ip6OutPkts", "ip6OutMcastOctets", "ip6OutMcastPkts",
			"ip4InOctets", "ip4InPkts", "ip4InMcastOctets", "ip4InMcastPkts",
			"ip6InOctets", "ip6InPkts", "ip6InMcastOctets", "ip6InMcastPkts",
			"OutSegs", "TxUDP", "OutRdmaSends", "OutRdmaWrites", "OutRdmaReads", "Tx atomics",
			"InSegs", "RxUDP", "InRdmaSends", "InRdmaWrites", "InRdmaReads", "Rx atomics",
		}},
		{Congestion, u64, names{"cnpSent", "cnpHandled", "cnpIgnored", "RxECNMrkd"}},
		{LinkFault, u64, names{
			"ip4InDiscards", "ip4InTruncatedPkts", "ip4OutNoRoutes", "rxVlanErrors",
			"ip6InDiscards", "ip6InTruncatedPkts", "ip6OutNoRoutes", "CRC errors",
		}},
		{TransportFault, u64, names{
			"RetransSegs", "RTO", "InOptErrors", "InProtoErrors",
			"Nak Sequence Error", "Nak Sequence Error Implied", "Rcvd Out of order packets",
		}},
		{NotReady, u64, names{"RNR sent", "RNR received"}},
		{Other, u64, names{
			"ip4InReasmRqd", "ip6InReasmRqd", "ip4OutSegRqd", "ip6OutSegRqd",
			"RdmaBnd", "RdmaInv", "ord limit count", "ird limit count",
		}},

		// Names of Linux 6.12 and earlier.
		{Traffic, u64, names{
			"tcpOutSegs", "iwOutRdmaSends", "iwOutRdmaWrites", "iwOutRdmaReads",
			"tcpInSegs", "iwInRdmaSends", "iwInRdmaWrites", "iwInRdmaReads",
		}},
		{TransportFault, u64, names{"tcpRetransSegs", "tcpInOptErrors", "tcpInProtoErrors"}},
		{Other, u64, names{"iwRdmaBnd", "iwRdmaInv"}},
	},
	traffic: trafficNames{
		txBytes: names{"ip4OutOctets", "ip6OutOctets"}, txPackets: names{"ip4OutPkts", "ip6OutPkts"},
		rxBytes: names{"ip4InOctets", "ip6InOctets"}, rxPackets: names{"ip4InPkts", "ip6InPkts"},
	},
}

// hw/ionic/ionic_hw_stats.c takes the names and widths from the firmware. These
// names, misspellings included, are those that AMD's own tools read.
var ionic = driver{
	name: "ionic",
	rows: []row{
		{Traffic, unknown, names{
			"tx_rdma_ucast_bytes", "tx_rdma_ucast_pkts", "tx_rdma_mcast_bytes", "tx_rdma_mcast_pkts",
			"rx_rdma_ucast_bytes", "rx_rdma_ucast_pkts", "rx_rdma_mcast_bytes", "rx_rdma_mcast_pkts",
			"tx_rdma_ccl_cts_bytes", "tx_rdma_ccl_cts_pkts", "rx_rdma_ccl_cts_bytes", "rx_rdma_ccl_cts_pkts",
		}},
		{Congestion, unknown, names{"tx_rdma_cnp_pkts", "rx_rdma_cnp_pkts", "rx_rdma_ecn_pkts"}},
		{LinkFault, unknown, names{"rx_rdma_mtu_discard_pkts"}},
		{TransportFault, unknown, names{
			"tx_rdma_retx_pkts", "tx_rdma_ack_timeout", "tx_rdma_ccl_cts_retx_pkts", "tx_rdma_ccl_cts_ack_timeout",
			"req_rx_pkt_seq_err", "req_rx_impl_nak_seq_err", "req_rx_dup_response", "req_rx_inval_pkts",
			"req_rx_cqe_err", "req_rx_rmt_acc_err", "req_rx_rmt_req_err", "req_rx_oper_err", "req_tx_retry_excd_err",
			"req_tx_loc_acc_err", "req_tx_loc_oper_err", "req_tx_loc_sgl_inv_err", "req_tx_mem_mgmt_err",
			"resp_rx_outouf_seq", "resp_rx_ccl_cts_outouf_seq", "resp_rx_dup_request", "resp_rx_inval_request",
			"resp_rx_cqe_err", "resp_rx_loc_len_err", "resp_rx_loc_oper_err", "resp_rx_outof_atomic",
			"resp_rx_s0_table_err", "resp_tx_pkt_seq_err", "resp_tx_loc_sgl_inv_err",
			"resp_tx_rmt_acc_err", "resp_tx_rmt_inval_req_err", "resp_tx_rmt_oper_err",
		}},
		{NotReady, unknown, names{"resp_rx_outof_buf", "resp_tx_rnr_retry_err", "req_rx_rnr_retry_err"}},
		{Other, unknown, names{
			"req_rx_cqe_flush", "resp_rx_cqe_flush", "tx_rdma_retx_bytes", "tx_rdma_ccl_cts_retx_bytes",
		}},
	},
	// These are taken to count every completion with an error, as mlx5's do.
	includes: map[string]names{
		"req_rx_cqe_err": {
			"req_rx_cqe_flush", "req_rx_rmt_acc_err", "req_rx_rmt_req_err", "req_rx_oper_err", "req_tx_retry_excd_err",
			"req_tx_loc_acc_err", "req_tx_loc_oper_err", "req_tx_loc_sgl_inv_err", "req_tx_mem_mgmt_err",
		},
		"resp_rx_cqe_err": {"resp_rx_cqe_flush", "resp_rx_loc_len_err", "resp_rx_loc_oper_err"},
	},
	traffic: trafficNames{
		txBytes:   names{"tx_rdma_ucast_bytes", "tx_rdma_mcast_bytes"},
		rxBytes:   names{"rx_rdma_ucast_bytes", "rx_rdma_mcast_bytes"},
		txPackets: names{"tx_rdma_ucast_pkts", "tx_rdma_mcast_pkts"},
		rxPackets: names{"rx_rdma_ucast_pkts", "rx_rdma_mcast_pkts"},
	},
}

// hw/cxgb4/provider.c. These are the device's counters of the TCP under iWARP.
var cxgb4 = driver{
	name: "cxgb4",
	rows: []row{
		{Traffic, u64, names{"ip4OutSegs", "ip4InSegs", "ip6OutSegs", "ip6InSegs"}},
		{TransportFault, u64, names{"ip4RetransSegs", "ip6RetransSegs"}},
		// A program that exits without disconnecting sends a reset.
		{Other, u32, names{"ip4OutRsts", "ip6OutRsts"}},
	},
}

// hw/hfi1/chip.c and verbs.c. Most of its hundreds of counters are about the
// chip's insides, or are link errors that the standard counters show too, so
// only the rest are listed. The driver adds ",32" to the names of narrow ones.
var hfi1 = driver{
	name: "hfi1",
	rows: []row{
		{Traffic, unknown, names{"TxPkt", "TxWords", "RxPkt", "RxWords"}},
		{Congestion, unknown, names{"TxWait"}},
		{TransportFault, unknown, names{"RcResend", "RcTimeOut", "RcSeqNak", "RcDupRew", "RdmaSeq", "SeqNak", "OtherNak"}},
		{NotReady, unknown, names{"RnrNak"}},

		// The device's counters.
		{Traffic, unknown, names{"DcXmitPkts", "DcXmitFlits", "DcRcvPkts", "DcRcvFlits"}},
		{Congestion, unknown, names{"DcRcvFcn", "DcRcvBcn", "DcMarkFcn"}},
		{LinkFault, unknown, names{"RxICrcErr,32"}},
	},
	restIsInternal: true,
}
