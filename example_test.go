//go:build unix

package rdmanl_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// List every port of this host, as `rdma link` does. The other examples take their Conn
// from package rdmafake, so that they run anywhere.
func Example() {
	c, err := rdmanl.Open(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	devices, err := c.Devices()
	if err != nil {
		log.Print(err)
	}
	for _, dev := range devices {
		ports, err := c.Ports(rdmanl.PortReq{DevIndex: dev.Index})
		if err != nil {
			log.Print(err)
		}
		for _, port := range ports {
			fmt.Println(dev.Name, port.Index, rdmanl.PortState(port.State), port.NdevName)
		}
	}
}

func ExampleConn_DeviceByName() {
	k := rdmafake.New(nil, rdmafake.GPUNode(2))
	defer k.Close()
	conn := k.Conn() // On a real host, use rdmanl.Open(nil).

	dev, err := conn.DeviceByName("mlx5_1")
	if err != nil {
		log.Panic(err) // It matches os.ErrNotExist if no device has that name.
	}
	ports, err := conn.Ports(rdmanl.PortReq{DevIndex: dev.Index})
	if err != nil {
		log.Panic(err)
	}
	for _, port := range ports {
		fmt.Println(dev.Name, "has index", dev.Index, "and its port", port.Index, "is", rdmanl.PortState(port.State))
	}
	// Output: mlx5_1 has index 1 and its port 1 is ACTIVE
}

func ExampleConn_Counters() {
	k := rdmafake.New(nil, rdmafake.GPUNode(1))
	defer k.Close()
	conn := k.Conn() // On a real host, use rdmanl.Open(nil).
	k.Device("mlx5_0").SetCounter(1, "out_of_buffer", 7)

	counters, err := conn.Counters(rdmanl.CountersReq{DevIndex: 0, PortIndex: 1})
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		fmt.Println("this driver has no counters")
	case errors.Is(err, os.ErrNotExist):
		fmt.Println("the device has gone")
	case err != nil:
		log.Print(err)
	}
	for _, counter := range counters {
		if counter.Value != 0 {
			fmt.Println(counter.Name, counter.Value)
		}
	}
	// Output: out_of_buffer 7
}

// Count QPs by state, without holding them all in memory.
func ExampleConn_QPsSeq() {
	k := rdmafake.New(nil, rdmafake.GPUNode(1))
	defer k.Close()
	conn := k.Conn() // On a real host, use rdmanl.Open(nil).
	k.Device("mlx5_0").AddOwner(inventory.Owner{PID: 42, QPStates: map[rdmanl.QPState]int{rdmanl.QPStateRTS: 62, rdmanl.QPStateErr: 2}})

	byState := map[rdmanl.QPState]int{}
	for qp, err := range conn.QPsSeq(rdmanl.QPReq{DevIndex: 0}) {
		if err != nil {
			log.Panic(err)
		}
		byState[rdmanl.QPState(qp.State)]++
	}
	fmt.Println(byState)
	// Output: map[RTS:62 ERR:2]
}

// Limit the wait for a driver that hangs. The same limits DelLink's wait for a device that
// another process has open. That device still goes once its users have closed it.
func ExampleConn_WithContext() {
	k := rdmafake.New(nil, rdmafake.GPUNode(1))
	defer k.Close()
	conn := k.Conn() // On a real host, use rdmanl.Open(nil).
	k.Device("mlx5_0").Hang()

	ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
	defer cancel()
	_, err := conn.WithContext(ctx).Port(rdmanl.PortReq{DevIndex: 0, PortIndex: 1})
	if errors.Is(err, context.DeadlineExceeded) {
		fmt.Println("the driver did not answer in time")
	}
	// Output: the driver did not answer in time
}

