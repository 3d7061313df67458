package health

import "github.com/rdmanl/rdmanl/inventory"

// A Kind is a stable name for a kind of problem. Later releases can add kinds. This package
// never returns the empty one.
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
	NodeMissing       Kind = "node_missing"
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
	// needs is what judge looks at. Whatever a subject lacks of it is listed as unchecked. judge
	// is called even so, since the rest may show a problem.
	needs inventory.Part
	judge func(finder)
}

const counterParts = inventory.PartCounters | inventory.PartStandardCounters | inventory.PartDeviceCounters

// To add a rule, add a row here, its function, and a row to the table in docs/checking.md.
var rules = []rule{
	{DeviceHung, Critical, isDevice, 0, deviceHung},
	{DeviceUnreadable, Critical, isDevice, 0, deviceUnreadable},
	{CardWithoutDevice, Critical, isHost, inventory.PartFunctions, cardWithoutDevice},
	{NoDevice, Critical, isHost, 0, noDevice},
	{DeviceMissing, Critical, isHost, 0, deviceMissing},
	{DeviceRestarted, Warning, isMainDevice, 0, deviceRestarted},

	{NoSubnetManager, Critical, isPortInUse, 0, noSubnetManager},
	{PortDown, Critical, isPortInUse, inventory.PartLink, portDown},
	{NetdevDown, Warning, isPortInUse, 0, netdevDown},
	{TooFewPorts, Critical, isHost, 0, tooFewPorts},
	{LinkSlower, Critical, isActiveMainPort, inventory.PartRate, linkSlower},
	{BondMemberDown, Critical, mayBeBonded, inventory.PartNetdev, bondMemberDown},

	{NoUverbs, Critical, isActiveDevice, inventory.PartNodes, noUverbs},
	{NodeMissing, Warning, isActiveDevice, inventory.PartNodes, nodeMissing},
	{NoUsableGID, Warning, isActiveRoCEPort, inventory.PartGIDTable, noUsableGID},
	{GIDTableFull, Warning, isActiveRoCEPort, inventory.PartGIDTable, gidTableFull},
	{ResourceNearLimit, Warning, isDevice, inventory.PartResources, resourceNearLimit},

	{PCIeDegraded, Critical, isActiveCard, inventory.PartPCIePath, pcieDegraded},
	{PCIeErrors, Warning, isActiveCard, inventory.PartPCIePath, pcieErrors},

	{LinkFlapping, Warning, isMainPort, 0, linkFlapping},
	{LinkErrors, Critical, isDeviceOrPort, 0, linkErrors},
	{TransportErrors, Warning, isDeviceOrPort, 0, transportErrors},
	{CounterStopped, Warning, isDeviceOrPort, counterParts, counterStopped},

	{FirmwareDiffers, Warning, isMainDevice, inventory.PartPCI, firmwareDiffers},
	{MTUDiffers, Warning, isActiveMainPort, 0, mtuDiffers},
}

func (r rule) apply(h *host, report *Report) {
	for _, s := range h.subjects {
		if r.appliesTo(s) {
			f := finder{s, r.kind, r.severity, report}
			f.has(r.needs)
			r.judge(f)
		}
	}
}
