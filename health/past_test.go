package health_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

// A step changes the host, five minutes after the last.
type step struct {
	change func(host)
	want   string
}

func add(name string, n uint64) func(host) {
	return func(h host) {
		if _, ok := h.port(0).StandardCounters[name]; ok {
			h.port(0).StandardCounters[name] += n
		} else {
			h.port(0).Counters[name] += n
		}
	}
}

func reboot(h host) {
	h.BootID += "+"
	for i := range h.Devices {
		h.Devices[i].Index = uint32(len(h.Devices) - i)
	}
}

func TestSeriesOfSnapshots(t *testing.T) {
	nothing := func(host) {}
	whole := ibHost(2)
	restore := func(h host) {
		h.Devices, h.Functions, h.Elsewhere = whole.clone(t).Devices, whole.clone(t).Functions, nil
	}
	soft := func(h host) { h.Devices[1].PCI, h.Devices[1].BoardID, h.Functions = nil, "", h.Functions[:1] }
	for name, steps := range map[string][]step{
		"a burst is reported once": {{add("symbol_error", 2000), "unfit, critical link_errors mlx5_0"}, {nothing, "fit"}},
		"slow errors add up":       {{add("symbol_error", 50), "fit"}, {add("symbol_error", 50), "fit"}, {add("symbol_error", 50), "unfit, critical link_errors mlx5_0"}},
		"beside other events": slices.Concat(
			slices.Repeat([]step{{func(h host) { add("symbol_error", 50)(h); add("port_rcv_errors", 11)(h) }, "fit, warning link_errors mlx5_0"}}, 2),
			[]step{{add("symbol_error", 50), "unfit, critical link_errors mlx5_0"}}),
		"a counter within a sum": {
			{func(h host) { add("req_cqe_error", 1e6)(h); add("req_remote_access_errors", 1e6)(h) }, "fit, warning transport_errors mlx5_0"}, {nothing, "fit"},
		},
		"a healthy trickle never does": slices.Repeat([]step{{add("symbol_error", 9), "fit"}}, 40),
		"errors of training":           {{func(h host) { add("symbol_error", 2000)(h); add("link_downed", 1)(h) }, "fit, warning link_errors mlx5_0"}},
		"a reset":                      {{add("symbol_error", 100), "fit"}, {func(h host) { h.port(0).StandardCounters["symbol_error"] = 0 }, "fit"}},
		"flaps":                        {{add("link_downed", 1), "fit"}, {add("link_downed", 1), "fit"}, {add("link_downed", 1), "fit, warning link_flapping mlx5_0"}},
		"retransmissions":              {{add("packet_seq_err", 5000), "fit"}, {add("packet_seq_err", 1e6), "fit, warning transport_errors mlx5_0"}},
		"flushes":                      {{func(h host) { add("req_cqe_error", 1e6)(h); add("req_cqe_flush_error", 1e6)(h) }, "fit"}},
		"AER":                          {{func(h host) { h.Devices[1].PCI.Path.Hops[0].AER.Correctable++ }, "fit, warning pcie_errors mlx5_1"}, {nothing, "fit"}},
		"a reboot":                     {{func(h host) { reboot(h); add("symbol_error", 2000)(h); add("link_downed", 9)(h) }, "fit"}},
		"a reboot onto other cards": {{func(h host) {
			reboot(h)
			h.Devices[0].NodeGUID, h.Devices[0].PCI.Address = 7, "0000:80:00.0"
			h.Functions = h.Functions[1:]
		}, "fit"}},
		"the clock set back": {{func(h host) { h.Time = noon.Add(-time.Hour); add("symbol_error", 2000)(h) }, "unfit, critical link_errors mlx5_0"}},
		"gone until it is back": {
			{func(h host) { h.unplug(1) }, "unfit, critical device_missing mlx5_1"}, {nothing, "unfit, critical device_missing mlx5_1"},
			{reboot, "unfit, critical device_missing mlx5_1"}, {func(h host) { restore(h); reboot(h) }, "fit"},
		},
		"late after a reboot": {{func(h host) { h.lend(1); reboot(h) }, "fit"}, {func(h host) { restore(h); h.Devices[0].Index, h.Devices[1].Index = 1, 5 }, "fit"}},
		"gone after a hang":   {{func(h host) { h.hang(1) }, "unfit, critical device_hung mlx5_1"}, {func(h host) { h.unplug(1) }, "unfit, critical device_missing mlx5_1"}},
		"crashed":             {{func(h host) { h.dropDevice(1, "mlx5_core") }, "unfit, critical card_without_device 0000:11:00.0"}},
		"restarted":           {{func(h host) { h.Devices[1].Index = 9 }, "fit, warning device_restarted mlx5_1"}, {nothing, "fit"}},
		"renamed":             {{func(h host) { h.Devices[0].Name, h.Devices[1].Name = "mlx5_1", "mlx5_0" }, "fit"}},
		"lent and returned":   {{func(h host) { h.lend(0) }, "fit"}, {nothing, "fit"}, {func(h host) { restore(h); add("symbol_error", 200)(h) }, "fit"}},
		"a VF removed":        {{func(h host) { h.addVF() }, "fit"}, {restore, "fit"}},
		"software, deleted": {{func(h host) {
			h.Devices = append(h.Devices, inventory.Device{Index: 7, Name: "rxe0", Ports: h.Devices[0].Ports, Nodes: h.Devices[0].Nodes})
		}, "fit"},
			{restore, "unfit, critical device_missing rxe0"}, {reboot, "fit"}},
		"down until it is up": {
			{func(h host) { soft(h); h.down(1) }, "unfit, critical port_down mlx5_1"}, {func(h host) { h.Time = h.Time.Add(2 * time.Hour) }, "unfit, critical port_down mlx5_1"},
			{nothing, "unfit, critical port_down mlx5_1"}, {restore, "fit"},
		},
		"all slower than before": {
			{func(h host) { h.port(0).Width, h.port(1).Width, h.Time = 2, 2, h.Time.Add(2*time.Hour) }, "unfit, critical link_slower mlx5_0, critical link_slower mlx5_1"},
			{nothing, "unfit, critical link_slower mlx5_0, critical link_slower mlx5_1"}, {restore, "fit"},
		},
	} {
		h := whole.clone(t)
		earlier := host{health.Check(h.Snapshot, nil, nil).Baseline}
		for i, s := range steps {
			h, earlier = h.clone(t), earlier.clone(t) // as through a file
			h.Time = h.Time.Add(5 * time.Minute)
			s.change(h)
			report := health.Check(h.Snapshot, earlier.Snapshot, nil)
			if earlier.Snapshot = report.Baseline; summary(report) != s.want {
				t.Errorf("%s, step %d: got %q, want %q\n%v", name, i, summary(report), s.want, report)
			}
		}
	}
}

