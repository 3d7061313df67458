// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * A PCI domain whose configuration space is in memory. So the kernel's PCI code makes the
 * sysfs files of its functions and bridges, with the vendors' IDs, links and AER.
 */

#include <linux/pm_runtime.h>

#include "card.h"

#define DOMAIN 1
#define ROOT_BUS 0x3a
#define EXPRESS 0x40 /* the offset of the only plain capability */
#define AER 0x100 /* and of the only extended one */

/* The root bus has a root port for each slot. Every other bus has one device. */
static u8 config[SLOTS + SLOTS * MAX_BRIDGES * FUNCTIONS][AER + 4];
static struct pci_bus *root;
static struct slot slots[SLOTS];

static u8 *config_of(struct pci_bus *bus, unsigned int devfn)
{
	if (bus->number == ROOT_BUS)
		return PCI_FUNC(devfn) ? NULL : config[PCI_SLOT(devfn)];
	return PCI_SLOT(devfn) ? NULL : config[SLOTS + (bus->number - ROOT_BUS - 1) * FUNCTIONS + devfn];
}

#define field(type, space, offset) (*(type *)&(space)[offset])

bool is_present(struct pci_bus *bus, unsigned int devfn)
{
	u8 *space = config_of(bus, devfn);

	return space && field(u16, space, PCI_VENDOR_ID);
}

bool is_imitated(struct pci_dev *pdev)
{
	return pci_domain_nr(pdev->bus) == DOMAIN;
}

static int read_config(struct pci_bus *bus, unsigned int devfn, int offset, int size, u32 *value)
{
	*value = 0;
	if (!is_present(bus, devfn))
		return PCIBIOS_DEVICE_NOT_FOUND;
	if (offset + size <= sizeof(config[0]))
		memcpy(value, config_of(bus, devfn) + offset, size);
	return PCIBIOS_SUCCESSFUL;
}

/* Since no register can be written, the kernel finds no BARs. */
static int write_config(struct pci_bus *bus, unsigned int devfn, int offset, int size, u32 value)
{
	return PCIBIOS_SUCCESSFUL;
}

static u16 link_bits(struct pcie_link link)
{
	return link.generation | link.lanes << PCI_EXP_LNKSTA_NLW_SHIFT;
}

static void set_link_status(struct pci_dev *pdev, struct pcie_link link)
{
	field(u16, config_of(pdev->bus, pdev->devfn), EXPRESS + PCI_EXP_LNKSTA) = link_bits(link);
}

/* Sets both ends of the link below a bridge. A VF has no link of its own. */
void set_link_below(struct pci_dev *bridge, struct pcie_link link)
{
	struct pci_dev *pdev;

	set_link_status(bridge, link);
	list_for_each_entry(pdev, &bridge->subordinate->devices, bus_list)
		if (pdev->devfn < FIRST_VF)
			set_link_status(pdev, link);
}

struct pci_dev *add_function(struct pci_bus *bus, unsigned int devfn, const struct function_spec *spec)
{
	u8 *space = config_of(bus, devfn);
	bool is_bridge = spec->class == PCI_CLASS_BRIDGE_PCI;
	struct pci_dev *pdev;

	memset(space, 0, sizeof(config[0]));
	field(u16, space, PCI_VENDOR_ID) = spec->vendor;
	field(u16, space, PCI_DEVICE_ID) = spec->device;
	field(u16, space, PCI_STATUS) = PCI_STATUS_CAP_LIST;
	field(u16, space, PCI_CLASS_DEVICE) = spec->class;
	field(u8, space, PCI_HEADER_TYPE) = is_bridge ? PCI_HEADER_TYPE_BRIDGE : PCI_HEADER_TYPE_NORMAL;
	field(u8, space, PCI_CAPABILITY_LIST) = EXPRESS;
	field(u8, space, EXPRESS) = PCI_CAP_ID_EXP;
	field(u16, space, EXPRESS + PCI_EXP_FLAGS) = spec->type << 4 | 2; /* version 2 of the capability */
	field(u32, space, EXPRESS + PCI_EXP_LNKCAP) = link_bits(spec->most);
	field(u32, space, EXPRESS + PCI_EXP_LNKCAP2) = GENMASK(spec->most.generation, 1);
	field(u16, space, EXPRESS + PCI_EXP_LNKSTA) = link_bits(spec->now);
	field(u32, space, AER) = 1 << 16 | PCI_EXT_CAP_ID_ERR;

