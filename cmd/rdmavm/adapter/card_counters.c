// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The hardware counters and the standard counters of a card. All start at 0. */

#include <rdma/ib_mad.h>
#include <rdma/ib_pma.h>

#include "card.h"

/* The fields of the PortCounters and PortCountersExtended attributes, by their names in sysfs. */
static const struct standard_counter {
	const char *name;
	u16 first_bit;
	u8 bits; /* those with 64 are the extended ones */
} standard[STANDARD_COUNTERS] = {
	{ "symbol_error", 32, 16 },
	{ "link_error_recovery", 48, 8 },
	{ "link_downed", 56, 8 },
	{ "port_rcv_errors", 64, 16 },
	{ "port_rcv_remote_physical_errors", 80, 16 },
	{ "port_rcv_switch_relay_errors", 96, 16 },
	{ "port_xmit_discards", 112, 16 },
	{ "port_xmit_constraint_errors", 128, 8 },
	{ "port_rcv_constraint_errors", 136, 8 },
	{ "local_link_integrity_errors", 152, 4 },
	{ "excessive_buffer_overrun_errors", 156, 4 },
	{ "VL15_dropped", 176, 16 },
	{ "port_xmit_wait", 320, 32 },
	{ "port_xmit_data", 64, 64 },
	{ "port_rcv_data", 128, 64 },
	{ "port_xmit_packets", 192, 64 },
	{ "port_rcv_packets", 256, 64 },
	{ "unicast_xmit_packets", 320, 64 },
	{ "unicast_rcv_packets", 384, 64 },
	{ "multicast_xmit_packets", 448, 64 },
	{ "multicast_rcv_packets", 512, 64 },
};

static int set_standard_counter(struct card *c, const char *name, u64 value)
{
	if (!c->model->standard_counters || c->model->place == ON_PARENT)
		return -ENOENT;
	for (int i = 0; i < STANDARD_COUNTERS; i++) {
		if (!strcmp(standard[i].name, name)) {
			/* A standard counter stops at its largest value. */
			WRITE_ONCE(c->standard[i], min(value, U64_MAX >> (64 - standard[i].bits)));
			return 0;
		}
	}
	return -ENOENT;
}

/* Every port gives the function's values. The planes of an SMI device share its traffic evenly. */
static u64 standard_value(struct card *c, int i)
{
	if (c->model->place != ON_PARENT)
		return READ_ONCE(c->standard[i]);
	return standard_value(c->parent, i) / (standard[i].bits == 64 ? c->model->ports : 1);
}

static void put_big_endian(u8 *data, const struct standard_counter *field, u64 value)
{
	for (int bit = field->first_bit + field->bits - 1; value; bit--, value >>= 1)
		data[bit / 8] |= (value & 1) << (7 - bit % 8);
}

