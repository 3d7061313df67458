/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#ifndef CARD_H
#define CARD_H

#include <linux/auxiliary_bus.h>
#include <linux/netdevice.h>
#include <linux/pci.h>

#include "adapter.h"

#define MAX_COUNTERS 200
#define MAX_NETDEVS 8
#define STANDARD_COUNTERS 21
#define GID_PREFIX 0xfe80000000000000ULL

#define SLOTS 32
#define MAX_BRIDGES 3 /* above one card */
#define FUNCTIONS 8 /* of one card */
#define FIRST_VF 2

struct pcie_link {
	u8 generation, lanes;
};

/* The most that a card can do. */
#define CARD_LINK ((struct pcie_link){ 5, 16 })

/* Which driver a card's functions are bound to. */
enum binding { TO_OWN, TO_NONE, TO_VFIO };

struct slot_spec {
	struct pcie_link most; /* of the root port */
	bool has_switch;
	enum binding binding;
	struct pci_dev *function; /* if set, the card goes on this function of the guest, and needs no slot */
};

/* A root port and what is below it. */
struct slot {
	struct pci_dev *bridges[MAX_BRIDGES]; /* from the top down */
	int depth; /* 0 if it is free */
	struct pcie_link card_link; /* at the start */
	enum binding binding;
	bool bare; /* its functions belong to no struct card */
};

/* The bus that a slot's card is on. */
static inline struct pci_bus *slot_bus(struct slot *s)
{
	return s->bridges[s->depth - 1]->subordinate;
}

struct function_spec {
	u16 vendor, device, class;
	u8 type; /* PCI_EXP_TYPE_* */
	struct pcie_link most, now;
};

/* Where a card's RDMA device and netdevs hang in sysfs. */
enum place {
	ON_PF,
	ON_TWO_PFS, /* a bond: the second netdev has a PCI function of its own */
	ON_VF, /* of another card */
	ON_SF, /* an auxiliary device below another card's PCI function */
	ON_PARENT, /* a sub-device shares its parent's place */
};

/* Hardware counters, in the order that the driver lists them. Spaces separate the names. */
struct counter_names {
	const char *narrow; /* these have 32 bits, and wrap */
	const char *wide;
	const char *optional;
	int pad_to; /* invented names bring their number up to this */
};

/* What a real driver shows of one kind of card. */
struct model {
	const char *name;
	const char *device_name; /* a format for ib_register_device */
	enum rdma_driver_id driver_id;
	enum place place;
	u16 vendor, device;
	const char *firmware, *node_desc;
	const char *board_id; /* with it come hca_type and hw_rev, in mlx5's formats */
	u8 node_type;
	enum rdma_link_layer link_layer;
	u32 caps; /* of each port: RDMA_CORE_* */
	u32 ports, gids;
	u8 width;
	u16 speed;
	u32 netdevs;
	bool four_uplinks; /* its first four netdevs are uplinks, and the rest represent a VF of each */
	bool idle; /* the netdevs start down */
	bool standard_counters, refuses_error_counters, no_query_qp;
	struct counter_names port_counters, device_counters;
	const struct model *smi; /* the sub-device that it can have */
};

struct counter_set {
	struct rdma_stat_desc descs[MAX_COUNTERS];
	int count, narrow;
};

struct card_port {
	enum ib_port_state state;
	u8 width;
	u16 speed;
	u64 counters[MAX_COUNTERS];
	struct rdma_hw_stats *cached; /* the core's copy of counters */
};

struct card {
	struct adapter a;
	const struct model *model;
	struct card *parent;
	struct list_head children, sibling; /* VFs and sub-functions */
	int leaving; /* children that have left that list, and are still being removed */
	bool removing;

	struct pci_dev *functions[2]; /* those that it made, or the one that it borrowed */
	struct auxiliary_device *sub_function;
	struct net_device *netdevs[MAX_NETDEVS];
	int netdev_count;

	struct card_port *ports; /* by number; entry 0 holds the device's counters */
	struct counter_set port_set, device_set;
	u64 standard[STANDARD_COUNTERS];

	/* The core wants a PD and a CQ for each QP. These two are in no list. */
	struct ib_pd pd;
	struct ib_cq cq;
};

static inline struct card *to_card(struct ib_device *ib)
{
	return container_of(ib, struct card, a.ib);
}

/* The PCI function that the card is on, or below. */
static inline struct pci_dev *card_function(struct card *c)
{
	return c->functions[0] ?: card_function(c->parent);
}

/* In switchdev mode, mlx5_esw_vports_init puts the uplink last, and the VFs from port 2 on. */
static inline u32 port_of_netdev(struct card *c, int number)
{
	if (c->model->four_uplinks)
		return number < 4 ? 3 * number + 3 : 3 * (number - 4) + 1;
	return number && c->model->ports > 1 ? number + 1 : c->model->ports;
}

/* models.c */
const struct model *find_model(const char *name);

/* card.c */
int prepare_for_cards(void);
struct card *add_card(const struct model *model, struct card *parent, u32 sfnum, const struct slot_spec *slot);
void remove_card(struct card *c);

/* card_port.c */
extern const struct ib_device_ops card_port_ops;
int init_ports(struct card *c);
int set_port_state(struct card *c, u32 port, enum ib_port_state state);

/* card_mad.c */
extern const struct ib_device_ops card_mad_ops;

/* card_counters.c */
int init_counters(struct card *c);
void free_counters(struct card *c);
int set_counter(struct card *c, u32 port, const char *name, u64 value);

/* bus.c */
int register_bus(void);
bool is_present(struct pci_bus *bus, unsigned int devfn);
bool is_imitated(struct pci_dev *pdev);
struct pci_dev *add_function(struct pci_bus *bus, unsigned int devfn, const struct function_spec *spec);
void remove_function(struct pci_dev *pdev);
struct slot *open_slot(const struct slot_spec *spec);
void close_slot(struct slot *s);
struct slot *slot_of(struct pci_dev *pdev);
void set_link_below(struct pci_dev *bridge, struct pcie_link link);

/* pci.c */
int register_pci(void);
int add_pfs(const struct model *model, const struct slot_spec *spec, struct pci_dev *functions[2]);
int plug(struct card *c, u32 sfnum, const struct slot_spec *slot);
void unplug(struct card *c);

/* netdev.c */
int register_ipoib(void);
int add_netdevs(struct card *c);
int add_partition(struct card *c, u16 pkey);
int set_carrier(struct net_device *netdev, bool on, bool open);
void remove_netdevs(struct card *c);
int set_ethtool_counter(struct net_device *netdev, const char *name, u64 value);

#endif
