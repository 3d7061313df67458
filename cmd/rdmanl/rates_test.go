//go:build unix

package main

import (
	"encoding/json"
	"math"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// counting returns a device with a quarter as many packets as bytes.
func counting(bytes, faults uint64) inventory.Device {
	return inventory.Device{Name: "rxe0", Ports: []inventory.Port{{
		State: rdmanl.PortStateActive,
		Counters: map[string]uint64{
			"sent_bytes": bytes, "rcvd_bytes": bytes, "sent_pkts": bytes / 4,
			"link_downed": faults, "rcvd_seq_err": 0, "ack_deferred": bytes, "retrans_bytes": bytes, "send_err": 0,
		},
		StandardCounters: map[string]uint64{"link_downed": faults, "symbol_error": faults},
	}}}
}

// countTo returns a change that gives d the counters of counting(bytes, faults).
func countTo(d *rdmafake.Device, bytes, faults uint64) func() {
	return func() {
		for _, c := range counting(bytes, faults).Ports[0].DescribeCounters() {
			d.SetCounter(1, c.Name, c.Value)
		}
	}
}

func TestRates(t *testing.T) {
	onFake(t, withDevices(counting(1000, 1)), func(_ *testing.T, h fakeHost) {
		d := h.Device("rxe0")
		start := time.Now()
		head := func(interval int) string {
			end := start.Add(time.Duration(interval) * 2 * time.Second)
			return `{"time":"` + end.Format(time.RFC3339) + `","interval_seconds":2,"ports":[{"device":"rxe0",`
		}
		hung := func(part string) string { return `{"part":"` + part + `","kind":"hung","error":"no answer in 100ms"}` }
		replace := func() {
			d.Remove()
			d = h.AddDevice(counting(9000, 7))
		}
		h.follow("rates -json rxe0", countTo(d, 9000, 7), countTo(d, 1000, 0), replace, func() { d.Hang() }).exits(exitOK).prints(
			head(1)+`"index":0,"port":1,"state":"ACTIVE","tx_bytes_per_second":4000,"rx_bytes_per_second":4000,"tx_packets_per_second":1000,`+
				`"errors_per_second":6,"rising_errors":{"link_downed":3,"symbol_error":3}}]}`,
			head(2)+`"index":0,"port":1,"state":"ACTIVE","errors_per_second":0,"reset":true}]}`,
			head(3)+`"index":1,"port":1,"state":"ACTIVE"}]}`,
			head(4)+`"index":1,"unread":[`+hung("counters")+","+hung("standard_counters")+","+hung("device_counters")+","+hung("link")+
				`],"error":"inventory: rxe0: no answer in 100ms"}]}`,
		)
	})
}

func TestRatesTable(t *testing.T) {
	onFake(t, withDevices(counting(1000, 1)), func(_ *testing.T, h fakeHost) {
		d := h.Device("rxe0")
		h.follow("rates", countTo(d, 9000, 7), func() { d.Fail(syscall.EIO) }).exits(exitOK).prints(
			"DEVICE  PORT  STATE          TX         RX  TX PKT/S  RX PKT/S  ERR/S  NOTE",
			"rxe0       1  ACTIVE    32 kb/s    32 kb/s        1k         -      6  link_downed",
			"",
			"DEVICE  PORT  STATE         TX         RX  TX PKT/S  RX PKT/S  ERR/S  NOTE",
			"rxe0       1  -              -          -         -         -      ?  inventory: rxe0: rdmanl: get counters of device 0 port 1: "+
				"the driver failed to read its counters (see the kernel's log)",
			"",
		)
	})
}

func TestRatesShowCongestion(t *testing.T) {
	card := inventory.Device{Name: "a", Counters: map[string]uint64{"sent_cnps": 0}, Ports: []inventory.Port{{
		State:            rdmanl.PortStateActive,
		Counters:         map[string]uint64{"np_cnp_sent": 0, "np_ecn_marked_roce_packets": 0, "rp_cnp_handled": 9, "out_of_sequence": 0},
		StandardCounters: map[string]uint64{"port_xmit_wait": 0},
	}}}
	onFake(t, withDevices(card), func(t *testing.T, h fakeHost) {
		d := h.Device("a")
		congest := func() {
			d.AdvanceCounter(1, "np_cnp_sent", 20)
			d.AdvanceCounter(1, "np_ecn_marked_roce_packets", 60)
			d.AdvanceCounter(1, "port_xmit_wait", 4000)
		}
		matches(t, h.follow("rates", congest, func() {}).exits(exitOK).stdout,
			`^DEVICE .*NOTE\na +1 .* 0  congestion: port_xmit_wait 2k/s and 2 more\n.*\n\nDEVICE .*ERR/S\n`)

		stopAndReset := func() {
			d.SetCounter(1, "port_xmit_wait", math.MaxUint32)
			d.SetCounter(1, "rp_cnp_handled", 0)
		}
		samples := json.NewDecoder(strings.NewReader(h.follow("rates -json", congest, stopAndReset, func() {}).exits(exitOK).stdout))
		for _, want := range []portRates{
			{Congestion: map[string]float64{"np_cnp_sent": 10, "np_ecn_marked_roce_packets": 30, "rp_cnp_handled": 0, "port_xmit_wait": 2000}},
			{Congestion: map[string]float64{"np_cnp_sent": 0, "np_ecn_marked_roce_packets": 0}, Stopped: []string{"port_xmit_wait"}},
			{Congestion: map[string]float64{"np_cnp_sent": 0, "np_ecn_marked_roce_packets": 0, "rp_cnp_handled": 0}, Stopped: []string{"port_xmit_wait"}},
		} {
			var s sample
			test.Check(t, samples.Decode(&s))
			got := s.Ports[0]
			test.Equal(t, "the port", []any{got.Congestion, got.Stopped, got.Errors, len(got.Rising)}, []any{want.Congestion, want.Stopped, test.Ptr(0.0), 0})
			test.Equal(t, "the device", s.Devices[0].Congestion, map[string]float64{"sent_cnps": 0})
		}
	})
}

// In shared mode a pod's sysfs has the device without its counters.
func TestRatesAndShowInAPod(t *testing.T) {
	onFake(t, withDevices(counting(1000, 1)), func(t *testing.T, h fakeHost) {
		d, pod := h.Device("rxe0"), h.NetNS(&inventory.NetNS{}).Path()
		flags := " -netns " + pod + " -sys " + filepath.Dir(pod) + "/sys"
		note := "cannot see standard_counters, device_counters from here: only the host's sysfs has them; run in the host's network namespace " +
			"(hostNetwork), or read the host's sysfs in place of " + filepath.Dir(pod) + "/sys"
		const titles = "DEVICE  PORT  STATE          TX         RX  TX PKT/S  RX PKT/S  ERR/S  NOTE"
		h.follow("rates"+flags, func() { d.AdvanceCounter(1, "symbol_error", 100) }, func() { d.AdvanceCounter(1, "send_err", 4) }).exits(exitOK).prints(
			titles, "rxe0       1  ACTIVE      0 b/s      0 b/s         0         -      ?  cannot see the link's faults (standard_counters: hidden)", note, "",
			titles, "rxe0       1  ACTIVE      0 b/s      0 b/s         0         -     2+  send_err; cannot see the link's faults (standard_counters: hidden)", note, "",
		)
		matches(t, h.run("rates -count 1 -json"+flags).exits(exitOK).stdout,
			`"tx_packets_per_second":0,"unread":\[\{"part":"standard_counters","port":1,"kind":"hidden","error":"only`)
		h.AddDevice(inventory.Device{Name: "second"})
		test.Equal(t, "standard error of show", h.run("show"+flags).exits(exitOK, note).stderr, "rdmanl: "+note+"\n")
		h.run("show rxe0 -netns " + pod).exits(exitOK) // with the host's sysfs
	})
}

func TestShowReportsEachFailureOnce(t *testing.T) {
	onFake(t, rdmafake.GPUNode(1), func(t *testing.T, h fakeHost) {
		h.Device("mlx5_0").Fail(syscall.EIO)
		r := h.run("show").exits(exitFailure, "get counters of device 0 port 1", "mlx5_0 port 1: link: ")
		test.Equal(t, "lines of standard error", strings.Count(r.stderr, "\n"), 2)
	})
}

func TestRatesSayWhenTheListWasIncomplete(t *testing.T) {
	onFake(t, withDevices(counting(0, 0)), func(t *testing.T, h fakeHost) {
		for line, marker := range map[string]string{"rates -json": `"incomplete":true`, "rates": incompleteList} {
			out := h.follow(line, func() { h.failDeviceList(rdmanl.ErrIncomplete) }, func() { h.failDeviceList(nil) }, func() {}).exits(exitOK).stdout
			test.Equal(t, "intervals that begin or end with the short list", strings.Count(out, marker), 2)
			test.Equal(t, "claims that there are no devices", strings.Count(out, "no RDMA devices"), 0)
		}
	})
}

func TestRatesNameANamespaceThatCannotBeRead(t *testing.T) {
	onFake(t, rdmafake.SRIOV(0), func(t *testing.T, h fakeHost) {
		h.failDeviceList(syscall.EIO)
		for _, line := range []string{"rates", "rates -json"} {
			r := h.run(line + " -netns all -count 1")
			test.Equal(t, r.line+": status", r.status, exitOK)
			test.Contains(t, r.stdout, "network namespace could be read: net:[", syscall.EIO.Error())
		}
	})
}
