package rdmanl

// A NodeType names the values of [Device.NodeType].
type NodeType uint8

// The values of [NodeType].
const (
	NodeTypeCA          NodeType = 1 // RDMA_NODE_IB_CA
	NodeTypeSwitch      NodeType = 2 // RDMA_NODE_IB_SWITCH
	NodeTypeRouter      NodeType = 3 // RDMA_NODE_IB_ROUTER
	NodeTypeRNIC        NodeType = 4 // RDMA_NODE_RNIC
	NodeTypeUSNIC       NodeType = 5 // RDMA_NODE_USNIC
	NodeTypeUSNICUDP    NodeType = 6 // RDMA_NODE_USNIC_UDP
	NodeTypeUnspecified NodeType = 7 // RDMA_NODE_UNSPECIFIED
)

var nodeTypeNames = names[NodeType]{
	NodeTypeCA:          "ca",
	NodeTypeSwitch:      "switch",
	NodeTypeRouter:      "router",
	NodeTypeRNIC:        "rnic",
	NodeTypeUSNIC:       "usnic",
	NodeTypeUSNICUDP:    "usnic_udp",
	NodeTypeUnspecified: "unspecified",
}

// String returns a name such as "router", or the number if it has none.
func (v NodeType) String() string { return nodeTypeNames.format(v) }

// MarshalText returns the same text as String.
func (v NodeType) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText accepts a name in either case, or a number.
func (v *NodeType) UnmarshalText(text []byte) error { return nodeTypeNames.parse(v, text) }

// A PortState names the values of [Port.State]. Only an active port carries data.
type PortState uint8

// The values of [PortState].
const (
	PortStateNop         PortState = 0 // IB_PORT_NOP
	PortStateDown        PortState = 1 // IB_PORT_DOWN
	PortStateInit        PortState = 2 // IB_PORT_INIT
	PortStateArmed       PortState = 3 // IB_PORT_ARMED
	PortStateActive      PortState = 4 // IB_PORT_ACTIVE
	PortStateActiveDefer PortState = 5 // IB_PORT_ACTIVE_DEFER
)

var portStateNames = names[PortState]{
	PortStateNop:         "NOP",
	PortStateDown:        "DOWN",
	PortStateInit:        "INIT",
	PortStateArmed:       "ARMED",
	PortStateActive:      "ACTIVE",
	PortStateActiveDefer: "ACTIVE_DEFER",
}

// String returns a name such as "INIT", or the number if it has none.
func (v PortState) String() string { return portStateNames.format(v) }

// MarshalText returns the same text as String.
func (v PortState) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText accepts a name in either case, or a number.
func (v *PortState) UnmarshalText(text []byte) error { return portStateNames.parse(v, text) }

// A PhysState names the values of [Port.PhysState]. Zero is not reported.
type PhysState uint8

// The values of [PhysState].
const (
	PhysStateSleep             PhysState = 1 // IB_PORT_PHYS_STATE_SLEEP
	PhysStatePolling           PhysState = 2 // IB_PORT_PHYS_STATE_POLLING
	PhysStateDisabled          PhysState = 3 // IB_PORT_PHYS_STATE_DISABLED
	PhysStateTraining          PhysState = 4 // IB_PORT_PHYS_STATE_PORT_CONFIGURATION_TRAINING
	PhysStateLinkUp            PhysState = 5 // IB_PORT_PHYS_STATE_LINK_UP
	PhysStateLinkErrorRecovery PhysState = 6 // IB_PORT_PHYS_STATE_LINK_ERROR_RECOVERY
	PhysStatePhyTest           PhysState = 7 // IB_PORT_PHYS_STATE_PHY_TEST
)

var physStateNames = names[PhysState]{
	PhysStateSleep:             "SLEEP",
	PhysStatePolling:           "POLLING",
	PhysStateDisabled:          "DISABLED",
	PhysStateTraining:          "PORT_CONFIGURATION_TRAINING",
	PhysStateLinkUp:            "LINK_UP",
	PhysStateLinkErrorRecovery: "LINK_ERROR_RECOVER",
	PhysStatePhyTest:           "PHY_TEST",
}

// String returns a name such as "DISABLED", or the number if it has none.
func (v PhysState) String() string { return physStateNames.format(v) }

// MarshalText returns the same text as String.
func (v PhysState) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText accepts a name in either case, or a number.
func (v *PhysState) UnmarshalText(text []byte) error { return physStateNames.parse(v, text) }

// A DevType is a kind of sub-device. Zero is an ordinary device.
type DevType uint8

// The values of [DevType].
const (
	DevTypeSMI DevType = 1 // RDMA_DEVICE_TYPE_SMI
)

var devTypeNames = names[DevType]{
	DevTypeSMI: "SMI",
}

// String returns a name such as "SMI", or the number if it has none.
func (v DevType) String() string { return devTypeNames.format(v) }

// A NameAssignType says who chose a device's first name. Rename leaves it as it is.
type NameAssignType uint8

// The values of [NameAssignType].
const (
	NameAssignTypeUnknown NameAssignType = 0 // RDMA_NAME_ASSIGN_TYPE_UNKNOWN
	NameAssignTypeUser    NameAssignType = 1 // RDMA_NAME_ASSIGN_TYPE_USER
)

var nameAssignTypeNames = names[NameAssignType]{
	NameAssignTypeUnknown: "unknown",
	NameAssignTypeUser:    "user",
}

// String returns a name such as "user", or the number if it has none.
func (v NameAssignType) String() string { return nameAssignTypeNames.format(v) }

// An EventType says what an [Event] is about. A new device sends EventRegister,
// then EventNetdevAttach for each port that has a netdev. A removed one sends
// only EventUnregister. The two renames need Linux 7.3.
type EventType uint8

// The values of [EventType].
const (
	EventRegister     EventType = 0 // RDMA_REGISTER_EVENT
	EventUnregister   EventType = 1 // RDMA_UNREGISTER_EVENT
	EventNetdevAttach EventType = 2 // RDMA_NETDEV_ATTACH_EVENT
	EventNetdevDetach EventType = 3 // RDMA_NETDEV_DETACH_EVENT
	EventRename       EventType = 4 // RDMA_RENAME_EVENT
	EventNetdevRename EventType = 5 // RDMA_NETDEV_RENAME_EVENT
)

var eventTypeNames = names[EventType]{
	EventRegister:     "REGISTER",
	EventUnregister:   "UNREGISTER",
	EventNetdevAttach: "NETDEV_ATTACH",
	EventNetdevDetach: "NETDEV_DETACH",
	EventRename:       "RENAME",
	EventNetdevRename: "NETDEV_RENAME",
}

// String returns a name such as "NETDEV_ATTACH", or the number if it has none.
func (v EventType) String() string { return eventTypeNames.format(v) }
