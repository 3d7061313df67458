/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#ifndef ADAPTER_H
#define ADAPTER_H

#include <linux/module.h>
#include <linux/xarray.h>
#include <rdma/ib_verbs.h>

#define PORTS 2
#define PAIR 2 /* a device has two of each object: a plain one and a rich one */
#define PLAIN 0
#define RICH 1

/* The error of every injected fault. No core code returns it. */
#define FAULT (-EREMOTEIO)

enum fault {
	FAIL_QUERY_PORT,
	FAIL_GET_STATS,
	BLOCK_GET_STATS,
	FAIL_MODIFY_STAT,
	FAIL_NEW_COUNTER,
	FAIL_QUERY_QP,
	FAULTS
};

struct adapter {
	struct ib_device ib;
	struct list_head node; /* in the list of adapters */
	struct net_device *netdev; /* only compared: the core holds it */
	struct ib_device *sub;

	struct ib_pd *pds[PAIR];
	struct ib_cq *cqs[PAIR];
	struct ib_mr *mrs[PAIR];
	struct ib_srq *srqs[PAIR];
	struct xarray qps; /* by qp_key */
	atomic_t counter_ids;

	/* Each is the port, counter index or QP number it applies to, or 0. */
	u32 faults[FAULTS];
};

static inline struct adapter *to_adapter(struct ib_device *ib)
{
	return container_of(ib, struct adapter, ib);
}

static inline bool has_fault(struct ib_device *ib, enum fault fault, u32 subject)
{
	return subject && READ_ONCE(to_adapter(ib)->faults[fault]) == subject;
}

struct qp_spec {
	u32 qpn;
	enum ib_qp_type type;
	u32 port;
	bool shares_srq;
	bool user; /* owned by the current thread, not by this module */
};

/* device.c */
struct adapter *adapter_get(u32 index);

/* objects.c */
extern const struct ib_device_ops object_ops;
int make_objects(struct adapter *a);
void free_objects(struct adapter *a);
int add_qp(struct adapter *a, const struct qp_spec *spec);
int del_qp(struct adapter *a, u32 qpn);

/* report.c */
extern const struct ib_device_ops report_ops;
int report_cm_id(struct sk_buff *msg, struct rdma_cm_id *id);

/* counters.c */
extern const struct ib_device_ops counter_ops;
extern atomic_t blocked_readers;
void wake_readers(void);

/* cmid.c */
int add_cm_ids(u32 addr, u16 port);

/* frmr.c */
int make_pools(struct ib_device *ib);
void free_pools(struct ib_device *ib);

#endif
