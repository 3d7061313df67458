//go:build linux && adapter

package inventory_test

// These tests run on a real kernel, with the test driver's imitations of cards in switchdev mode.

import (
	"fmt"
	"os"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestAdapterSwitchdev(t *testing.T) {
	for model, portQueries := range map[rdmatest.Model]int{adaptertest.MLX5Switchdev: 3, adaptertest.MLX5SwitchdevNoVport: 0} {
		c := newCountedCard(t, model)
		c.SetCounter(t, 1, "port_xmit_data", 25)
		// The device's files share a query while they are read within this many milliseconds.
		test.Check(t, os.WriteFile("/sys/class/infiniband/"+c.Name+"/hw_counters/lifespan", []byte("10000"), 0))
		c.SetCounter(t, 0, "out_of_buffer", 0) // It also ends the life of the last query.
		c.TakeQueries(t)
		d := c.whole()
		queries := c.TakeQueries(t)
		var used []uint32
		for _, p := range d.Ports {
			if !p.Unused {
				used = append(used, p.Number)
			} else if p.Counters != nil || p.StandardCounters != nil {
				t.Errorf("unused port %d has counters", p.Number)
			}
		}
		test.Equal(t, "ports", len(d.Ports), 255)
		test.Equal(t, "ports in use", used, []uint32{2, 3, adaptertest.UplinkPort})
		test.Equal(t, "bytes sent", bytesSent(d), map[string]uint64{c.Name + "/255": 100})
		test.Equal(t, "queries of standard counters", queries.StandardCounters, 21)
		if queries.HWCounters != portQueries+1 || queries.Port > 255+2*len(used) {
			t.Errorf("%s: queries: %+v", model, queries)
		}

		rates := c.rises(func() {
			c.SetCounter(t, 0, "out_of_buffer", 5)
			c.SetCounter(t, 1, "port_rcv_errors", 2)
		})
		faults := *rates.Faults
		for _, p := range rates.Ports {
			if p.Faults != nil {
				faults += *p.Faults
			}
		}
		test.Equal(t, "faults of the device and its ports", faults, 7)

		c.SetPortState(t, adaptertest.UplinkPort, rdmanl.PortStateDown)
		test.Equal(t, "bytes sent with the uplink down", bytesSent(c.whole()), bytesSent(d))
	}
}

func TestAdapterFirstUplinkHasTheTraffic(t *testing.T) {
	c := newCountedCard(t, adaptertest.MLX5FourUplinks)
	c.SetCounter(t, 1, "port_xmit_data", 25)
	d := c.whole()
	var uplinks []uint32
	for _, p := range d.Ports {
		if p.Uplink {
			uplinks = append(uplinks, p.Number)
		}
	}
	test.Equal(t, "uplinks", uplinks, []uint32{3, 6, 9, 12})
	test.Equal(t, "bytes sent", bytesSent(d), map[string]uint64{c.Name + "/3": 100})

	c.Inject(t, adaptertest.FailQueryPort, 3)
	test.Equal(t, "bytes sent while the port cannot be queried", bytesSent(c.snapshot().Devices[0]), bytesSent(d))
}

func TestAdapterFaultsOfAVFCountOnce(t *testing.T) {
	c := newCountedCard(t, adaptertest.MLX5Switchdev)
	vf := c.AddVF(t)
	test.Equal(t, "what port 2 represents", c.whole().Ports[1].Represents, vf.PCIAddress)
	both := openHost(t, inventory.Config{Filter: only(c.Name, vf.Name)})
	var tally inventory.FaultTally
	var last *inventory.Snapshot
	// A Host that does not see the VF stands for the VF being in a pod.
	for i, h := range []*inventory.Host{both, both, c.host, c.host, both, both} {
		faults := 10 * uint64(i)
		c.SetCounter(t, 2, "vport_out_of_buffer", faults)
		vf.SetCounter(t, 1, "out_of_buffer", faults)
		end := func() {}
		if i == 4 { // The snapshot does not say what the port represents.
			end = c.Inject(t, adaptertest.FailQueryPort, 2)
		}
		s := test.Must(h.Snapshot(t.Context()))(t)
		totals := tally.Add(s)
		if h == both {
			test.Equal(t, fmt.Sprint("total of snapshot ", i), sumOf(totals), faults)
		}
		end()
		if last != nil {
			sum := 0.0
			for _, d := range inventory.RatesBetween(at(0, last.Devices...), at(1, s.Devices...)).Devices {
				for _, p := range d.Ports {
					sum += risingFaults(p.CounterRates)["vport_out_of_buffer"] + risingFaults(p.CounterRates)["out_of_buffer"]
				}
			}
			test.Equal(t, fmt.Sprint("faults before snapshot ", i), sum, 10)
		}
		last = s
	}
}
