package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

// The devices and owners in this file are built by hand.

func checkTerminalSafe(t *testing.T, text string) {
	t.Helper()
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
		t.Errorf("unsafe for a terminal: %q", text)
	}
}

func invoke(t *testing.T, args ...string) (status int, stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	status = run(t.Context(), args, &out, &errs)
	checkTerminalSafe(t, out.String()+errs.String())
	return status, out.String(), errs.String()
}

func TestWrongUsage(t *testing.T) {
	for args, hint := range map[string]string{
		"shwo":                              `unknown command "shwo"`,
		"help shwo":                         `unknown command "shwo"`,
		"-\x1b[2J":                          `\x1b[2J`,
		"-count 1":                          "-count",
		"-count 1 show":                     "-count",
		"mlx5_0":                            "name devices after it",
		"show -count 1":                     "-count",
		"watch rxe0":                        "no arguments",
		"rates -interval 0s":                "positive duration",
		"rates -interval 5":                 "such as 500ms",
		"rates -count -1":                   "-count",
		"rates -count 99999999999999999999": "out of range",
		"watch -interval 9999999h":          "at most 292 years",
		"-timeout 9999999h":                 "at most 292 years",
		"-netns=":                           "want all, a path",
		"show -state err":                   "-state",
		"qps -state broken":                 "RESET, INIT, RTR, RTS, SQD, SQE, ERR",
		"qps -state 99":                     "want one of",
		"qps -state=":                       "want one of",
		"qps -pid 0":                        "positive number",
		"qps -pid 4294967297":               "positive number",
		"qps -pid trainer":                  "positive number",
		"owners -timeout":                   "needs an argument",
	} {
		status, stdout, stderr := invoke(t, strings.Fields(args)...)
		test.Equal(t, args, fmt.Sprint(status, stdout), "2")
		test.Contains(t, stderr, hint, "rdmanl -h")
	}
}

func TestHelp(t *testing.T) {
	for args, want := range map[string][]string{
		"-h":          {"show", "owners", "qps", "watch", "rates", "gids", "-json", "-netns PATH", netnsHelp, "Exit status", deviceHelp},
		"help gids":   {"Usage: rdmanl gids [FLAGS] [DEVICE ...]", deviceHelp},
		"qps -h":      {"Usage: rdmanl qps", "-state STATE", "-pid PID", "-netns PATH"},
		"help":        {"Commands:"},
		"help rates":  {"Usage: rdmanl rates", "-interval DURATION", "(default 1s)", "-count N"},
		"watch -help": {"Usage: rdmanl watch [FLAGS]\n", "(default 2s)"},
	} {
		status, stdout, stderr := invoke(t, strings.Fields(args)...)
		test.Equal(t, args, fmt.Sprint(status, stderr), "0")
		test.Contains(t, stdout, want...)
	}
}

// TestNewcomer in cmd/rdmavm checks the module's version, which a test binary
// lacks.
func TestVersion(t *testing.T) {
	want := fmt.Sprintf(" %s %s/%s\n", runtime.Version(), runtime.GOOS, runtime.GOARCH)
	for _, args := range []string{"-version", "--version", "rates -version", "-version show absent"} {
		status, stdout, stderr := invoke(t, strings.Fields(args)...)
		test.Equal(t, args, fmt.Sprint(status, stderr), "0")
		test.Contains(t, stdout, "rdmanl ", want)
	}
}

func TestFlagsGoAnywhere(t *testing.T) {
	for args, want := range map[string]string{
		"":                              "show false [] ",
		"--json":                        "show true [] ",
		"-sys /host -json owners a":     "owners true [a] /host",
		"-count 2 -interval 1s rates a": "rates false [a] ",
		"rates a -json b -sys=/host":    "rates true [a b] /host",
		"show a -- -json -sys /nowhere": "show false [a -json -sys /nowhere] ",
	} {
		var o options
		cmd, err := o.parse(strings.Fields(args))
		test.Check(t, err)
		test.Equal(t, args, fmt.Sprintf("%s %v %v %s", cmd.name, o.json, o.devices, o.config.SysRoot), want)
	}
}

func TestMistypedRoot(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "sus")
	for _, name := range []string{"-sys", "-proc"} {
		_, _, stderr := invoke(t, name, missing)
		test.Contains(t, stderr, fmt.Sprintf("cannot find the directory %q", missing))
	}
	if _, _, stderr := invoke(t, "-sys", t.TempDir()); strings.Contains(stderr, "directory") {
		t.Errorf("a directory that exists gives %q", stderr)
	}
}

