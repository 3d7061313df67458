// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The netdevs of a card, which drop every packet. The Ethernet ones follow
 * net/ethernet/mellanox/mlx5/core, and the others infiniband/ulp/ipoib.
 */

#include <linux/etherdevice.h>
#include <linux/ethtool.h>
#include <linux/if_arp.h>
#include <linux/if_infiniband.h>
#include <net/rtnetlink.h>
#include <rdma/ib_mad.h>

#include "card.h"

/* Every Ethernet netdev has the first four. The rest are mlx5's. */
#define COMMON_STATS 4
#define PRIORITY(n) \
	"rx_prio" #n "_bytes", "tx_prio" #n "_bytes", "rx_prio" #n "_pause", "rx_prio" #n "_pause_duration", \
	"tx_prio" #n "_pause", "tx_prio" #n "_pause_duration", "rx_prio" #n "_buf_discard", \
	"rx_prio" #n "_cong_discard", "rx_prio" #n "_marked"

static const char stat_names[][ETH_GSTRING_LEN] = {
	"rx_packets", "rx_bytes", "tx_packets", "tx_bytes",
	"rx_csum_none", "rx_out_of_buffer", "rx_vport_rdma_unicast_bytes", "tx_vport_rdma_unicast_bytes",
	"rx_crc_errors_phy", "rx_pause_ctrl_phy", "tx_pause_ctrl_phy", "rx_discards_phy", "tx_discards_phy",
	"link_down_events_phy", "rx_pcs_symbol_err_phy", "rx_corrected_bits_phy",
	"outbound_pci_stalled_rd", "outbound_pci_stalled_wr",
	"outbound_pci_stalled_rd_events", "outbound_pci_stalled_wr_events",
	PRIORITY(0), PRIORITY(1), PRIORITY(2), PRIORITY(3), PRIORITY(4), PRIORITY(5), PRIORITY(6), PRIORITY(7),
	"rx0_packets", "tx0_packets",
};

struct card_netdev {
	struct card *card;
	int number; /* its index in the card's netdevs */
	u16 pkey;
	int stat_count;
	u64 stats[ARRAY_SIZE(stat_names)];
};

static struct card_netdev *priv(const struct net_device *netdev)
{
	return netdev_priv(netdev);
}

static netdev_tx_t drop(struct sk_buff *skb, struct net_device *netdev)
{
	dev_kfree_skb_any(skb);
	return NETDEV_TX_OK;
}

int set_ethtool_counter(struct net_device *netdev, const char *name, u64 value)
{
	for (int i = 0; i < priv(netdev)->stat_count; i++) {
		if (!strcmp(stat_names[i], name)) {
			WRITE_ONCE(priv(netdev)->stats[i], value);
			return 0;
		}
	}
	return -ENOENT;
}

static int get_sset_count(struct net_device *netdev, int set)
{
	return set == ETH_SS_STATS ? priv(netdev)->stat_count : -EOPNOTSUPP;
}

static void get_strings(struct net_device *netdev, u32 set, u8 *names)
{
	memcpy(names, stat_names, priv(netdev)->stat_count * ETH_GSTRING_LEN);
}

static void get_ethtool_stats(struct net_device *netdev, struct ethtool_stats *request, u64 *values)
{
	memcpy(values, priv(netdev)->stats, priv(netdev)->stat_count * sizeof(u64));
}

static int get_link_ksettings(struct net_device *netdev, struct ethtool_link_ksettings *settings)
{
	static const u32 lane_megabits[] = { 2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000, 200000 };
	struct card *c = priv(netdev)->card;
	struct card_port *p = &c->ports[port_of_netdev(c, priv(netdev)->number)];
	u32 speed = ilog2(READ_ONCE(p->speed) | 1);
	int lanes = ib_width_enum_to_int(READ_ONCE(p->width));

	settings->base.speed = speed < ARRAY_SIZE(lane_megabits) && lanes > 0 ? lanes * lane_megabits[speed] : SPEED_UNKNOWN;
	settings->base.duplex = DUPLEX_FULL;
	return 0;
}

