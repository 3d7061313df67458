package released

import (
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

func TestOnlyAnUnreleasedRowNamesABreak(t *testing.T) {
	const changelog = "# Changelog\n\n## Unreleased\n\n`prose`\n| `a.Old`, `m{label}` | Use `a.New` |\n\n## Earlier\n\n| `a.Older` | A step |\n"
	for name, want := range map[string]bool{
		"a.Old": true, nameIn("label m label"): true, "a": false, "a.New": false, "a.Older": false, "prose": false, nameIn("metric m gauge"): false,
	} {
		test.Equal(t, name, namesBreak(changelog, name), want)
	}
}
