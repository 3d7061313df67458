package rdmanl

import (
	"iter"
	"slices"
)

// A QP is a queue pair.
type QP struct {
	// Port is 0 until the QP is bound to one. Before Linux 5.11 it is always 0
	// for QP 0 and QP 1.
	Port uint32
	// QPN is the QP's number. Each port has a QP 0 and a QP 1 of its own.
	QPN uint32
	// Type is a [QPType].
	Type uint8
	// State is a [QPState].
	State uint8
	// RemoteQPN is the peer's number, and RQPSN the next packet sequence
	// number expected. Both are nil except on RC and UC QPs.
	RemoteQPN *uint32
	RQPSN     *uint32
	// SQPSN is the send queue's packet sequence number.
	SQPSN uint32
	// PathMigState is a [MigState]. It is nil except on RC, UC and XRC QPs.
	PathMigState *uint8
	// Subtype is the driver's name for a QP of type [QPTypeDriver], or empty.
	// It needs Linux 6.12.
	Subtype string
	// PDN is the [PD.ID] of its protection domain, or nil for a kernel QP.
	PDN *uint32
	// PID is the ID of the thread that made the QP, and KernName the module
	// that owns it. See "Owners" in the package's documentation.
	PID      uint32
	KernName string
	// Driver holds the vendor's attributes, or nil.
	Driver []Driver
}

// QPReq selects the QPs of a device, or one of them.
type QPReq struct {
	// DevIndex selects the device.
	DevIndex uint32
	// PortIndex filters a list by port, unless it is 0. A single get needs it.
	PortIndex uint32
	// LQPN is the [QP.QPN] for a single get. Lists ignore it.
	LQPN uint32
	// DriverDetails makes a list include the driver's private QPs. Before
	// Linux 6.12 it has no effect.
	DriverDetails bool
}

func (r QPReq) selector() selector {
	return selector{dev: r.DevIndex, port: r.PortIndex, id: r.LQPN, details: r.DriverDetails}
}

var qps = kind[QP]{
	layout: layout{noun: "QP", cmd: cmdResQPGet, table: attrResQP, entry: attrResQPEntry, id: attrResLQPN, perPort: true},
	decode: decodeQP,
}

// QPs returns the whole list of a device's QPs, by number, with QP 0 and 1 last.
// It needs no privilege.
//
// If the driver cannot query a QP, the error matches [ErrIncomplete] and the
// driver's errno.
func (c *Conn) QPs(req QPReq) ([]QP, error) {
	list, err := qps.list(c, req.selector())
	// Before Linux 5.11 rdma_restrack_add files QP 0 and 1 by number, so they come first.
	n := 0
	for n < len(list) && list[n].isSpecialWithoutPort() {
		n++
	}
	if n > 0 {
		list = slices.Concat(list[n:], list[:n])
	}
	return list, err
}

// isSpecialWithoutPort reports whether qp is QP 0 or 1 as a kernel before Linux
// 5.11 reports it. There only ib_modify_qp sets a QP's port, and ib_mad never
// passes one.
func (qp QP) isSpecialWithoutPort() bool {
	return qp.Port == 0 && qp.QPN <= 1 && (QPType(qp.Type) == QPTypeSMI || QPType(qp.Type) == QPTypeGSI)
}

// listsSpecialWithoutPort reports whether the QP that s selects is known to be a
// QP 0 or 1 that has no port.
func (c *Conn) listsSpecialWithoutPort(s selector) bool {
	if s.id > 1 {
		return false
	}
	for qp, err := range c.QPsSeq(QPReq{DevIndex: s.dev}) {
		if err != nil || qp.QPN == s.id {
			return err == nil && qp.isSpecialWithoutPort()
		}
	}
	return false
}

// QPsSeq is [Conn.QPs] as an iterator, in any order. An error comes last.
func (c *Conn) QPsSeq(req QPReq) iter.Seq2[QP, error] { return qps.seq(c, req.selector()) }

// QP returns one QP. It needs no privilege.
// A QP that has no port yet is in the list, but cannot be fetched.
// Fetching QP 0 or 1 needs Linux 5.11.
func (c *Conn) QP(req QPReq) (QP, error) { return qps.get(c, req.selector()) }

func decodeQP(d *decoder, b []byte) (v QP) {
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrPortIndex:
			v.Port = w.u32()
		case attrResLQPN:
			v.QPN = w.u32()
		case attrResType:
			v.Type = w.u8() // A driver may send it again, and then the last is right.
		case attrResState:
			v.State = w.u8()
		case attrResRQPN:
			v.RemoteQPN = w.u32Ptr()
		case attrResRQPSN:
			v.RQPSN = w.u32Ptr()
		case attrResSQPSN:
			v.SQPSN = w.u32()
		case attrResPathMigState:
			v.PathMigState = w.u8Ptr()
		case attrResSubtype:
			v.Subtype = w.string()
		case attrResPDN:
			v.PDN = w.u32Ptr()
		default:
			w.common(&v.PID, &v.KernName, &v.Driver)
		}
	}
	return v
}

// qpnBits is the width of a QP's number. The kernel files SMI and GSI QPs with
// their port above it. Before Linux 5.11 it files them by number, but also
// reports no port, so the same rule gives their IDs.
const qpnBits = 24

// qpKey returns the ID that the kernel files a QP under, given a walker at its
// number, and whether that is certain.
//
// The ID is uncertain for a QP of type SMI or GSI whose number is above 1. It
// may be mlx4's second GSI QP, which is filed with its port. Or it may be a
// driver's own QP, which is filed by number: the kernel cuts the type to a byte,
// and that makes one of mlx5's types look like SMI.
func qpKey(w *walker) (key uint32, certain bool) {
	qpn := w.u32()
	if w.next() && w.typ() == attrResPDN {
		return qpn, true // A user's QP is never special.
	}
	var port uint32
	typ := QPTypeRC
	for w := w.d.walk(w.b); w.next(); {
		switch w.typ() {
		case attrPortIndex:
			port = w.u32()
		case attrResType:
			typ = QPType(w.u8())
		}
	}
	switch {
	case typ == QPTypeGSI, typ == QPTypeSMI && qpn <= 1:
		return qpn | port<<qpnBits, qpn <= 1
	default:
		return qpn, typ != QPTypeSMI
	}
}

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
