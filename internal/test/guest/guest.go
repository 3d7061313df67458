// Package guest helps the tests that run on a real kernel, usually in an rdmavm
// guest.
package guest

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

// Require skips a test that alters global settings, unless it runs in an
// rdmavm guest or the user has opted in.
func Require(tb testing.TB) {
	tb.Helper()
	if os.Getenv("RDMAVM") != "1" && os.Getenv("RDMANL_ALTER_HOST") != "1" {
		tb.Skip("alters global settings: run it with go test -exec rdmavm, or set RDMANL_ALTER_HOST=1")
	}
}

// KernelRelease returns what `uname -r` prints, or "" off Linux.
func KernelRelease() string {
	release, err := os.ReadFile("/proc/sys/kernel/osrelease")
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(release))
}

// KernelAtLeast reports whether the running kernel is major.minor or later.
// Tests use it to insist on a feature; the library never looks at versions.
func KernelAtLeast(major, minor int) bool {
	var haveMajor, haveMinor int
	if _, err := fmt.Sscanf(KernelRelease(), "%d.%d", &haveMajor, &haveMinor); err != nil {
		return false
	}
	return haveMajor > major || haveMajor == major && haveMinor >= minor
}

// OpenConn opens a Conn to the running kernel for the rest of the test.
func OpenConn(tb testing.TB) *rdmanl.Conn {
	tb.Helper()
	conn := test.Must(rdmanl.Open(nil))(tb)
	tb.Cleanup(func() { test.Check(tb, conn.Close()) })
	return conn
}

// IP runs commands of the ip program in the calling thread's namespace, and ends
// the test at the first that fails.
func IP(tb testing.TB, commands ...string) {
	tb.Helper()
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("ip %q: %v: %s", commands, err, output)
	}
}
