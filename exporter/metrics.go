package exporter

// These names and labels are an interface: dashboards and alerts depend on them.
var (
	kernelSupported = gauge("rdma_kernel_supported", "1 if the kernel has RDMA netlink, 0 if it has not.", nil)
	scrapeSuccess   = gauge("rdma_scrape_success", "1 if the collector could list all devices.", nil, "collector")
	scrapeDuration  = gauge("rdma_scrape_duration_seconds", "Time that the collector took for all devices.", nil, "collector")
	deviceCount     = gauge("rdma_devices", "Number of devices, not counting excluded ones.", nil)

	problem      = gauge("rdma_problem", "Something that is wrong with the host. Always 1.", perPort, "pci_address", "counter", "kind", "severity")
	problemCount = gauge("rdma_problems", "Number of series of rdma_problem. Absent if the devices could not be listed.", nil, "severity")
	unchecked    = gauge("rdma_unchecked", "Places where a kind of problem could be neither found nor ruled out.", nil, "kind", "severity")

	// The alert rules compare these with their past, which outlasts the exporter's own memory.
	functionHasDevice = gauge("rdma_pci_function_has_device", "1 if the PCI function of an RDMA card has a device in any network namespace, 0 if it has not.", nil, "pci_address")
	deviceIndex       = gauge("rdma_device_index", "The kernel's number for the device, which changes when it goes and comes back.", perDevice)
	linkActive        = gauge("rdma_link_active", "1 if a port that has a link of its own is active, 0 if it is not.", perPort, "pci_address")

	netnsExclusive  = gauge("rdma_netns_exclusive", "1 if the kernel shows each device to one network namespace only, 0 if to all.", nil)
	deviceElsewhere = gauge("rdma_device_elsewhere", "Devices of this name that are in network namespaces that were not read.", nil, "device")
	deviceNetNSInfo = gauge("rdma_device_netns_info", "Network namespace of a device that is outside the host's. Always 1.", perDevice, "path", "container_id")

	deviceScrapeSuccess  = gauge("rdma_device_scrape_success", "1 if the collector read the device without a failure.", perDevice, "collector")
	deviceScrapeDuration = gauge("rdma_device_scrape_duration_seconds", "Time that the collector took for the device.", perDevice, "collector")
	deviceScrapeError    = gauge("rdma_device_scrape_error", "Why the collector failed on the device. Always 1.", perDevice, "collector", "reason")
	deviceUnread         = gauge("rdma_device_unread", "Part of the device that could not be read or seen, so that its series are missing. Always 1.", perDevice, "port", "part", "kind")

	deviceInfo = gauge("rdma_device_info", "Identity of the device. Always 1.", perDevice,
		"node_type", "protocol", "firmware", "node_guid", "sys_image_guid", "parent")
	devicePCIInfo = gauge("rdma_device_pci_info", "PCI function behind the device. Always 1.", perDevice,
		"pci_address", "vendor_id", "device_id", "driver", "numa_node", "pf_address")
	deviceCardInfo = gauge("rdma_device_card_info", "Model and description of the card, and the device's sub-function. Always 1.", perDevice,
		"board_id", "adapter_type", "node_description", "sub_function")
	unusedPorts = gauge("rdma_device_unused_ports", "Ports that a card in switchdev mode keeps for functions that do not exist.", perDevice)

	pcieLanes    = gauge("rdma_device_pcie_lanes", "Present width of the PCIe link.", perDevice)
	pcieMaxLanes = gauge("rdma_device_pcie_max_lanes", "Greatest PCIe width that the card can have.", perDevice)
	pcieSpeed    = gauge("rdma_device_pcie_transfers_per_second", "Present speed of each lane of the PCIe link.", perDevice)
	pcieMaxSpeed = gauge("rdma_device_pcie_max_transfers_per_second", "Greatest speed that a PCIe lane of the card can have.", perDevice)

	resourceUsed  = gauge("rdma_resource_used", "Objects of one kind that exist on the device.", perDevice, "resource")
	resourceLimit = gauge("rdma_resource_limit", "Most objects of one kind that the device can have.", perDevice, "resource")

	portInfo       = gauge("rdma_port_info", "Link layer and network interface of the port. Always 1.", perPort, "link_layer", "netdev")
	portSubnetInfo = gauge("rdma_port_subnet_info", "Place of the port in its InfiniBand subnet. Always 1.", perPort,
		"subnet_prefix", "lid", "sm_lid", "lmc")
	portState     = gauge("rdma_port_state", "State of the port: 1 down, 2 init, 3 armed, 4 active, 5 active defer.", perPort)
	portPhysState = gauge("rdma_port_physical_state",
		"State of the link: 1 sleep, 2 polling, 3 disabled, 4 training, 5 link up, 6 error recovery, 7 phy test.", perPort)
	portRate       = gauge("rdma_port_rate_bytes_per_second", "Speed of the link.", perPort)
	portLanes      = gauge("rdma_port_lanes", "Width of the link.", perPort)
	portSpeedInfo  = gauge("rdma_port_speed_info", "Name of the speed of each lane. Always 1.", perPort, "speed")
	portUplink     = gauge("rdma_port_uplink", "Physical port of a card in switchdev mode. Always 1.", perPort)
	portBondMember = gauge("rdma_port_bond_member_up", "1 if the member of the port's bond has a link, 0 if it has not.", perPort, "bond", "member")

	portTxBytes   = counter("rdma_port_transmit_bytes_total", "Bytes that the port has sent.", perPort)
	portRxBytes   = counter("rdma_port_receive_bytes_total", "Bytes that the port has received.", perPort)
	portTxPackets = counter("rdma_port_transmit_packets_total", "Packets that the port has sent.", perPort)
	portRxPackets = counter("rdma_port_receive_packets_total", "Packets that the port has received.", perPort)

	// A driver's counter names are free text ("RNR sent", "ip4InOctets"), so they
	// go in a label. Some are gauges (mana's current_rate) and the kernel does not
	// say which, so the metric is untyped.
	portHardware   = untyped("rdma_port_hw_stat", "Hardware counter of the port, in the driver's unit. Most only rise; some are levels.", perPort, "counter")
	portStandard   = counter("rdma_port_standard_stat_total", "InfiniBand port counter, in the unit that sysfs uses.", perPort, "counter")
	portNetdev     = untyped("rdma_port_netdev_stat", "ethtool counter of the port's network interface, in the driver's unit.", perPort, "netdev", "counter")
	deviceHardware = untyped("rdma_device_hw_stat", "Hardware counter of the whole device, in the driver's unit.", perDevice, "counter")

	// A port can have a hardware counter and a standard one of the same name, which
	// the label "source" tells apart.
	portFaults = counter("rdma_port_faults_total", "Faults of the port since the exporter first saw it. Flushed requests are left out, and no fault is in two of a port's series.", perPort,
		"class", "source", "counter")
	deviceFaults = counter("rdma_device_faults_total", "Faults in the counters of the whole device since the exporter first saw it.", perDevice,
		"class", "counter")
	portStopped = gauge("rdma_port_stat_stopped", "Counter that is at its largest value, and counts no more until it is reset. Always 1.", perPort,
		"class", "source", "counter")

	setInfo     = gauge("rdma_qp_set_info", "How QPs are bound to the counter set. Always 1.", perSet, "mode", "qp_type", "thread_id")
	setSize     = gauge("rdma_qp_set_size", "QPs that are bound to the counter set.", perSet)
	setMember   = gauge("rdma_qp_set_member", "QP that was bound to the counter set by hand. Always 1.", perSet, "qp")
	setHardware = untyped("rdma_qp_set_hw_stat", "Hardware counter of the QPs in the set, in the driver's unit.", perSet, "counter")

	ownersAge = gauge("rdma_device_owners_age_seconds", "Time since the start of the reading that the device's owner series come from.", perDevice)

	ownerQueuePairs = gauge("rdma_owner_queue_pairs", "Queue pairs that the owner holds.", perOwner)
	ownerRegions    = gauge("rdma_owner_memory_regions", "Memory regions that the owner holds.", perOwner)
	ownerBytes      = gauge("rdma_owner_registered_bytes", "Summed length of the owner's memory regions.", perOwner)
	ownerContexts   = gauge("rdma_owner_contexts", "Verbs contexts that the owner holds.", perOwner)
	ownerCMIDs      = gauge("rdma_owner_cm_ids", "Endpoints of the connection manager that the owner holds, listeners included.", perOwner)
	ownerLockLimit  = gauge("rdma_owner_locked_memory_limit_bytes", "Lowest limit on locked memory among the owner's processes, or +Inf.", perOwner)
	ownerQPStates   = gauge("rdma_owner_queue_pairs_by_state", "Queue pairs that the owner holds in one state.", perOwner, "state")
)

var (
	perDevice = []string{"device"}
	perPort   = []string{"device", "port"}
	perSet    = []string{"device", "port", "set"}
	perOwner  = []string{"device", "kind", "command", "container_id", "pod_uid", "job_id"}
)
