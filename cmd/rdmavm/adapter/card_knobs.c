// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The module's parameters for cards. README.md gives their formats. The kernel runs one read or write at a time. */

#include <linux/moduleparam.h>
#include <linux/rtnetlink.h>

#include "card.h"

/* Some writes have an answer, which the parameter "answer" holds until the next. */
static char answer[256];
module_param_string(answer, answer, sizeof(answer), 0444);

#define append(...) snprintf(answer + strlen(answer), sizeof(answer) - strlen(answer), __VA_ARGS__)

static void describe(struct card *c)
{
	answer[0] = 0;
	append("%u %s %llu %s %s %d", c->a.ib.index, dev_name(&c->a.ib.dev), be64_to_cpu(c->a.ib.node_guid),
	       pci_name(card_function(c)), dev_name(c->a.ib.dev.parent), c->netdev_count ? c->netdevs[0]->ifindex : 0);
	for (int i = 0; i < c->netdev_count; i++)
		append(" %s", c->netdevs[i]->name);
}

static bool is_link(struct pcie_link link)
{
	return link.generation <= 6 && link.lanes <= 32;
}

static int make(const char *text, struct card *parent)
{
	struct slot_spec slot = { CARD_LINK };
	u8 has_switch = 0;
	const struct model *model;
	struct card *c;
	char name[32];
	u32 sfnum = 0;

	if (sscanf(text, "%31s %u", name, &sfnum) < 1)
		return -EINVAL;
	if (!parent)
		sscanf(text, "%*s %hhu %hhu %hhu", &slot.most.generation, &slot.most.lanes, &has_switch);
	if (!is_link(slot.most) || !slot.most.generation)
		return -EINVAL;
	slot.has_switch = has_switch;
	model = find_model(name);
	if (!model)
		return -ENOENT;
	if (!!parent != (model->place == ON_SF || model->place == ON_VF))
		return -EINVAL;
	if (parent && (parent->parent || parent->model->driver_id != model->driver_id))
		return -EOPNOTSUPP;
	if (model->place == ON_VF && parent->model->link_layer == IB_LINK_LAYER_INFINIBAND)
		model = find_model("mlx5_ib_vf");
	c = add_card(model, parent, sfnum, &slot);
	if (IS_ERR(c))
		return PTR_ERR(c);
	if (parent)
		list_add(&c->sibling, &parent->children);
	describe(c);
	return 0;
}

static int on_add_card(const char *text, const struct kernel_param *param)
{
	return make(text, NULL);
}

module_param_call(add_card, on_add_card, NULL, NULL, 0200);

static int on_add_card_on(const char *text, const struct kernel_param *param)
{
	struct slot_spec slot = {};
	u32 domain, bus, device, function;
	const struct model *model;
	struct card *c;
	char name[32];

	if (sscanf(text, "%31s %x:%x:%x.%u", name, &domain, &bus, &device, &function) != 5)
		return -EINVAL;
	model = find_model(name);
	if (!model || model->place != ON_PF)
		return -ENOENT;
	slot.function = pci_get_domain_bus_and_slot(domain, bus, PCI_DEVFN(device, function));
	c = slot.function && !is_imitated(slot.function) ? add_card(model, NULL, 0, &slot) : ERR_PTR(-ENODEV);
	pci_dev_put(slot.function);
	if (IS_ERR(c))
		return PTR_ERR(c);
	describe(c);
	return 0;
}

module_param_call(add_card_on, on_add_card_on, NULL, NULL, 0200);

static int on_add_bare_card(const char *text, const struct kernel_param *param)
{
	struct slot_spec slot = { CARD_LINK };
	struct pci_dev *functions[2] = {};
	const struct model *model;
	char name[32];
	int err;

	if (sscanf(text, "%31s %u", name, &slot.binding) != 2 || slot.binding > TO_VFIO)
		return -EINVAL;
	model = find_model(name);
	if (!model || (model->place != ON_PF && model->place != ON_TWO_PFS))
		return -ENOENT;
	err = prepare_for_cards() ?: add_pfs(model, &slot, functions);
	if (err)
		return err;
	slot_of(functions[0])->bare = true;
	strscpy(answer, pci_name(functions[0]), sizeof(answer));
	return 0;
}

