//go:build linux

package sysfs

import (
	"fmt"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
)

func TestHandBuiltGIDErrnos(t *testing.T) {
	const gid, gidType, netdev = "ports/1/gids/0", "ports/1/gid_attrs/types/0", "ports/1/gid_attrs/ndevs/0"
	read := func(file, content string) ([]GID, error) {
		return openDevice(t, gid, "fe80::1", gidType, "RoCE v2", netdev, "eth0", file, content).GIDs(1, noStep)
	}
	test.Equal(t, "an entry without a netdev", fmt.Sprint(test.Must(read(netdev, filetree.FailsEINVAL))(t)), "[{0 fe80::1 RoCE v2 }]")
	test.Equal(t, "an entry that was just removed", len(test.Must(read(gidType, filetree.FailsEINVAL))(t)), 0)
	failsAt(t, test.ErrOf(read(gid, filetree.FailsEINVAL)), gid)
	failsAt(t, test.ErrOf(read(gid, "no address")), gid)
}
