// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Devices and their ports, and the link types that make them. */

#include <linux/netdevice.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_pma.h>
#include <rdma/rdma_netlink.h>

#include "adapter.h"

#define GUID_BASE 0x1122334400000000ULL
#define PREFIX_BASE 0xfec0000000abcd00ULL

static LIST_HEAD(adapters);
static DEFINE_MUTEX(adapters_lock);
DEFINE_MUTEX(sub_lock);

void init_adapter(struct adapter *a)
{
	INIT_LIST_HEAD(&a->node);
	INIT_LIST_HEAD(&a->process_objects);
	xa_init(&a->qps);
	a->ib.num_comp_vectors = 1;
}

/* The knobs reach only the adapters that are in the list. */
void list_adapter(struct adapter *a)
{
	guard(mutex)(&adapters_lock);
	list_add(&a->node, &adapters);
}

void unlist_adapter(struct adapter *a)
{
	guard(mutex)(&adapters_lock);
	list_del(&a->node);
}

/* The caller releases the result with ib_device_put. */
struct adapter *adapter_get(u32 index)
{
	struct adapter *a;

	guard(mutex)(&adapters_lock);
	list_for_each_entry(a, &adapters, node)
		if (a->ib.index == index && ib_device_try_get(&a->ib))
			return a;
	return NULL;
}

bool any_adapter(bool (*matches)(struct adapter *a, u32 value), u32 value)
{
	struct adapter *a;

	guard(mutex)(&adapters_lock);
	list_for_each_entry(a, &adapters, node)
		if (matches(a, value))
			return true;
	return false;
}

static int query_device(struct ib_device *ib, struct ib_device_attr *attr, struct ib_udata *udata)
{
	attr->sys_image_guid = cpu_to_be64(0x8877665544332211ULL);
	attr->device_cap_flags = IB_DEVICE_AUTO_PATH_MIG | IB_DEVICE_SYS_IMAGE_GUID | BIT_ULL(62);
	attr->kernel_cap_flags = IBK_LOCAL_DMA_LKEY;
	/* A sub-device has no such hook, and so refuses to be deleted as a link. */
	if (ib->ops.dealloc_driver)
		attr->kernel_cap_flags |= IBK_ALLOW_USER_UNREG;
	attr->max_pd = 100001;
	attr->max_cq = 100002;
	attr->max_qp = 100003;
	attr->max_mr = 100004;
	attr->max_srq = 100005;
	return 0;
}

static void get_fw_str(struct ib_device *ib, char *str)
{
	strscpy(str, "12.34.5678", IB_FW_VERSION_NAME_MAX);
}

static int query_port(struct ib_device *ib, u32 port, struct ib_port_attr *attr)
{
	if (has_fault(ib, FAIL_QUERY_PORT, port))
		return FAULT;
	attr->state = port == 2 ? IB_PORT_ARMED : IB_PORT_ACTIVE;
	attr->phys_state = port == 2 ? IB_PORT_PHYS_STATE_LINK_ERROR_RECOVERY : IB_PORT_PHYS_STATE_LINK_UP;
	attr->port_cap_flags = IB_PORT_SM | IB_PORT_TRAP_SUP | IB_PORT_CAP_MASK2_SUP;
	attr->port_cap_flags2 = IB_PORT_VIRT_SUP;
	attr->subnet_prefix = PREFIX_BASE + port;
	attr->lid = 0x1100 + 0x10 * port;
	attr->sm_lid = 0x2200 + port;
	attr->lmc = 2 + port;
	attr->max_mtu = attr->active_mtu = IB_MTU_4096;
	attr->active_width = IB_WIDTH_4X;
	attr->active_speed = IB_SPEED_EDR;
	attr->gid_tbl_len = attr->pkey_tbl_len = 1;
	return 0;
}

static int get_port_immutable(struct ib_device *ib, u32 port, struct ib_port_immutable *immutable)
{
	immutable->core_cap_flags = RDMA_CORE_CAP_PROT_IB;
	immutable->gid_tbl_len = immutable->pkey_tbl_len = 1;
	return 0;
}

static int query_gid(struct ib_device *ib, u32 port, int index, union ib_gid *gid)
{
	gid->global.subnet_prefix = cpu_to_be64(PREFIX_BASE + port);
	gid->global.interface_id = ib->node_guid | cpu_to_be64(port << 24);
	return 0;
}

int query_default_pkey(struct ib_device *ib, u32 port, u16 index, u16 *pkey)
{
	*pkey = IB_DEFAULT_PKEY_FULL;
	return 0;
}

