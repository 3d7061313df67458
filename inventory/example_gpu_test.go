package inventory_test

import (
	"context"
	"fmt"
	"log"

	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func ExampleSnapshot_Nearest() {
	// A fake host with two cards, and a GPU on the switch of the second.
	machine := rdmafake.GPUNode(2)
	path := func(addresses ...string) *inventory.PCIePath {
		p := &inventory.PCIePath{Root: "pci" + addresses[0][:7]}
		for _, address := range addresses {
			p.Hops = append(p.Hops, inventory.PCIeHop{Address: address})
		}
		return p
	}
	machine.Devices[0].PCI.Path = path("0000:17:00.0", "0000:18:00.0")
	machine.Devices[1].PCI.Path = path("0000:1d:00.0", "0000:1e:00.0", "0000:1f:00.0", "0000:20:00.0")
	machine.GPUs = []inventory.GPU{{PCI: inventory.PCI{
		Address: "0000:21:00.0", NUMANode: machine.Devices[1].PCI.NUMANode,
		Path: path("0000:1d:00.0", "0000:1e:00.0", "0000:1f:01.0", "0000:21:00.0"),
	}}}
	k := rdmafake.New(nil, machine)
	defer k.Close()

	host, err := inventory.Open(k.Config()) // On a real host, pass nil.
	if err != nil {
		log.Panic(err)
	}
	defer host.Close()
	snapshot, err := host.WithParts(inventory.DefaultParts() | inventory.PartGPUs | inventory.PartGIDTable).Snapshot(context.Background())
	if err != nil {
		log.Panic(err)
	}
	for _, gpu := range snapshot.GPUs {
		for _, d := range snapshot.Devices {
			fmt.Println(gpu.PCI.Address, "to", d.Name, inventory.DistanceBetween(&gpu.PCI, d.PCI))
		}
		nearest, err := snapshot.Nearest(gpu)
		if err != nil {
			fmt.Println("let NCCL choose:", err)
			continue
		}
		fmt.Println("NCCL_IB_HCA=" + nearest.IBHCA())
	}
	// Output:
	// 0000:21:00.0 to mlx5_0 SYS
	// 0000:21:00.0 to mlx5_1 PIX
	// NCCL_IB_HCA==mlx5_1:1
}
