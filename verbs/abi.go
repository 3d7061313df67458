package verbs

// The kernel's structures, from include/uapi/rdma. All padding is spelled out,
// so that the layout is the same on 32-bit and 64-bit machines.

const driverRXE = 14 // RDMA_DRIVER_RXE

// A method is an ioctl's object and method ID (ib_user_ioctl_cmds.h).
type method struct{ object, id uint16 }

var (
	methodInvokeWrite     = method{0, 0}
	methodGetContext      = method{0, 3}
	methodQueryGIDTable   = method{0, 5}
	methodAsyncEventAlloc = method{16, 0}
)

// Attribute IDs, which each method numbers for itself.
const (
	attrCoreIn    = 0
	attrCoreOut   = 1
	attrWriteCmd  = 2
	attrDriverIn  = 0x1000
	attrDriverOut = 0x1001

	attrAsyncEventFD = 0

	attrGIDEntrySize = 0
	attrGIDEntries   = 2
	attrGIDCount     = 3

	attrFlagMandatory = 1
)

type ioctlAttr struct { // ib_uverbs_attr
	id, length, flags, _ uint16
	data                 uint64
}

type ioctlHeader struct { // ib_uverbs_ioctl_hdr
	length   uint16
	method   method
	numAttrs uint16
	_        uint64
	driver   uint32
	_        uint32
}

// A command is an IB_USER_VERBS_CMD_* number. These commands belong to the older
// write interface; methodInvokeWrite carries one inside an ioctl.
type command uint32

const (
	cmdQueryDeviceEx     command = 1 | 0x80000000
	cmdQueryPort         command = 2
	cmdAllocPD           command = 3
	cmdDeallocPD         command = 4
	cmdCreateAH          command = 5
	cmdDestroyAH         command = 8
	cmdRegMR             command = 9
	cmdReregMR           command = 11
	cmdDeregMR           command = 13
	cmdAllocMW           command = 14
	cmdDeallocMW         command = 16
	cmdCreateCompChannel command = 17
	cmdCreateCQ          command = 18
	cmdResizeCQ          command = 19
	cmdDestroyCQ         command = 20
	cmdReqNotifyCQ       command = 23
	cmdCreateQP          command = 24
	cmdQueryQP           command = 25
	cmdModifyQP          command = 26
	cmdDestroyQP         command = 27
	cmdPostSend          command = 28
	cmdAttachMcast       command = 30
	cmdDetachMcast       command = 31
	cmdCreateSRQ         command = 32
	cmdModifySRQ         command = 33
	cmdQuerySRQ          command = 34
	cmdDestroySRQ        command = 35
)

// A command that has a reply begins with a field for the reply's address. The
// ioctl passes that address as an attribute instead, so the field stays blank.

// handleCmd is the layout of the commands that name an object and get a reply:
// destroy_cq, destroy_qp, destroy_srq, query_qp, query_srq and resize_cq.
type handleCmd struct {
	_           uint64
	handle, arg uint32
}

const (
	capFlushGlobal     = 1 << 38 // IB_UVERBS_DEVICE_*
	capFlushPersistent = 1 << 39
	capAtomicWrite     = 1 << 40
)

type queryDeviceResp struct { // ib_uverbs_ex_query_device_resp, up to its flags
	_                      uint64
	nodeGUID, sysImageGUID [8]byte
	maxMRSize              uint64
	_                      uint64
	_                      [3]uint32
	maxQP, maxQPWR         uint32
	_                      uint32
	maxSGE                 uint32
	_                      uint32
	maxCQ, maxCQE          uint32
	maxMR, maxPD           uint32
	maxQPRdAtom            uint32
	_                      [7]uint32
	maxMW                  uint32
	_                      [2]uint32
	maxMcastGrp            uint32
	_                      [2]uint32
	maxAH                  uint32
	_                      [2]uint32
	maxSRQ, maxSRQWR       uint32
	maxSRQSGE              uint32
	_                      [8]byte // ib_uverbs_query_device_resp ends here
	_                      [6]uint64
	capFlags               uint64
}