	pci_lock_rescan_remove();
	pdev = pci_scan_single_device(bus, devfn);
	if (pdev) {
		pci_bus_add_device(pdev);
		pm_runtime_forbid(&pdev->dev); /* A bridge that woke would wait for its link to train. */
	} else {
		field(u16, space, PCI_VENDOR_ID) = 0;
	}
	pci_unlock_rescan_remove();
	return pdev;
}

/* This removes all that is below a bridge too. */
void remove_function(struct pci_dev *pdev)
{
	u8 *space = config_of(pdev->bus, pdev->devfn);

	pci_stop_and_remove_bus_device_locked(pdev);
	field(u16, space, PCI_VENDOR_ID) = 0;
}

static bool add_bridge(struct slot *s, const struct function_spec *spec)
{
	int number = s - slots;
	struct pci_dev *bridge = s->depth ? add_function(slot_bus(s), 0, spec) : add_function(root, PCI_DEVFN(number, 0), spec);

	if (!bridge)
		return false;
	s->bridges[s->depth++] = bridge;
	return pci_add_new_bus(bridge->bus, bridge, ROOT_BUS + number * MAX_BRIDGES + s->depth);
}

/* Returns the first free slot, with its bridges. Their device IDs are examples. */
struct slot *open_slot(const struct slot_spec *spec)
{
	struct pcie_link link = { min(spec->most.generation, CARD_LINK.generation), min(spec->most.lanes, CARD_LINK.lanes) };
	struct function_spec port = { 0x8086, 0x352a, PCI_CLASS_BRIDGE_PCI, PCI_EXP_TYPE_ROOT_PORT, spec->most, link };
	struct function_spec up = { 0x15b3, 0x197b, PCI_CLASS_BRIDGE_PCI, PCI_EXP_TYPE_UPSTREAM, CARD_LINK, link };
	struct function_spec down = { 0x15b3, 0x197b, PCI_CLASS_BRIDGE_PCI, PCI_EXP_TYPE_DOWNSTREAM, CARD_LINK, CARD_LINK };
	struct slot *s = slots;

	while (s < slots + SLOTS && s->depth)
		s++;
	if (s == slots + SLOTS)
		return ERR_PTR(-ENOSPC);
	s->card_link = spec->has_switch ? CARD_LINK : link;
	if (add_bridge(s, &port) && (!spec->has_switch || (add_bridge(s, &up) && add_bridge(s, &down))))
		return s;
	close_slot(s);
	return ERR_PTR(-ENODEV);
}

/* Removes a slot's bridges, and the functions that are left in it. */
void close_slot(struct slot *s)
{
	for (int devfn = 0; s->depth && slot_bus(s) && devfn < FUNCTIONS; devfn++)
		field(u16, config_of(slot_bus(s), devfn), PCI_VENDOR_ID) = 0;
	for (int i = s->depth - 1; i >= 0; i--)
		remove_function(s->bridges[i]);
	*s = (struct slot){};
}

/* Returns the slot that a function is in. */
struct slot *slot_of(struct pci_dev *pdev)
{
	return &slots[(pdev->bus->number - ROOT_BUS - 1) / MAX_BRIDGES];
}

int register_bus(void)
{
	static struct pci_ops ops = { .read = read_config, .write = write_config };
	static struct pci_sysdata sysdata = { .domain = DOMAIN, .node = 0 };
	static struct resource numbers = { .start = ROOT_BUS, .end = ROOT_BUS + SLOTS * MAX_BRIDGES, .flags = IORESOURCE_BUS };
	LIST_HEAD(resources);

	pci_add_resource(&resources, &numbers);
	root = pci_create_root_bus(NULL, ROOT_BUS, &ops, &sysdata, &resources);
	return root ? 0 : -ENOMEM;
}
