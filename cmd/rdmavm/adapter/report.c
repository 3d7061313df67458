// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* What a vendor's driver adds to the core's replies: attributes, raw forms and MR counters. */

#include <net/netlink.h>
#include <rdma/rdma_cm.h>
#include <rdma/restrack.h>

#include "adapter.h"

/* On an error the core discards the whole entry, open nests included. */
static int end_nest(struct sk_buff *msg, struct nlattr *nest, bool failed)
{
	if (failed)
		return -EMSGSIZE;
	nla_nest_end(msg, nest);
	return 0;
}

static int put_name(struct sk_buff *msg, const char *name)
{
	return nla_put_string(msg, RDMA_NLDEV_ATTR_DRIVER_STRING, name);
}

/* The core inserts this before a 64-bit value on some architectures, but not on x86. */
static int put_padding(struct sk_buff *msg)
{
	return nla_put(msg, RDMA_NLDEV_ATTR_PAD, 0, NULL);
}

static int put_grouped(struct sk_buff *msg)
{
	struct nlattr *entry = nla_nest_start(msg, RDMA_NLDEV_ATTR_DRIVER_ENTRY);

	return end_nest(msg, entry, !entry || rdma_nl_put_driver_u32(msg, "grouped", 77));
}

/* The forms that rdma cannot read come last, since it stops at the first. */
static int put_table(struct sk_buff *msg, const char *kind, u32 number)
{
	struct nlattr *table = nla_nest_start(msg, RDMA_NLDEV_ATTR_DRIVER);

	return end_nest(msg, table, !table ||
		rdma_nl_put_driver_string(msg, "kind", kind) ||
		rdma_nl_put_driver_u32(msg, "number", number) ||
		rdma_nl_put_driver_u32_hex(msg, "hex32", 0xfeedf00d) ||
		rdma_nl_put_driver_u64(msg, "big", 9876543210ULL) ||
		rdma_nl_put_driver_u64_hex(msg, "hex64", 0xfedcba9876543210ULL) ||
		put_name(msg, "s32") || nla_put_s32(msg, RDMA_NLDEV_ATTR_DRIVER_S32, -32) ||
		put_name(msg, "s64") ||
		nla_put_s64(msg, RDMA_NLDEV_ATTR_DRIVER_S64, -6400000000LL, RDMA_NLDEV_ATTR_PAD) ||
		put_name(msg, "padded") || put_padding(msg) ||
		nla_put_u64_64bit(msg, RDMA_NLDEV_ATTR_DRIVER_U64, 88, RDMA_NLDEV_ATTR_PAD) ||
		put_grouped(msg) ||
		rdma_nl_put_driver_string(msg, "kind", "again"));
}

static int report_qp(struct sk_buff *msg, struct ib_qp *qp)
{
	if (qp->qp_num <= 1)
		return 0;
	if (put_padding(msg) || put_table(msg, "qp", qp->qp_num))
		return -EMSGSIZE;
	if (qp->qp_type < IB_QPT_DRIVER)
		return 0;
	/* Like mlx5, correct the type that the core has sent. */
	return nla_put_string(msg, RDMA_NLDEV_ATTR_RES_SUBTYPE, qp->qp_type == IB_QPT_RESERVED1 ? "REG_UMR" : "DCI") ?:
	       nla_put_u8(msg, RDMA_NLDEV_ATTR_RES_TYPE, IB_QPT_DRIVER);
}

static int report_cq(struct sk_buff *msg, struct ib_cq *cq)
{
	return put_table(msg, "cq", cq->res.id);
}

static int report_mr(struct sk_buff *msg, struct ib_mr *mr)
{
	return put_table(msg, "mr", mr->res.id);
}

/* An SRQ has two tables, of which the second lacks the nested bit, like cxgb4's. */
static int report_srq(struct sk_buff *msg, struct ib_srq *srq)
{
	struct nlattr *second;

	if (put_table(msg, "srq", srq->res.id))
		return -EMSGSIZE;
	second = nla_nest_start_noflag(msg, RDMA_NLDEV_ATTR_DRIVER);
	return end_nest(msg, second, !second || rdma_nl_put_driver_u32(msg, "second", 2));
}

int report_cm_id(struct sk_buff *msg, struct rdma_cm_id *id)
{
	return put_table(msg, "cm_id", id->port_num);
}

/* A raw form is two bytes that are not text, then text that names the object. */
static int put_raw(struct sk_buff *msg, const char *kind, u32 port, u32 number)
{
	char raw[32] = { 0x00, 0xff };
	int length = 2 + scnprintf(raw + 2, sizeof(raw) - 2, "%s %u/%u", kind, port, number);

	return nla_put(msg, RDMA_NLDEV_ATTR_RES_RAW, length, raw);
}

static int raw_qp(struct sk_buff *msg, struct ib_qp *qp)
{
	return put_raw(msg, "qp", qp->port, qp->qp_num);
}

static int raw_cq(struct sk_buff *msg, struct ib_cq *cq)
{
	return put_raw(msg, "cq", 0, cq->res.id);
}

static int raw_mr(struct sk_buff *msg, struct ib_mr *mr)
{
	return put_raw(msg, "mr", 0, mr->res.id);
}

static int raw_srq(struct sk_buff *msg, struct ib_srq *srq)
{
	return put_raw(msg, "srq", 0, srq->res.id);
}

static int count_mr(struct sk_buff *msg, struct ib_mr *mr)
{
	struct nlattr *table;

	if (mr->res.id != RICH)
		return 0;
	table = nla_nest_start(msg, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);
	return end_nest(msg, table, !table ||
		rdma_nl_stat_hwcounter_entry(msg, "page_faults", 5000000001ULL) ||
		rdma_nl_stat_hwcounter_entry(msg, "page_invalidations", 52));
}

const struct ib_device_ops report_ops = {
	.fill_res_qp_entry = report_qp,
	.fill_res_cq_entry = report_cq,
	.fill_res_mr_entry = report_mr,
	.fill_res_srq_entry = report_srq,
	.fill_res_qp_entry_raw = raw_qp,
	.fill_res_cq_entry_raw = raw_cq,
	.fill_res_mr_entry_raw = raw_mr,
	.fill_res_srq_entry_raw = raw_srq,
	.fill_stat_mr_entry = count_mr,
};
