package main

import (
	"runtime"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test/released"
)

func TestReleasedFlags(t *testing.T) {
	var lines []string
	if runtime.GOOS != "linux" {
		// The exporter toolkit offers this flag on Linux alone.
		lines = append(lines, released.Flag(programName, "--web.systemd-socket", true))
	}
	for _, f := range new(options).flags().Model().Flags {
		// kingpin hides its flags for shell completion.
		if !f.Hidden {
			lines = append(lines, released.Flag(programName, "--"+f.Name, f.IsBoolFlag()))
		}
	}
	released.Check(t, "rdmanl-exporter", lines)
}
