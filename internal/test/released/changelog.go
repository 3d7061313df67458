package released

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

// lost fails the test for something that the release had, unless the changelog names it.
func lost(tb testing.TB, what, name string) {
	tb.Helper()
	_, thisFile, _, _ := runtime.Caller(0)
	changelog, err := os.ReadFile(cmp.Or(os.Getenv("RDMANL_CHANGELOG"), filepath.Join(thisFile, "../../../../CHANGELOG.md")))
	if err != nil {
		tb.Fatal(err)
	}
	if !namesBreak(string(changelog), name) {
		tb.Errorf("released, and now lost: %s\nRestore it, or give its upgrade step under Unreleased in CHANGELOG.md, with `%s` in the first column", what, name)
	}
}

// namesBreak reports whether a row under "Unreleased" has the name in its first column. The
// second column names what to use instead, and the other sections are about earlier breaks.
func namesBreak(changelog, name string) bool {
	_, section, _ := strings.Cut(changelog, "\n## Unreleased\n")
	section, _, _ = strings.Cut(section, "\n## ")
	return regexp.MustCompile("(?m)^\\|[^|\n]*`" + regexp.QuoteMeta(name) + "`").MatchString(section)
}

// nameIn returns what the changelog calls a line of a list: a flag with its command, the path
// of a JSON key, a metric, or a metric with its label in braces.
func nameIn(line string) string {
	switch kind, rest, _ := strings.Cut(line, " "); kind {
	case "flag":
		return strings.TrimSuffix(rest, "=VALUE")
	case "label":
		return strings.Replace(rest, " ", "{", 1) + "}"
	default:
		name, _, _ := strings.Cut(rest, " ")
		return name
	}
}
