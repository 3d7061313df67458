//go:build linux

package inventory

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/inventory/internal/netdev"
)

// fakeNetdevs is a namespace with no interfaces, whose requests fail with err.
type fakeNetdevs struct{ err error }

func (f fakeNetdevs) Lookup(string) (*netdev.Link, error)          { return nil, f.err }
func (f fakeNetdevs) Stack(string, stepFunc) (netdev.Stack, error) { return netdev.Stack{}, f.err }
func (f fakeNetdevs) Counters(uint32) (map[string]uint64, error)   { return nil, f.err }
func (fakeNetdevs) Close() error                                   { return nil }

func TestHandBuiltUnreadableInterfacesAreNoMiss(t *testing.T) {
	h, _ := mellanox(t, Config{})
	h.netdevs = fakeNetdevs{syscall.ENOENT}
	for query, want := range map[string][]string{"bond0": nil, "eth0": {"mlx5_0"}} {
		found, err := h.Find(t.Context(), query)
		fails(t, err, rdmanl.ErrIncomplete)
		fails(t, err, syscall.ENOENT)
		test.Equal(t, query+" is a miss", errors.Is(err, os.ErrNotExist), false)
		test.Equal(t, query, names(found), want)
	}
	test.Equal(t, "devices", names(test.Must(h.Find(t.Context(), "mlx5_core.sf.2"))(t)), []string{"mlx5_2"})
}

// A search that read these files would fail, and could not rule their device out.
func TestHandBuiltSearchLeavesConfigSpaceAlone(t *testing.T) {
	h, _ := mellanox(t, Config{})
	filetree.At(t, h.config.SysRoot).Put("devices/"+pfPath, "current_link_speed", filetree.FailsEIO, "infiniband/mlx5_0/board_id", filetree.FailsEIO)
	fails(t, snapshot(t, h)[0].Err, syscall.EIO)
	for _, query := range []string{"eth9", "3b:00.7"} {
		fails(t, test.ErrOf(h.Find(t.Context(), query)), os.ErrNotExist)
	}
}
