// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * An imitation of one change that NVIDIA's OFED makes to ib_core: sysfs shows a GID as zeros
 * to a thread outside the network namespace of the GID's netdev. It applies to every device.
 * OFED also refuses that GID's files in gid_attrs, which this leaves alone.
 */

#include <linux/kprobes.h>
#include <linux/moduleparam.h>
#include <linux/nsproxy.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_sysfs.h>

#include "adapter.h"

/* The arguments of one call of show_port_gid. */
struct gid_read {
	struct ib_device *ib;
	u32 port;
	struct ib_port_attribute *file;
	char *text;
};

static bool hide_foreign_gids;

static int before_read(struct kretprobe_instance *call, struct pt_regs *regs)
{
	struct gid_read *read = (void *)call->data;

	read->ib = (void *)regs_get_kernel_argument(regs, 0);
	read->port = regs_get_kernel_argument(regs, 1);
	read->file = (void *)regs_get_kernel_argument(regs, 2);
	read->text = (void *)regs_get_kernel_argument(regs, 3);
	return 0;
}

static int after_read(struct kretprobe_instance *call, struct pt_regs *regs)
{
	static const union ib_gid zeros;
	struct gid_read *read = (void *)call->data;
	const struct ib_gid_attr *entry;
	struct net_device *netdev;
	int index;

	if (kstrtoint(read->file->attr.name, 10, &index))
		return 0;
	entry = rdma_get_gid_attr(read->ib, read->port, index);
	if (IS_ERR(entry))
		return 0;
	rcu_read_lock();
	netdev = rcu_dereference(entry->ndev);
	/* Every GID is as long as any other, so the return value stays right. */
	if (netdev && dev_net(netdev) != current->nsproxy->net_ns)
		sysfs_emit(read->text, "%pI6\n", zeros.raw);
	rcu_read_unlock();
	rdma_put_gid_attr(entry);
	return 0;
}

static int set_hiding(const char *text, const struct kernel_param *param)
{
	static struct kretprobe probe;
	bool on;
	int err = kstrtobool(text, &on);

	if (err || on == hide_foreign_gids)
		return err;
	if (on) {
		probe = (struct kretprobe){
			.kp.symbol_name = "ib_core:show_port_gid",
			.entry_handler = before_read,
			.handler = after_read,
			.data_size = sizeof(struct gid_read),
			.maxactive = 64,
		};
		err = register_kretprobe(&probe);
	} else {
		unregister_kretprobe(&probe);
	}
	hide_foreign_gids = on && !err;
	return err;
}

module_param_call(hide_foreign_gids, set_hiding, NULL, NULL, 0200);
