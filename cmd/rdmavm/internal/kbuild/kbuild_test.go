//go:build linux

package kbuild

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/debian"
	"github.com/rdmanl/rdmanl/internal/test"
)

func TestKeyFollowsTheSource(t *testing.T) {
	dir := t.TempDir()
	if _, _, err := readSource(dir, os.DirFS(dir)); err == nil {
		t.Error("no error without a Kbuild file")
	}
	last := ""
	for _, step := range []struct {
		name, text string
		changes    bool
	}{
		{"Kbuild", "obj-m += a.o", true}, {"a.c", "1", true}, {"a.c", "1", false}, {"a.c", "2", true},
		{"a.o", "1", false}, {".a.o.cmd", "1", false}, {"a_test.go", "1", false},
	} {
		test.Check(t, os.WriteFile(filepath.Join(dir, step.name), []byte(step.text), 0o644))
		_, key, err := readSource(dir, os.DirFS(dir))
		if err != nil || (key != last) != step.changes {
			t.Errorf("after %+v: key went from %q to %q, error %v", step, last, key, err)
		}
		last = key
	}
}

func TestToolchainLeavesOutTheKernel(t *testing.T) {
	data, programs := splitDependencies(debian.Package{Name: "linux-headers-R", Version: "1", Depends: []string{
		"gcc-14-for-host", "linux-base", "linux-base-R", "linux-image-R", "linux-headers-common", "linux-kbuild-7",
	}}, "R")
	want := [][]string{{"linux-headers-R=1", "linux-base-R=1", "linux-headers-common=1"}, {"gcc-14-for-host", "linux-kbuild-7"}}
	test.Equal(t, "data and programs", [][]string{data, programs}, want)
}
