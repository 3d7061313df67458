// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Port counters, optional counters and QP counters. Their values never change. */

#include <linux/version.h>
#include <linux/wait.h>

#include "adapter.h"

/* Linux 6.15 let QP counters count the optional counters, and changed their hooks. */
#define HAS_OPCOUNTERS (LINUX_VERSION_CODE >= KERNEL_VERSION(6, 15, 0))

/* The core wants the optional ones last. */
static const struct rdma_stat_desc descs[] = {
	{ .name = "rx_requests" },
	{ .name = "tx_requests" },
	{ .name = "opt_a", .flags = IB_STAT_FLAG_OPTIONAL },
	{ .name = "opt_b", .flags = IB_STAT_FLAG_OPTIONAL },
	{ .name = "opt_c", .flags = IB_STAT_FLAG_OPTIONAL },
};

atomic_t blocked_readers;
static DECLARE_WAIT_QUEUE_HEAD(readers);

void wake_readers(void)
{
	wake_up_all(&readers);
}

/* The optional counters start off. */
struct rdma_hw_stats *alloc_hw_stats(const struct rdma_stat_desc *descs, int count, unsigned long lifespan)
{
	struct rdma_hw_stats *stats = rdma_alloc_hw_stats_struct(descs, count, lifespan);

	for (int i = 0; stats && i < count; i++)
		if (descs[i].flags & IB_STAT_FLAG_OPTIONAL)
			set_bit(i, stats->is_disabled);
	return stats;
}

static struct rdma_hw_stats *alloc_stats(struct ib_device *ib, u32 port)
{
	/* A lifespan of 0 keeps sysfs from caching. */
	return alloc_hw_stats(descs, ARRAY_SIZE(descs), 0);
}

static void fill_stats(struct rdma_hw_stats *stats, u64 base)
{
	for (int i = 0; i < stats->num_counters; i++)
		stats->value[i] = base + i;
}

/* Blocks or fails, if a fault says that reading these counters should. */
int stats_fault(struct ib_device *ib, u32 subject)
{
	if (has_fault(ib, BLOCK_GET_STATS, subject)) {
		int err;

		atomic_inc(&blocked_readers);
		err = wait_event_killable(readers, !has_fault(ib, BLOCK_GET_STATS, subject));
		atomic_dec(&blocked_readers);
		if (err)
			return err;
	}
	return has_fault(ib, FAIL_GET_STATS, subject) ? FAULT : 0;
}

static int get_stats(struct ib_device *ib, struct rdma_hw_stats *stats, u32 port, int index)
{
	int err = stats_fault(ib, port);

	if (err)
		return err;
	fill_stats(stats, 10000000000ULL * port);
	return stats->num_counters;
}

static int modify_stat(struct ib_device *ib, u32 port, unsigned int index, bool enable)
{
	return has_fault(ib, FAIL_MODIFY_STAT, index) ? FAULT : 0;
}

/* This runs once for each counter, so it also numbers them, from 0. */
static struct rdma_hw_stats *alloc_qp_stats(struct rdma_counter *counter)
{
	if (has_fault(counter->device, FAIL_NEW_COUNTER, counter->port))
		return NULL;
	counter->id = atomic_fetch_inc(&to_adapter(counter->device)->counter_ids);
	return alloc_stats(counter->device, counter->port);
}

static int update_qp_stats(struct rdma_counter *counter)
{
	fill_stats(counter->stats, 1000 * (counter->id + 1));
	return 0;
}

static int dealloc_counter(struct rdma_counter *counter)
{
	return 0;
}

#if HAS_OPCOUNTERS
struct fake_counter { struct rdma_counter ib; };

static void init_counter(struct rdma_counter *counter)
{
}

static int bind_qp(struct rdma_counter *counter, struct ib_qp *qp, u32 port)
{
	if (counter->mode.mode == RDMA_COUNTER_MODE_AUTO && counter->mode.bind_opcnt)
		bitmap_zero(counter->stats->is_disabled, ARRAY_SIZE(descs));
	qp->counter = counter;
	return 0;
}

static int unbind_qp(struct ib_qp *qp, u32 port)
{
	qp->counter = NULL;
	return 0;
}
#else
static int bind_qp(struct rdma_counter *counter, struct ib_qp *qp)
{
	qp->counter = counter;
	return 0;
}

static int unbind_qp(struct ib_qp *qp)
{
	qp->counter = NULL;
	return 0;
}
#endif

const struct ib_device_ops counter_ops = {
	.alloc_hw_port_stats = alloc_stats,
	.get_hw_stats = get_stats,
	.modify_hw_stat = modify_stat,
	.counter_alloc_stats = alloc_qp_stats,
	.counter_update_stats = update_qp_stats,
	.counter_dealloc = dealloc_counter,
	.counter_bind_qp = bind_qp,
	.counter_unbind_qp = unbind_qp,
#if HAS_OPCOUNTERS
	.counter_init = init_counter,
	INIT_RDMA_OBJ_SIZE(rdma_counter, fake_counter, ib),
#endif
};
