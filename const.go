package rdmanl

// The kernel's numbers. The comment beside each is its name in
// rdma/rdma_netlink.h, by which a test checks it against that header.

const (
	clientNLDEV = 5 // RDMA_NL_NLDEV
	groupNotify = 4 // RDMA_NL_GROUP_NOTIFY
)

// A command is an operation of the NLDEV client.
type command uint16

func (c command) messageType() uint16 { return clientNLDEV<<10 | uint16(c) }

const (
	cmdGet           command = 1  // RDMA_NLDEV_CMD_GET
	cmdSet           command = 2  // RDMA_NLDEV_CMD_SET
	cmdNewLink       command = 3  // RDMA_NLDEV_CMD_NEWLINK
	cmdDelLink       command = 4  // RDMA_NLDEV_CMD_DELLINK
	cmdPortGet       command = 5  // RDMA_NLDEV_CMD_PORT_GET
	cmdSysGet        command = 6  // RDMA_NLDEV_CMD_SYS_GET
	cmdSysSet        command = 7  // RDMA_NLDEV_CMD_SYS_SET
	cmdResGet        command = 9  // RDMA_NLDEV_CMD_RES_GET
	cmdResQPGet      command = 10 // RDMA_NLDEV_CMD_RES_QP_GET
	cmdResCMIDGet    command = 11 // RDMA_NLDEV_CMD_RES_CM_ID_GET
	cmdResCQGet      command = 12 // RDMA_NLDEV_CMD_RES_CQ_GET
	cmdResMRGet      command = 13 // RDMA_NLDEV_CMD_RES_MR_GET
	cmdResPDGet      command = 14 // RDMA_NLDEV_CMD_RES_PD_GET
	cmdGetChardev    command = 15 // RDMA_NLDEV_CMD_GET_CHARDEV
	cmdStatSet       command = 16 // RDMA_NLDEV_CMD_STAT_SET
	cmdStatGet       command = 17 // RDMA_NLDEV_CMD_STAT_GET
	cmdStatDel       command = 18 // RDMA_NLDEV_CMD_STAT_DEL
	cmdResQPGetRaw   command = 19 // RDMA_NLDEV_CMD_RES_QP_GET_RAW
	cmdResCQGetRaw   command = 20 // RDMA_NLDEV_CMD_RES_CQ_GET_RAW
	cmdResMRGetRaw   command = 21 // RDMA_NLDEV_CMD_RES_MR_GET_RAW
	cmdResCtxGet     command = 22 // RDMA_NLDEV_CMD_RES_CTX_GET
	cmdResSRQGet     command = 23 // RDMA_NLDEV_CMD_RES_SRQ_GET
	cmdStatGetStatus command = 24 // RDMA_NLDEV_CMD_STAT_GET_STATUS
	cmdResSRQGetRaw  command = 25 // RDMA_NLDEV_CMD_RES_SRQ_GET_RAW
	cmdNewDev        command = 26 // RDMA_NLDEV_CMD_NEWDEV
	cmdDelDev        command = 27 // RDMA_NLDEV_CMD_DELDEV
	cmdMonitor       command = 28 // RDMA_NLDEV_CMD_MONITOR
	cmdFRMRPoolsGet  command = 29 // RDMA_NLDEV_CMD_FRMR_POOLS_GET
	cmdFRMRPoolsSet  command = 30 // RDMA_NLDEV_CMD_FRMR_POOLS_SET
)

// An attr is an attribute's type, without the flag bits.
type attr uint16