module_param_call(add_bare_card, on_add_bare_card, NULL, NULL, 0200);

static int on_del_bare_card(const char *text, const struct kernel_param *param)
{
	struct pci_dev *pdev = NULL;
	struct slot *s = NULL;
	u32 domain, bus;

	if (sscanf(text, "%x:%x", &domain, &bus) == 2)
		pdev = pci_get_domain_bus_and_slot(domain, bus, 0);
	if (pdev && is_imitated(pdev) && !pci_is_bridge(pdev))
		s = slot_of(pdev);
	pci_dev_put(pdev);
	if (!s || !s->bare)
		return -ENODEV;
	close_slot(s);
	return 0;
}

module_param_call(del_bare_card, on_del_bare_card, NULL, NULL, 0200);

/* The core holds unregistration_lock while it moves a device. */
static bool is_in_namespace(struct adapter *a, u32 inode)
{
	if (!a->is_card)
		return false;
	if (read_pnet(&a->ib.coredev.rdma_net)->ns.inum == inode || mutex_is_locked(&a->ib.unregistration_lock))
		return true;
	for (int i = 0; i < to_card(&a->ib)->netdev_count; i++)
		if (dev_net(to_card(&a->ib)->netdevs[i])->ns.inum == inode)
			return true;
	return false;
}

static int on_check_left(const char *text, const struct kernel_param *param)
{
	u32 inode;
	int err = kstrtou32(text, 10, &inode);

	rtnl_lock();
	if (!err && any_adapter(is_in_namespace, inode))
		err = -EBUSY;
	rtnl_unlock();
	return err;
}

module_param_call(check_left, on_check_left, NULL, NULL, 0200);

static bool has_index(struct adapter *a, u32 index)
{
	return a->ib.index == index;
}

/* The caller releases the result with ib_device_put. After EBUSY, a writer should try again. */
static struct card *find_card(const char **text)
{
	struct adapter *a;
	u32 index;
	int length, err;

	if (sscanf(*text, "%u%n", &index, &length) != 1)
		return ERR_PTR(-EINVAL);
	*text += length;
	a = adapter_get(index);
	/* adapter_get also misses a device that is changing namespace. */
	if (!a)
		return ERR_PTR(any_adapter(has_index, index) ? -EBUSY : -ENODEV);
	if (a->is_card && !to_card(&a->ib)->removing)
		return to_card(&a->ib);
	err = a->is_card ? -EBUSY : -ENODEV;
	ib_device_put(&a->ib);
	return ERR_PTR(err);
}

static void del_card(struct card *c)
{
	struct card *parent = c->parent;

	c->removing = true;
	if (parent) {
		list_del(&c->sibling);
		parent->leaving++;
	}
	/* Removal waits for blocked readers, and only another write can release them. */
	kernel_param_unlock(THIS_MODULE);
	remove_card(c);
	kernel_param_lock(THIS_MODULE);
	if (parent)
		parent->leaving--;
}

static int on_del_card(const char *text, const struct kernel_param *param)
{
	struct card *c = find_card(&text);
	bool is_smi;

	if (IS_ERR(c))
		return PTR_ERR(c);
	is_smi = c->model->place == ON_PARENT;
	ib_device_put(&c->a.ib);
	/* The core removes an SMI device, when asked or with its parent. */
	if (is_smi)
		return -EINVAL;
	c->removing = true;
	while (!list_empty(&c->children))
		del_card(list_first_entry(&c->children, struct card, sibling));
	if (c->leaving) {
		c->removing = false;
		return -EBUSY;
	}
	if (!c->parent && is_imitated(c->functions[0]) && sysfs_streq(skip_spaces(text), "bare"))
		slot_of(c->functions[0])->bare = true;
	del_card(c);
	return 0;
}

