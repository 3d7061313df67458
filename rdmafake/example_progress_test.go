package rdmafake_test

import (
	"context"
	"fmt"
	"log"

	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// A test of a hang detector: one rank stops, and its peer's QPs stand still too.
func ExampleDevice_AdvanceQPs() {
	k := rdmafake.New(nil, rdmafake.GPUNode(1))
	defer k.Close()
	card := k.Device("mlx5_0")
	for _, pid := range []int{100, 101} {
		card.AddOwner(inventory.Owner{PID: pid, JobID: "77", State: inventory.ProcessRunning, QPs: 4})
	}

	host, err := inventory.Open(k.Config())
	if err != nil {
		log.Panic(err)
	}
	defer host.Close()
	read := func() *inventory.QPReading {
		reading, err := host.ReadQPs(context.Background())
		if err != nil {
			log.Panic(err)
		}
		return reading
	}
	report := func(before, after *inventory.QPReading) {
		for _, p := range inventory.ProgressBetween(before, after) {
			if p.Moving != nil { // Nil means not known.
				fmt.Printf("%d is %s, and %d of its %d QPs moved\n", p.PID, p.State, *p.Moving, p.QPs)
			}
		}
	}

	first := read()
	card.AdvanceQPs(100, 1000)
	card.AdvanceQPs(101, 1000)
	second := read()
	report(first, second)

	k.SetProcessState(101, inventory.ProcessStopped)
	report(second, read())
	// Output:
	// 100 is running, and 4 of its 4 QPs moved
	// 101 is running, and 4 of its 4 QPs moved
	// 100 is running, and 0 of its 4 QPs moved
	// 101 is stopped, and 0 of its 4 QPs moved
}