/* Answers the performance queries behind ports/N/counters in sysfs. */
static int process_mad(struct ib_device *ib, int flags, u32 port, const struct ib_wc *wc,
		       const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
		       size_t *out_size, u16 *pkey_index)
{
	void *data = ((struct ib_pma_mad *)out)->data;
	struct ib_pma_portcounters_ext *traffic = data;
	struct ib_class_port_info *info = data;

	if (in->mad_hdr.attr_id == IB_PMA_CLASS_PORT_INFO) {
		info->capability_mask = IB_PMA_CLASS_CAP_EXT_WIDTH;
	} else if (in->mad_hdr.attr_id == IB_PMA_PORT_COUNTERS_EXT) {
		traffic->port_xmit_data = cpu_to_be64(10000000000ULL + port);
		traffic->port_rcv_data = cpu_to_be64(20000000000ULL + port);
		traffic->port_xmit_packets = cpu_to_be64(30000 + port);
		traffic->port_rcv_packets = cpu_to_be64(40000 + port);
	}
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

/*
 * These devices have no post_send or alloc_ucontext, so no other module attaches to one
 * and makes objects of its own.
 */
static const struct ib_device_ops port_ops = {
	.owner = THIS_MODULE,
	.query_device = query_device,
	.get_dev_fw_str = get_fw_str,
	.query_port = query_port,
	.get_port_immutable = get_port_immutable,
	.query_gid = query_gid,
	.query_pkey = query_default_pkey,
};

static struct adapter *alloc_adapter(__be64 guid)
{
	struct adapter *a = ib_alloc_device(adapter, ib);

	if (!a)
		return NULL;
	init_adapter(a);
	a->ib.node_type = RDMA_NODE_IB_CA;
	a->ib.node_guid = guid;
	a->ib.phys_port_cnt = PORTS;
	ib_set_device_ops(&a->ib, &port_ops);
	return a;
}

/* Frees the device if it cannot be registered. */
static int register_or_free(struct adapter *a, const char *name)
{
	int err = ib_register_device(&a->ib, name, NULL);

	if (err)
		ib_dealloc_device(&a->ib);
	return err;
}

static struct ib_device *add_sub_dev(struct ib_device *parent, enum rdma_nl_dev_type type, const char *name)
{
	struct adapter *sub;
	int err;

	guard(mutex)(&sub_lock);
	if (type != RDMA_DEVICE_TYPE_SMI)
		return ERR_PTR(-EOPNOTSUPP);
	/* One at a time, like mlx5. */
	if (to_adapter(parent)->sub)
		return ERR_PTR(-EEXIST);
	sub = alloc_adapter(parent->node_guid);
	if (!sub)
		return ERR_PTR(-ENOMEM);
	ib_mark_name_assigned_by_user(&sub->ib);
	err = register_or_free(sub, name);
	if (err)
		return ERR_PTR(err);
	to_adapter(parent)->sub = &sub->ib;
	return &sub->ib;
}

static void del_sub_dev(struct ib_device *sub)
{
	guard(mutex)(&sub_lock);
	to_adapter(sub->parent)->sub = NULL;
	ib_unregister_device(sub);
	ib_dealloc_device(sub);
}

/* Having this hook is what lets a device move between namespaces. */
static void disassociate_ucontext(struct ib_ucontext *context)
{
}

static void dealloc_driver(struct ib_device *ib)
{
	struct adapter *a = to_adapter(ib);

	unlist_adapter(a);
	free_objects(a);
	free_pools(ib);
}

static const struct ib_device_ops adapter_ops = {
	.process_mad = process_mad,
	.add_sub_dev = add_sub_dev,
	.del_sub_dev = del_sub_dev,
	.disassociate_ucontext = disassociate_ucontext,
	.dealloc_driver = dealloc_driver,
};

static int new_adapter(const char *name, struct net_device *netdev)
{
	struct adapter *a = alloc_adapter(cpu_to_be64(GUID_BASE + netdev->ifindex));
	int err;

	if (!a)
		return -ENOMEM;
	a->ib.local_dma_lkey = 0x10ca1d3a;
	a->ib.use_cq_dim = true;
	a->netdev = netdev;
	ib_mark_name_assigned_by_user(&a->ib);
	ib_set_device_ops(&a->ib, &adapter_ops);
	ib_set_device_ops(&a->ib, &object_ops);
	ib_set_device_ops(&a->ib, &report_ops);
	ib_set_device_ops(&a->ib, &counter_ops);
	err = make_pools(&a->ib) ?: ib_device_set_netdev(&a->ib, netdev, 1);
	if (err) {
		ib_dealloc_device(&a->ib);
		return err;
	}

	/* Objects need a registered device, which anyone may delete at once. */
	get_device(&a->ib.dev);
	err = register_or_free(a, name);
	if (!err && ib_device_try_get(&a->ib)) {
		err = make_objects(a);
		list_adapter(a);
		if (err)
			ib_unregister_device_and_put(&a->ib);
		else
			ib_device_put(&a->ib);
	}
	put_device(&a->ib.dev);
	return err;
}

static int new_switch(const char *name, struct net_device *netdev)
{
	struct adapter *a = alloc_adapter(cpu_to_be64(GUID_BASE + netdev->ifindex));

	if (!a)
		return -ENOMEM;
	a->ib.node_type = RDMA_NODE_IB_SWITCH;
	a->ib.is_switch = true;
	a->ib.ops.dealloc_driver = dealloc_driver;
	return register_or_free(a, name);
}

/* Like hardware, an adapter outlives its netdev. */
static int netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct adapter *a;

	if (event != NETDEV_UNREGISTER)
		return NOTIFY_DONE;
	guard(mutex)(&adapters_lock);
	list_for_each_entry(a, &adapters, node) {
		if (a->netdev == netdev_notifier_info_to_dev(info)) {
			a->netdev = NULL;
			ib_device_set_netdev(&a->ib, NULL, 1);
		}
	}
	return NOTIFY_OK;
}

static struct notifier_block netdev_notifier = { .notifier_call = netdev_event };
static struct rdma_link_ops adapter_link = { .type = "adapter", .newlink = new_adapter };
static struct rdma_link_ops switch_link = { .type = "adapter_switch", .newlink = new_switch };

static int __init adapter_init(void)
{
	int err = register_netdevice_notifier(&netdev_notifier);

	if (err)
		return err;
	rdma_link_register(&adapter_link);
	rdma_link_register(&switch_link);
	return 0;
}

/* There is no exit, because cmid.c leaves a hook in another driver's device. */
module_init(adapter_init);
MODULE_DESCRIPTION("A fake InfiniBand adapter for testing RDMA netlink clients");
MODULE_LICENSE("Dual MIT/GPL");
