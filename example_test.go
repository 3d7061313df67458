package rdmanl_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/rdmanl/rdmanl"
)

// List every port, as `rdma link` does.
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

// conn stands for the result of Open in the examples that follow.
var conn = new(rdmanl.Conn)

func ExampleConn_DeviceByName() {
	dev, err := conn.DeviceByName("mlx5_0")
	if err != nil {
		log.Print(err) // It matches os.ErrNotExist if no device has that name.
		return
	}
	fmt.Println(conn.Ports(rdmanl.PortReq{DevIndex: dev.Index}))
}

func ExampleConn_Counters() {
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
		fmt.Println(counter.Name, counter.Value)
	}
}

// Count QPs by state, without holding them all in memory.
func ExampleConn_QPsSeq() {
	byState := map[rdmanl.QPState]int{}
	for qp, err := range conn.QPsSeq(rdmanl.QPReq{DevIndex: 0}) {
		if err != nil {
			log.Print(err)
			return
		}
		byState[rdmanl.QPState(qp.State)]++
	}
	fmt.Println(byState)
}

// Limit the wait for a device that another process has open.
func ExampleConn_WithContext() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	err := conn.WithContext(ctx).DelLink(rdmanl.DelLinkReq{DevIndex: 0})
	if errors.Is(err, context.DeadlineExceeded) {
		fmt.Println("the device will go once its users have closed it")
	}
}

// Move a device into a pod's namespace, under a new name.
func ExampleConn_SetNetNS() {
	ns, err := os.Open("/var/run/netns/pod")
	if err != nil {
		log.Print(err)
		return
	}
	defer ns.Close()
	if err := conn.SetNetNS(rdmanl.SetNetNSReq{DevIndex: 0, NetNSFD: int(ns.Fd()), DevName: "rdma0"}); err != nil {
		log.Print(err) // The device has its old name and namespace.
	}
}

// Follow events, and list the devices again whenever some were lost.
func ExampleConn_Monitor() {
	m, err := conn.Monitor()
	if err != nil {
		log.Print(err)
		return
	}
	defer m.Close()
	for {
		switch event, err := m.Receive(); {
		case errors.Is(err, rdmanl.ErrEventsLost):
			fmt.Println(conn.Devices())
		case err != nil:
			log.Print(err)
			return
		default:
			fmt.Println(event.Type, event.DevName, event.NdevName)
		}
	}
}

// Use what a list found, even if it could not be made whole.
func Example_incomplete() {
	srqs, err := conn.SRQs(rdmanl.SRQReq{DevIndex: 0})
	switch {
	case errors.Is(err, rdmanl.ErrIncomplete):
		fmt.Println("at least", len(srqs), "SRQs")
	case err != nil:
		log.Print(err)
	default:
		fmt.Println(len(srqs), "SRQs")
	}
}

func ExampleError() {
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