const (
	attrDevIndex                   attr = 1   // RDMA_NLDEV_ATTR_DEV_INDEX
	attrDevName                    attr = 2   // RDMA_NLDEV_ATTR_DEV_NAME
	attrPortIndex                  attr = 3   // RDMA_NLDEV_ATTR_PORT_INDEX
	attrCapFlags                   attr = 4   // RDMA_NLDEV_ATTR_CAP_FLAGS
	attrFWVersion                  attr = 5   // RDMA_NLDEV_ATTR_FW_VERSION
	attrNodeGUID                   attr = 6   // RDMA_NLDEV_ATTR_NODE_GUID
	attrSysImageGUID               attr = 7   // RDMA_NLDEV_ATTR_SYS_IMAGE_GUID
	attrSubnetPrefix               attr = 8   // RDMA_NLDEV_ATTR_SUBNET_PREFIX
	attrLID                        attr = 9   // RDMA_NLDEV_ATTR_LID
	attrSMLID                      attr = 10  // RDMA_NLDEV_ATTR_SM_LID
	attrLMC                        attr = 11  // RDMA_NLDEV_ATTR_LMC
	attrPortState                  attr = 12  // RDMA_NLDEV_ATTR_PORT_STATE
	attrPortPhysState              attr = 13  // RDMA_NLDEV_ATTR_PORT_PHYS_STATE
	attrDevNodeType                attr = 14  // RDMA_NLDEV_ATTR_DEV_NODE_TYPE
	attrResSummary                 attr = 15  // RDMA_NLDEV_ATTR_RES_SUMMARY
	attrResSummaryEntry            attr = 16  // RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY
	attrResSummaryEntryName        attr = 17  // RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME
	attrResSummaryEntryCurr        attr = 18  // RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR
	attrResQP                      attr = 19  // RDMA_NLDEV_ATTR_RES_QP
	attrResQPEntry                 attr = 20  // RDMA_NLDEV_ATTR_RES_QP_ENTRY
	attrResLQPN                    attr = 21  // RDMA_NLDEV_ATTR_RES_LQPN
	attrResRQPN                    attr = 22  // RDMA_NLDEV_ATTR_RES_RQPN
	attrResRQPSN                   attr = 23  // RDMA_NLDEV_ATTR_RES_RQ_PSN
	attrResSQPSN                   attr = 24  // RDMA_NLDEV_ATTR_RES_SQ_PSN
	attrResPathMigState            attr = 25  // RDMA_NLDEV_ATTR_RES_PATH_MIG_STATE
	attrResType                    attr = 26  // RDMA_NLDEV_ATTR_RES_TYPE
	attrResState                   attr = 27  // RDMA_NLDEV_ATTR_RES_STATE
	attrResPID                     attr = 28  // RDMA_NLDEV_ATTR_RES_PID
	attrResKernName                attr = 29  // RDMA_NLDEV_ATTR_RES_KERN_NAME
	attrResCMID                    attr = 30  // RDMA_NLDEV_ATTR_RES_CM_ID
	attrResCMIDEntry               attr = 31  // RDMA_NLDEV_ATTR_RES_CM_ID_ENTRY
	attrResPS                      attr = 32  // RDMA_NLDEV_ATTR_RES_PS
	attrResSrcAddr                 attr = 33  // RDMA_NLDEV_ATTR_RES_SRC_ADDR
	attrResDstAddr                 attr = 34  // RDMA_NLDEV_ATTR_RES_DST_ADDR
	attrResCQ                      attr = 35  // RDMA_NLDEV_ATTR_RES_CQ
	attrResCQEntry                 attr = 36  // RDMA_NLDEV_ATTR_RES_CQ_ENTRY
	attrResCQE                     attr = 37  // RDMA_NLDEV_ATTR_RES_CQE
	attrResUseCount                attr = 38  // RDMA_NLDEV_ATTR_RES_USECNT
	attrResPollCtx                 attr = 39  // RDMA_NLDEV_ATTR_RES_POLL_CTX
	attrResMR                      attr = 40  // RDMA_NLDEV_ATTR_RES_MR
	attrResMREntry                 attr = 41  // RDMA_NLDEV_ATTR_RES_MR_ENTRY
	attrResRKey                    attr = 42  // RDMA_NLDEV_ATTR_RES_RKEY
	attrResLKey                    attr = 43  // RDMA_NLDEV_ATTR_RES_LKEY
	attrResMRLen                   attr = 45  // RDMA_NLDEV_ATTR_RES_MRLEN
	attrResPD                      attr = 46  // RDMA_NLDEV_ATTR_RES_PD
	attrResPDEntry                 attr = 47  // RDMA_NLDEV_ATTR_RES_PD_ENTRY
	attrResLocalDMALKey            attr = 48  // RDMA_NLDEV_ATTR_RES_LOCAL_DMA_LKEY
	attrResUnsafeGlobalRKey        attr = 49  // RDMA_NLDEV_ATTR_RES_UNSAFE_GLOBAL_RKEY
	attrNdevIndex                  attr = 50  // RDMA_NLDEV_ATTR_NDEV_INDEX
	attrNdevName                   attr = 51  // RDMA_NLDEV_ATTR_NDEV_NAME
	attrDriver                     attr = 52  // RDMA_NLDEV_ATTR_DRIVER
	attrDriverEntry                attr = 53  // RDMA_NLDEV_ATTR_DRIVER_ENTRY
	attrDriverString               attr = 54  // RDMA_NLDEV_ATTR_DRIVER_STRING
	attrDriverPrintType            attr = 55  // RDMA_NLDEV_ATTR_DRIVER_PRINT_TYPE
	attrDriverS32                  attr = 56  // RDMA_NLDEV_ATTR_DRIVER_S32
	attrDriverU32                  attr = 57  // RDMA_NLDEV_ATTR_DRIVER_U32
	attrDriverS64                  attr = 58  // RDMA_NLDEV_ATTR_DRIVER_S64
	attrDriverU64                  attr = 59  // RDMA_NLDEV_ATTR_DRIVER_U64
	attrResPDN                     attr = 60  // RDMA_NLDEV_ATTR_RES_PDN
	attrResCQN                     attr = 61  // RDMA_NLDEV_ATTR_RES_CQN
	attrResMRN                     attr = 62  // RDMA_NLDEV_ATTR_RES_MRN
	attrResCMIDN                   attr = 63  // RDMA_NLDEV_ATTR_RES_CM_IDN
	attrResCtxN                    attr = 64  // RDMA_NLDEV_ATTR_RES_CTXN
	attrLinkType                   attr = 65  // RDMA_NLDEV_ATTR_LINK_TYPE
	attrSysNetNSMode               attr = 66  // RDMA_NLDEV_SYS_ATTR_NETNS_MODE
	attrDevProtocol                attr = 67  // RDMA_NLDEV_ATTR_DEV_PROTOCOL
	attrNetNSFD                    attr = 68  // RDMA_NLDEV_NET_NS_FD
	attrChardevType                attr = 69  // RDMA_NLDEV_ATTR_CHARDEV_TYPE
	attrChardevName                attr = 70  // RDMA_NLDEV_ATTR_CHARDEV_NAME
	attrChardevABI                 attr = 71  // RDMA_NLDEV_ATTR_CHARDEV_ABI
	attrChardev                    attr = 72  // RDMA_NLDEV_ATTR_CHARDEV
	attrUverbsDriverID             attr = 73  // RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID
	attrStatMode                   attr = 74  // RDMA_NLDEV_ATTR_STAT_MODE
	attrStatRes                    attr = 75  // RDMA_NLDEV_ATTR_STAT_RES
	attrStatAutoModeMask           attr = 76  // RDMA_NLDEV_ATTR_STAT_AUTO_MODE_MASK
	attrStatCounter                attr = 77  // RDMA_NLDEV_ATTR_STAT_COUNTER
	attrStatCounterEntry           attr = 78  // RDMA_NLDEV_ATTR_STAT_COUNTER_ENTRY
	attrStatCounterID              attr = 79  // RDMA_NLDEV_ATTR_STAT_COUNTER_ID
	attrStatHWCounters             attr = 80  // RDMA_NLDEV_ATTR_STAT_HWCOUNTERS
	attrStatHWCounterEntry         attr = 81  // RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY
	attrStatHWCounterEntryName     attr = 82  // RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME
	attrStatHWCounterEntryValue    attr = 83  // RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE
	attrDevDim                     attr = 84  // RDMA_NLDEV_ATTR_DEV_DIM
	attrResRaw                     attr = 85  // RDMA_NLDEV_ATTR_RES_RAW
	attrResCtx                     attr = 86  // RDMA_NLDEV_ATTR_RES_CTX
	attrResCtxEntry                attr = 87  // RDMA_NLDEV_ATTR_RES_CTX_ENTRY
	attrResSRQ                     attr = 88  // RDMA_NLDEV_ATTR_RES_SRQ
	attrResSRQEntry                attr = 89  // RDMA_NLDEV_ATTR_RES_SRQ_ENTRY
	attrResSRQN                    attr = 90  // RDMA_NLDEV_ATTR_RES_SRQN
	attrMinRange                   attr = 91  // RDMA_NLDEV_ATTR_MIN_RANGE
	attrMaxRange                   attr = 92  // RDMA_NLDEV_ATTR_MAX_RANGE
	attrSysCopyOnFork              attr = 93  // RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK
	attrStatHWCounterIndex         attr = 94  // RDMA_NLDEV_ATTR_STAT_HWCOUNTER_INDEX
	attrStatHWCounterDynamic       attr = 95  // RDMA_NLDEV_ATTR_STAT_HWCOUNTER_DYNAMIC
	attrSysPrivilegedQKeyMode      attr = 96  // RDMA_NLDEV_SYS_ATTR_PRIVILEGED_QKEY_MODE
	attrDriverDetails              attr = 97  // RDMA_NLDEV_ATTR_DRIVER_DETAILS
	attrResSubtype                 attr = 98  // RDMA_NLDEV_ATTR_RES_SUBTYPE
	attrDevType                    attr = 99  // RDMA_NLDEV_ATTR_DEV_TYPE
	attrParentName                 attr = 100 // RDMA_NLDEV_ATTR_PARENT_NAME
	attrNameAssignType             attr = 101 // RDMA_NLDEV_ATTR_NAME_ASSIGN_TYPE
	attrEventType                  attr = 102 // RDMA_NLDEV_ATTR_EVENT_TYPE
	attrSysMonitorMode             attr = 103 // RDMA_NLDEV_SYS_ATTR_MONITOR_MODE
	attrStatOpcounterEnabled       attr = 104 // RDMA_NLDEV_ATTR_STAT_OPCOUNTER_ENABLED
	attrFRMRPools                  attr = 105 // RDMA_NLDEV_ATTR_FRMR_POOLS
	attrFRMRPoolEntry              attr = 106 // RDMA_NLDEV_ATTR_FRMR_POOL_ENTRY
	attrFRMRPoolKey                attr = 107 // RDMA_NLDEV_ATTR_FRMR_POOL_KEY
	attrFRMRPoolKeyATS             attr = 108 // RDMA_NLDEV_ATTR_FRMR_POOL_KEY_ATS
	attrFRMRPoolKeyAccessFlags     attr = 109 // RDMA_NLDEV_ATTR_FRMR_POOL_KEY_ACCESS_FLAGS
	attrFRMRPoolKeyVendorKey       attr = 110 // RDMA_NLDEV_ATTR_FRMR_POOL_KEY_VENDOR_KEY
	attrFRMRPoolKeyNumDMABlocks    attr = 111 // RDMA_NLDEV_ATTR_FRMR_POOL_KEY_NUM_DMA_BLOCKS
	attrFRMRPoolQueueHandles       attr = 112 // RDMA_NLDEV_ATTR_FRMR_POOL_QUEUE_HANDLES
	attrFRMRPoolMaxInUse           attr = 113 // RDMA_NLDEV_ATTR_FRMR_POOL_MAX_IN_USE
	attrFRMRPoolInUse              attr = 114 // RDMA_NLDEV_ATTR_FRMR_POOL_IN_USE
	attrFRMRPoolsAgingPeriod       attr = 115 // RDMA_NLDEV_ATTR_FRMR_POOLS_AGING_PERIOD
	attrFRMRPoolPinnedHandles      attr = 116 // RDMA_NLDEV_ATTR_FRMR_POOL_PINNED_HANDLES
	attrFRMRPoolKeyKernelVendorKey attr = 117 // RDMA_NLDEV_ATTR_FRMR_POOL_KEY_KERNEL_VENDOR_KEY
	attrResSummaryEntryMax         attr = 118 // RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_MAX
)
