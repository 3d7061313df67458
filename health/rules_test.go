package health

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

func TestManualHasEveryRule(t *testing.T) {
	manual := string(test.Must(os.ReadFile("../docs/checking.md"))(t))
	var got, want []string
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)`\\*? \\| (\\w+) \\|").FindAllStringSubmatch(manual, -1) {
		got = append(got, row[1]+" "+row[2])
	}
	for _, r := range rules {
		test.Equal(t, "what Parts lacks for "+string(r.kind), r.needs&^Parts, 0)
		want = append(want, fmt.Sprint(r.kind, " ", r.severity))
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, slices.Compact(want)) {
		t.Errorf("the manual has %q, and the rules %q", got, want)
	}
}