// This checks whichever outcome is right for the machine, so it never skips.
func TestWithOrWithoutRDMA(t *testing.T) {
	conn, err := rdmanl.Open(nil)
	if err == nil {
		defer conn.Close()
		status, stdout, _ := invoke(t, "-json")
		test.Equal(t, "status", status, exitOK)
		test.Contains(t, stdout, `"devices": [`)
		return
	}
	for _, cmd := range commands {
		status, stdout, stderr := invoke(t, cmd.name, "-json")
		test.Equal(t, cmd.name, fmt.Sprint(status, stdout), "1")
		test.Equal(t, "the library's error, unchanged", stderr, err.Error()+"\n")
	}
}

func TestUnits(t *testing.T) {
	for _, tt := range [][2]string{
		{formatBytes(0), "0 B"}, {formatBytes(999), "999 B"}, {formatBytes(1000), "0.98 KiB"}, {formatBytes(100 << 10), "100 KiB"},
		{formatBytes(3 << 19), "1.5 MiB"}, {formatBytes(1<<64 - 1), "16 EiB"},
		{formatBitRate(2.5e9), "2.5 Gb/s"}, {formatBitRate(400e9), "400 Gb/s"}, {formatBitRate(999_700), "1 Mb/s"},
		{formatCount(0), "0"}, {formatCount(0.25), "0.25"}, {formatCount(10), "10"}, {formatCount(12_345), "12.3k"},
	} {
		test.Equal(t, "text", tt[0], tt[1])
	}
}

func TestShowTable(t *testing.T) {
	test.Equal(t, "table", showTable([]inventory.Device{
		{
			Name: "mlx5_0", Resources: map[string]inventory.Resource{"qp": {Used: 1200}},
			PCI: &inventory.PCI{Address: "0000:3b:00.0", NUMANode: test.Ptr(0)},
			Ports: []inventory.Port{
				{
					Number: 1, State: rdmanl.PortStateActive, LinkLayer: inventory.LinkLayerEthernet, Rate: test.Ptr[uint64](100e9), Netdev: "eth0",
					Traffic: inventory.Traffic{TxBytes: test.Ptr[uint64](5 << 30), RxPackets: test.Ptr[uint64](0)},
				},
				{Number: 2, State: rdmanl.PortStateDown, PhysState: 2},
			},
		},
		{Name: "卡\n"},
	}), []string{
		`DEVICE  PORT  STATE           LINK          RATE  NETDEV  PCI           NUMA   QPS   SENT  RECEIVED`,
		`mlx5_0     1  ACTIVE          ethernet  100 Gb/s  eth0    0000:3b:00.0     0  1200  5 GiB    0 pkts`,
		`mlx5_0     2  DOWN (POLLING)  -                -  -       0000:3b:00.0     0  1200      -         -`,
		`卡\n       -  -               -                -  -       -                -     -      -         -`,
	})
}

func TestDetailsOfLittleKnownDevices(t *testing.T) {
	test.Equal(t, "details", showDetails([]inventory.Device{
		{Name: "a"},
		{Name: "b", NodeDescription: "\x1b", PCI: &inventory.PCI{LinkWidth: 8}, Counters: map[string]uint64{"x": 0, "y": 0}},
	}), []string{
		`a`,
		``,
		`b`,
		`  Node description  \x1b`,
		`  PCIe link         x8`,
		`  Device-wide counters (2 at zero)`,
	})
}

func TestEventsOfAFailingDevice(t *testing.T) {
	d := inventory.Device{Name: "a", Err: errors.New("inventory: a: no answer")}
	test.Equal(t, "failing", formatEvent(inventory.Event{Type: inventory.EventFailing, Device: d}, true), "a failing: "+d.Err.Error())
	test.Equal(t, "note", portRates{Device: d.Name, Error: d.Err.Error()}.note(), d.Err.Error())
	first := inventory.Event{Type: inventory.EventPortState, Device: d, Port: inventory.Port{Number: 1, State: rdmanl.PortStateDown}}
	test.Equal(t, "states that are not reported", formatEvent(first, true), "a port 1 DOWN, was -")
}

