package rdmafake_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func released(t *testing.T, name string) string {
	t.Helper()
	return string(test.Must(os.ReadFile("../inventory/testdata/e97acda/" + name))(t))
}

func saved(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "report")
	test.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestReadSnapshotAsItWasSent(t *testing.T) {
	report := strings.Replace(released(t, "show.json"), `"rxe0"`, `"rxé😀"`, 1)
	var want *inventory.Snapshot
	test.Check(t, json.Unmarshal([]byte(report), &want))
	for name, text := range map[string]string{
		"plain":           report,
		"UTF-8 with mark": "\uFEFF" + report,
		"CRLF":            strings.ReplaceAll(report, "\n", "\r\n"),
		"indented":        "    " + strings.ReplaceAll(report, "\n", "\n    "),
		"a later key":     strings.Replace(report, "{", `{"later": 1,`, 1),
	} {
		test.Equal(t, name, rdmafake.ReadSnapshot(t, saved(t, text)), want, alike)
	}
	withGIDs := `{"parts": ["gids"], "devices": [{"name": "a", "ports": [{"number": 1, "gids": []}]}]}`
	test.Equal(t, "GIDs", rdmafake.ReadSnapshot(t, saved(t, withGIDs)).Devices[0].Ports[0].GIDs, []inventory.GID{})
	test.Equal(t, "no devices", len(rdmafake.ReadSnapshot(nil, saved(t, `{"devices": []}`)).Devices), 0)
}

func TestReadSnapshotSaysWhatIsWrong(t *testing.T) {
	const other = "not the output of `rdmanl show -json`"
	report := released(t, "show.json")
	r := &fatalRecorder{T: t}
	for _, c := range []struct{ text, want string }{ // All but report and owners.json are built by hand.
		{"", "the whole JSON"},
		{"\xff\xfe{\x00}\x00", "not UTF-16"},
		{`[{"ifname": "rxe0"}]`, other},
		{report[:len(report)/2], "the whole JSON"},
		{report + report, "nothing else"},
		{"$ rdmanl show -json\n" + report, "line 1: "},
		{"{\"devices\": [\n{\"name\": \"wrap\nped\"}]}", "line 2: "},
		{`{"devices": [{"ports": 1}]}`, "ports"},
		{"{}", other},
		{`{"verdict": "fit", "problems": [], "unchecked": [], "devices": 1}`, other},
		{released(t, "owners.json"), other},
		{`{"devices": [{"name": "a", "ports": [{"number": 1, "gids": []}]}]}`, other},
		{`{"interval_seconds": 1, "devices": []}`, other},
	} {
		path := saved(t, c.text)
		message := r.failureOf(func() { rdmafake.ReadSnapshot(r, path) })
		test.Contains(t, message, path)
		test.Contains(t, message, c.want)
	}
	test.Contains(t, r.failureOf(func() { rdmafake.ReadSnapshot(r, "missing.json") }), "missing.json")

	large := saved(t, report)
	test.Check(t, os.Truncate(large, 1<<36))
	test.Contains(t, r.failureOf(func() { rdmafake.ReadSnapshot(r, large) }), large, "64 MiB")
}