static int process_mad(struct ib_device *ib, int flags, u32 port, const struct ib_wc *wc,
		       const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
		       size_t *out_size, u16 *pkey_index)
{
	bool extended = in->mad_hdr.attr_id == IB_PMA_PORT_COUNTERS_EXT;
	void *data = ((struct ib_pma_mad *)out)->data;
	struct card *c = to_card(ib);

	if (in->mad_hdr.mgmt_class != IB_MGMT_CLASS_PERF_MGMT)
		return IB_MAD_RESULT_FAILURE;
	if (in->mad_hdr.attr_id == IB_PMA_CLASS_PORT_INFO) {
		((struct ib_class_port_info *)data)->capability_mask = IB_PMA_CLASS_CAP_EXT_WIDTH;
		return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
	}
	count_query(ib, PROCESS_MAD);
	if (has_fault(ib, extended ? REFUSE_TRAFFIC_COUNTERS : REFUSE_ERROR_COUNTERS, port) ||
	    (!extended && c->model->refuses_error_counters))
		return IB_MAD_RESULT_FAILURE;
	for (int i = 0; i < STANDARD_COUNTERS; i++)
		if (extended == (standard[i].bits == 64))
			put_big_endian(data, &standard[i], standard_value(c, i));
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

static struct counter_set *set_of(struct card *c, u32 port)
{
	return port ? &c->port_set : &c->device_set;
}

/* sysfs keeps the values for 10 ms. A test must see its change at once. */
void expire_counters(struct adapter *a)
{
	struct card *c = to_card(&a->ib);

	for (u32 port = 0; port <= c->model->ports; port++) {
		struct rdma_hw_stats *cached = READ_ONCE(c->ports[port].cached);

		if (cached)
			WRITE_ONCE(cached->timestamp, jiffies - cached->lifespan - 1);
	}
}

int set_counter(struct card *c, u32 port, const char *name, u64 value)
{
	struct counter_set *set = set_of(c, port);

	for (int i = 0; i < set->count; i++) {
		if (!strcmp(set->descs[i].name, name)) {
			WRITE_ONCE(c->ports[port].counters[i], i < set->narrow ? (u32)value : value);
			expire_counters(&c->a);
			return 0;
		}
	}
	return port ? set_standard_counter(c, name, value) : -ENOENT;
}

static struct rdma_hw_stats *alloc_port_stats(struct ib_device *ib, u32 port)
{
	struct counter_set *set = set_of(to_card(ib), port);

	return alloc_hw_stats(set->descs, set->count, RDMA_HW_STATS_DEFAULT_LIFESPAN);
}

static struct rdma_hw_stats *alloc_device_stats(struct ib_device *ib)
{
	return alloc_port_stats(ib, 0);
}

static int get_stats(struct ib_device *ib, struct rdma_hw_stats *stats, u32 port, int index)
{
	struct card_port *p = &to_card(ib)->ports[port];
	int err;

	count_query(ib, GET_HW_STATS);
	err = stats_fault(ib, port ?: DEVICE_COUNTERS);
	if (err)
		return err;
	WRITE_ONCE(p->cached, stats);
	for (int i = 0; i < stats->num_counters; i++)
		stats->value[i] = READ_ONCE(p->counters[i]);
	/* mlx5_ib_get_hw_stats claims them all for no counter but the first, and sysfs keeps no fewer. */
	return stats->num_counters - (index && index < stats->num_counters && ib->ops.driver_id == RDMA_DRIVER_MLX5);
}

/* Takes ownership of name, which is NULL if memory ran out. */
static int add_name(struct counter_set *set, const char *name, unsigned int flags)
{
	if (!name || set->count == MAX_COUNTERS) {
		kfree(name);
		return -ENOMEM;
	}
	set->descs[set->count++] = (struct rdma_stat_desc){ .name = name, .flags = flags };
	return 0;
}

static int add_names(struct counter_set *set, const char *names, unsigned int flags)
{
	int err = 0;

	while (!err && names && *names) {
		size_t length = strcspn(names, " ");

		err = add_name(set, kstrndup(names, length, GFP_KERNEL), flags);
		names = skip_spaces(names + length);
	}
	return err;
}

static int fill_set(struct counter_set *set, const struct counter_names *names)
{
	int err = add_names(set, names->narrow, 0);

	set->narrow = set->count;
	err = err ?: add_names(set, names->wide, 0);
	while (!err && set->count < names->pad_to)
		err = add_name(set, kasprintf(GFP_KERNEL, "padding_%d", set->count), 0);
	return err ?: add_names(set, names->optional, IB_STAT_FLAG_OPTIONAL);
}

int init_counters(struct card *c)
{
	struct ib_device_ops *ops = &c->a.ib.ops;
	int err = fill_set(&c->port_set, &c->model->port_counters) ?:
		  fill_set(&c->device_set, &c->model->device_counters);

	if (c->model->standard_counters)
		ops->process_mad = process_mad;
	if (c->port_set.count)
		ops->alloc_hw_port_stats = alloc_port_stats;
	if (c->device_set.count)
		ops->alloc_hw_device_stats = alloc_device_stats;
	if (c->port_set.count || c->device_set.count)
		ops->get_hw_stats = get_stats;
	if (c->model->port_counters.optional)
		ops->modify_hw_stat = counter_ops.modify_hw_stat;
	return err;
}

static void free_names(struct counter_set *set)
{
	while (set->count)
		kfree(set->descs[--set->count].name);
}

void free_counters(struct card *c)
{
	free_names(&c->port_set);
	free_names(&c->device_set);
}
