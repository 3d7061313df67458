package health_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func Example() {
	k := rdmafake.New(nil, rdmafake.GPUNode(8)) // an imitation of a host
	defer k.Close()
	host, err := inventory.Open(k.Config()) // nil on a real host
	if err != nil {
		panic(err)
	}
	defer host.Close()

	var earlier *inventory.Snapshot
	check := func() {
		now, err := host.WithParts(health.Parts).Snapshot(context.Background())
		if now == nil && !errors.Is(err, errors.ErrUnsupported) { // Check also judges a kernel without RDMA.
			panic(err)
		}
		report := health.Check(now, earlier, nil)
		earlier = report.Baseline
		fmt.Println(report.Verdict())
		for _, p := range report.Problems {
			fmt.Println(p)
		}
	}

	check()
	k.Device("mlx5_3").SetPortState(1, rdmanl.PortStateInit)
	check()
	// Output:
	// fit
	// unfit
	// critical: mlx5_3 port 1: it has a link but is INIT, so no subnet manager has set it up; see that one runs and reaches this port [no_subnet_manager]
}
