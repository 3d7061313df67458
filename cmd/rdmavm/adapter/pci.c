// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The PCI functions and auxiliary devices of cards, and their drivers. */

#include "card.h"

static DEFINE_IDA(sf_ids);

static struct pci_dev *add_endpoint(const struct model *model, struct slot *s, unsigned int devfn)
{
	struct function_spec spec = { model->vendor, model->device, PCI_CLASS_NETWORK_ETHERNET, PCI_EXP_TYPE_ENDPOINT, CARD_LINK };

	if (model->link_layer == IB_LINK_LAYER_INFINIBAND)
		spec.class = 0x0207;
	/* A VF has no link of its own: its status register is 0. */
	if (model->place != ON_VF)
		spec.now = s->card_link;
	return add_function(slot_bus(s), devfn, &spec);
}

static ssize_t sriov_numvfs_show(struct device *dev, struct device_attribute *attr, char *text)
{
	int count = 0;

	for (int devfn = FIRST_VF; devfn < FUNCTIONS; devfn++)
		count += is_present(to_pci_dev(dev)->bus, devfn);
	return sysfs_emit(text, "%d\n", count);
}

static ssize_t sriov_totalvfs_show(struct device *dev, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "%d\n", FUNCTIONS - FIRST_VF);
}

static DEVICE_ATTR_RO(sriov_numvfs);
static DEVICE_ATTR_RO(sriov_totalvfs);
static struct attribute *sriov_attrs[] = { &dev_attr_sriov_numvfs.attr, &dev_attr_sriov_totalvfs.attr, NULL };
static const struct attribute_group sriov_group = { .attrs = sriov_attrs };

/* Puts a model's physical functions into a new slot, or changes nothing. */
int add_pfs(const struct model *model, const struct slot_spec *spec, struct pci_dev *functions[2])
{
	struct slot *s = open_slot(spec);
	int err = PTR_ERR_OR_ZERO(s);

	if (err)
		return err;
	s->binding = spec->binding;
	for (int i = 0; !err && i < (model->place == ON_TWO_PFS ? 2 : 1); i++) {
		functions[i] = add_endpoint(model, s, i);
		err = functions[i] ? 0 : -ENODEV;
	}
	if (!err && model->vendor == PCI_VENDOR_ID_MELLANOX)
		err = sysfs_create_group(&functions[0]->dev.kobj, &sriov_group);
	if (err) {
		close_slot(s);
		functions[0] = functions[1] = NULL;
	}
	return err;
}

static const char *virtfn_name(struct pci_dev *vf)
{
	static const char *const names[] = { "virtfn0", "virtfn1", "virtfn2", "virtfn3", "virtfn4", "virtfn5" };

	return names[PCI_FUNC(vf->devfn) - FIRST_VF];
}

/* The PCI core takes this for a physical function, so the links of SR-IOV are made here. */
static int add_vf(struct card *c)
{
	struct pci_dev *pf = card_function(c->parent), *vf;
	int function = FIRST_VF;

	if (!is_imitated(pf))
		return -EINVAL;
	while (function < FUNCTIONS && is_present(pf->bus, function))
		function++;
	if (function == FUNCTIONS)
		return -ENOSPC;
	vf = c->functions[0] = add_endpoint(c->model, slot_of(pf), function);
	if (!vf)
		return -ENODEV;
	return sysfs_create_link(&vf->dev.kobj, &pf->dev.kobj, "physfn") ?:
	       sysfs_create_link(&pf->dev.kobj, &vf->dev.kobj, virtfn_name(vf));
}

/* This follows net/ethernet/mellanox/mlx5/core/sf/dev/dev.c. */
struct sub_function {
	struct auxiliary_device aux;
	u32 sfnum;
};

static ssize_t sfnum_show(struct device *dev, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "%u\n", container_of(dev, struct sub_function, aux.dev)->sfnum);
}

static DEVICE_ATTR_RO(sfnum);
static struct attribute *sf_attrs[] = { &dev_attr_sfnum.attr, NULL };
ATTRIBUTE_GROUPS(sf);