// Move a device into a pod's namespace, under a new name.
func ExampleConn_SetNetNS() {
	k := rdmafake.New(nil, rdmafake.SRIOV(1))
	defer k.Close()
	conn := k.Conn() // On a real host, use rdmanl.Open(nil).
	pod := k.NetNS(&inventory.NetNS{})

	ns, err := os.Open(pod.Path()) // such as /var/run/netns/pod
	if err != nil {
		log.Panic(err)
	}
	defer ns.Close()
	if err := conn.SetNetNS(rdmanl.SetNetNSReq{DevIndex: 1, NetNSFD: int(ns.Fd()), DevName: "rdma0"}); err != nil {
		log.Panic(err) // The device has its old name and namespace.
	}
	dev, err := pod.Conn().Device(rdmanl.DeviceReq{DevIndex: 1})
	fmt.Println(dev.Name, err)
	// Output: rdma0 <nil>
}

// Follow events, and list the devices again whenever some were lost.
func ExampleConn_Monitor() {
	k := rdmafake.New(nil, rdmafake.GPUNode(1))
	defer k.Close()
	conn := k.Conn() // On a real host, use rdmanl.Open(nil).

	m, err := conn.Monitor()
	if err != nil {
		log.Panic(err)
	}
	defer m.Close()
	k.AddDevice(inventory.Device{Name: "mlx5_1"})
	k.Device("mlx5_0").Remove()
	for range 2 { // An agent would go on for ever.
		switch event, err := m.Receive(); {
		case errors.Is(err, rdmanl.ErrEventsLost):
			fmt.Println(conn.Devices())
		case err != nil:
			log.Panic(err)
		default:
			fmt.Println(event.Type, event.DevName)
		}
	}
	// Output:
	// REGISTER mlx5_1
	// UNREGISTER mlx5_0
}

// Use what a list found, even if it could not be made whole.
func Example_incomplete() {
	k := rdmafake.New(nil, rdmafake.GPUNode(2))
	defer k.Close()
	conn := k.Conn() // On a real host, use rdmanl.Open(nil).
	k.Device("mlx5_0").AddOwner(inventory.Owner{PID: 42, QPs: 3})
	k.Device("mlx5_1").AddOwner(inventory.Owner{PID: 42, QPs: 3})
	k.Device("mlx5_1").Fail(syscall.EIO, rdmafake.QueryQP)

	for index := range uint32(2) {
		qps, err := conn.QPs(rdmanl.QPReq{DevIndex: index})
		switch {
		case errors.Is(err, rdmanl.ErrIncomplete):
			fmt.Println("device", index, "has at least", len(qps), "QPs")
		case err != nil:
			log.Print(err)
		default:
			fmt.Println("device", index, "has", len(qps), "QPs")
		}
	}
	// Output:
	// device 0 has 3 QPs
	// device 1 has at least 0 QPs
}

func ExampleError() {
	k := rdmafake.New(nil, rdmafake.GPUNode(4))
	defer k.Close()
	conn := k.Conn() // On a real host, use rdmanl.Open(nil).

	err := conn.Rename(rdmanl.RenameReq{DevIndex: 3, DevName: "rack/7"})
	fmt.Println(err)
	var e *rdmanl.Error
	if errors.As(err, &e) {
		fmt.Println(e.Op, errors.Is(e, os.ErrInvalid))
	}
	// Output:
	// rdmanl: rename device 3: DevName "rack/7" contains '/', which the kernel would misread
	// rename device 3 true
}

// Every state and kind has a named type like this one.
func ExampleQPState() {
	qp := rdmanl.QP{Type: 2, State: 3}
	fmt.Println(rdmanl.QPType(qp.Type), rdmanl.QPState(qp.State))
	text, err := json.Marshal([]rdmanl.QPState{rdmanl.QPStateErr, 42})
	fmt.Println(string(text), err)
	// Output:
	// RC RTS
	// ["ERR","42"] <nil>
}

func ExampleGUID() {
	dev := rdmanl.Device{NodeGUID: 0x0002c90300a1b2c3}
	fmt.Println(rdmanl.GUID(dev.NodeGUID))
	// Output: 0002:c903:00a1:b2c3
}
