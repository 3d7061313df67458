package health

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
