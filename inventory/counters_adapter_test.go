//go:build linux && adapter

package inventory_test

// These tests run on a real kernel, with the test driver's imitations of real cards.

import (
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// A countedCard is an imitation of a card, and a Host that sees it alone.
type countedCard struct {
	*adaptertest.Card
	t    *testing.T
	host *inventory.Host
}

func newCountedCard(t *testing.T, model rdmatest.Model) countedCard {
	guest.Require(t)
	c := adaptertest.NewCard(t, model)
	return countedCard{c, t, openHost(t, inventory.Config{Filter: only(c.Name)})}
}

func (c countedCard) snapshot() *inventory.Snapshot {
	return test.Must(c.host.Snapshot(c.t.Context()))(c.t)
}

// whole returns the card's entry, which must have no error.
func (c countedCard) whole() inventory.Device {
	c.t.Helper()
	d := c.snapshot().Devices[0]
	test.Check(c.t, d.Err)
	return d
}

func (c countedCard) set(port uint32, values counterValues) {
	for name, value := range values {
		c.SetCounter(c.t, port, name, value)
	}
}

// rises returns the rates of a change to the card, as if it took one second.
func (c countedCard) rises(change func()) inventory.DeviceRates {
	before := c.snapshot()
	change()
	after := c.snapshot()
	test.Check(c.t, before.Devices[0].Err, after.Devices[0].Err)
	return inventory.RatesBetween(at(0, readBack(c.t, before).Devices...), at(1, readBack(c.t, after).Devices...)).Devices[0]
}

func TestAdapterVendorTraffic(t *testing.T) {
	for model, values := range map[rdmatest.Model]counterValues{
		adaptertest.Ionic: {
			"tx_rdma_ucast_bytes": 90, "tx_rdma_mcast_bytes": 10, "rx_rdma_ucast_bytes": 150, "rx_rdma_mcast_bytes": 50,
			"tx_rdma_ucast_pkts": 2, "tx_rdma_mcast_pkts": 1, "rx_rdma_ucast_pkts": 3, "rx_rdma_mcast_pkts": 1,
		},
		adaptertest.ERDMA:        {"hw_tx_bytes_cnt": 100, "hw_rx_bytes_cnt": 200, "hw_tx_packets_cnt": 3, "hw_rx_packets_cnt": 4},
		adaptertest.Mana:         {"tx_bytes": 100, "rx_bytes": 200, "tx_packets": 3, "rx_packets": 4},
		rdmatest.EFA:             {"tx_bytes": 100, "rx_bytes": 200, "tx_pkts": 3, "rx_pkts": 4},
		adaptertest.ManyCounters: {"tx_bytes": 100, "rx_bytes": 200, "tx_pkts": 3, "rx_pkts": 4},
	} {
		c, count := newCountedCard(t, model), test.Ptr[uint64]
		c.set(1, values)
		test.Equal(t, string(model), c.whole().Ports[0].Traffic, inventory.Traffic{count(100), count(200), count(3), count(4)})
	}
}

func TestAdapterVendorFaults(t *testing.T) {
	for model, names := range map[rdmatest.Model][]string{
		rdmatest.MLX5RoCE: {"rx_icrc_encapsulated", "req_remote_invalid_request", "roce_adp_retrans"},
		rdmatest.EFA:      {"unresponsive_remote_events", "impaired_remote_conn_events"},
		adaptertest.Ionic: {"resp_rx_outouf_seq", "resp_rx_outof_buf", "tx_rdma_retx_pkts", "resp_rx_dup_request", "req_rx_inval_pkts"},
	} {
		c, values, want := newCountedCard(t, model), make(counterValues), make(map[string]float64)
		for _, name := range names {
			values[name], want[name] = 1, 1
		}
		test.Equal(t, string(model), risingFaults(c.rises(func() { c.set(1, values) }).Ports[0].CounterRates), want)
	}
}

func TestAdapterFlushesWrapsAndStops(t *testing.T) {
	c := newCountedCard(t, rdmatest.MLX5InfiniBand)
	c.set(1, counterValues{"out_of_buffer": 1<<32 - 100})
	c.SetCounter(t, 1, "link_downed", 255)
	var tally inventory.FaultTally
	tally.Add(c.snapshot())
	port := c.rises(func() {
		c.set(1, counterValues{"out_of_buffer": 1<<32 + 50, "req_cqe_error": 12, "req_cqe_flush_error": 9, "req_remote_access_errors": 2})
		c.SetCounter(t, 1, "port_xmit_data", 25)
	}).Ports[0]
	test.Equal(t, "faults", risingFaults(port.CounterRates), map[string]float64{"out_of_buffer": 150, "req_cqe_error": 1, "req_remote_access_errors": 2})
	test.Equal(t, "bytes, faults and reset", fmt.Sprint(*port.TxBytes, *port.Faults, port.Reset), "100 153 false")
	stopped := slices.DeleteFunc(port.Counters, func(c inventory.CounterRate) bool { return !c.Stopped })
	test.Equal(t, "stopped counters", fmt.Sprint(len(stopped), " ", stopped[0].Name, " ", stopped[0].Rate), "1 link_downed <nil>")
	test.Equal(t, "total of faults", sumOf(tally.Add(c.snapshot())), 153)
}

func TestAdapterCountersOverflowNetlink(t *testing.T) {
	c := newCountedCard(t, adaptertest.ManyCounters)
	fails(t, test.ErrOf(guest.OpenConn(t).Counters(rdmanl.CountersReq{DevIndex: c.Index, PortIndex: 1})), syscall.EMSGSIZE)
	test.Equal(t, "counters", len(c.whole().Ports[0].Counters), 200)

	d := snapshot(t, openHost(t, inventory.Config{Filter: only(c.Name), Omit: inventory.PartSysfs}))[0]
	fails(t, d.Err, syscall.EMSGSIZE)
	test.Equal(t, "traffic without sysfs", d.Ports[0].Traffic, inventory.Traffic{})
}

func TestAdapterDeviceCounters(t *testing.T) {
	for model, name := range map[rdmatest.Model]string{
		rdmatest.EFA: "keep_alive_rcvd", adaptertest.Mana: "sent_cnps", adaptertest.MLX5SwitchdevNoVport: "out_of_buffer",
	} {
		c := newCountedCard(t, model)
		c.SetCounter(t, 0, name, 7)
		values := c.whole().Counters
		test.Equal(t, name, values[name], 7)
		if _, ok := values["lifespan"]; ok {
			t.Errorf("%s: lifespan is taken for a counter", model)
		}

		repair := c.Inject(t, adaptertest.FailGetStats, adaptertest.DeviceCounters)
		c.SetCounter(t, 0, name, 8) // This ends the kernel's reuse of the values.
		d := c.snapshot().Devices[0]
		repair()
		fails(t, d.Err, adaptertest.Errno)
		test.Equal(t, "counters that failed", d.Counters, nil)
	}
}

func TestAdapterRefusalsAreRemembered(t *testing.T) {
	c := newCountedCard(t, adaptertest.NVSwitch)
	c.TakeQueries(t)
	c.whole()
	test.Equal(t, "files read at first", c.TakeQueries(t).StandardCounters, 21)
	test.Equal(t, "counters", len(c.whole().Ports[0].StandardCounters), 8)
	test.Equal(t, "files read the next time", c.TakeQueries(t).StandardCounters, 8)
}

func TestAdapterBriefRefusal(t *testing.T) {
	c := newCountedCard(t, rdmatest.MLX5RoCE)
	c.SetCounter(t, 1, "port_xmit_data", 25)
	want := c.whole().Ports[0].Traffic
	repair := c.Inject(t, adaptertest.RefuseTrafficCounters, 1)
	d := c.snapshot().Devices[0]
	repair()
	fails(t, d.Err, syscall.EINVAL)
	test.Equal(t, "traffic while refused", d.Ports[0].Traffic, inventory.Traffic{})
	test.Equal(t, "traffic afterwards", c.whole().Ports[0].Traffic, want)
}

func TestAdapterOrdinaryDownPortKeepsItsCounters(t *testing.T) {
	c := newCountedCard(t, rdmatest.MLX5InfiniBand)
	c.SetPortState(t, 1, rdmanl.PortStateDown)
	if p := c.whole().Ports[0]; p.Unused || p.Counters == nil || p.Traffic.TxBytes == nil {
		t.Errorf("the port lacks its counters: %+v", p)
	}
}

func TestAdapterSMIRepeatsNothing(t *testing.T) {
	c := newCountedCard(t, rdmatest.MLX5InfiniBand)
	smi := c.AddSMI(t, "smi0")
	c.host = openHost(t, inventory.Config{Filter: only(c.Name, smi.Name)})
	var tally inventory.FaultTally
	before := c.snapshot()
	tally.Add(before)
	c.SetCounter(t, 1, "port_xmit_data", 100)
	c.SetCounter(t, 1, "symbol_error", 3)
	after := c.snapshot()
	test.Equal(t, "bytes sent", bytesSent(after.Devices...), map[string]uint64{c.Name + "/1": 400})
	test.Equal(t, "a plane's own counter", after.Devices[1].Ports[3].StandardCounters["port_xmit_data"], 25)
	test.Equal(t, "faults", sumOf(tally.Add(after)), 3)
	plane := inventory.RatesBetween(before, after).Devices[1].Ports[0]
	test.Equal(t, "a plane's rates of bytes and faults", []*float64{plane.TxBytes, plane.Faults}, []*float64{nil, nil})
}

func TestAdapterOwnersCountDriverQPs(t *testing.T) {
	c := newCountedCard(t, rdmatest.EFA)
	c.AddProcess(t, adaptertest.Process{PDs: 1, CQs: 1})
	c.AddQPs(t, adaptertest.QPs{First: 100, Count: 5, Stride: 1, Type: rdmanl.QPTypeDriver, Port: 1, PID: os.Getpid()})
	// mlx5 keeps QPs of its own types for itself too.
	c.AddQPs(t, adaptertest.QPs{First: 200, Count: 2, Stride: 1, Type: rdmanl.QPTypeDriver, Port: 1})
	qps := make(map[inventory.OwnerKind]int)
	for _, o := range ownersOf(t, c.host) {
		qps[o.Kind] += o.QPs
	}
	test.Equal(t, "QPs of the owners", qps, map[inventory.OwnerKind]int{inventory.OwnerProcess: 5, inventory.OwnerKernel: 2})
	test.Equal(t, "QPs of the device", c.whole().Resources["qp"].Used, 7)
}

func TestAdapterOnlyQPsShort(t *testing.T) {
	c := newCountedCard(t, adaptertest.Mana)
	c.AddProcess(t, adaptertest.Process{PDs: 1, CQs: 2, MRs: 3, MRBytes: 10})
	c.AddQPs(t, adaptertest.QPs{First: 100, Count: 5, Stride: 1, Port: 1, PID: os.Getpid()})
	d := readBack(t, test.Must(c.host.Owners(t.Context()))(t)[0])
	fails(t, d.Err, rdmanl.ErrIncomplete)
	fails(t, d.Err, syscall.EOPNOTSUPP)
	o := d.Owners[0]
	test.Equal(t, "flag and counts", fmt.Sprint(d.OnlyQPsShort, o.Contexts, o.PDs, o.CQs, o.MRs, o.RegisteredBytes), "true 1 1 2 3 30")
}

func TestAdapterBurstThatFillsItsCounter(t *testing.T) {
	c := newCountedCard(t, rdmatest.MLX5InfiniBand)
	c.SetCounter(t, 1, "link_error_recovery", 3)
	before := c.snapshot()
	rates := c.rises(func() { c.SetCounter(t, 1, "link_error_recovery", 1000) }).Ports[0]
	test.Equal(t, "faults", risingFaults(rates.CounterRates), map[string]float64{"link_error_recovery": 252})
	i := slices.IndexFunc(rates.Counters, func(r inventory.CounterRate) bool { return r.Name == "link_error_recovery" })
	test.Equal(t, "stopped", rates.Counters[i].Stopped, true)
	test.Equal(t, "total", totalOf(before, c.snapshot(), c.snapshot()), 252)
}

// A query of an rxe port takes rtnl. That of an imitated card does not, but ethtool does.
func TestAdapterCountersOutlastAHeldRTNL(t *testing.T) {
	card, rxe := rdmatest.NewCard(t, rdmatest.MLX5RoCE), rdmatest.New(t)
	h := openHost(t, inventory.Config{Filter: only(card.Name, rxe.Name)})
	release := adaptertest.HoldRTNL(t)
	for range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		for _, d := range test.Must(h.Snapshot(ctx))(t).Devices {
			test.Equal(t, d.Name+" has failed", d.Err != nil, true)
			test.Equal(t, d.Name+" has counters", d.Ports[0].Counters != nil && d.Ports[0].Traffic.TxPackets != nil, true)
			test.Equal(t, d.Name+" has a state", d.Ports[0].State != 0, d.Name == card.Name)
		}
		cancel()
	}
	release()
	test.Eventually(t, "the devices answer", func() bool {
		return !slices.ContainsFunc(snapshot(t, h), func(d inventory.Device) bool { return d.Err != nil })
	})
}
