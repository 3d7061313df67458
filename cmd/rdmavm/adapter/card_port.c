// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The ports of a card. */

#include <rdma/ib_mad.h>

#include "card.h"

int init_ports(struct card *c)
{
	c->ports = kvcalloc(c->model->ports + 1, sizeof(*c->ports), GFP_KERNEL);
	if (!c->ports)
		return -ENOMEM;
	for (u32 port = 1; port <= c->model->ports; port++) {
		c->ports[port].state = IB_PORT_ACTIVE;
		c->ports[port].width = c->model->width;
		c->ports[port].speed = c->model->speed;
	}
	return 0;
}

int set_port_state(struct card *c, u32 port, enum ib_port_state state)
{
	struct ib_event event = {
		.device = &c->a.ib,
		.element.port_num = port,
		.event = state == IB_PORT_ACTIVE ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR,
	};
	int err = 0;

	WRITE_ONCE(c->ports[port].state, state);
	for (int i = 0; !err && i < c->netdev_count; i++)
		if (port_of_netdev(c, i) == port)
			err = set_carrier(c->netdevs[i], state == IB_PORT_ACTIVE, state != IB_PORT_DOWN);
	ib_dispatch_event(&event);
	return err;
}

/* As in mlx5_query_port_roce, an Ethernet port is down unless its netdev, or its bond, is up. */
static bool netdev_is_up(struct card *c, u32 port)
{
	for (int i = 0; i < c->netdev_count; i++) {
		struct net_device *netdev = c->netdevs[i];

		if (port_of_netdev(c, i) != port)
			continue;
		guard(rcu)();
		if (c->model->place == ON_TWO_PFS)
			netdev = netdev_master_upper_dev_get_rcu(netdev) ?: netdev;
		return netif_running(netdev);
	}
	return false;
}

static int query_port(struct ib_device *ib, u32 port, struct ib_port_attr *attr)
{
	struct card *c = to_card(ib);
	bool ethernet = c->model->link_layer == IB_LINK_LAYER_ETHERNET;

	count_query(ib, QUERY_PORT);
	if (has_fault(ib, FAIL_QUERY_PORT, port))
		return FAULT;
	attr->state = ethernet && !netdev_is_up(c, port) ? IB_PORT_DOWN : READ_ONCE(c->ports[port].state);
	if (attr->state != IB_PORT_DOWN)
		attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	else
		attr->phys_state = ethernet ? IB_PORT_PHYS_STATE_DISABLED : IB_PORT_PHYS_STATE_POLLING;
	attr->active_width = READ_ONCE(c->ports[port].width);
	attr->active_speed = READ_ONCE(c->ports[port].speed);
	attr->max_mtu = IB_MTU_4096;
	attr->active_mtu = ethernet ? IB_MTU_1024 : IB_MTU_4096;
	attr->gid_tbl_len = c->model->gids;
	attr->pkey_tbl_len = 1;
	attr->ip_gids = ethernet && c->model->gids;
	if (c->model->link_layer == IB_LINK_LAYER_INFINIBAND) {
		attr->subnet_prefix = GID_PREFIX;
		attr->lid = 0x100 + (u8)be64_to_cpu(ib->node_guid);
		attr->sm_lid = 1;
	}
	return 0;
}

static int get_port_immutable(struct ib_device *ib, u32 port, struct ib_port_immutable *immutable)
{
	const struct model *model = to_card(ib)->model;

	immutable->core_cap_flags = model->caps;
	immutable->gid_tbl_len = model->gids;
	immutable->pkey_tbl_len = 1;
	immutable->max_mad_size = model->caps & RDMA_CORE_CAP_IB_MAD ? IB_MGMT_MAD_SIZE : 0;
	return 0;
}

static enum rdma_link_layer get_link_layer(struct ib_device *ib, u32 port)
{
	return to_card(ib)->model->link_layer;
}

/* The core does not ask this of a RoCE port. An unused entry has the prefix alone. */
static int query_gid(struct ib_device *ib, u32 port, int index, union ib_gid *gid)
{
	gid->global.subnet_prefix = cpu_to_be64(GID_PREFIX);
	gid->global.interface_id = index ? 0 : ib->node_guid;
	return 0;
}

/* With this hook, the core fills a RoCE port's GID table from the netdev's addresses. */
static int accept_gid(const struct ib_gid_attr *attr, void **context)
{
	return 0;
}

const struct ib_device_ops card_port_ops = {
	.query_port = query_port,
	.get_port_immutable = get_port_immutable,
	.get_link_layer = get_link_layer,
	.query_gid = query_gid,
	.add_gid = accept_gid,
	.del_gid = accept_gid,
	.query_pkey = query_default_pkey,
};
