//go:build linux

package main

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/vm"
)

// testFlag returns the value that go test passed for -test.NAME, or "".
func testFlag(args []string, name string) string {
	value := ""
	for _, arg := range args {
		if v, ok := strings.CutPrefix(arg, "-test."+name+"="); ok {
			value = v
		}
	}
	return value
}

// extendForGoTest raises a time limit to a minute past that of go test -timeout,
// so that a test is not cut short and can report its own timeout.
func extendForGoTest(limit time.Duration, args []string) time.Duration {
	timeout, err := time.ParseDuration(testFlag(args, "timeout"))
	switch {
	case err != nil:
		return limit
	case timeout <= 0, timeout > math.MaxInt64-time.Minute: // no limit, or as good as none
		return 0
	}
	return max(limit, timeout+time.Minute)
}

// addGoTestFiles brings back the profiles and coverage that go test asks a
// test binary to write.
func addGoTestFiles(g *vm.Guest) {
	output := func(path string, isDir bool) {
		g.Outputs = append(g.Outputs, vm.Output{Path: path, IsDir: isDir})
	}
	outputDir := resolve(g.Dir, testFlag(g.Args, "outputdir"))
	for _, name := range []string{"coverprofile", "cpuprofile", "memprofile", "blockprofile", "mutexprofile", "trace", "testlogfile"} {
		if file := testFlag(g.Args, name); file != "" {
			output(resolve(outputDir, file), false)
		}
	}
	if testFlag(g.Args, "artifacts") == "true" {
		output(filepath.Join(outputDir, "_artifacts"), true)
	}
	if testFlag(g.Args, "fuzz") != "" {
		output(filepath.Join(g.Dir, "testdata", "fuzz"), true) // failing inputs
	}
	if dir := testFlag(g.Args, "gocoverdir"); dir != "" {
		dir = resolve(g.Dir, dir)
		output(dir, true)
		// With -coverpkg, this lists the packages that the test does not link.
		index := filepath.Join(dir, "metafiles.txt")
		var meta struct{ MetaFileFragments []string }
		if text, err := os.ReadFile(index); err == nil && json.Unmarshal(text, &meta) == nil {
			g.Inputs = append(append(g.Inputs, index), meta.MetaFileFragments...)
		}
	}
}
