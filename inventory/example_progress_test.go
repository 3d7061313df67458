package inventory_test

import (
	"context"
	"fmt"
	"log"

	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func ExampleProgressBetween() {
	fake := rdmafake.New(nil, rdmafake.GPUNode(1))
	defer fake.Close()
	fake.Device("mlx5_0").AddOwner(inventory.Owner{PID: 100, JobID: "77", State: inventory.ProcessRunning, QPs: 4})
	fake.Device("mlx5_0").AddOwner(inventory.Owner{PID: 200, JobID: "78", State: inventory.ProcessStopped, QPs: 4})

	host, err := inventory.Open(fake.Config()) // On a real host, pass nil.
	if err != nil {
		log.Print(err)
		return
	}
	defer host.Close()
	before, err := host.ReadQPs(context.Background())
	if before == nil {
		log.Print(err)
		return
	}
	fake.Device("mlx5_0").AdvanceQPs(100, 1000) // On a real host, wait a second.
	after, err := host.ReadQPs(context.Background())
	if after == nil {
		log.Print(err)
		return
	}
	for _, p := range inventory.ProgressBetween(before, after) {
		if p.Moving != nil && *p.Moving == 0 { // Nil means not known.
			fmt.Printf("process %d of job %s moved nothing, and is %s\n", p.PID, p.JobID, p.State)
		}
	}
	// Output:
	// process 200 of job 78 moved nothing, and is stopped
}