type queryPortCmd struct {
	_    uint64
	port uint8
	_    [7]byte
}

type queryPortResp struct {
	_                        uint32
	maxMsgSize               uint32
	_                        uint32
	qkeyViolations           uint32
	gidTableLen              uint32
	_                        [3]uint16
	state, maxMTU, activeMTU uint8
	_                        [7]byte
	physState                uint8
	_                        [3]byte
}

type gidEntry struct { // ib_uverbs_gid_entry
	gid     [16]byte
	index   uint32
	_       [2]uint32
	ifindex uint32
}

type regMRCmd struct {
	_                   uint64
	start, length, iova uint64
	pd                  uint32
	access              Access
}

type regMRResp struct{ handle, lkey, rkey uint32 }

const (
	reregPD     = 1 << 1 // IB_MR_REREG_*
	reregAccess = 1 << 2
)

type reregMRCmd struct {
	_             uint64
	handle, flags uint32
	_             [3]uint64
	pd            uint32
	access        Access
}

type reregMRResp [2]uint32 // the keys, which rxe never changes

type allocMWCmd struct {
	_    uint64
	pd   uint32
	kind MWType
	_    [3]byte
}

type allocMWResp struct{ handle, rkey uint32 }

type createCQCmd struct {
	_          uint64
	userHandle uint64
	entries, _ uint32
	channel, _ uint32
}

type createCQResp struct{ handle, entries uint32 }

type notifyCQCmd struct{ handle, solicitedOnly uint32 }

type qpCaps struct{ sendWR, recvWR, sendSGE, recvSGE, inline uint32 }

type createQPCmd struct {
	_                       uint64
	userHandle              uint64
	pd, sendCQ, recvCQ, srq uint32
	caps                    qpCaps
	_, kind, hasSRQ, _      uint8
}

type createQPResp struct {
	handle, qpn uint32
	caps        qpCaps
	_           uint32
}

type qpDest struct { // ib_uverbs_qp_dest
	gid                              [16]byte
	flowLabel                        uint32
	_                                uint32
	gidIndex, hopLimit, trafficClass uint8
	_                                [3]byte
	global, port                     uint8
}

// qpNumbers and qpTimers are groups of fields that query_qp and modify_qp share.
type qpNumbers struct {
	qkey, recvPSN, sendPSN, destQPN uint32
	access                          Access
	_                               [2]uint16
	state, _, pathMTU, _            uint8
}

type qpTimers struct {
	maxRdAtomic, maxDestRdAtomic uint8
	minRNRTimer, port            uint8
	timeout, retry, rnrRetry     uint8
	_                            [2]byte
}

type modifyQPCmd struct {
	dest, _ qpDest
	handle  uint32
	mask    qpMask
	qpNumbers
	notifyDrained uint8
	qpTimers
	_ [2]byte
}

type queryQPResp struct {
	dest, _ qpDest
	_       qpCaps
	qpNumbers
	draining uint8
	qpTimers
	_ [6]byte
}

// A qpMask is a set of IB_QP_* bits.
type qpMask uint32

const (
	maskState           qpMask = 1 << 0
	maskNotifyDrained   qpMask = 1 << 2
	maskAccess          qpMask = 1 << 3
	maskPKeyIndex       qpMask = 1 << 4
	maskPort            qpMask = 1 << 5
	maskQKey            qpMask = 1 << 6
	maskRoute           qpMask = 1 << 7
	maskPathMTU         qpMask = 1 << 8
	maskTimeout         qpMask = 1 << 9
	maskRetry           qpMask = 1 << 10
	maskRNRRetry        qpMask = 1 << 11
	maskRecvPSN         qpMask = 1 << 12
	maskMaxRdAtomic     qpMask = 1 << 13
	maskMinRNRTimer     qpMask = 1 << 15
	maskSendPSN         qpMask = 1 << 16
	maskMaxDestRdAtomic qpMask = 1 << 17
	maskDestQPN         qpMask = 1 << 20
)

