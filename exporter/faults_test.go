//go:build unix

package exporter

import (
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

// withFaults returns a device that has one fault counter.
func withFaults(n uint64) inventory.Device {
	return inventory.Device{Index: 1, Name: "d", Ports: []inventory.Port{{Number: 1, Counters: map[string]uint64{"out_of_buffer": n}}}}
}

// After ib_core is loaded again, another device can have the index.
func TestFaultsOfAReusedIndex(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := hostWith(t)
		c := collectorOf(t, Config{}, k)
		scrape := func(what string, guid rdmanl.GUID, value uint64, want string) {
			t.Helper()
			time.Sleep(time.Second)
			d := withFaults(value)
			d.NodeGUID = guid
			k = hostWith(t, d)
			replaceHost(t, c, k)
			test.Equal(t, what, series(t, c, "rdma_port_faults"),
				[]string{`rdma_port_faults_total{class="not_ready",counter="out_of_buffer",device="d",port="1",source="hw"} ` + want})
		}
		scrape("at first", 1, 100, "0")
		scrape("another GUID", 0, 200, "0")
		scrape("the same again", 0, 201, "1")
		failEveryRequest(k, syscall.EOPNOTSUPP)
		series(t, c, "")
		scrape("after a scrape without ib_core", 0, 300, "0")
	})
}

func TestFaultSeries(t *testing.T) {
	both, gone := withFaults(0), withFaults(0)
	both.Ports[0].Counters = map[string]uint64{"symbol_error": 1}
	both.Ports[0].StandardCounters = both.Ports[0].Counters
	gone.Index, gone.Name, gone.Err = 2, "gone", os.ErrNotExist
	expect(t, collectorOf(t, Config{}, hostWith(t, both, gone)), `rdma_\w+_faults`,
		`rdma_port_faults_total{class="link_fault",counter="symbol_error",device="d",port="1",source="hw"} 0`,
		`rdma_port_faults_total{class="link_fault",counter="symbol_error",device="d",port="1",source="standard"} 0`)
}
