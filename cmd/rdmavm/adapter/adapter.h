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
	REFUSE_ERROR_COUNTERS,
	REFUSE_TRAFFIC_COUNTERS,
	FAULTS
};

/* In place of a port, this subject of a fault means a card's device-wide counters. */
#define DEVICE_COUNTERS 256

/* The calls that a real driver would pass on to its firmware. */
enum query { QUERY_PORT, GET_HW_STATS, PROCESS_MAD, QUERY_QP, QUERIES };

struct adapter {
	struct ib_device ib;
	struct list_head node; /* in the list of adapters */
	struct net_device *netdev; /* only compared: the core holds it */
	struct ib_device *sub;
	bool is_card; /* it is the start of a struct card */

	struct ib_pd *pds[PAIR];
	struct ib_cq *cqs[PAIR];
	struct ib_mr *mrs[PAIR];
	struct ib_srq *srqs[PAIR];
	struct xarray qps; /* by qp_key */
	struct list_head process_objects;
	atomic_t counter_ids;
	atomic_t queries[QUERIES];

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

/* The core's own background work is left out, so that a count depends only on the test. */
static inline void count_query(struct ib_device *ib, enum query query)
{
	if (!(current->flags & PF_KTHREAD))
		atomic_inc(&to_adapter(ib)->queries[query]);
}

struct process_spec {
	u32 owner; /* see get_owner */
	u32 pds, cqs, mrs;
	u64 mr_bytes;
};

struct qp_spec {
	u32 qpn;
	enum ib_qp_type type;
	u32 port;
	bool shares_srq;
	u32 user; /* its owner, as get_owner takes it, or 0 for this module */
};

/* device.c */
extern struct mutex sub_lock;
void init_adapter(struct adapter *a);
void list_adapter(struct adapter *a);
void unlist_adapter(struct adapter *a);
struct adapter *adapter_get(u32 index);
bool any_adapter(bool (*matches)(struct adapter *a, u32 value), u32 value);
int query_default_pkey(struct ib_device *ib, u32 port, u16 index, u16 *pkey);

DEFINE_FREE(adapter, struct adapter *, if (_T) ib_device_put(&_T->ib))

/* objects.c */
extern const struct ib_device_ops object_ops;
int make_objects(struct adapter *a);
void free_objects(struct adapter *a);
void free_qps(struct adapter *a, struct ib_cq *cq);
int add_qp(struct adapter *a, const struct qp_spec *spec);
int del_qp(struct adapter *a, u32 qpn);

/* process.c */
struct task_struct *get_owner(u32 owner);
int add_process(struct adapter *a, const struct process_spec *spec);
void del_process(struct adapter *a, u32 owner);
void use_process_objects(struct adapter *a, u32 owner, struct ib_pd **pd, struct ib_qp_init_attr *init);

/* report.c */
extern const struct ib_device_ops report_ops;
int report_cm_id(struct sk_buff *msg, struct rdma_cm_id *id);

/* counters.c */
extern const struct ib_device_ops counter_ops;
extern atomic_t blocked_readers;
void wake_readers(void);
struct rdma_hw_stats *alloc_hw_stats(const struct rdma_stat_desc *descs, int count, unsigned long lifespan);
int stats_fault(struct ib_device *ib, u32 subject);

/* card_counters.c */
void expire_counters(struct adapter *a);

/* cmid.c */
int add_cm_ids(u32 addr, u16 port);

/* frmr.c */
int make_pools(struct ib_device *ib);
void free_pools(struct ib_device *ib);

#endif
