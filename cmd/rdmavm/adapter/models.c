// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The cards. Each comment names the source, under drivers/infiniband/hw, that the
 * table follows. Firmware versions, board IDs and link speeds are examples.
 */

#include <linux/version.h>

#include "card.h"

#define ROCE_V2 RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP
#define DRIVER_IONIC 21 /* RDMA_DRIVER_IONIC, which 6.12 lacks */

/* mlx5/counters.c */
#define MLX5_QUEUE_COUNTERS(p) \
	p "rx_write_requests " p "rx_read_requests " p "rx_atomic_requests " p "rx_dct_connect " \
	p "out_of_buffer " p "out_of_sequence " p "duplicate_request " p "rnr_nak_retry_err " \
	p "packet_seq_err " p "implied_nak_seq_err " p "local_ack_timeout_err " \
	p "resp_local_length_error " p "resp_cqe_error " p "req_cqe_error " \
	p "req_remote_invalid_request " p "req_remote_access_errors " p "resp_remote_access_errors " \
	p "resp_cqe_flush_error " p "req_cqe_flush_error " p "req_transport_retries_exceeded " \
	p "req_rnr_retries_exceeded " p "roce_adp_retrans " p "roce_adp_retrans_to " \
	p "roce_slow_restart " p "roce_slow_restart_cnps " p "roce_slow_restart_trans"

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 15, 0)
#define MLX5_OPTIONAL_TRAFFIC " rdma_tx_packets rdma_tx_bytes rdma_rx_packets rdma_rx_bytes"
#else
#define MLX5_OPTIONAL_TRAFFIC ""
#endif

#define MLX5_COUNTERS { \
	.narrow = MLX5_QUEUE_COUNTERS(""), \
	.wide = "rp_cnp_ignored rp_cnp_handled np_ecn_marked_roce_packets np_cnp_sent rx_icrc_encapsulated", \
	.optional = "cc_rx_ce_pkts cc_rx_cnp_pkts cc_tx_cnp_pkts" MLX5_OPTIONAL_TRAFFIC, \
}

/* mlx5/main.c and mad.c. A table that starts with one of these overrides parts of it. */
#define MLX5 \
	.device_name = "mlx5_%d", .driver_id = RDMA_DRIVER_MLX5, .vendor = 0x15b3, .device = 0x1021, \
	.firmware = "28.39.1002", .board_id = "MT_0000000838", .node_desc = "node1 HCA-1", \
	.node_type = RDMA_NODE_IB_CA, .ports = 1, .width = IB_WIDTH_4X, .standard_counters = true

#define MLX5_IB MLX5, \
	.link_layer = IB_LINK_LAYER_INFINIBAND, .caps = RDMA_CORE_PORT_IBA_IB, .gids = 8, .speed = IB_SPEED_NDR

#define MLX5_ROCE MLX5, \
	.link_layer = IB_LINK_LAYER_ETHERNET, .gids = 255, .speed = IB_SPEED_EDR, .netdevs = 1, \
	.caps = RDMA_CORE_PORT_IBA_ROCE | ROCE_V2 | RDMA_CORE_PORT_RAW_PACKET, .port_counters = MLX5_COUNTERS

/* Also mlx5/ib_rep.c. The netdevs are the uplink and two representors. */
#define MLX5_SWITCHDEV MLX5, \
	.link_layer = IB_LINK_LAYER_ETHERNET, .caps = RDMA_CORE_PORT_RAW_PACKET, .speed = IB_SPEED_EDR, \
	.ports = 255, .netdevs = 3, .device_counters = MLX5_COUNTERS

#define OTHER_ROCE \
	.node_type = RDMA_NODE_IB_CA, .link_layer = IB_LINK_LAYER_ETHERNET, .caps = ROCE_V2, \
	.ports = 1, .gids = 16, .width = IB_WIDTH_4X, .speed = IB_SPEED_EDR, .netdevs = 1

/* mlx5_ib_add_sub_dev makes a port for each plane, and gives it no hardware counters. */
static const struct model mlx5_smi = {
	MLX5_IB, .place = ON_PARENT, .ports = 4, .width = IB_WIDTH_1X,
	.caps = RDMA_CORE_CAP_IB_MAD | RDMA_CORE_CAP_IB_SMI,
};

