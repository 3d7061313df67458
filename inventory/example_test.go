package inventory_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"strings"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

// The examples of methods use a Host that was opened as in the package's.
var (
	host *inventory.Host
	ctx  = context.Background()
)

// Scrape every device but the VFs, whatever one of them does.
func Example() {
	host, err := inventory.Open(&inventory.Config{
		Filter: func(name string) bool { return !strings.HasPrefix(name, "vf") },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close()

	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	snapshot, err := host.Snapshot(ctx)
	if err != nil {
		log.Print(err)
		return
	}
	for _, device := range snapshot.Devices {
		if device.Err != nil {
			log.Print(device.Err)
		}
		for _, port := range device.Ports {
			if sent := port.Traffic.TxBytes; sent != nil {
				fmt.Println(device.Name, port.Number, port.State, *sent)
			}
		}
	}
}

// Give a container the device nodes of the card at a PCI address.
func ExampleHost_Find() {
	devices, err := host.Find(ctx, "3b:00.2")
	if err != nil {
		log.Fatal(err)
	}
	for _, node := range devices[0].Nodes {
		fmt.Printf("%s c %d:%d rwm\n", node.Path, node.Major, node.Minor)
	}
}

// See who leaks QPs.
func ExampleHost_Owners() {
	devices, err := host.Owners(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, device := range devices {
		for _, owner := range device.Owners {
			if owner.QPs > 1000 {
				fmt.Printf("%s: %q (pod %s) holds %d QPs\n", device.Name, owner.Command, owner.PodUID, owner.QPs)
			}
		}
	}
}

// Keep a list of devices current, and notice a port go down.
func ExampleHost_Watch() {
	devices := make(map[uint32]inventory.Device)
	for event, err := range host.Watch(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		switch event.Type {
		case inventory.EventSynced:
			fmt.Println(len(devices), "devices at the start")
		case inventory.EventRemoved:
			delete(devices, event.Device.Index)
		default:
			devices[event.Device.Index] = event.Device
		}
		if event.Type == inventory.EventPortState && event.Port.State != rdmanl.PortStateActive {
			fmt.Println(event.Device.Name, "port", event.Port.Number, "is", event.Port.State)
		}
	}
}

func ExampleHost_WaitActive() {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := host.WaitActive(ctx, "mlx5_0", 1); err != nil {
		log.Print(err)
	}
}

func ExampleHost_RoCEv2Index() {
	index, err := host.RoCEv2Index(ctx, "mlx5_0", 1, netip.MustParseAddr("192.0.2.7"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("NCCL_IB_GID_INDEX=%d\n", index)
}

func ExampleHost_SetOptionalCounters() {
	err := host.SetOptionalCounters(ctx, "mlx5_0", 1, map[string]bool{"cc_rx_ce_pkts": true, "cc_tx_cnp_pkts": false})
	if err != nil {
		log.Fatal(err)
	}
}