// postSendCmd is sent with no requests in it. They are in the ring already, and
// the command only makes rxe_post_send schedule the QP's send task.
type postSendCmd struct {
	_       uint64
	handle  uint32
	_       [2]uint32
	wqeSize uint32
}

const sizeofSendWR = 56 // the smallest wqeSize that ib_uverbs_post_send accepts

type createAHCmd struct {
	_                                [2]uint64
	pd, _                            uint32
	gid                              [16]byte
	flowLabel                        uint32
	gidIndex, hopLimit, trafficClass uint8
	_                                [6]byte
	global, port, _                  uint8
}

type mcastCmd struct {
	gid       [16]byte
	handle, _ uint32
}

type createSRQCmd struct {
	_                        uint64
	userHandle               uint64
	pd, maxWR, maxSGE, limit uint32
}

type createSRQResp struct{ handle, _, _, _ uint32 }

const (
	srqMaskMaxWR = 1 << 0 // IB_SRQ_*
	srqMaskLimit = 1 << 1
)

type modifySRQCmd struct{ handle, mask, maxWR, limit uint32 }

type querySRQResp struct{ maxWR, maxSGE, limit, _ uint32 }

type asyncEventDesc struct {
	element uint64 // a user handle, or a port number
	kind    EventType
	_       uint32
}

// The structures below are rxe's own, mostly from rdma_user_rxe.h.

type mmapInfo struct { // mminfo
	offset  uint64
	size, _ uint32
}

type rxeCreateQPResp struct{ recv, send mmapInfo }

type rxeCreateSRQResp struct {
	ring mmapInfo
	_    [2]uint32
}

type rxeCreateAHResp struct{ number, _ uint32 }

type rxeSGE struct {
	addr         uint64
	length, lkey uint32
}

// dmaInfo is struct rxe_dma_info, the last part of a send or receive WQE. The
// SGEs or the inline data follow it in the slot.
type dmaInfo struct {
	length, resid uint32
	_             uint32
	numSGE        uint32
	_             [2]uint32
}

type recvWQE struct {
	id  uint64
	_   uint64
	dma dmaInfo
}

const (
	sendFence     = 1 << 0 // IB_SEND_*
	sendSignaled  = 1 << 1
	sendSolicited = 1 << 2
	sendInline    = 1 << 3
)

type sendWQE struct {
	id     uint64
	_      uint32
	opcode wrOpcode
	flags  uint32
	extra  [4]byte    // immediate data, big-endian, or a key to invalidate
	args   [15]uint64 // one of the *Args below
	_      [2]uint32
	iova   uint64
	_      [6]uint32
	dma    dmaInfo
}

type rdmaArgs struct {
	addr    uint64
	rkey, _ uint32
}

type atomicArgs struct {
	addr, compareOrAdd, swap uint64
	rkey, _                  uint32
}

type flushArgs struct {
	addr             uint64
	length, rkey     uint32
	placement, level uint8
}

const flushWholeMR = 1 // IB_FLUSH_MR

type udArgs struct{ qpn, qkey, _, ah uint32 }

type bindArgs struct {
	addr, length         uint64
	lkey, oldKey, newKey uint32
	access               Access
}

// A wrOpcode is an IB_WR_* number.
type wrOpcode uint32

const (
	wrWrite           wrOpcode = 0
	wrWriteImm        wrOpcode = 1
	wrSend            wrOpcode = 2
	wrSendImm         wrOpcode = 3
	wrRead            wrOpcode = 4
	wrCompareSwap     wrOpcode = 5
	wrFetchAdd        wrOpcode = 6
	wrLocalInvalidate wrOpcode = 7
	wrBind            wrOpcode = 8
	wrSendInvalidate  wrOpcode = 9
	wrFlush           wrOpcode = 14
	wrAtomicWrite     wrOpcode = 15
)

const (
	wcWithImm        = 1 << 1 // IB_WC_*
	wcWithInvalidate = 1 << 2
)

type cqe struct { // ib_uverbs_wc
	id                 uint64
	status             Status
	op                 Op
	_, length          uint32
	extra              [4]byte
	qpn, srcQPN, flags uint32
	_                  [8]byte
}