// scramble zeroes some of the values below v, and puts a line break into some texts.
func scramble(r *rand.Rand, v reflect.Value) {
	switch {
	case !v.CanSet():
	case r.IntN(12) == 0:
		v.SetZero()
	case v.Kind() == reflect.String && r.IntN(8) == 0:
		v.SetString("a\nb")
	case v.CanUint() && r.IntN(8) == 0:
		v.SetUint(r.Uint64N(6))
	case v.Kind() == reflect.Bool && r.IntN(6) == 0:
		v.SetBool(true)
	case v.Kind() == reflect.Pointer && !v.IsNil():
		scramble(r, v.Elem())
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			scramble(r, v.Field(i))
		}
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			scramble(r, v.Index(i))
		}
	}
}

func TestAnySnapshotsGiveLinesAndStayUnchanged(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var hosts []*inventory.Snapshot
		for range 3 {
			h := roceHost(3)
			h.bond(0, true, false)
			scramble(r, reflect.ValueOf(h.Snapshot).Elem())
			hosts = append(hosts, h.Snapshot)
		}
		before := test.Must(json.Marshal(hosts))(t)
		report := health.Check(hosts[0], hosts[1], &health.Expect{Like: hosts[2], Ports: r.IntN(3), Rate: r.Uint64N(2) * 800e9})
		if text := fmt.Sprint(report.Problems, report.Unchecked); strings.Contains(text, "\n") || strings.Contains(text, "%!") {
			t.Fatal(text)
		}
		if !bytes.Equal(before, test.Must(json.Marshal(hosts))(t)) {
			t.Fatalf("Check changed %s", before)
		}
	}
}
