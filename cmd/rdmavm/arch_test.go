//go:build linux && amd64 && qemu

package main

import (
	"os"
	"os/exec"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

// goTestOutside returns the command that tests a user's module on an architecture.
func goTestOutside(goarch string, args ...string) *exec.Cmd {
	cmd := exec.Command("go", append([]string{"test", "-vet=off"}, args...)...)
	cmd.Dir, cmd.Env = "testdata/outside", append(os.Environ(), "GOARCH="+goarch, "CGO_ENABLED=0")
	return cmd
}

func TestGuestHasTheProgramsArchitecture(t *testing.T) {
	t.Parallel()
	for goarch, kernel := range map[string]string{"arm64": "latest-16k", "386": "6.1"} {
		stdout, _ := expect(t, goTestOutside(goarch, "-v", "-exec", binary+" -fail-on-warning -kernel "+kernel), "exit status 0")
		test.Contains(t, stdout, "--- PASS: TestGuest")
	}
}

func TestPrepareFollowsGOARCH(t *testing.T) {
	for goarch, state := range map[string]string{"arm64": "exit status 0", "amd64": "exit status 125", "s390x": "exit status 125"} {
		cmd := exec.Command(binary, "-kernel", "latest-16k", "-prepare")
		cmd.Env = append(os.Environ(), "GOARCH="+goarch)
		if stdout, stderr := expect(t, cmd, state); goarch == "arm64" {
			test.Contains(t, stdout, "-arm64-16k")
		} else {
			test.Contains(t, stderr, "set GOARCH")
		}
	}
}

func TestARM64FailuresNameTheCure(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	static, dynamic := dir+"/static", dir+"/dynamic"
	expect(t, goTestOutside("arm64", "-c", "-o", static), "exit status 0")
	expect(t, goTestOutside("arm64", "-c", "-o", dynamic, "-buildmode=pie"), "exit status 0")
	for _, c := range []struct {
		want string
		args []string
	}{
		{"GOARCH=arm64", []string{"-with", "true", static}},
		{"GOARCH=amd64", []string{"-kernel", "6.1", "-with", static, "true"}},
		{"CGO_ENABLED=0", []string{dynamic}},
		{"which -root lacks", []string{"-root", t.TempDir(), dynamic}},
		{"or use -with", []string{"-root", dir, "true"}},
		{"leave out -module", []string{"-module", "testdata/hello", static}},
		{"-siw", []string{"-siw", static}},
		{"leave out -accel kvm", []string{"-accel", "kvm", static}},
		{"change -kernel", []string{"-kernel", kernel61(t).Image, static}},
	} {
		_, stderr := expect(t, exec.Command(binary, append([]string{"-kernel", "latest-16k"}, c.args...)...), "exit status 125")
		test.Contains(t, stderr, c.want)
	}
	withoutQEMU := exec.Command(binary, static)
	withoutQEMU.Env = append(os.Environ(), "PATH="+dir)
	_, stderr := expect(t, withoutQEMU, "exit status 125")
	test.Contains(t, stderr, "apt-get install qemu-system-arm")
}
