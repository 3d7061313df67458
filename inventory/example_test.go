//go:build unix

package inventory_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// Scrape the mlx5 cards, whatever one of them does. Like the other examples, this runs on
// a fake host. On a real one, start from a zero Config, or pass nil to Open.
func Example() {
	fake := rdmafake.New(nil, rdmafake.GPUNode(3))
	defer fake.Close()
	fake.Device("mlx5_0").SetCounter(1, "port_xmit_data", 250) // in units of 4 bytes
	fake.Device("mlx5_1").Fail(syscall.EIO)

	config := fake.Config()
	config.Filter = func(name string) bool { return strings.HasPrefix(name, "mlx5_") }
	host, err := inventory.Open(config)
	if err != nil {
		log.Print(err)
		return
	}
	defer host.Close()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	snapshot, err := host.Snapshot(ctx)
	if err != nil {
		log.Print(err)
		return
	}
	for _, device := range snapshot.Devices {
		if device.Err != nil {
			fmt.Println(device.Err)
		}
		for _, port := range device.Ports {
			if sent := port.Traffic.TxBytes; sent != nil {
				fmt.Println(device.Name, "port", port.Number, "is", port.State, "and has sent", *sent, "bytes")
			}
		}
	}
	// Output:
	// mlx5_0 port 1 is ACTIVE and has sent 1000 bytes
	// inventory: mlx5_1: rdmanl: get counters of device 1 port 1: the driver failed to read its counters (see the kernel's log)
	// mlx5_2 port 1 is ACTIVE and has sent 0 bytes
}

// Give a container the device nodes of the card at a PCI address.
func ExampleHost_Find() {
	fake := rdmafake.New(nil, rdmafake.SRIOV(2))
	defer fake.Close()

	host, err := inventory.Open(fake.Config()) // On a real host, pass nil.
	if err != nil {
		log.Print(err)
		return
	}
	defer host.Close()

	devices, err := host.WithMatch(inventory.MatchPCIAddress).Find(context.Background(), "18:00.2")
	if err != nil {
		log.Print(err)
		return
	}
	for _, node := range devices[0].Nodes {
		fmt.Printf("%s c %d:%d rwm\n", node.Path, node.Major, node.Minor)
	}
	// Output:
	// /dev/infiniband/uverbs1 c 231:193 rwm
	// /dev/infiniband/umad1 c 231:1 rwm
	// /dev/infiniband/rdma_cm c 10:260 rwm
}

// A plugin is about to move the device of a netdev into a pod. A plain Find would also give it
// the shared device below a bond, a VLAN or a bridge.
func ExampleHost_WithMatch() {
	fake := rdmafake.New(nil, rdmafake.SRIOV(1))
	defer fake.Close()
	fake.AddNetdev("bond0", "eth0", "eth1")

	host, err := inventory.Open(fake.Config()) // On a real host, pass nil.
	if err != nil {
		log.Print(err)
		return
	}
	defer host.Close()

	byNetdev := host.WithParts(inventory.PartNodes).WithMatch(inventory.MatchNetdev)
	for _, netdev := range []string{"eth2", "bond0"} {
		switch devices, err := byNetdev.Find(context.Background(), netdev); {
		case errors.Is(err, os.ErrNotExist):
			fmt.Println(netdev, "has no device of its own")
		case err != nil:
			log.Print(err)
		default:
			fmt.Println(netdev, "has", devices[0].Name)
		}
	}
	// Output:
	// eth2 has mlx5_2
	// bond0 has no device of its own
}

// See who leaks QPs.
func ExampleHost_Owners() {
	fake := rdmafake.New(nil, rdmafake.GPUNode(2))
	defer fake.Close()
	fake.Device("mlx5_0").AddOwner(inventory.Owner{PID: 100, Command: "store", QPs: 16})
	fake.Device("mlx5_1").AddOwner(inventory.Owner{PID: 200, Command: "train", PodUID: "0f8fad5b-d9cb-469f-a165-70867728950e", QPs: 2000})

	host, err := inventory.Open(fake.Config()) // On a real host, pass nil.
	if err != nil {
		log.Print(err)
		return
	}
	defer host.Close()

	devices, err := host.Owners(context.Background())
	if err != nil {
		log.Print(err)
		return
	}
	for _, device := range devices {
		for _, owner := range device.Owners {
			if owner.QPs > 1000 {
				fmt.Printf("%s: %q (pod %s) holds %d QPs\n", device.Name, owner.Command, owner.PodUID, owner.QPs)
			}
		}
	}
	// Output:
	// mlx5_1: "train" (pod 0f8fad5b-d9cb-469f-a165-70867728950e) holds 2000 QPs
}

