// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The PCI functions and auxiliary devices of cards. The functions are on a bus of
 * their own, whose configuration space is in memory. So the kernel's PCI code makes
 * their sysfs files, with the vendors' IDs and a PCI Express link.
 */

#include "card.h"

#define BUS 0x3b
#define SLOTS 32
#define FUNCTIONS 8
#define FIRST_VF 2
#define EXPRESS 0x40 /* the offset of the only capability */
#define GENERATION 5
#define LANES 16

static u8 config[SLOTS * FUNCTIONS][0x80];
static struct pci_bus *bus;
static DEFINE_IDA(sf_ids);

#define field(type, devfn, offset) (*(type *)&config[devfn][offset])

static bool present(unsigned int devfn)
{
	return field(u16, devfn, PCI_VENDOR_ID);
}

static int read_config(struct pci_bus *bus, unsigned int devfn, int offset, int size, u32 *value)
{
	*value = 0;
	if (!present(devfn))
		return PCIBIOS_DEVICE_NOT_FOUND;
	if (offset + size <= sizeof(config[devfn]))
		memcpy(value, &config[devfn][offset], size);
	return PCIBIOS_SUCCESSFUL;
}

/* Since no register can be written, the kernel finds no BARs. */
static int write_config(struct pci_bus *bus, unsigned int devfn, int offset, int size, u32 value)
{
	return PCIBIOS_SUCCESSFUL;
}

static u16 link_bits(u8 generation, u8 lanes)
{
	return generation | lanes << PCI_EXP_LNKSTA_NLW_SHIFT;
}

void set_pcie_link(struct pci_dev *pdev, u8 generation, u8 lanes)
{
	field(u16, pdev->devfn, EXPRESS + PCI_EXP_LNKSTA) = link_bits(generation, lanes);
}

static struct pci_dev *add_function(const struct model *model, unsigned int devfn)
{
	bool infiniband = model->link_layer == IB_LINK_LAYER_INFINIBAND;
	struct pci_dev *pdev;

	field(u16, devfn, PCI_VENDOR_ID) = model->vendor;
	field(u16, devfn, PCI_DEVICE_ID) = model->device;
	field(u16, devfn, PCI_STATUS) = PCI_STATUS_CAP_LIST;
	field(u16, devfn, PCI_CLASS_DEVICE) = infiniband ? 0x0207 : PCI_CLASS_NETWORK_ETHERNET;
	field(u8, devfn, PCI_CAPABILITY_LIST) = EXPRESS;
	field(u8, devfn, EXPRESS) = PCI_CAP_ID_EXP;
	field(u16, devfn, EXPRESS + PCI_EXP_FLAGS) = 2; /* an endpoint, with version 2 of the capability */
	field(u32, devfn, EXPRESS + PCI_EXP_LNKCAP) = link_bits(GENERATION, LANES);
	field(u32, devfn, EXPRESS + PCI_EXP_LNKCAP2) = GENMASK(GENERATION, 1);
	/* A VF has no link of its own: its status register is 0. */
	field(u16, devfn, EXPRESS + PCI_EXP_LNKSTA) = model->place == ON_VF ? 0 : link_bits(GENERATION, LANES);

	pci_lock_rescan_remove();
	pdev = pci_scan_single_device(bus, devfn);
	if (pdev)
		pci_bus_add_device(pdev);
	else
		field(u16, devfn, PCI_VENDOR_ID) = 0;
	pci_unlock_rescan_remove();
	return pdev;
}

static void remove_function(struct pci_dev *pdev)
{
	unsigned int devfn = pdev->devfn;

	pci_stop_and_remove_bus_device_locked(pdev);
	field(u16, devfn, PCI_VENDOR_ID) = 0;
}

static int add_pfs(struct card *c, int count)
{
	int slot = 0;

	while (slot < SLOTS && present(PCI_DEVFN(slot, 0)))
		slot++;
	if (slot == SLOTS)
		return -ENOSPC;
	for (int i = 0; i < count; i++) {
		c->functions[i] = add_function(c->model, PCI_DEVFN(slot, i));
		if (!c->functions[i])
			return -ENODEV;
	}
	return 0;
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

	while (function < FUNCTIONS && present(pf->devfn + function))
		function++;
	if (function == FUNCTIONS)
		return -ENOSPC;
	vf = c->functions[0] = add_function(c->model, pf->devfn + function);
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
int plug(struct card *c, u32 sfnum)
{
	enum place place = c->model->place;
	int err = 0;

	if (place == ON_SF)
		err = add_sf(c, sfnum);
	else if (place == ON_VF)
		err = add_vf(c);
	else if (place != ON_PARENT)
		err = add_pfs(c, place == ON_TWO_PFS ? 2 : 1);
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
	if (c->model->place == ON_VF && c->functions[0])
		sysfs_remove_link(&card_function(c->parent)->dev.kobj, virtfn_name(c->functions[0]));
	for (int i = ARRAY_SIZE(c->functions) - 1; i >= 0; i--)
		if (c->functions[i])
			remove_function(c->functions[i]);
}

/* These drivers do nothing but give each device the driver link that a real one has. */
static int probe_function(struct pci_dev *pdev, const struct pci_device_id *id)
{
	return pdev->bus == bus ? 0 : -ENODEV;
}

static int probe_sf(struct auxiliary_device *aux, const struct auxiliary_device_id *id)
{
	return 0;
}

#define DRIVER(driver, vendor_id) { \
	.name = driver, .probe = probe_function, \
	.id_table = (const struct pci_device_id[]){ { PCI_DEVICE(vendor_id, PCI_ANY_ID) }, {} }, \
}

static struct pci_driver drivers[] = {
	DRIVER("mlx5_core", 0x15b3), DRIVER("efa", 0x1d0f), DRIVER("mana", 0x1414),
	DRIVER("bnxt_en", 0x14e4), DRIVER("ionic", 0x1dd8), DRIVER("erdma", 0x1ded),
};

static struct auxiliary_driver sf_driver = {
	.name = "sf",
	.probe = probe_sf,
	.id_table = (const struct auxiliary_device_id[]){ { .name = "mlx5_core.sf" }, {} },
};

int register_pci(void)
{
	static struct pci_ops ops = { .read = read_config, .write = write_config };
	static struct pci_sysdata sysdata = { .domain = 1, .node = 0 };
	static struct resource numbers = { .start = BUS, .end = BUS, .flags = IORESOURCE_BUS };
	LIST_HEAD(resources);
	int err = __auxiliary_driver_register(&sf_driver, THIS_MODULE, "mlx5_core");

	for (int i = 0; !err && i < ARRAY_SIZE(drivers); i++)
		err = pci_register_driver(&drivers[i]);
	if (err)
		return err;
	pci_add_resource(&resources, &numbers);
	bus = pci_create_root_bus(NULL, BUS, &ops, &sysdata, &resources);
	return bus ? 0 : -ENOMEM;
}
