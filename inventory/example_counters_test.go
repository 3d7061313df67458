package inventory_test

import (
	"fmt"
	"time"

	"github.com/rdmanl/rdmanl/inventory"
)

// twoSnapshots returns hand-built snapshots of an mlx5 port, two seconds apart.
func twoSnapshots() (before, after *inventory.Snapshot) {
	at := func(second int64, sent uint64, counters map[string]uint64) *inventory.Snapshot {
		port := inventory.Port{
			Number: 1, Traffic: inventory.Traffic{TxBytes: &sent}, Counters: counters,
			StandardCounters: map[string]uint64{"link_downed": 255, "port_xmit_data": sent / 4},
		}
		return &inventory.Snapshot{
			Time: time.Unix(second, 0), Devices: []inventory.Device{{Name: "mlx5_0", Ports: []inventory.Port{port}}},
		}
	}
	return at(0, 0, map[string]uint64{"out_of_buffer": 1<<32 - 100, "req_cqe_error": 0, "req_cqe_flush_error": 0}),
		at(2, 8000, map[string]uint64{"out_of_buffer": 50, "req_cqe_error": 12, "req_cqe_flush_error": 10})
}

func ExamplePort_DescribeCounters() {
	_, snapshot := twoSnapshots()
	for _, c := range snapshot.Devices[0].Ports[0].DescribeCounters() {
		fmt.Println(c.Name, c.Class, c.Bits, c.Includes, c.Stopped)
	}
	// Output:
	// out_of_buffer not_ready 32 [] false
	// req_cqe_error transport_fault 32 [req_cqe_flush_error] false
	// req_cqe_flush_error other 32 [] false
	// link_downed link_fault 8 [] true
	// port_xmit_data traffic 32 [] false
}

// out_of_buffer has wrapped, ten of the twelve failed completions are flushes, and
// link_downed has stopped.
func ExampleRatesBetween() {
	before, after := twoSnapshots()
	port := inventory.RatesBetween(before, after).Devices[0].Ports[0]
	fmt.Println(*port.TxBytes, "bytes and", *port.Faults, "faults a second")
	for _, c := range port.Counters {
		switch {
		case c.Stopped:
			fmt.Println(c.Name, "has stopped")
		case c.Faults != nil:
			fmt.Println(c.Name, *c.Faults)
		}
	}
	// Output:
	// 4000 bytes and 76 faults a second
	// out_of_buffer 75
	// req_cqe_error 1
	// link_downed has stopped
}

// Publish totals to a monitoring system that takes rates itself.
func ExampleFaultTally() {
	var tally inventory.FaultTally
	first, second := twoSnapshots()
	tally.Add(first)
	for _, f := range tally.Add(second) {
		fmt.Printf("faults_total{device=%q,class=%q,counter=%q} %d\n", f.DeviceName, f.Class, f.Name, f.Total)
	}
	// Output:
	// faults_total{device="mlx5_0",class="not_ready",counter="out_of_buffer"} 150
	// faults_total{device="mlx5_0",class="transport_fault",counter="req_cqe_error"} 2
	// faults_total{device="mlx5_0",class="link_fault",counter="link_downed"} 0
}