// Name the jobs whose QPs have failed, and whom they were talking to.
func ExampleHost_QPs() {
	fake := rdmafake.New(nil, rdmafake.GPUNode(1))
	defer fake.Close()
	fake.Device("mlx5_0").AddOwner(inventory.Owner{
		PID: 100, Command: "train", JobID: "77", QPStates: map[rdmanl.QPState]int{rdmanl.QPStateRTS: 3, rdmanl.QPStateErr: 1},
	})

	host, err := inventory.Open(fake.Config()) // On a real host, pass nil.
	if err != nil {
		log.Print(err)
		return
	}
	defer host.Close()

	for qp, err := range host.QPs(context.Background()) {
		if err != nil {
			log.Print(err) // The other devices follow.
			continue
		}
		if qp.State != rdmanl.QPStateErr {
			continue
		}
		fmt.Printf("%q QP %d: %q in job %q", qp.DeviceName, qp.QPN, qp.Owner.Command, qp.Owner.JobID)
		if qp.PeerAddr.IsValid() {
			fmt.Print(", peer ", qp.PeerAddr)
		}
		fmt.Println()
	}
	// Output:
	// "mlx5_0" QP 5: "train" in job "77"
}

// Keep a list of devices current, until a port goes down.
func ExampleHost_Watch() {
	fake := rdmafake.New(nil, rdmafake.GPUNode(2))
	defer fake.Close()

	host, err := inventory.Open(fake.Config()) // On a real host, pass nil.
	if err != nil {
		log.Print(err)
		return
	}
	defer host.Close()

	devices := make(map[uint32]inventory.Device)
	for event, err := range host.Watch(context.Background()) {
		if err != nil {
			log.Print(err)
			return
		}
		switch event.Type {
		case inventory.EventSynced:
			fmt.Println(len(devices), "devices at the start")
			fake.Device("mlx5_1").SetPortState(1, rdmanl.PortStateDown) // Someone pulls a cable.
		case inventory.EventRemoved:
			delete(devices, event.Device.Index)
		default:
			devices[event.Device.Index] = event.Device
		}
		if event.Type == inventory.EventPortState && event.Port.State != rdmanl.PortStateActive {
			fmt.Println(event.Device.Name, "port", event.Port.Number, "is", event.Port.State)
			break
		}
	}
	// Output:
	// 2 devices at the start
	// mlx5_1 port 1 is DOWN
}

// Wait for a port whose subnet manager has yet to bring it up.
func ExampleHost_WaitActive() {
	fake := rdmafake.New(nil, rdmafake.GPUNode(1))
	defer fake.Close()
	card := fake.Device("mlx5_0")
	card.SetPortState(1, rdmanl.PortStateInit)
	time.AfterFunc(10*time.Millisecond, func() { card.SetPortState(1, rdmanl.PortStateActive) })

	host, err := inventory.Open(fake.Config()) // On a real host, pass nil.
	if err != nil {
		log.Print(err)
		return
	}
	defer host.Close()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := host.WaitActive(ctx, "mlx5_0", 1); err != nil {
		log.Print(err)
		return
	}
	fmt.Println("the port is active")
	// Output:
	// the port is active
}

// Tell NCCL which GID to use for an address.
func ExampleHost_RoCEv2Index() {
	fake := rdmafake.New(nil, rdmafake.SRIOV(1))
	defer fake.Close()
	addr := netip.MustParseAddr("192.0.2.7")
	fake.Device("mlx5_2").SetGIDs(1,
		inventory.GID{Index: 2, Addr: addr, Type: inventory.GIDTypeRoCEv1, Netdev: "eth2"},
		inventory.GID{Index: 3, Addr: addr, Type: inventory.GIDTypeRoCEv2, Netdev: "eth2"})

	host, err := inventory.Open(fake.Config()) // On a real host, pass nil.
	if err != nil {
		log.Print(err)
		return
	}
	defer host.Close()

	index, err := host.RoCEv2Index(context.Background(), "mlx5_2", 1, addr)
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Printf("NCCL_IB_GID_INDEX=%d\n", index)
	// Output:
	// NCCL_IB_GID_INDEX=3
}

// Count the packets that arrive with a mark of congestion.
func ExampleHost_SetOptionalCounters() {
	fake := rdmafake.New(nil, rdmafake.SRIOV(0))
	defer fake.Close()

	host, err := inventory.Open(fake.Config()) // On a real host, pass nil.
	if err != nil {
		log.Print(err)
		return
	}
	defer host.Close()

	ctx := context.Background()
	err = host.SetOptionalCounters(ctx, "mlx5_bond_0", 1, map[string]bool{"cc_rx_ce_pkts": true, "cc_tx_cnp_pkts": false})
	if err != nil {
		log.Print(err)
		return
	}
	devices, err := host.Find(ctx, "mlx5_bond_0")
	if err != nil {
		log.Print(err)
		return
	}
	marked, counted := devices[0].Ports[0].Counters["cc_rx_ce_pkts"]
	fmt.Println(marked, counted)
	// Output:
	// 0 true
}
