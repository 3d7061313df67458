package rdmafake

import (
	"fmt"
	"strings"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

// The presets are imitations, and were not recorded on hardware. The names of counters
// follow each driver's source. Addresses, GUIDs, versions and limits are examples.

const (
	// standardCounters are those of core/sysfs.c.
	standardCounters = `symbol_error link_error_recovery link_downed port_rcv_errors port_rcv_remote_physical_errors
		port_rcv_switch_relay_errors port_xmit_discards port_xmit_constraint_errors port_rcv_constraint_errors
		local_link_integrity_errors excessive_buffer_overrun_errors VL15_dropped port_xmit_wait
		port_xmit_data port_rcv_data port_xmit_packets port_rcv_packets
		unicast_xmit_packets unicast_rcv_packets multicast_xmit_packets multicast_rcv_packets`

	// mlx5Counters are those of hw/mlx5/counters.c that are not optional.
	mlx5Counters = `rx_write_requests rx_read_requests rx_atomic_requests rx_dct_connect out_of_buffer out_of_sequence
		duplicate_request rnr_nak_retry_err packet_seq_err implied_nak_seq_err local_ack_timeout_err
		resp_local_length_error resp_cqe_error req_cqe_error req_remote_invalid_request req_remote_access_errors
		resp_remote_access_errors resp_cqe_flush_error req_cqe_flush_error req_transport_retries_exceeded
		req_rnr_retries_exceeded roce_adp_retrans roce_adp_retrans_to roce_slow_restart roce_slow_restart_cnps
		roce_slow_restart_trans rp_cnp_ignored rp_cnp_handled np_ecn_marked_roce_packets np_cnp_sent rx_icrc_encapsulated`

	// EFA's counters are those of hw/efa/efa_verbs.c.
	efaDeviceCounters = `submitted_cmds completed_cmds cmds_err no_completion_cmds keep_alive_rcvd alloc_pd_err
		create_qp_err create_cq_err reg_mr_err alloc_ucontext_err create_ah_err mmap_err`
	efaPortCounters = `tx_bytes tx_pkts rx_bytes rx_pkts rx_drops send_bytes send_wrs recv_bytes recv_wrs
		rdma_read_wrs rdma_read_bytes rdma_read_wr_err rdma_read_resp_bytes rdma_write_wrs rdma_write_bytes
		rdma_write_wr_err rdma_write_recv_bytes retrans_bytes retrans_pkts retrans_timeout_events
		unresponsive_remote_events impaired_remote_conn_events`
)

// GPUNode returns an imitation of a host with n ConnectX-7 InfiniBand cards, named mlx5_0,
// mlx5_1 and so on. Each has one active port of 400 Gb/s, with the IPoIB interface ib0, ib1
// and so on. The first half are on NUMA node 0 and the rest on node 1.
//
// In every preset, all counters are zero and there are no objects. The result is the
// caller's to change. If n is not positive, GPUNode and [EFA] give no devices, and [SRIOV]
// gives only the card.
func GPUNode(n int) *inventory.Snapshot {
	s := &inventory.Snapshot{Parts: inventory.DefaultParts(), Devices: []inventory.Device{}}
	for i := range n {
		d := mlx5(i, fmt.Sprint("mlx5_", i), physicalFunction(i, 2*i/n))
		d.Protocol = "ib"
		d.Nodes = nodes(i, inventory.NodeUverbs, inventory.NodeISSM, inventory.NodeUMAD, inventory.NodeRDMACM)
		p := &d.Ports[0]
		p.LinkLayer, p.Rate, p.Speed = inventory.LinkLayerInfiniBand, pointer[uint64](400e9), "NDR"
		p.Netdev, p.NetdevIndex = fmt.Sprint("ib", i), uint32(3+i)
		p.Subnet = &inventory.Subnet{Prefix: 0xfe80 << 48, LID: uint32(10 + i), SMLID: 1}
		s.Devices = append(s.Devices, d)
	}
	return s
}

// EFA returns an imitation of an AWS instance with n Elastic Fabric Adapters, named efa_0,
// efa_1 and so on. Each has one active port of 100 Gb/s, with neither link layer nor netdev,
// and has counters for the whole device too. See [GPUNode] for what all presets share.
func EFA(n int) *inventory.Snapshot {
	s := &inventory.Snapshot{Parts: inventory.DefaultParts(), Devices: []inventory.Device{}}
	for i := range n {
		d := card(i, fmt.Sprint("efa_", i), physicalFunction(i, 2*i/n))
		d.NodeType, d.Counters = rdmanl.NodeTypeUnspecified, zeros(efaDeviceCounters)
		d.PCI.VendorID, d.PCI.DeviceID, d.PCI.Driver = "1d0f", "efa1", "efa"
		d.Nodes = nodes(i, inventory.NodeUverbs, inventory.NodeRDMACM)
		d.Ports[0].Counters = zeros(efaPortCounters)
		s.Devices = append(s.Devices, d)
	}
	return s
}

// SRIOV returns an imitation of a Kubernetes node in exclusive mode, with one ConnectX-7.
// The card has n virtual functions, and its two Ethernet ports are in a bond. Each device has
// one active RoCE port of 100 Gb/s, with an MTU of 4096. See [GPUNode] for what all presets share.
//
// The card is the device mlx5_bond_0, whose port names the bond's first member, eth0. The VFs
// are mlx5_2, mlx5_3 and so on, with the netdevs eth2, eth3 and so on. A snapshot does not show
// the bond's own interface, so a test that looks for that must add it:
//
//	k.AddNetdev("bond0", "eth0", "eth1")
func SRIOV(n int) *inventory.Snapshot {
	s := &inventory.Snapshot{Parts: inventory.DefaultParts(), Exclusive: true}
	add := func(i, number int, name string, function *inventory.PCI) {
		d := mlx5(i, name, function)
		d.Protocol = "roce"
		d.Nodes = nodes(i, inventory.NodeUverbs, inventory.NodeUMAD, inventory.NodeRDMACM)
		p := &d.Ports[0]
		p.LinkLayer, p.Netdev, p.NetdevIndex = inventory.LinkLayerEthernet, fmt.Sprint("eth", number), uint32(2+number)
		p.NetdevUp, p.CarrierUps, p.MTU = pointer(true), 1, 4096
		s.Devices = append(s.Devices, d)
	}
	pf := physicalFunction(0, 0)
	add(0, 0, "mlx5_bond_0", pf)
	for i := range n {
		// Functions 0 and 1 are the card's two ports.
		number := 2 + i
		add(1+i, number, fmt.Sprint("mlx5_", number), &inventory.PCI{Address: address(0, number), NUMANode: pointer(0), VF: true, PFAddress: pf.Address})
	}
	return s
}

// address returns the PCI address of a function of the ith card.
func address(i, function int) string {
	id := (0x18+8*i)<<8 + function
	return fmt.Sprintf("%04x:%02x:%02x.%d", id>>16, id>>8&0xff, id>>3&0x1f, id&7)
}

func physicalFunction(i, numaNode int) *inventory.PCI {
	return &inventory.PCI{Address: address(i, 0), NUMANode: &numaNode, LinkSpeed: 32e9, MaxLinkSpeed: 32e9, LinkWidth: 16, MaxLinkWidth: 16}
}

// card returns what all the presets' devices have in common.
func card(index int, name string, function *inventory.PCI) inventory.Device {
	guid := rdmanl.GUID(0x0200_0000_0000_1000 + uint64(index))
	d := inventory.Device{
		Index: uint32(index), Name: name, NodeGUID: guid, SysImageGUID: guid, PCI: function, Resources: machine.NoResources(),
		Ports: []inventory.Port{{
			Number: 1, State: rdmanl.PortStateActive, PhysState: rdmanl.PhysStateLinkUp, Rate: pointer[uint64](100e9), Width: 4, Speed: "EDR",
			Traffic: inventory.Traffic{TxBytes: new(uint64), RxBytes: new(uint64), TxPackets: new(uint64), RxPackets: new(uint64)},
		}},
	}
	for _, kind := range []string{"pd", "cq", "qp", "mr"} {
		d.Resources[kind] = inventory.Resource{Limit: pointer[uint64](1 << 17)}
	}
	return d
}

func mlx5(index int, name string, function *inventory.PCI) inventory.Device {
	d := card(index, name, function)
	d.NodeType, d.Firmware, d.BoardID = rdmanl.NodeTypeCA, "28.39.1002", "MT_0000000838"
	d.NodeDescription = fmt.Sprint("node1 HCA-", index+1)
	d.AdapterType, function.VendorID, function.DeviceID, function.Driver = "MT4129", "15b3", "1021", "mlx5_core"
	if function.VF {
		d.AdapterType, function.DeviceID = "MT4126", "101e"
	}
	d.Ports[0].Counters, d.Ports[0].StandardCounters = zeros(mlx5Counters), zeros(standardCounters)
	return d
}

// nodes returns the character devices of the ith device, which has one port.
func nodes(i int, kinds ...inventory.NodeKind) (all []inventory.Node) {
	for _, kind := range kinds {
		node := machine.NewNode(kind, i)
		if kind == inventory.NodeUMAD || kind == inventory.NodeISSM {
			node.Port = 1
		}
		all = append(all, node)
	}
	return all
}

func zeros(names string) map[string]uint64 { return machine.Zeros(strings.Fields(names)...) }

func pointer[T any](v T) *T { return &v }
