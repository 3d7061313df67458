//go:build linux

package vm

import (
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cpio"
	"github.com/rdmanl/rdmanl/internal/test"
)

func TestNamesProgram(t *testing.T) {
	t.Chdir(t.TempDir())
	test.Check(t, os.WriteFile("script", []byte("#!/bin/sh\n"), 0o755), os.WriteFile("sourced", []byte("#!/bin/sh\n"), 0o644),
		os.WriteFile("data", []byte("executable by accident"), 0o755), os.WriteFile("empty", nil, 0o755))
	for name, want := range map[string]bool{
		"ip": true, "./script": true, test.Must(os.Executable())(t): true,
		"./sourced": false, "./data": false, "./empty": false, "./": false, "./absent": false,
	} {
		test.Equal(t, name, namesProgram(name), want)
	}
}

func TestAddFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	test.Check(t, os.MkdirAll("tree/inner", 0o755), os.WriteFile("tree/inner/a", []byte("first text"), 0o600),
		os.WriteFile("outside", []byte("second text"), 0o644), os.Symlink("../outside", "tree/link"), syscall.Mkfifo("pipe", 0o600))
	var archive strings.Builder
	root := rootFS{Writer: cpio.NewWriter(&archive), arch: arch.Host}
	test.Check(t, root.addFiles("./tree"), root.Close())
	test.Contains(t, archive.String(), "/tree/inner/a\x00", "first text", "/tree/link\x00", "second text")

	root = rootFS{Writer: cpio.NewWriter(io.Discard), arch: arch.Host}
	test.ErrorIs(t, "a missing file", root.addFiles("./absent"), fs.ErrNotExist)
	for _, name := range []string{"./pipe", "/proc/version"} {
		if root.addFiles(name) == nil {
			t.Errorf("no error for %s", name)
		}
	}
}
