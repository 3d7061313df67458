package rdmanl

// A QPType names the values of [QP.Type], [CMID.QPType] and [QPCounter.QPType].
type QPType uint8

// The values of [QPType].
const (
	QPTypeSMI          QPType = 0   // IB_QPT_SMI
	QPTypeGSI          QPType = 1   // IB_QPT_GSI
	QPTypeRC           QPType = 2   // IB_QPT_RC
	QPTypeUC           QPType = 3   // IB_QPT_UC
	QPTypeUD           QPType = 4   // IB_QPT_UD
	QPTypeRawIPv6      QPType = 5   // IB_QPT_RAW_IPV6
	QPTypeRawEthertype QPType = 6   // IB_QPT_RAW_ETHERTYPE
	QPTypeRawPacket    QPType = 8   // IB_QPT_RAW_PACKET
	QPTypeXRCInitiator QPType = 9   // IB_QPT_XRC_INI
	QPTypeXRCTarget    QPType = 10  // IB_QPT_XRC_TGT
	QPTypeDriver       QPType = 255 // IB_QPT_DRIVER
)

var qpTypeNames = names[QPType]{
	QPTypeSMI:          "SMI",
	QPTypeGSI:          "GSI",
	QPTypeRC:           "RC",
	QPTypeUC:           "UC",
	QPTypeUD:           "UD",
	QPTypeRawIPv6:      "RAW_IPV6",
	QPTypeRawEthertype: "RAW_ETHERTYPE",
	QPTypeRawPacket:    "RAW_PACKET",
	QPTypeXRCInitiator: "XRC_INI",
	QPTypeXRCTarget:    "XRC_TGT",
	QPTypeDriver:       "DRIVER",
}

// String returns a name such as "RC", or the number if it has none.
func (v QPType) String() string { return qpTypeNames.format(v) }

// MarshalText returns the same text as String.
func (v QPType) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText accepts a name in either case, or a number.
func (v *QPType) UnmarshalText(text []byte) error { return qpTypeNames.parse(v, text) }

// A QPState names the values of [QP.State].
type QPState uint8

// The values of [QPState].
const (
	QPStateReset QPState = 0 // IB_QPS_RESET
	QPStateInit  QPState = 1 // IB_QPS_INIT
	QPStateRTR   QPState = 2 // IB_QPS_RTR
	QPStateRTS   QPState = 3 // IB_QPS_RTS
	QPStateSQD   QPState = 4 // IB_QPS_SQD
	QPStateSQE   QPState = 5 // IB_QPS_SQE
	QPStateErr   QPState = 6 // IB_QPS_ERR
)

var qpStateNames = names[QPState]{
	QPStateReset: "RESET",
	QPStateInit:  "INIT",
	QPStateRTR:   "RTR",
	QPStateRTS:   "RTS",
	QPStateSQD:   "SQD",
	QPStateSQE:   "SQE",
	QPStateErr:   "ERR",
}

// String returns a name such as "RTR", or the number if it has none.
func (v QPState) String() string { return qpStateNames.format(v) }

// MarshalText returns the same text as String.
func (v QPState) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText accepts a name in either case, or a number.
func (v *QPState) UnmarshalText(text []byte) error { return qpStateNames.parse(v, text) }

// A MigState names the values of [QP.PathMigState].
type MigState uint8

// The values of [MigState].
const (
	MigStateMigrated MigState = 0 // IB_MIG_MIGRATED
	MigStateRearm    MigState = 1 // IB_MIG_REARM
	MigStateArmed    MigState = 2 // IB_MIG_ARMED
)

var migStateNames = names[MigState]{
	MigStateMigrated: "MIGRATED",
	MigStateRearm:    "REARM",
	MigStateArmed:    "ARMED",
}

// String returns a name such as "ARMED", or the number if it has none.
func (v MigState) String() string { return migStateNames.format(v) }

// MarshalText returns the same text as String.
func (v MigState) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText accepts a name in either case, or a number.
func (v *MigState) UnmarshalText(text []byte) error { return migStateNames.parse(v, text) }

// A CMState names the values of [CMID.State].
type CMState uint8

// The values of [CMState].
const (
	CMStateIdle             CMState = 0  // RDMA_CM_IDLE
	CMStateAddrQuery        CMState = 1  // RDMA_CM_ADDR_QUERY
	CMStateAddrResolved     CMState = 2  // RDMA_CM_ADDR_RESOLVED
	CMStateRouteQuery       CMState = 3  // RDMA_CM_ROUTE_QUERY
	CMStateRouteResolved    CMState = 4  // RDMA_CM_ROUTE_RESOLVED
	CMStateConnect          CMState = 5  // RDMA_CM_CONNECT
	CMStateDisconnect       CMState = 6  // RDMA_CM_DISCONNECT
	CMStateAddrBound        CMState = 7  // RDMA_CM_ADDR_BOUND
	CMStateListen           CMState = 8  // RDMA_CM_LISTEN
	CMStateDeviceRemoval    CMState = 9  // RDMA_CM_DEVICE_REMOVAL
	CMStateDestroying       CMState = 10 // RDMA_CM_DESTROYING
	CMStateAddrInfoQuery    CMState = 11 // RDMA_CM_ADDRINFO_QUERY
	CMStateAddrInfoResolved CMState = 12 // RDMA_CM_ADDRINFO_RESOLVED
)

