//go:build linux

package inventory_test

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/inventory"
)

func TestHandBuiltUnreadableInterfacesAreNoMiss(t *testing.T) {
	h, _ := mellanox(t, inventory.Config{})
	h.RemoveNetdevs(syscall.ENOENT)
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
	sys, cards := mellanoxCards(t)
	h, _ := fakeHost(t, inventory.Config{SysRoot: sys.Root}, cards...)
	sys.Put("devices/"+pfPath, "current_link_speed", filetree.FailsEIO, "infiniband/mlx5_0/board_id", filetree.FailsEIO)
	fails(t, snapshot(t, h)[0].Err, syscall.EIO)
	for _, query := range []string{"eth9", "3b:00.7"} {
		fails(t, test.ErrOf(h.Find(t.Context(), query)), os.ErrNotExist)
	}
}
