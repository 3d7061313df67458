package main

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/saved"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

// showingCommands leaves out check, which has its own exit statuses.
var showingCommands = slices.DeleteFunc(slices.Clone(commands), func(c *command) bool { return c.run == nil })

func checkTerminalSafe(t *testing.T, text string) {
	t.Helper()
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
		t.Errorf("unsafe for a terminal: %q", text)
	}
}

func matches(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("%q does not match:\n%s", pattern, text)
	}
}

// invoke runs the command on the real kernel.
func invoke(t *testing.T, args ...string) (status int, stdout, stderr string) {
	t.Helper()
	return invokeOn(t.Context(), t, inventory.Config{}, args...)
}

func invokeOn(ctx context.Context, t *testing.T, base inventory.Config, args ...string) (status int, stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	status = run(ctx, base, args, &out, &errs)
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
		"-state broken qps":                 "want one of",
		"check -ports -1":                   "number of ports",
		"check -ports eight":                "number of ports",
		"check -rate 400G":                  "in Gb/s",
		"check -rate NaN":                   "in Gb/s",
		"check -rate -1":                    "in Gb/s",
		"check -rate 400e9":                 "in Gb/s",
		"check -from=":                      "a file's name",
		"check -like=":                      "a file's name",
		"check -state=":                     "a file's name",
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
		"check -h":    {"Usage: rdmanl check", "-state FILE", "-exclude DEVICE", "Exit status", fmt.Sprint(saved.Limit>>20, " MiB")},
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
		"-state f -strict check a":      "check false [a] ",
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
	for _, cmd := range showingCommands {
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

// snapshotWith builds a snapshot of one port by hand, with a quarter as many packets as bytes.
func snapshotWith(second int, bytes uint64) *inventory.Snapshot {
	return &inventory.Snapshot{Time: time.Unix(int64(second), 0), Devices: []inventory.Device{{
		Name: "rxe0",
		Ports: []inventory.Port{{
			Number: 1, State: rdmanl.PortStateActive,
			Traffic:  inventory.Traffic{TxBytes: &bytes, RxBytes: &bytes, TxPackets: test.Ptr(bytes / 4)},
			Counters: map[string]uint64{"send_err": 0},
		}},
	}}}
}

func TestHistoryShowsAResetAsAGap(t *testing.T) {
	var past history
	var s sample
	totals := []uint64{0, 0, 100, 800, 5, 705, 1005}
	for i, total := range totals[1:] {
		s = measure(snapshotWith(i, totals[i]), snapshotWith(i+1, total))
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