var cmStateNames = names[CMState]{
	CMStateIdle:             "IDLE",
	CMStateAddrQuery:        "ADDR_QUERY",
	CMStateAddrResolved:     "ADDR_RESOLVED",
	CMStateRouteQuery:       "ROUTE_QUERY",
	CMStateRouteResolved:    "ROUTE_RESOLVED",
	CMStateConnect:          "CONNECT",
	CMStateDisconnect:       "DISCONNECT",
	CMStateAddrBound:        "ADDR_BOUND",
	CMStateListen:           "LISTEN",
	CMStateDeviceRemoval:    "DEVICE_REMOVAL",
	CMStateDestroying:       "DESTROYING",
	CMStateAddrInfoQuery:    "ADDRINFO_QUERY",
	CMStateAddrInfoResolved: "ADDRINFO_RESOLVED",
}

// String returns a name such as "ADDR_RESOLVED", or the number if it has none.
func (v CMState) String() string { return cmStateNames.format(v) }

// MarshalText returns the same text as String.
func (v CMState) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText accepts a name in either case, or a number.
func (v *CMState) UnmarshalText(text []byte) error { return cmStateNames.parse(v, text) }

// A PortSpace names the values of [CMID.PortSpace].
type PortSpace uint32

// The values of [PortSpace].
const (
	PortSpaceIPoIB PortSpace = 0x0002 // RDMA_PS_IPOIB
	PortSpaceUDP   PortSpace = 0x0111 // RDMA_PS_UDP
	PortSpaceTCP   PortSpace = 0x0106 // RDMA_PS_TCP
	PortSpaceIB    PortSpace = 0x013f // RDMA_PS_IB
)

var portSpaceNames = names[PortSpace]{
	PortSpaceIPoIB: "IPoIB",
	PortSpaceUDP:   "UDP",
	PortSpaceTCP:   "TCP",
	PortSpaceIB:    "IB",
}

// String returns a name such as "TCP", or the number if it has none.
func (v PortSpace) String() string { return portSpaceNames.format(v) }

// MarshalText returns the same text as String.
func (v PortSpace) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText accepts a name in either case, or a number.
func (v *PortSpace) UnmarshalText(text []byte) error { return portSpaceNames.parse(v, text) }

// A PollContext names the values of [CQ.PollCtx]: where the kernel polls a CQ.
type PollContext uint8

// The values of [PollContext].
const (
	PollContextSoftIRQ          PollContext = 0 // IB_POLL_SOFTIRQ
	PollContextWorkqueue        PollContext = 1 // IB_POLL_WORKQUEUE
	PollContextUnboundWorkqueue PollContext = 2 // IB_POLL_UNBOUND_WORKQUEUE
	PollContextDirect           PollContext = 3 // IB_POLL_DIRECT
)

var pollContextNames = names[PollContext]{
	PollContextSoftIRQ:          "SOFTIRQ",
	PollContextWorkqueue:        "WORKQUEUE",
	PollContextUnboundWorkqueue: "UNBOUND_WORKQUEUE",
	PollContextDirect:           "DIRECT",
}

// String returns a name such as "UNBOUND_WORKQUEUE", or the number if it has none.
func (v PollContext) String() string { return pollContextNames.format(v) }

// MarshalText returns the same text as String.
func (v PollContext) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText accepts a name in either case, or a number.
func (v *PollContext) UnmarshalText(text []byte) error { return pollContextNames.parse(v, text) }

// An SRQType names the values of [SRQ.Type].
type SRQType uint8

// The values of [SRQType].
const (
	SRQTypeBasic       SRQType = 0 // IB_SRQT_BASIC
	SRQTypeXRC         SRQType = 1 // IB_SRQT_XRC
	SRQTypeTagMatching SRQType = 2 // IB_SRQT_TM
)

var srqTypeNames = names[SRQType]{
	SRQTypeBasic:       "BASIC",
	SRQTypeXRC:         "XRC",
	SRQTypeTagMatching: "TM",
}

// String returns a name such as "TM", or the number if it has none.
func (v SRQType) String() string { return srqTypeNames.format(v) }

// MarshalText returns the same text as String.
func (v SRQType) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText accepts a name in either case, or a number.
func (v *SRQType) UnmarshalText(text []byte) error { return srqTypeNames.parse(v, text) }

// A PrintType is how a driver would have one of its attributes shown.
type PrintType uint8

// The values of [PrintType].
const (
	PrintTypeUnspec PrintType = 0 // RDMA_NLDEV_PRINT_TYPE_UNSPEC
	PrintTypeHex    PrintType = 1 // RDMA_NLDEV_PRINT_TYPE_HEX
)

var printTypeNames = names[PrintType]{
	PrintTypeUnspec: "unspec",
	PrintTypeHex:    "hex",
}

// String returns a name such as "hex", or the number if it has none.
func (v PrintType) String() string { return printTypeNames.format(v) }
