//go:build linux

package vm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/internal/test"
)

// fakeQEMU puts a shell script in QEMU's place, since a real boot does not fail
// on request. The script finds the link to the host as descriptor 3.
func fakeQEMU(t *testing.T, script string) {
	t.Helper()
	dir := t.TempDir()
	test.Check(t, os.WriteFile(filepath.Join(dir, boards[arch.Host].qemu), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

// hang is the script of a QEMU whose guest never boots.
const hang = "exec sleep 1000"

func TestEmulatedCPUsShareAThreadByDefault(t *testing.T) {
	test.Contains(t, strings.Join(machine{}.arguments(), " "), "-accel tcg,thread=single ")
	test.Contains(t, strings.Join(machine{parallelCPUs: true}.arguments(), " "), "-accel tcg,thread=multi ")
}

func TestCrashIsReportedAndNotRetried(t *testing.T) {
	const sendStarting = `printf '\001\000\000' >&3`
	for script, want := range map[string]error{"": errNoBoot, sendStarting: errDied} {
		fakeQEMU(t, "echo Oops: int3\n"+script)
		var console strings.Builder
		_, err := new(Guest).supervise(machine{arch: arch.Host, console: &console}, test.WaitLimit)
		test.ErrorIs(t, "crash", err, want)
		test.Equal(t, "boots", strings.Count(console.String(), "Oops"), 1)
		if err != nil {
			test.Contains(t, err.Error(), "Oops: int3")
		}
	}
}

func TestHungBootGivesUp(t *testing.T) {
	fakeQEMU(t, hang)
	_, err := new(Guest).supervise(machine{arch: arch.Host}, 10*time.Millisecond)
	test.ErrorIs(t, "hung boot", err, errNoBoot)
}
