package rdmafake

import (
	"cmp"

	"github.com/rdmanl/rdmanl/internal/saved"
	"github.com/rdmanl/rdmanl/inventory"
)

// ReadSnapshot returns the snapshot in a file that holds the standard output of
// `rdmanl show -json`, from any release. It fails the test if the file cannot be read, is
// larger than 64 MiB, is not JSON in UTF-8, or is the output of another command. As in [New],
// tb can be nil, and a failure then panics.
func ReadSnapshot(tb TB, path string) *inventory.Snapshot {
	tb = cmp.Or[TB](tb, noTest{})
	tb.Helper()
	snapshot, err := saved.Open(path)
	if err != nil {
		tb.Fatalf("rdmafake: %v", err)
	}
	return snapshot
}