static const struct ethtool_ops ethtool_ops = {
	.get_link = ethtool_op_get_link,
	.get_link_ksettings = get_link_ksettings,
	.get_sset_count = get_sset_count,
	.get_strings = get_strings,
	.get_ethtool_stats = get_ethtool_stats,
};

/* In switchdev mode, the name tells the uplink from the representors. */
static int get_phys_port_name(struct net_device *netdev, char *name, size_t size)
{
	int number = priv(netdev)->number;

	if (priv(netdev)->card->model->ports == 1)
		return -EOPNOTSUPP;
	if (priv(netdev)->card->model->four_uplinks)
		snprintf(name, size, number < 4 ? "p%d" : "pf%dvf0", number % 4);
	else if (number)
		snprintf(name, size, "pf0vf%d", number - 1);
	else
		strscpy(name, "p0", size);
	return 0;
}

static const struct net_device_ops ethernet_ops = {
	.ndo_start_xmit = drop,
	.ndo_set_mac_address = eth_mac_addr,
	.ndo_get_phys_port_name = get_phys_port_name,
};

static void init_ethernet(struct net_device *netdev, struct card *c)
{
	u8 address[ETH_ALEN] = { 0x02, 0x11, 0x22, priv(netdev)->number };

	memcpy(address + 4, (u8 *)&c->a.ib.node_guid + 6, 2);
	eth_hw_addr_set(netdev, address);
	netdev->netdev_ops = &ethernet_ops;
	netdev->ethtool_ops = &ethtool_ops;
	netdev->priv_flags |= IFF_LIVE_ADDR_CHANGE;
	netdev->max_mtu = 9978;
	priv(netdev)->stat_count = c->model->driver_id == RDMA_DRIVER_MLX5 ? ARRAY_SIZE(stat_names) : COMMON_STATS;
}

/* A partition's link is its parent's index, in whatever namespace the parent is. */
static int get_iflink(const struct net_device *netdev)
{
	return priv(netdev)->number ? priv(netdev)->card->netdevs[0]->ifindex : netdev->ifindex;
}

static const struct net_device_ops ipoib_ops = { .ndo_start_xmit = drop, .ndo_get_iflink = get_iflink };

static size_t ipoib_info_size(const struct net_device *netdev)
{
	return 3 * nla_total_size(sizeof(u16));
}

static int put_ipoib_info(struct sk_buff *msg, const struct net_device *netdev)
{
	return nla_put_u16(msg, IFLA_IPOIB_PKEY, priv(netdev)->pkey) ?:
	       nla_put_u16(msg, IFLA_IPOIB_MODE, IPOIB_MODE_DATAGRAM) ?:
	       nla_put_u16(msg, IFLA_IPOIB_UMCAST, 0);
}

/* Without the hooks for it, ip link can neither add nor delete one of these. */
static struct rtnl_link_ops ipoib_link = {
	.kind = "ipoib",
	.netns_refund = true,
	.get_size = ipoib_info_size,
	.fill_info = put_ipoib_info,
};

int register_ipoib(void)
{
	return rtnl_link_register(&ipoib_link);
}

static ssize_t pkey_show(struct device *dev, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "0x%04x\n", priv(to_net_dev(dev))->pkey);
}

static ssize_t parent_show(struct device *dev, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "%s\n", priv(to_net_dev(dev))->card->netdevs[0]->name);
}

static DEVICE_ATTR_RO(pkey);
static DEVICE_ATTR_RO(parent);
static const struct attribute_group ipoib_group = { .attrs = (struct attribute *[]){ &dev_attr_pkey.attr, NULL } };
static const struct attribute_group partition_group = {
	.attrs = (struct attribute *[]){ &dev_attr_pkey.attr, &dev_attr_parent.attr, NULL },
};

