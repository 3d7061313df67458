// Package filetree builds directories by hand, to stand for /sys and /proc.
package filetree

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

// Contents for [Tree.Put] that make a file fail as a driver's can. They are links
// to files of Linux's own procfs.
const (
	FailsEINVAL = "-> /proc/self/ns/net"        // has no read operation
	FailsEACCES = "-> /proc/sys/vm/drop_caches" // not even root may read it
	FailsEIO    = "-> /proc/self/mem"           // address 0 is not mapped
)

// A Tree is a directory that a test fills.
type Tree struct {
	tb   testing.TB
	Root string
}

// New returns an empty Tree that lasts until the end of the test.
func New(tb testing.TB) Tree { return Tree{tb, tb.TempDir()} }

// At returns a Tree for a directory that exists.
func At(tb testing.TB, root string) Tree { return Tree{tb, root} }

// Put makes or replaces files below dir, from pairs of name and content. Content
// gets a newline, unless it starts with "-> ", which makes a symbolic link.
func (t Tree) Put(dir string, pairs ...string) {
	t.tb.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		path := filepath.Join(t.Root, dir, pair[0])
		test.Check(t.tb, os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(path))
		if target, isLink := strings.CutPrefix(pair[1], "-> "); isLink {
			test.Check(t.tb, os.Symlink(target, path))
		} else {
			test.Check(t.tb, os.WriteFile(path, []byte(pair[1]+"\n"), 0o644))
		}
	}
}
