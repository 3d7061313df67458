package cpio

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

// list reads an archive as the kernel's buffer-format document describes it.
func list(t *testing.T, archive []byte) []string {
	t.Helper()
	var members []string
	for at := 0; at < len(archive); {
		if magic := string(archive[at : at+6]); magic != "070701" {
			t.Fatalf("magic at %d is %q", at, magic)
		}
		field := func(i int) int {
			n, err := strconv.ParseInt(string(archive[at+6+8*i:][:8]), 16, 32)
			test.Check(t, err)
			return int(n)
		}
		mode, size, nameSize := field(1), field(6), field(11)
		data := (at + 110 + nameSize + 3) &^ 3
		members = append(members, fmt.Sprintf("%s %o %s", archive[at+110:][:nameSize-1], mode, archive[data:][:size]))
		at = (data + size + 3) &^ 3
	}
	return members
}

func TestArchive(t *testing.T) {
	private := filepath.Join(t.TempDir(), "private")
	test.Check(t, os.WriteFile(private, []byte("12345"), 0o600))
	var archive bytes.Buffer
	w := NewWriter(&archive)
	w.Dir("/tmp", 0o1777)
	w.File("/tmp/a/b c", 0o600, "1")
	w.File("/tmp/a/../a/b c", 0o600, "the first wins")
	w.Symlink("/ln", "ab")
	w.File("/abc", 0o755, "123")
	w.Copy("/copy", private)
	test.Check(t, w.Close())
	want := []string{"tmp 41777 ", "tmp/a 40755 ", "tmp/a/b c 100600 1", "ln 120777 ab", "abc 100755 123", "copy 100644 12345", "TRAILER!!! 0 "}
	test.Equal(t, "members", list(t, archive.Bytes()), want)
}

func TestBadMembers(t *testing.T) {
	for name, add := range map[string]func(*Writer){
		"relative":       func(w *Writer) { w.Dir("a", 0o755) },
		"NUL":            func(w *Writer) { w.Dir("/a\x00b", 0o755) },
		"under a file":   func(w *Writer) { w.File("/a", 0o644, ""); w.File("/a/b", 0o644, "") },
		"missing source": func(w *Writer) { w.Copy("/a", filepath.Join(t.TempDir(), "missing")) },
		"not a file":     func(w *Writer) { w.Copy("/a", t.TempDir()) },
	} {
		w := NewWriter(io.Discard)
		add(w)
		if w.Close() == nil {
			t.Errorf("%s: no error", name)
		}
	}
}
