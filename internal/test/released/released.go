// Package released holds what the last release offered to programs, and fails
// a test when any of it is lost without an upgrade step in CHANGELOG.md.
//
// The folder baseline has apidiff's export data for each module, and a list of
// flags, JSON keys or metrics for each package that has some. `make baseline`
// records it again when a release is cut.
package released

import (
	"embed"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

//go:embed baseline/*.txt
var lists embed.FS

// recordDir returns the folder to write a new baseline to. It is empty except
// under `make baseline`.
func recordDir() string { return os.Getenv("RDMANL_BASELINE") }

// Check fails the test for each line of baseline/LIST.txt that is not in
// offered, unless the changelog names it. Lines that the release did not have are allowed.
func Check(tb testing.TB, list string, offered []string) {
	tb.Helper()
	file := list + ".txt"
	text, err := lists.ReadFile("baseline/" + file)
	if err != nil {
		tb.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); !slices.Contains(offered, line) {
			lost(tb, line, nameIn(line))
		}
	}
	if dir := recordDir(); dir != "" && !tb.Failed() {
		lines := slices.Compact(slices.Sorted(slices.Values(offered)))
		if err := os.WriteFile(filepath.Join(dir, file), []byte(strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
			tb.Fatal(err)
		}
	}
}

// Flag returns the line for one flag of a command. A switch is a flag that
// takes no value.
func Flag(command, name string, isSwitch bool) string {
	if isSwitch {
		return fmt.Sprintf("flag %s %s", command, name)
	}
	return fmt.Sprintf("flag %s %s=VALUE", command, name)
}

// Flags returns a line for each flag in a set.
func Flags(command string, set *flag.FlagSet) (lines []string) {
	set.VisitAll(func(f *flag.Flag) {
		b, ok := f.Value.(interface{ IsBoolFlag() bool })
		lines = append(lines, Flag(command, "-"+f.Name, ok && b.IsBoolFlag()))
	})
	return lines
}