static void release_sf(struct device *dev)
{
	struct sub_function *sf = container_of(dev, struct sub_function, aux.dev);

	ida_free(&sf_ids, sf->aux.id);
	kfree(sf);
}

static int add_sf(struct card *c, u32 sfnum)
{
	struct sub_function *sf = kzalloc(sizeof(*sf), GFP_KERNEL);
	int id = sf ? ida_alloc_min(&sf_ids, 2, GFP_KERNEL) : -ENOMEM;
	int err;

	if (id < 0) {
		kfree(sf);
		return id;
	}
	sf->sfnum = sfnum;
	sf->aux.name = "sf";
	sf->aux.id = id;
	sf->aux.dev.parent = &card_function(c->parent)->dev;
	sf->aux.dev.groups = sf_groups;
	sf->aux.dev.release = release_sf;
	err = auxiliary_device_init(&sf->aux);
	if (err) {
		release_sf(&sf->aux.dev);
		return err;
	}
	err = __auxiliary_device_add(&sf->aux, "mlx5_core");
	if (err)
		auxiliary_device_uninit(&sf->aux);
	else
		c->sub_function = &sf->aux;
	return err;
}

/* Makes the parent of the card's RDMA device. Call unplug even if it fails. */
int plug(struct card *c, u32 sfnum, const struct slot_spec *slot)
{
	enum place place = c->model->place;
	int err = 0;

	if (place == ON_SF)
		err = add_sf(c, sfnum);
	else if (place == ON_VF)
		err = add_vf(c);
	else if (place == ON_PF && slot->function)
		c->functions[0] = pci_dev_get(slot->function);
	else if (place != ON_PARENT)
		err = add_pfs(c->model, slot, c->functions);
	if (!err)
		c->a.ib.dev.parent = c->sub_function ? &c->sub_function->dev : &card_function(c)->dev;
	return err;
}

void unplug(struct card *c)
{
	if (c->sub_function) {
		auxiliary_device_delete(c->sub_function);
		auxiliary_device_uninit(c->sub_function);
	}
	if (c->model->place == ON_VF && c->functions[0]) {
		sysfs_remove_link(&card_function(c->parent)->dev.kobj, virtfn_name(c->functions[0]));
		remove_function(c->functions[0]);
	} else if (c->functions[0] && !is_imitated(c->functions[0])) {
		pci_dev_put(c->functions[0]);
	} else if (c->functions[0] && !slot_of(c->functions[0])->bare) {
		close_slot(slot_of(c->functions[0]));
	}
}

/* These drivers do nothing but give each device the driver link that a real one has. */
static int probe_function(struct pci_dev *pdev, const struct pci_device_id *id)
{
	return is_imitated(pdev) && !pci_is_bridge(pdev) && slot_of(pdev)->binding == id->driver_data ? 0 : -ENODEV;
}

static int probe_sf(struct auxiliary_device *aux, const struct auxiliary_device_id *id)
{
	return 0;
}

#define DRIVER(driver, vendor_id, binding) { \
	.name = driver, .probe = probe_function, \
	.id_table = (const struct pci_device_id[]){ { PCI_DEVICE(vendor_id, PCI_ANY_ID), .driver_data = binding }, {} }, \
}

static struct pci_driver drivers[] = {
	DRIVER("mlx5_core", 0x15b3, TO_OWN), DRIVER("efa", 0x1d0f, TO_OWN), DRIVER("mana", 0x1414, TO_OWN),
	DRIVER("bnxt_en", 0x14e4, TO_OWN), DRIVER("ionic", 0x1dd8, TO_OWN), DRIVER("erdma", 0x1ded, TO_OWN),
	DRIVER("vfio-pci", PCI_ANY_ID, TO_VFIO),
};

static struct auxiliary_driver sf_driver = {
	.name = "sf",
	.probe = probe_sf,
	.id_table = (const struct auxiliary_device_id[]){ { .name = "mlx5_core.sf" }, {} },
};

int register_pci(void)
{
	int err = __auxiliary_driver_register(&sf_driver, THIS_MODULE, "mlx5_core");

	for (int i = 0; !err && i < ARRAY_SIZE(drivers); i++)
		err = pci_register_driver(&drivers[i]);
	return err ?: register_bus();
}
