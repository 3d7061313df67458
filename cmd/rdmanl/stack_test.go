//go:build linux && integration

package main

// These tests need the ip program, and the drivers of bonds and VLANs.

import (
	"fmt"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func addLink(t *testing.T, name, args string) {
	t.Helper()
	guest.Require(t)
	guest.IP(t, "link add name "+name+" "+args)
	t.Cleanup(func() { guest.IP(t, "link delete "+name) })
}

// shows checks which devices `rdmanl show QUERY` gives.
func shows(t *testing.T, query string, want ...string) {
	t.Helper()
	var names []string
	for _, d := range decode[inventory.Snapshot](t, "show", query).Devices {
		names = append(names, d.Name)
	}
	test.Equal(t, query, names, want)
}

func TestShowFindsStackedInterfaces(t *testing.T) {
	bonded, tagged := rdmatest.New(t), rdmatest.New(t)
	addLink(t, "d0.10", "link "+tagged.Netdev+" type vlan id 10")
	shows(t, "d0.10", tagged.Name)

	addLink(t, "bond7", "type bond mode active-backup")
	status, stdout, _ := invoke(t, "show", "bond7")
	test.Equal(t, "status and output for an empty bond", fmt.Sprint(status, stdout), "1")
	guest.IP(t, "link set "+bonded.Netdev+" down")
	guest.IP(t, "link set "+bonded.Netdev+" master bond7")
	shows(t, "bond7", bonded.Name)
}

func TestGIDs(t *testing.T) {
	dev := rdmatest.New(t)
	addLink(t, "d0.10", "up link "+dev.Netdev+" type vlan id 10")
	guest.IP(t, "address add 192.0.2.7/24 dev d0.10")
	var entry gidEntry
	test.Eventually(t, "the address has a GID", func() bool {
		for _, entry = range decode[gidsReport](t, "gids", dev.Name).Devices[0].Ports[0].GIDs {
			if entry.IP == "192.0.2.7" {
				return true
			}
		}
		return false
	})
	matches(t, succeed(t, "gids", "d0.10"),
		fmt.Sprintf(`\n%s +1 +%d  (0000:){5}ffff:c000:0207  192\.0\.2\.7 +roce_v2  d0\.10 +yes\n`, dev.Name, entry.Index))

	status, stdout, stderr := invoke(t, "gids", "-json", "-sys", t.TempDir(), dev.Name)
	test.Equal(t, "status without sysfs", status, exitFailure)
	matches(t, stdout, `"number": 1,\s+"error": `)
	test.Contains(t, stderr, dev.Name)
}
