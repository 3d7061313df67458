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

// TestCardsInAnotherModule installs rdmavm outside the checkout, and there runs the tests in
// testdata/deviceplugin and the example of docs/testing-your-code.md.
func TestCardsInAnotherModule(t *testing.T) {
	t.Parallel()
	const module = "github.com/rdmanl/rdmanl"
	root, dir := test.Must(filepath.Abs("../.."))(t), t.TempDir()
	_, example, _ := strings.Cut(string(test.Must(os.ReadFile(root+"/docs/testing-your-code.md"))(t)), "func TestVFInAPod")
	example, _, _ = strings.Cut(example, "```")
	test.Check(t, os.CopyFS(dir, os.DirFS("testdata/deviceplugin")), os.WriteFile(dir+"/manual_test.go", []byte(
		`package deviceplugin; import ("testing"; "github.com/Mellanox/rdmamap"; "`+module+`/rdmatest"); func TestVFInAPod`+example), 0o644))
	goTool := func(state string, args ...string) string {
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOBIN="+dir, "PATH="+dir+":"+os.Getenv("PATH"), "RDMATEST_REQUIRE=")
		stdout, _ := expect(t, cmd, "exit status "+state)
		return stdout
	}
	goTool("0", "mod", "init", "deviceplugin")
	goTool("0", "mod", "edit", "-require", "github.com/Mellanox/rdmamap@v1.2.0", "-require", module+"@v0.0.0", "-replace", module+"="+root)
	goTool("0", "mod", "tidy")
	// With -trimpath the program does not know where its source was.
	goTool("0", "install", "-trimpath", module+"/cmd/rdmavm")

	stdout := goTool("0", "test", "-v", "-exec", "rdmavm -cards")
	test.Contains(t, stdout, "--- PASS: TestFindsAVF", "--- PASS: TestFindsTheOtherModels", "--- PASS: TestReadsCounters", "--- PASS: TestVFInAPod")
	test.Contains(t, goTool("0", "test", "-v", "-run", "TestFindsAVF"), "--- SKIP", "go test -exec 'rdmavm -cards'")
}
