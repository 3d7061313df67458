//go:build linux && qemu

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

// TestNewcomer imports the library as the README says, and runs the first test
// of docs/soft-roce.md from that other module.
func TestNewcomer(t *testing.T) {
	t.Parallel()
	const module = "github.com/rdmanl/rdmanl"
	root, err := filepath.Abs("../..")
	test.Check(t, err)
	page, err := os.ReadFile(root + "/docs/soft-roce.md")
	test.Check(t, err)
	_, example, _ := strings.Cut(string(page), "```go\n")
	example, _, _ = strings.Cut(example, "```")

	dir := t.TempDir()
	test.Check(t, os.WriteFile(dir+"/traffic_test.go", []byte(
		`package newcomer; import ("slices"; "testing"; "`+module+`"; "`+module+`/rdmatest");`+example), 0o644))
	var stdout string
	for _, args := range [][]string{
		{"mod", "init", "newcomer"},
		{"mod", "edit", "-require", module + "@v0.0.0", "-replace", module + "=" + root},
		{"mod", "tidy"},
		{"install", module + "/cmd/rdmanl"},
		{"test", "-v", "-exec", binary},
	} {
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOBIN="+dir)
		stdout, _ = expect(t, cmd, "exit status 0")
	}
	test.Contains(t, stdout, "--- PASS: TestTraffic")
	stdout, stderr := expect(t, exec.Command(dir+"/rdmanl", "-h"), "exit status 0")
	test.Contains(t, stdout+stderr, "Usage: rdmanl")
	stdout, _ = expect(t, exec.Command(dir+"/rdmanl", "-version"), "exit status 0")
	test.Contains(t, stdout, "rdmanl v0.0.0 go")
}