static void init_ipoib(struct net_device *netdev, struct card *c, u16 pkey)
{
	/* The address is a byte of flags, a QP number and the port's GID. */
	__be32 address[INFINIBAND_ALEN / 4] = { cpu_to_be32(0x1000 + priv(netdev)->number), cpu_to_be32(GID_PREFIX >> 32) };

	memcpy(&address[3], &c->a.ib.node_guid, sizeof(__be64));
	netdev->type = ARPHRD_INFINIBAND;
	netdev->header_ops = NULL;
	netdev->addr_len = INFINIBAND_ALEN;
	dev_addr_set(netdev, (u8 *)address);
	netdev->mtu = netdev->max_mtu = 4092;
	netdev->features |= NETIF_F_VLAN_CHALLENGED;
	netdev->netdev_ops = &ipoib_ops;
	netdev->rtnl_link_ops = &ipoib_link;
	netdev->sysfs_groups[0] = priv(netdev)->number ? &partition_group : &ipoib_group;
	priv(netdev)->pkey = pkey;
}

/* With open, this also sets the netdev up. */
int set_carrier(struct net_device *netdev, bool on, bool open)
{
	int err;

	rtnl_lock();
	if (on)
		netif_carrier_on(netdev);
	else
		netif_carrier_off(netdev);
	err = open ? dev_open(netdev, NULL) : 0;
	/* Asking for the link brings operstate up to date, which could otherwise take a second. */
	ethtool_op_get_link(netdev);
	rtnl_unlock();
	return err;
}

static int add_netdev(struct card *c, const char *name, struct device *parent, u16 pkey)
{
	struct net_device *netdev;
	int err;

	if (c->netdev_count == MAX_NETDEVS)
		return -ENOSPC;
	netdev = alloc_netdev(sizeof(struct card_netdev), name, NET_NAME_ENUM, ether_setup);
	if (!netdev)
		return -ENOMEM;
	priv(netdev)->card = c;
	priv(netdev)->number = c->netdev_count;
	SET_NETDEV_DEV(netdev, parent);
	if (c->model->link_layer == IB_LINK_LAYER_INFINIBAND)
		init_ipoib(netdev, c, pkey);
	else
		init_ethernet(netdev, c);
	/* A netdev whose carrier has never changed has the operstate "unknown". */
	netif_carrier_off(netdev);
	err = register_netdev(netdev);
	if (err) {
		free_netdev(netdev);
		return err;
	}
	c->netdevs[c->netdev_count++] = netdev;
	return set_carrier(netdev, c->ports[1].state == IB_PORT_ACTIVE, !c->model->idle);
}

int add_netdevs(struct card *c)
{
	bool ipoib = c->model->link_layer == IB_LINK_LAYER_INFINIBAND;
	int err = 0;

	for (int i = 0; !err && i < c->model->netdevs; i++) {
		struct device *parent = i && c->functions[1] ? &c->functions[1]->dev : c->a.ib.dev.parent;

		err = add_netdev(c, ipoib ? "ib%d" : "eth%d", parent, IB_DEFAULT_PKEY_FULL);
		/* No port names an IPoIB netdev, or the second member of a bond. */
		if (!err && i < c->model->ports && !ipoib)
			err = ib_device_set_netdev(&c->a.ib, c->netdevs[i], port_of_netdev(c, i));
	}
	return err;
}

int add_partition(struct card *c, u16 pkey)
{
	char name[IFNAMSIZ];

	if (c->model->link_layer != IB_LINK_LAYER_INFINIBAND || !c->netdev_count)
		return -EOPNOTSUPP;
	snprintf(name, sizeof(name), "%.10s.%04x", c->netdevs[0]->name, pkey);
	return add_netdev(c, name, c->a.ib.dev.parent, pkey);
}

void remove_netdevs(struct card *c)
{
	while (c->netdev_count) {
		struct net_device *netdev = c->netdevs[--c->netdev_count];

		/* If the RDMA device was never registered, the core still holds the netdev. */
		if (c->netdev_count < c->model->ports)
			ib_device_set_netdev(&c->a.ib, NULL, port_of_netdev(c, c->netdev_count));
		unregister_netdev(netdev);
		free_netdev(netdev);
	}
}
