package health

import "github.com/rdmanl/rdmanl/inventory"

// A Kind is a stable name for a kind of problem. Later releases can add kinds.
type Kind string

// The kinds. docs/checking.md says when each is reported.
const (
	NoDevice          Kind = "no_device"
	DeviceMissing     Kind = "device_missing"
	CardWithoutDevice Kind = "card_without_device"
	DeviceHung        Kind = "device_hung"
	DeviceUnreadable  Kind = "device_unreadable"
	DeviceRestarted   Kind = "device_restarted"
	NoUverbs          Kind = "no_uverbs"
	DevNodeMissing    Kind = "dev_node_missing"
	PortDown          Kind = "port_down"
	NoSubnetManager   Kind = "no_subnet_manager"
	NetdevDown        Kind = "netdev_down"
	TooFewPorts       Kind = "too_few_ports"
	LinkSlower        Kind = "link_slower"
	BondMemberDown    Kind = "bond_member_down"
	LinkFlapping      Kind = "link_flapping"
	LinkErrors        Kind = "link_errors"
	TransportErrors   Kind = "transport_errors"
	CounterStopped    Kind = "counter_stopped"
	NoUsableGID       Kind = "no_usable_gid"
	GIDTableFull      Kind = "gid_table_full"
	PCIeDegraded      Kind = "pcie_degraded"
	PCIeErrors        Kind = "pcie_errors"
	ResourceNearLimit Kind = "resource_near_limit"
	FirmwareDiffers   Kind = "firmware_differs"
	MTUDiffers        Kind = "mtu_differs"
)

// A rule looks for one kind of problem.
type rule struct {
	kind Kind
	// severity is the worst that judge can report.
	severity Severity
	// appliesTo chooses among the host, its devices and their ports.
	appliesTo func(subject) bool
	// needs is what judge cannot do without. If a subject lacks any of it, the rule is unchecked
	// and judge is not called. A judge that can go on without a part calls require itself.
	needs inventory.Part
	judge func(finder)
}

const counterParts = inventory.PartCounters | inventory.PartStandardCounters | inventory.PartDeviceCounters

// rules is in the order in which problems of one severity are listed. To add a rule, copy
// gidTableFull, and give it a Kind, a row here and a row in docs/checking.md. If it needs a
// new part, add that to Parts, and to the exporter's costly.go unless every scrape reads it.
var rules = []rule{
	{DeviceHung, Critical, isDevice, 0, deviceHung},
	{DeviceUnreadable, Critical, isDevice, 0, deviceUnreadable},
	{CardWithoutDevice, Critical, isHost, inventory.PartFunctions, cardWithoutDevice},
	{NoDevice, Critical, isHost, 0, noDevice},
	{DeviceMissing, Critical, isHost, 0, deviceMissing},
	{DeviceRestarted, Warning, isMainDevice, 0, deviceRestarted},

	{NoSubnetManager, Critical, isPortInUse, inventory.PartLink, noSubnetManager},
	{PortDown, Critical, isPortInUse, 0, portDown},
	{PortDown, Critical, isHost, 0, portsInPods},
	{NetdevDown, Warning, isPortInUse, 0, netdevDown},
	{TooFewPorts, Critical, isHost, 0, tooFewPorts},
	{LinkSlower, Critical, isActiveMainPort, inventory.PartRate, linkSlower},
	{BondMemberDown, Critical, mayBeBonded, inventory.PartNetdev, bondMemberDown},

	{NoUverbs, Critical, isActiveDevice, inventory.PartNodes, noUverbs},
	{DevNodeMissing, Warning, isActiveDevice, inventory.PartNodes, devNodeMissing},
	{NoUsableGID, Warning, isActiveRoCEPort, inventory.PartGIDTable, noUsableGID},
	{GIDTableFull, Warning, isActiveRoCEPort, inventory.PartGIDTable, gidTableFull},
	{ResourceNearLimit, Warning, isDevice, inventory.PartResources, resourceNearLimit},

	{PCIeDegraded, Critical, isActiveCard, 0, pcieDegraded},
	{PCIeErrors, Warning, isActiveCard, inventory.PartPCIePath, pcieErrors},

	{LinkFlapping, Warning, isMainPort, 0, linkFlapping},
	{LinkErrors, Critical, isDeviceOrPort, 0, linkErrors},
	{TransportErrors, Warning, isDeviceOrPort, 0, transportErrors},
	{CounterStopped, Warning, isDeviceOrPort, 0, counterStopped},

	{FirmwareDiffers, Warning, isMainDevice, 0, firmwareDiffers},
	{MTUDiffers, Warning, isActiveMainEthernetPort, inventory.PartNetdev, mtuDiffers},
}

func (r rule) apply(h *host, report *Report) {
	for _, s := range h.subjects {
		if f := (finder{s, r.kind, r.severity, report}); r.appliesTo(s) && f.require(r.needs) {
			r.judge(f)
		}
	}
}
