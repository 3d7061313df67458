package adaptertest

import (
	"bytes"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

// SetAER sets the AER totals of a function or bridge until the test ends. No module can change
// them, so it mounts edited copies over the kernel's files. Those show only in /sys, and so not to
// a Host with AllNamespaces. The card must outlast them.
func SetAER(tb testing.TB, address string, correctable, nonFatal, fatal uint64) {
	tb.Helper()
	dir := tb.TempDir()
	for name, total := range map[string]uint64{"/aer_dev_correctable": correctable, "/aer_dev_nonfatal": nonFatal, "/aer_dev_fatal": fatal} {
		file := functionsDir + address + name
		text := test.Must(os.ReadFile(file))(tb)
		text = fmt.Appendln(text[:bytes.LastIndexByte(text, ' ')+1], total)
		test.Check(tb, os.WriteFile(dir+name, text, 0o644), syscall.Mount(dir+name, file, "", syscall.MS_BIND, ""))
		tb.Cleanup(func() { test.Check(tb, syscall.Unmount(file, 0)) })
	}
}
