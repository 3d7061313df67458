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
	read := func(file, content string) (gids []GID, _ error) {
		table := test.Must(openDevice(t, gid, "fe80::1", gidType, "RoCE v2", netdev, "eth0", file, content).GIDTable(1, noStep))(t)
		err := table.Each(func(g GID) bool { gids = append(gids, g); return true })
		return gids, err
	}
	test.Equal(t, "an entry without a netdev", fmt.Sprint(test.Must(read(netdev, filetree.FailsEINVAL))(t)), "[{0 fe80::1 RoCE v2 }]")
	test.Equal(t, "an entry that was just removed", len(test.Must(read(gidType, filetree.FailsEINVAL))(t)), 0)
	failsAt(t, test.ErrOf(read(gid, filetree.FailsEINVAL)), gid)
	failsAt(t, test.ErrOf(read(gid, "no address")), gid)
}

// Each character is a slot: empty, of RoCE v1 or v2, or one that must not be read.
func TestHandBuiltFullGIDTable(t *testing.T) {
	contents := map[rune]string{'.': filetree.FailsEINVAL, '1': "IB/RoCE v1", '2': "RoCE v2", '!': filetree.FailsEIO}
	isFull := func(slots string) (bool, error) {
		var files []string
		for i, slot := range slots {
			files = append(files, fmt.Sprint("ports/1/gids/", i), "::", fmt.Sprint("ports/1/gid_attrs/types/", i), contents[slot])
		}
		return test.Must(openDevice(t, files...).GIDTable(1, noStep))(t).IsFull()
	}
	for slots, want := range map[string]bool{
		"!!!!..": false, "!!..12": false, "!!.21.": false, "2.22": false, "222.": false,
		"121212": true, "12121": true, "1212.": true, "..1212": true, "..12.": true, "2222": true, ".222": true, ".": true,
	} {
		test.Equal(t, slots, test.Must(isFull(slots))(t), want)
	}
	failsAt(t, test.ErrOf(isFull("12!.")), "types/2")
}
