//go:build integration && linux

package kernel

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

// iproute2's rdma command is the independent check of what the kernel says.

// run runs a host tool and returns its output.
func run(tb testing.TB, name string, args ...string) []byte {
	tb.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		tb.Fatalf("%s %s: %v\n%s%s", name, strings.Join(args, " "), err, out, &stderr)
	}
	return out
}

// A row is one object, by rdma's JSON keys.
type row map[string]any

// rdmaRows runs `rdma -j -d` with the given arguments.
func rdmaRows(tb testing.TB, args ...string) []row {
	tb.Helper()
	out := run(tb, "rdma", append([]string{"-j", "-d"}, args...)...)
	decoder := json.NewDecoder(bytes.NewReader(out))
	decoder.UseNumber()
	var rows []row
	if err := decoder.Decode(&rows); err != nil {
		tb.Fatalf("rdma %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	// rdma opens an object before it knows whether it has anything to print.
	return slices.DeleteFunc(rows, func(r row) bool { return len(r) == 0 })
}

// optional sets a key if the kernel sent its attribute.
func optional[T any](r row, key string, v *T) {
	if v != nil {
		r[key] = *v
	}
}

// text prints every value, so that numbers and named types compare alike.
func (r row) text(ignored []string) map[string]string {
	texts := map[string]string{}
	for key, v := range maps.All(r) {
		if !slices.Contains(ignored, key) {
			texts[key] = fmt.Sprint(v)
		}
	}
	return texts
}

// agree checks that rdma prints exactly what toRow makes of ours. A key that
// rdma prints must be in the row too, unless it is named as ignored.
func agree[T any](tb testing.TB, ours []T, toRow func(T) row, theirs []row, ignored ...string) {
	tb.Helper()
	if len(ours) == 0 {
		tb.Errorf("no %T to compare with rdma", ours)
	}
	var got, want []map[string]string
	for _, v := range ours {
		got = append(got, toRow(v).text(ignored))
	}
	for _, r := range theirs {
		want = append(want, r.text(ignored))
	}
	test.Equal(tb, fmt.Sprintf("%T, against rdma", ours), got, want)
}
