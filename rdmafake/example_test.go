package rdmafake_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"syscall"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func Example() {
	k := rdmafake.New(nil, rdmafake.GPUNode(2)) // In a test, pass t, and leave out Close.
	defer k.Close()

	devices, err := k.Conn().Devices()
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(len(devices), "devices with firmware", devices[0].FWVersion)

	host, err := inventory.Open(k.Config())
	if err != nil {
		log.Panic(err)
	}
	defer host.Close()
	k.Device("mlx5_0").AdvanceCounter(1, "port_xmit_data", 250)
	k.Device("mlx5_1").SetPortState(1, rdmanl.PortStateDown)
	snapshot, err := host.Snapshot(context.Background())
	if err != nil {
		log.Panic(err)
	}
	for _, d := range snapshot.Devices {
		fmt.Println(d.Name, d.PCI.Address, d.Ports[0].State, *d.Ports[0].Traffic.TxBytes, "bytes sent")
	}
	// Output:
	// 2 devices with firmware 28.39.1002
	// mlx5_0 0000:18:00.0 ACTIVE 1000 bytes sent
	// mlx5_1 0000:20:00.0 DOWN 0 bytes sent
}

// The output of `rdmanl show -json` describes a host. For a file, use ReadSnapshot.
func ExampleNew_report() {
	report := `{"devices": [{"index": 4, "name": "bnxt_re0", "ports": [{"number": 1, "state": "INIT"}]}]}`
	var snapshot inventory.Snapshot
	if err := json.Unmarshal([]byte(report), &snapshot); err != nil {
		log.Panic(err)
	}
	k := rdmafake.New(nil, &snapshot)
	defer k.Close()

	port, err := k.Conn().Port(rdmanl.PortReq{DevIndex: 4, PortIndex: 1})
	fmt.Println(port.DevName, rdmanl.PortState(port.State), err)
	_, err = k.Conn().Port(rdmanl.PortReq{DevIndex: 4, PortIndex: 2})
	fmt.Println(errors.Is(err, os.ErrNotExist))
	// Output:
	// bnxt_re0 INIT <nil>
	// true
}

func ExampleDevice_AddOwner() {
	k := rdmafake.New(nil, rdmafake.GPUNode(1))
	defer k.Close()
	k.Device("mlx5_0").AddOwner(inventory.Owner{
		PID: 4242, Command: "python", JobID: "77", Contexts: 1, PDs: 1,
		QPStates: map[rdmanl.QPState]int{rdmanl.QPStateRTS: 62, rdmanl.QPStateErr: 2},
	})

	host, err := inventory.Open(k.Config())
	if err != nil {
		log.Panic(err)
	}
	defer host.Close()
	devices, err := host.Owners(context.Background())
	if err != nil {
		log.Panic(err)
	}
	owner := devices[0].Owners[0]
	fmt.Printf("%s has %d QPs, %d of them broken\n", owner.Command, owner.QPs, owner.QPStates[rdmanl.QPStateErr])
	// Output:
	// python has 64 QPs, 2 of them broken
}

func ExampleDevice_Fail() {
	k := rdmafake.New(nil, rdmafake.EFA(1))
	defer k.Close()
	conn, card := k.Conn(), k.Device("efa_0")

	card.Fail(syscall.EIO)
	_, err := conn.Port(rdmanl.PortReq{DevIndex: card.Index(), PortIndex: 1})
	fmt.Println(errors.Is(err, syscall.EIO))

	card.Recover()
	_, err = conn.Port(rdmanl.PortReq{DevIndex: card.Index(), PortIndex: 1})
	fmt.Println(err)
	// Output:
	// true
	// <nil>
}

// A plugin moves a VF into a pod, and the VF returns when the pod ends.
func ExampleKernel_NetNS() {
	k := rdmafake.New(nil, rdmafake.SRIOV(1))
	defer k.Close()
	pod := k.NetNS(&inventory.NetNS{PodUID: "0a1b2c3d-1111-2222-3333-444455556666"})
	show := func(where string, conn *rdmanl.Conn) {
		devices, err := conn.Devices()
		if err != nil {
			log.Panic(err)
		}
		for _, d := range devices {
			fmt.Println(where, d.Name)
		}
	}

	err := k.Conn().SetNetNS(rdmanl.SetNetNSReq{DevIndex: k.Device("mlx5_2").Index(), NetNSFD: pod.FD(), DevName: "rdma0"})
	if err != nil {
		log.Panic(err)
	}
	show("host:", k.Conn())
	show("pod:", pod.Conn())
	pod.Delete()
	show("host again:", k.Conn())
	// Output:
	// host: mlx5_bond_0
	// pod: rdma0
	// host again: mlx5_bond_0
	// host again: rdma0
}
