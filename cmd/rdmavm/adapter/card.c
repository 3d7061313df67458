// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Makes and removes the RDMA device of a card. */

#include "card.h"

#define GUID_BASE 0x0211220300000000ULL

static atomic_t cards_made;

static int query_device(struct ib_device *ib, struct ib_device_attr *attr, struct ib_udata *udata)
{
	struct card *c = to_card(ib);

	attr->sys_image_guid = c->parent ? c->parent->a.ib.node_guid : ib->node_guid;
	attr->vendor_part_id = card_function(c)->device;
	attr->max_pd = attr->max_cq = attr->max_qp = attr->max_mr = 1 << 17;
	return 0;
}

static void get_fw_str(struct ib_device *ib, char *str)
{
	strscpy(str, to_card(ib)->model->firmware ?: "", IB_FW_VERSION_NAME_MAX);
}

static struct card *card_of(struct device *dev)
{
	return to_card(rdma_device_to_ibdev(dev));
}

static ssize_t board_id_show(struct device *dev, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "%s\n", card_of(dev)->model->board_id);
}

static ssize_t hca_type_show(struct device *dev, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "MT%d\n", card_function(card_of(dev))->device);
}

static ssize_t hw_rev_show(struct device *dev, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "%x\n", card_function(card_of(dev))->revision);
}

static DEVICE_ATTR_RO(board_id);
static DEVICE_ATTR_RO(hca_type);
static DEVICE_ATTR_RO(hw_rev);
static struct attribute *board_attrs[] = { &dev_attr_board_id.attr, &dev_attr_hca_type.attr, &dev_attr_hw_rev.attr, NULL };
static const struct attribute_group board_group = { .attrs = board_attrs };

/* Having this hook gives a device its uverbs node, through which netlink reports the driver's ID. */
static int refuse_context(struct ib_ucontext *context, struct ib_udata *udata)
{
	return -EOPNOTSUPP;
}

static void ignore_context(struct ib_ucontext *context)
{
}

struct fake_context { struct ib_ucontext ib; };

static const struct ib_device_ops context_ops = {
	.alloc_ucontext = refuse_context,
	.dealloc_ucontext = ignore_context,
	.disassociate_ucontext = ignore_context,
	INIT_RDMA_OBJ_SIZE(ib_ucontext, fake_context, ib),
};

/* Undoes as much of new_card as was done. The RDMA device must not be registered. */
static void free_card(struct card *c)
{
	free_qps(&c->a, NULL);
	del_process(&c->a, 0);
	remove_netdevs(c);
	unplug(c);
	free_counters(c);
	kvfree(c->ports);
	ib_dealloc_device(&c->a.ib);
}

void remove_card(struct card *c)
{
	ib_unregister_device(&c->a.ib);
	unlist_adapter(&c->a);
	free_card(c);
}

static struct card *new_card(const struct model *model, const char *name, struct card *parent, u32 sfnum, const struct slot_spec *slot);

static struct ib_device *add_smi(struct ib_device *ib, enum rdma_nl_dev_type type, const char *name)
{
	struct card *parent = to_card(ib), *smi;

	if (type != RDMA_DEVICE_TYPE_SMI || !parent->model->smi)
		return ERR_PTR(-EOPNOTSUPP);
	guard(mutex)(&sub_lock);
	if (parent->a.sub)
		return ERR_PTR(-EEXIST);
	smi = new_card(parent->model->smi, name, parent, 0, NULL);
	if (IS_ERR(smi))
		return ERR_CAST(smi);
	parent->a.sub = &smi->a.ib;
	return parent->a.sub;
}

static void remove_smi(struct ib_device *smi)
{
	guard(mutex)(&sub_lock);
	to_adapter(smi->parent)->sub = NULL;
	remove_card(to_card(smi));
}

static const struct ib_device_ops card_ops = {
	.owner = THIS_MODULE,
	.query_device = query_device,
	.get_dev_fw_str = get_fw_str,
	.add_sub_dev = add_smi,
	.del_sub_dev = remove_smi,
};

static void set_ops(struct ib_device *ib, const struct model *model)
{
	ib_set_device_ops(ib, &card_ops);
	ib_set_device_ops(ib, &card_port_ops);
	ib_set_device_ops(ib, &object_ops);
	if (model->place != ON_PARENT)
		ib_set_device_ops(ib, &context_ops);
	if (model->caps & RDMA_CORE_CAP_IB_MAD)
		ib_set_device_ops(ib, &card_mad_ops);
	ib->ops.driver_id = model->driver_id;
	if (model->board_id)
		ib->ops.device_group = &board_group;
	if (model->no_query_qp)
		ib->ops.query_qp = NULL;
}

static struct card *new_card(const struct model *model, const char *name, struct card *parent, u32 sfnum, const struct slot_spec *slot)
{
	struct card *c = ib_alloc_device(card, a.ib);
	struct ib_device *ib;
	int err;

	if (!c)
		return ERR_PTR(-ENOMEM);
	init_adapter(&c->a);
	ib = c->pd.device = c->cq.device = &c->a.ib;
	c->a.is_card = true;
	c->a.pds[RICH] = &c->pd;
	c->a.cqs[RICH] = &c->cq;
	c->model = model;
	c->parent = parent;
	INIT_LIST_HEAD(&c->children);

	ib->node_type = model->node_type;
	ib->phys_port_cnt = model->ports;
	strscpy(ib->node_desc, model->node_desc ?: "", sizeof(ib->node_desc));
	if (model->place == ON_PARENT) {
		ib->node_guid = parent->a.ib.node_guid;
		ib_mark_name_assigned_by_user(ib);
	} else {
		ib->node_guid = cpu_to_be64(GUID_BASE + atomic_inc_return(&cards_made));
	}
	set_ops(ib, model);

	err = init_ports(c) ?: init_counters(c) ?: plug(c, sfnum, slot) ?: add_netdevs(c) ?: ib_register_device(ib, name, NULL);
	if (err) {
		free_card(c);
		return ERR_PTR(err);
	}
	list_adapter(&c->a);
	return c;
}

/* Until the first card, the module leaves the PCI bus and the link types alone. */
int prepare_for_cards(void)
{
	static bool ready;
	int err = ready ? 0 : register_pci() ?: register_ipoib();

	ready = !err;
	return err;
}

/* A card has either a parent or a slot. */
struct card *add_card(const struct model *model, struct card *parent, u32 sfnum, const struct slot_spec *slot)
{
	int err = prepare_for_cards();

	return err ? ERR_PTR(err) : new_card(model, model->device_name, parent, sfnum, slot);
}
