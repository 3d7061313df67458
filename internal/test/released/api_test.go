//go:build apidiff

package released

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

// These tests need apidiff on the PATH. `make test-release` puts it there.

const (
	root       = "../../.."
	rootModule = "github.com/rdmanl/rdmanl"
)

// TestReleasedAPI compares the exported names of both modules with the baseline.
func TestReleasedAPI(t *testing.T) {
	for name, dir := range map[string]string{"rdmanl": "", "exporter": "/exporter"} {
		apidiff := func(args ...string) string {
			cmd := exec.Command("apidiff", append(args, rootModule+dir)...)
			// -trimpath keeps the checkout's path out of the baseline.
			cmd.Dir, cmd.Env = root+dir, append(os.Environ(), "GOFLAGS=-trimpath "+os.Getenv("GOFLAGS"))
			out, err := cmd.Output()
			if err != nil {
				t.Fatalf("%v: %v\n%s", cmd, err, out)
			}
			return string(out)
		}
		baseline := test.Must(filepath.Abs("baseline/" + name + ".apidiff"))(t)
		// apidiff exits with 0 whatever it finds.
		for change := range strings.Lines(apidiff("-m", "-incompatible", baseline)) {
			// A line is like "- ./inventory.Config.Omit: removed", and names no package at a module's root.
			change, below := strings.CutPrefix(strings.Trim(change, "- \n"), "./")
			if !below {
				change = name + "." + change
			}
			changed, _, _ := strings.Cut(change, ": ")
			lost(t, change, changed)
		}
		if recordDir() != "" && !t.Failed() {
			apidiff("-m", "-w", filepath.Join(recordDir(), name+".apidiff"))
		}
	}
}

// TestEachCheckCanFail breaks the release in each way, in an overlay of the
// source, and expects the check to name what was broken. It then adds the row that the
// check asks for to the changelog, and expects it to pass.
func TestEachCheckCanFail(t *testing.T) {
	const here = "internal/test/released"
	for _, tt := range []struct {
		name             string
		source, from, to string // the package to edit, and the edit
		check, want      string // the package with the check, and its complaint
	}{
		{"library", "rdmatest", "NewSIW", "NewIWARP", here, "NewSIW: removed"},
		{"exporter", "exporter", "DefaultOwnerLimit = 20", "DefaultOwnerLimit = 21", here, "DefaultOwnerLimit: value changed"},
		{"flag of rdmanl", "cmd/rdmanl", `"count"`, `"n"`, "cmd/rdmanl", "lost: flag rdmanl rates -count"},
		{"flag of rdmavm", "cmd/rdmavm", `"cpus"`, `"smp"`, "cmd/rdmavm", "lost: flag rdmavm -cpus"},
		{
			"flag of the exporter", "exporter/cmd/rdmanl-exporter", `"path.sysfs"`, `"sysfs"`,
			"exporter/cmd/rdmanl-exporter", "lost: flag rdmanl-exporter --path.sysfs",
		},
		{"key of a snapshot", "inventory", `json:"sm_lid"`, `json:"smlid"`, "inventory", "lost: json Snapshot.devices[].ports[].subnet.sm_lid"},
		{"key of rates", "cmd/rdmanl", `json:"interval_seconds"`, `json:"seconds"`, "cmd/rdmanl", "lost: json rates.interval_seconds"},
		{"metric", "exporter", `"rdma_port_state"`, `"rdma_state"`, "exporter", "lost: metric rdma_port_state"},
		{"label", "exporter", `"pod_uid"`, `"pod"`, "exporter", "lost: label rdma_owner_queue_pairs pod_uid"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			flags := "GOFLAGS=-overlay=" + overlay(t, tt.source, tt.from, tt.to)
			check := func(changelog string) (string, error) {
				cmd := exec.Command("go", "test", "-count=1", "-vet=off", "-tags=apidiff", "-run=^TestReleased")
				cmd.Dir, cmd.Env = filepath.Join(root, tt.check), append(os.Environ(), flags, "RDMANL_CHANGELOG="+changelog)
				out, err := cmd.CombinedOutput()
				return string(out), err
			}
			out, err := check("")
			if err == nil || !strings.Contains(out, tt.want) {
				t.Fatalf("want a failure with %q, got %v:\n%s", tt.want, err, out)
			}
			const heading = "## Unreleased\n"
			row := "| " + strings.Join(regexp.MustCompile("`.*`").FindAllString(out, -1), ", ") + " | A step |\n"
			changelog := filepath.Join(t.TempDir(), "CHANGELOG.md")
			text := strings.Replace(string(test.Must(os.ReadFile(root+"/CHANGELOG.md"))(t)), heading, heading+row, 1)
			test.Check(t, os.WriteFile(changelog, []byte(text), 0o644))
			if out, err := check(changelog); err != nil {
				t.Errorf("with the row %s%v:\n%s", row, err, out)
			}
		})
	}
}

// overlay returns a file for go's -overlay flag that replaces text in a package.
func overlay(t *testing.T, pkg, from, to string) string {
	t.Helper()
	dir, err := filepath.Abs(filepath.Join(root, pkg))
	test.Check(t, err)
	files, err := filepath.Glob(dir + "/*.go")
	test.Check(t, err)
	temp, replace := t.TempDir(), map[string]string{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		test.Check(t, err)
		if strings.Contains(string(text), from) {
			replace[file] = filepath.Join(temp, filepath.Base(file))
			test.Check(t, os.WriteFile(replace[file], []byte(strings.ReplaceAll(string(text), from, to)), 0o644))
		}
	}
	if len(replace) == 0 {
		t.Fatalf("%s does not contain %s", pkg, from)
	}
	encoded, err := json.Marshal(struct{ Replace map[string]string }{replace})
	test.Check(t, err)
	path := filepath.Join(temp, "overlay.json")
	test.Check(t, os.WriteFile(path, encoded, 0o644))
	return path
}
