package exporter

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

// withFaults returns a hand-built device that has one fault counter.
func withFaults(n uint64) inventory.Device {
	return inventory.Device{Index: 1, Name: "d", Ports: []inventory.Port{{Number: 1, Counters: map[string]uint64{"out_of_buffer": n}}}}
}

func TestOverlappingScrapesCountNoFaultTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var totals faultTotals
		begin := func() time.Time {
			defer time.Sleep(time.Second)
			return time.Now()
		}
		finish := func(began time.Time, value uint64) uint64 {
			return totals.add(&inventory.Snapshot{Time: began, Devices: []inventory.Device{withFaults(value)}})[0].Total
		}
		test.Equal(t, "at first", finish(begin(), 100), 0)
		first, second := begin(), begin()
		test.Equal(t, "the scrape that began first and read last", finish(first, 105), 5)
		test.Equal(t, "the other", finish(second, 102), 5)
		test.Equal(t, "the next", finish(begin(), 106), 6)
	})
}

func TestFaultSeries(t *testing.T) {
	both, gone := withFaults(0), withFaults(0)
	both.Ports[0].Counters = map[string]uint64{"symbol_error": 1}
	both.Ports[0].StandardCounters = both.Ports[0].Counters
	gone.Index, gone.Name, gone.Err = 2, "gone", os.ErrNotExist
	expect(t, collectorOf(t, Config{}, &handBuiltHost{devices: []inventory.Device{both, gone}}), `rdma_\w+_faults`,
		`rdma_port_faults_total{class="link_fault",counter="symbol_error",device="d",port="1",source="hw"} 0`,
		`rdma_port_faults_total{class="link_fault",counter="symbol_error",device="d",port="1",source="standard"} 0`)
}