static const struct model models[] = {
	{ "mlx5_ib", MLX5_IB, .netdevs = 1, .port_counters = MLX5_COUNTERS, .smi = &mlx5_smi },
	{ "mlx5_roce", MLX5_ROCE },
	{ "mlx5_bond", MLX5_ROCE, .device_name = "mlx5_bond_%d", .place = ON_TWO_PFS, .netdevs = 2 },
	{ "mlx5_sf", MLX5_ROCE, .place = ON_SF },
	{ "mlx5_vf", MLX5_ROCE, .place = ON_VF, .device = 0x101e, .idle = true },
	{ "mlx5_ib_vf", MLX5_IB, .netdevs = 1, .port_counters = MLX5_COUNTERS, .place = ON_VF, .device = 0x101e, .idle = true },
	{ "mlx5_switchdev", MLX5_SWITCHDEV, .port_counters = { .narrow = MLX5_QUEUE_COUNTERS("vport_") } },
	/* Firmware for which vport_qcounters_supported is false. */
	{ "mlx5_switchdev_no_vport", MLX5_SWITCHDEV },
	/* One device for the eswitches of four functions, as with a shared FDB. */
	{ "mlx5_switchdev_four_uplinks", MLX5_SWITCHDEV, .ports = 12, .netdevs = 8, .four_uplinks = true },
	/* An mlx5 function whose firmware refuses the PortCounters query, as reported of B200 nodes. */
	{ "nvswitch", MLX5_IB, .speed = IB_SPEED_EDR, .port_counters = MLX5_COUNTERS, .refuses_error_counters = true },
	{
		/* efa/efa_main.c and efa_verbs.c */
		"efa", .device_name = "efa_%d", .driver_id = RDMA_DRIVER_EFA, .vendor = 0x1d0f, .device = 0xefa1,
		.node_type = RDMA_NODE_UNSPECIFIED, .link_layer = IB_LINK_LAYER_UNSPECIFIED,
		.ports = 1, .gids = 1, .width = IB_WIDTH_4X, .speed = IB_SPEED_EDR,
		.device_counters.wide =
			"submitted_cmds completed_cmds cmds_err no_completion_cmds keep_alive_rcvd alloc_pd_err "
			"create_qp_err create_cq_err reg_mr_err alloc_ucontext_err create_ah_err mmap_err",
		.port_counters.wide =
			"tx_bytes tx_pkts rx_bytes rx_pkts rx_drops send_bytes send_wrs recv_bytes recv_wrs "
			"rdma_read_wrs rdma_read_bytes rdma_read_wr_err rdma_read_resp_bytes rdma_write_wrs "
			"rdma_write_bytes rdma_write_wr_err rdma_write_recv_bytes retrans_bytes retrans_pkts "
			"retrans_timeout_events unresponsive_remote_events impaired_remote_conn_events",
	},
	{
		/* mana/device.c, main.c and counters.c */
		"mana", OTHER_ROCE, .device_name = "mana_%d", .driver_id = RDMA_DRIVER_MANA,
		.vendor = 0x1414, .device = 0x00ba, .no_query_qp = true,
		.device_counters.wide =
			"sent_cnps received_ecns received_cnp_count qp_congested_events qp_recovered_events "
			"rate_inc_events",
		.port_counters.wide =
			"requester_timeout requester_oos_nak requester_rnr_nak responder_rnr_nak responder_oos "
			"responder_dup_request requester_implicit_nak requester_readresp_psn_mismatch nak_inv_req "
			"nak_access_error nak_opp_error nak_inv_read responder_local_len_error "
			"requestor_local_prot_error responder_rem_access_error responder_local_qp_error "
			"responder_malformed_wqe general_hw_error requester_rnr_nak_retries_exceeded "
			"requester_retries_exceeded total_fatal_error received_cnps num_qps_congested "
			"rate_inc_events num_qps_recovered current_rate dup_rx_requests tx_bytes rx_bytes "
			"rx_send_requests rx_write_requests rx_read_requests tx_packets rx_packets",
	},
	{
		/* Some names from bnxt_re/hw_counters.c, padded until they overflow netlink's reply. */
		"many_counters", OTHER_ROCE, .device_name = "bnxt_re%d", .driver_id = RDMA_DRIVER_BNXT_RE,
		.vendor = 0x14e4, .device = 0x1750, .firmware = "230.0.157.0",
		.port_counters.pad_to = MAX_COUNTERS,
		.port_counters.wide =
			"rx_pkts rx_bytes tx_pkts tx_bytes recoverable_errors tx_roce_errors tx_roce_discards "
			"rx_roce_errors rx_roce_discards local_ack_timeout_err packet_seq_err max_retry_exceeded "
			"rnr_nak_retry_err implied_nak_seq_err unrecoverable_err bad_resp_err local_qp_op_err "
			"local_protection_err mem_mgmt_op_err req_remote_invalid_request req_remote_access_errors "
			"remote_op_err duplicate_request out_of_sequence out_of_buffer np_cnp_pkts rp_cnp_handled "
			"np_ecn_marked_roce_packets req_cqe_error resp_cqe_error resp_remote_access_errors",
	},
	{
		/* ionic/ionic_ibdev.c. The firmware names the counters, so these are from public reports. */
		"ionic", OTHER_ROCE, .device_name = "ionic_%d", .driver_id = DRIVER_IONIC,
		.vendor = 0x1dd8, .device = 0x1002,
		.port_counters.wide =
			"tx_rdma_ucast_bytes tx_rdma_ucast_pkts tx_rdma_mcast_bytes tx_rdma_mcast_pkts "
			"rx_rdma_ucast_bytes rx_rdma_ucast_pkts rx_rdma_mcast_bytes rx_rdma_mcast_pkts "
			"tx_rdma_retx_pkts resp_rx_outouf_seq resp_rx_outof_buf resp_rx_dup_request req_rx_inval_pkts",
	},
	{
		/* erdma/erdma_main.c, with the names that Alibaba's own driver is reported to give its traffic. */
		"erdma", OTHER_ROCE, .device_name = "erdma_%d", .driver_id = RDMA_DRIVER_ERDMA,
		.vendor = 0x1ded, .device = 0x107f,
		.port_counters.wide = "hw_tx_packets_cnt hw_tx_bytes_cnt hw_rx_packets_cnt hw_rx_bytes_cnt",
	},
};

const struct model *find_model(const char *name)
{
	for (int i = 0; i < ARRAY_SIZE(models); i++)
		if (!strcmp(models[i].name, name))
			return &models[i];
	return NULL;
}
