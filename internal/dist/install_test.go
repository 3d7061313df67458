//go:build integration

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

// The exporter is installed and imported from a git URL, as by someone without a checkout. This
// tests the last commit, and fails if that needs more than the library that exporter/go.mod names.
func TestExporterInstallsAndImports(t *testing.T) {
	repo, user := t.TempDir(), t.TempDir()
	env := append(os.Environ(), "GOWORK=off", "GOFLAGS=", "CGO_ENABLED=0", "GOBIN="+user, "GOPRIVATE="+modulePath,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repo+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+modulePath)
	must := func(dir string, args ...string) string {
		t.Helper()
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir, cmd.Env = dir, env
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%q: %v\n%s\nIf the exporter needs a later library, commit, run scripts/pin-library, and commit again.", args, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	must(".", "git", "clone", "--quiet", "../..", repo)
	if must(repo, "git", "rev-parse", "--is-shallow-repository") == "true" {
		t.Log("a shallow clone lacks the library's commit, so its own is pinned")
		must(repo, "rm", "-rf", ".git")
		commit := "git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test"
		must(repo, "sh", "-c", "git init -q && "+commit+" && scripts/pin-library && "+commit)
	}
	must(repo+"/exporter", "go", "mod", "tidy", "-diff")
	commit := must(repo, "git", "rev-parse", "HEAD")
	must(repo, "git", "branch", "--force", "installed")

	must(user, "go", "install", modulePath+"/exporter/cmd/rdmanl-exporter@"+commit)
	test.Contains(t, must(user, user+"/rdmanl-exporter", "--version"), commit[:12])

	test.Check(t, os.WriteFile(user+"/example_test.go", test.Must(os.ReadFile(repo+"/exporter/example_test.go"))(t), 0o644))
	must(user, "go", "mod", "init", "agent")
	must(user, "go", "get", modulePath+"/exporter@"+commit)
	must(user, "go", "mod", "tidy")
	test.Contains(t, must(user, "go", "test", "-v", "-vet=off"), "--- PASS: Example")
}

func TestACheckoutBuildsAgainstItsOwnLibrary(t *testing.T) {
	dir := test.Must(exec.Command("go", "-C", "../../exporter", "list", "-f", "{{.Dir}}", modulePath).Output())(t)
	test.Equal(t, "the library", strings.TrimSpace(string(dir)), test.Must(filepath.Abs("../.."))(t))
}
