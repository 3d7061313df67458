//go:build linux

package vm

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cpio"
	"github.com/rdmanl/rdmanl/internal/test"
)

func TestFilesStayInsideOutputs(t *testing.T) {
	top := t.TempDir()
	test.Check(t, os.Mkdir(top+"/out", 0o755), os.Symlink("..", top+"/out/up"), os.Symlink("../victim", top+"/out/link"))
	r := receiver{outputs: []Output{{Path: top + "/out", IsDir: true}, {Path: top + "/profile"}}}
	for name, allowed := range map[string]bool{
		"/out/a/b": true, "/profile": true, "/out/link": true,
		"/out": false, "/out/../victim": false, "/outside": false, "/out/up/victim": false, "/profile/x": false,
	} {
		err := errors.Join(r.start(top+name), r.write([]byte(name)), r.finish(0o644))
		got, _ := os.ReadFile(top + name)
		if (err == nil) != allowed || (string(got) == name) != allowed {
			t.Errorf("%s: error %v, content %q", name, err, got)
		}
	}
	test.Check(t, r.start(top+"/out/a/unfinished"))
	r.discard()
	for dir, want := range map[string]int{top: 2, top + "/out/a": 1} {
		if entries, _ := os.ReadDir(dir); len(entries) != want {
			t.Errorf("%s holds %v", dir, entries)
		}
	}
}

func TestParseLibraries(t *testing.T) {
	got, err := parseLibraries("\tlinux-vdso.so.1 (0x1)\n\tliba.so => /my libs/bin/../liba.so (0x2)\n\t/lib64/ld.so (0x3)\n")
	test.Check(t, err)
	test.Equal(t, "libraries", got, []string{"/my libs/liba.so", "/lib64/ld.so"})
	if _, err := parseLibraries("\tlibb.so => not found\n"); err == nil {
		t.Error("no error for a missing library")
	}
}

func TestUnusablePrograms(t *testing.T) {
	dir := t.TempDir()
	for name, c := range map[string]struct{ text, want string }{
		"text": {"hello", "not a program for linux/"},
		"loop": {"#!" + dir + "/loop\n", "too many levels"},
		"env":  {"#!/usr/bin/env " + dir + "/env\n", "too many levels"},
	} {
		test.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(c.text), 0o755))
		_, err := rootFS{Writer: cpio.NewWriter(io.Discard), arch: arch.Host}.addProgram(filepath.Join(dir, name), 0)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