func TestOwnersTable(t *testing.T) {
	type states = map[rdmanl.QPState]int
	test.Equal(t, "table", ownersTable([]inventory.DeviceOwners{
		{Name: "a", Owners: []inventory.Owner{
			{Kind: inventory.OwnerKernel, Module: "ib_core", QPs: 1, QPStates: states{rdmanl.QPStateRTS: 1}},
			{Kind: inventory.OwnerUnknown, PDs: 1},
		}},
		{Name: "b", Owners: []inventory.Owner{{
			Kind: inventory.OwnerProcess, PID: 42, Command: "\x1b[2J", QPs: 30, QPStates: states{0: 2, rdmanl.QPStateRTS: 28},
			MRs: 2, RegisteredBytes: 1 << 20, Cgroup: "/docker/0123456789abcdef", ContainerID: "0123456789abcdef",
		}}},
	}), []string{
		`DEVICE  PID  COMMAND    QPS  MRS  REGISTERED  CQS  PDS  CTXS  QP STATES       CONTAINER`,
		`b        42  \x1b[2J     30    2       1 MiB    0    0     0  RTS:28 RESET:2  0123456789ab`,
		`a         -  [ib_core]    1    0         0 B    0    0     0  RTS:1           -`,
		`a         -  (unknown)    0    0         0 B    0    1     0  -               -`,
	})
}

func FuzzNamesStayText(f *testing.F) {
	for _, seed := range []string{"plain", "\x1b]0;title\a", "a\nb\r", "\x7f\u009b2J", "\xff\xc3", "\u202eevil", "\U000e0041", `\"`, "é卡\ufffd"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		var text, encoded strings.Builder
		test.Check(t, writeLines(&text, name))
		test.Check(t, writeJSON(&encoded, map[string]string{name: name}, ""))
		checkTerminalSafe(t, text.String()+encoded.String())
		test.Equal(t, "lines", strings.Count(text.String()+encoded.String(), "\n"), 2)
		var decoded map[string]string
		test.Check(t, json.Unmarshal([]byte(encoded.String()), &decoded))
		replaced := string([]rune(name))
		test.Equal(t, "decoded", decoded, map[string]string{replaced: replaced})
	})
}

// snapshotWith returns a snapshot of one port, with a quarter as many packets as bytes.
func snapshotWith(second int64, index uint32, bytes, faults uint64) *inventory.Snapshot {
	return &inventory.Snapshot{Time: time.Unix(second, 0).UTC(), Devices: []inventory.Device{{
		Index: index, Name: "rxe0",
		Ports: []inventory.Port{{
			Number: 1, State: rdmanl.PortStateActive,
			Traffic:          inventory.Traffic{TxBytes: &bytes, RxBytes: &bytes, TxPackets: test.Ptr(bytes / 4)},
			Counters:         map[string]uint64{"link_downed": faults, "rcvd_seq_err": 0, "ack_deferred": bytes, "retrans_bytes": bytes, "send_err": 0},
			StandardCounters: map[string]uint64{"link_downed": faults, "symbol_error": faults},
		}},
	}}}
}

func TestRates(t *testing.T) {
	encode := func(before, after *inventory.Snapshot) string {
		var b strings.Builder
		test.Check(t, writeJSON(&b, measure(before, after), ""))
		return b.String()
	}
	const head = `{"time":"1970-01-01T00:00:02Z","interval_seconds":2,"ports":[{"device":"rxe0","index":0,`
	test.Equal(t, "rates", encode(snapshotWith(0, 0, 1000, 1), snapshotWith(2, 0, 9000, 7)), head+`"port":1,"state":"ACTIVE",`+
		`"tx_bytes_per_second":4000,"rx_bytes_per_second":4000,"tx_packets_per_second":1000,`+
		`"errors_per_second":6,"rising_errors":{"link_downed":3,"symbol_error":3}}]}`+"\n")
	test.Equal(t, "reset", encode(snapshotWith(0, 0, 9000, 7), snapshotWith(2, 0, 1000, 0)),
		head+`"port":1,"state":"ACTIVE","errors_per_second":0,"reset":true}]}`+"\n")
	test.Equal(t, "a new device of the same name", encode(snapshotWith(0, 5, 0, 0), snapshotWith(2, 0, 9000, 7)), head+`"port":1,"state":"ACTIVE"}]}`+"\n")
	hung := snapshotWith(2, 0, 0, 0)
	hung.Devices[0].Ports, hung.Devices[0].Err = nil, errors.New("no answer")
	test.Equal(t, "a hung device", encode(snapshotWith(0, 0, 0, 0), hung), head+`"error":"no answer"}]}`+"\n")
}