module_param_call(del_card, on_del_card, NULL, NULL, 0200);

/* The other knobs take a card's index first. Their handlers get the rest of the text. */
static int on_card(const char *text, const struct kernel_param *param)
{
	int (*handler)(struct card *c, const char *text) = param->arg;
	struct card *c = find_card(&text);
	int err;

	if (IS_ERR(c))
		return PTR_ERR(c);
	err = handler(c, text);
	ib_device_put(&c->a.ib);
	return err;
}

#define KNOB(name) \
	static int on_##name(struct card *c, const char *text); \
	module_param_call(name, on_card, NULL, on_##name, 0200); \
	static int on_##name(struct card *c, const char *text)

static bool has_port(struct card *c, u32 port)
{
	return port && port <= c->model->ports;
}

KNOB(add_child)
{
	return make(text, c);
}

KNOB(add_partition)
{
	u16 pkey;
	int err = sscanf(text, "%hu", &pkey) == 1 ? add_partition(c, pkey) : -EINVAL;

	if (!err)
		strscpy(answer, c->netdevs[c->netdev_count - 1]->name, sizeof(answer));
	return err;
}

KNOB(counter)
{
	char name[64];
	u64 value;
	u32 port;

	if (sscanf(text, "%u %63s %llu", &port, name, &value) != 3 || port > c->model->ports)
		return -EINVAL;
	return set_counter(c, port, name, value);
}

KNOB(ethtool_counter)
{
	char name[64];
	u32 number;
	u64 value;

	if (sscanf(text, "%u %63s %llu", &number, name, &value) != 3 || number >= c->netdev_count)
		return -EINVAL;
	return set_ethtool_counter(c->netdevs[number], name, value);
}

KNOB(port_state)
{
	u32 port, state;

	if (sscanf(text, "%u %u", &port, &state) != 2 || !has_port(c, port) || state > IB_PORT_ACTIVE_DEFER)
		return -EINVAL;
	return set_port_state(c, port, state);
}

KNOB(port_link)
{
	u32 port;
	u16 speed;
	u8 width;

	if (sscanf(text, "%u %hhu %hu", &port, &width, &speed) != 3 || !has_port(c, port))
		return -EINVAL;
	WRITE_ONCE(c->ports[port].width, width);
	WRITE_ONCE(c->ports[port].speed, speed);
	return 0;
}

static int set_link_from(const char *text, struct pci_dev *bridge)
{
	struct pcie_link link;

	if (sscanf(text, "%hhu %hhu", &link.generation, &link.lanes) != 2 || !is_link(link))
		return -EINVAL;
	set_link_below(bridge, link);
	return 0;
}

KNOB(pcie_link)
{
	return is_imitated(card_function(c)) ? set_link_from(text, card_function(c)->bus->self) : -EINVAL;
}

KNOB(slot_link)
{
	return is_imitated(card_function(c)) ? set_link_from(text, slot_of(card_function(c))->bridges[0]) : -EINVAL;
}

KNOB(add_process)
{
	struct process_spec spec;

	if (sscanf(text, "%u %u %u %u %llu", &spec.owner, &spec.pds, &spec.cqs, &spec.mrs, &spec.mr_bytes) != 5)
		return -EINVAL;
	return add_process(&c->a, &spec);
}

KNOB(del_process)
{
	u32 owner;

	if (sscanf(text, "%u", &owner) != 1)
		return -EINVAL;
	del_process(&c->a, owner);
	return 0;
}

KNOB(queries)
{
	answer[0] = 0;
	for (int i = 0; i < QUERIES; i++)
		append("%d ", atomic_xchg(&c->a.queries[i], 0));
	return 0;
}
