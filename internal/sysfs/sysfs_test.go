//go:build linux

package sysfs

// The trees in this package's tests are built by hand. Package inventory tests
// the readers on whole cards, and on real kernels.

import (
	"errors"
	"io/fs"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
)

func noStep() error { return nil }

// openDevice opens a device whose directory has the pairs of name and content.
func openDevice(t *testing.T, pairs ...string) *Device {
	tree := filetree.New(t)
	tree.Put("class/infiniband/dev0", append(pairs, "node_guid", "0000:0000:0000:0001")...)
	d := test.Must(At(tree.Root).OpenDevice("dev0", 1))(t)
	t.Cleanup(d.Close)
	return d
}

// failsAt insists that err names the file.
func failsAt(t *testing.T, err error, file string) {
	t.Helper()
	var pathErr *fs.PathError
	if !errors.As(err, &pathErr) {
		t.Fatalf("got the error %v, want one about %s", err, file)
	}
	test.Contains(t, pathErr.Path, file)
}

func TestHandBuiltOpenDevice(t *testing.T) {
	tree := filetree.New(t)
	tree.Put("class/infiniband", "a/node_guid", "0000:0000:0000:0001", "garbled/node_guid", "x", "\x1b[2J/node_guid", filetree.FailsEIO)
	root := At(tree.Root)
	for name, guid := range map[string]uint64{"a": 2, "missing": 1, "../infiniband/a": 1, ".": 1} {
		test.Equal(t, name+" is shown", test.Must(root.OpenDevice(name, guid))(t) != nil, false)
	}
	failsAt(t, test.ErrOf(root.OpenDevice("garbled", 1)), "garbled/node_guid")

	_, err := root.OpenDevice("\x1b[2J", 1)
	test.ErrorIs(t, "a GUID that fails", err, syscall.EIO)
	test.Contains(t, err.Error(), tree.Root+`/class/infiniband/\x1b[2J/node_guid`)
}