func TestRatesSayWhenTheListWasIncomplete(t *testing.T) {
	for marker, asJSON := range map[string]bool{`"incomplete":true`: true, incompleteList: false} {
		var out strings.Builder
		in := invocation{options: options{json: asJSON, count: 3, interval: time.Nanosecond}, stdout: &out}
		var second int64
		test.Check(t, in.printRates(t.Context(), func(context.Context) (*inventory.Snapshot, error) {
			if second++; second == 2 {
				return &inventory.Snapshot{Time: time.Unix(second, 0)}, rdmanl.ErrIncomplete
			}
			return snapshotWith(second, 0, 0, 0), nil
		}))
		test.Equal(t, "intervals that begin or end with the short list", strings.Count(out.String(), marker), 2)
		test.Equal(t, "claims that there are no devices", strings.Count(out.String(), "no RDMA devices"), 0)
	}
}

func TestOwnersMarkCountsThatMayBeLow(t *testing.T) {
	owners := []inventory.Owner{{Kind: inventory.OwnerUnknown, QPs: 2, MRs: 1, RegisteredBytes: 8}}
	test.Equal(t, "table", ownersTable([]inventory.DeviceOwners{
		{Name: "a", Owners: owners, Err: rdmanl.ErrIncomplete, OnlyQPsShort: true},
		{Name: "b", Owners: owners, Err: os.ErrDeadlineExceeded},
	}), []string{
		`DEVICE  PID  COMMAND    QPS  MRS  REGISTERED  CQS  PDS  CTXS  QP STATES`,
		`a         -  (unknown)   2+    1         8 B    0    0     0  -`,
		`b         -  (unknown)   2+   1+        8 B+    ?    ?     ?  -`,
	})
}

func TestGIDsTable(t *testing.T) {
	test.Equal(t, "table", gidsTable([]deviceGIDs{{Name: "a\n", Ports: []portGIDs{
		{Number: 1, GIDs: newGIDEntries([]inventory.GID{{Addr: netip.MustParseAddr("fe80::1"), Type: inventory.GIDTypeInfiniBand}})},
		{Number: 2, GIDs: newGIDEntries([]inventory.GID{
			{Index: 2, Addr: netip.MustParseAddr("::ffff:192.0.2.1"), Type: inventory.GIDTypeRoCEv1, Netdev: "\x1b"},
			{Index: 5, Addr: netip.MustParseAddr("2001:db8::1"), Type: inventory.GIDTypeRoCEv2, Netdev: "eth0"},
		})},
	}}}), []string{
		`DEVICE  PORT  INDEX  GID                                      IP           TYPE     NETDEV`,
		`a\n        1      0  fe80:0000:0000:0000:0000:0000:0000:0001  -            ib       -`,
		`a\n        2      2  0000:0000:0000:0000:0000:ffff:c000:0201  192.0.2.1    roce_v1  \x1b`,
		`a\n        2      5  2001:0db8:0000:0000:0000:0000:0000:0001  2001:db8::1  roce_v2  eth0`,
	})
}

func TestHistoryShowsAResetAsAGap(t *testing.T) {
	var past history
	var s sample
	totals := []uint64{0, 0, 100, 800, 5, 705, 1005}
	for i, total := range totals[1:] {
		s = measure(snapshotWith(int64(i), 0, totals[i], 0), snapshotWith(int64(i+1), 0, total, 0))
		past = past.with(s)
	}
	test.Equal(t, "table", ratesTable(s, past), []string{
		"DEVICE  PORT  STATE          TX         RX  TX PKT/S  RX PKT/S  ERR/S  HISTORY",
		"rxe0       1  ACTIVE   2.4 kb/s   2.4 kb/s        75         -      0  ▁▂█ █▄",
	})
	for range 2 * historyLength {
		past = past.with(s)
	}
	test.Equal(t, "a long history", past.graph(s.Ports[0]), strings.Repeat("█", historyLength))
	test.Equal(t, "ports remembered after they went", len(past.with(sample{})), 0)
}

func TestScreenRedrawsWhatFits(t *testing.T) {
	var out strings.Builder
	s := screen{out: &out, rows: func() int { return 4 }}
	test.Check(t, s.draw([]string{"title", "1", "2", "3", "4"}))
	test.Contains(t, out.String(), "title\n", "1\n", "and 3 more")
	out.Reset()
	test.Check(t, s.draw([]string{"\x1b"}))
	test.Equal(t, "second frame", out.String(), "\x1b[3A\x1b[?7l\r\x1b[K\\x1b\n\x1b[?7h\x1b[J")
}

func TestOnlyHexadecimalContainerIDsAreShortened(t *testing.T) {
	ecs := strings.Repeat("a", 32) + "-1234567890"
	for id, want := range map[string]string{strings.Repeat("a", 64): strings.Repeat("a", 12), ecs: ecs, "training-node-17": "training-node-17"} {
		test.Equal(t, id, shortContainerID(id), want)
	}
}
