//go:build unix

package main

import (
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

func TestGIDsTable(t *testing.T) {
	onFake(t, withDevices(inventory.Device{Name: "a\n", Ports: []inventory.Port{
		{LinkLayer: inventory.LinkLayerInfiniBand}, {LinkLayer: inventory.LinkLayerEthernet}, {LinkLayer: inventory.LinkLayerEthernet},
	}}), func(t *testing.T, h fakeHost) {
		d := h.Device("a\n")
		d.SetGIDs(1, inventory.GID{Addr: netip.MustParseAddr("fe80::1"), Type: inventory.GIDTypeInfiniBand, Usable: inventory.Usable})
		d.SetGIDs(3,
			inventory.GID{Index: 2, Addr: netip.MustParseAddr("::ffff:192.0.2.1"), Type: inventory.GIDTypeRoCEv1, Netdev: "\x1b", Usable: inventory.Unusable},
			inventory.GID{Index: 5, Addr: netip.MustParseAddr("2001:db8::1"), Type: inventory.GIDTypeRoCEv2, Netdev: "eth0"})
		table := []string{
			`DEVICE  PORT  INDEX  GID                                      IP           TYPE     NETDEV  USABLE`,
			`a\n        1      0  fe80:0000:0000:0000:0000:0000:0000:0001  -            ib       -       yes`,
			`a\n        3      2  0000:0000:0000:0000:0000:ffff:c000:0201  192.0.2.1    roce_v1  \x1b    no`,
			`a\n        3      5  2001:0db8:0000:0000:0000:0000:0000:0001  2001:db8::1  roce_v2  eth0    unknown`,
		}
		// Port 2 has no table yet, which costs the other ports nothing.
		h.run("gids").exits(exitFailure, "port 2").prints(table...)
		matches(t, h.run("gids -json").stdout, `"number": 2,\s+"error": `)
		d.SetGIDs(2)
		h.run("gids").exits(exitOK).prints(table...)
		matches(t, h.run("gids -json").exits(exitOK).stdout, `"number": 2,\s+"gids": \[\]`)
	})
}

func TestUsableGIDs(t *testing.T) {
	gid := func(index int, addr string, usable inventory.Usability) inventory.GID {
		return inventory.GID{Index: index, Addr: netip.MustParseAddr(addr), Type: inventory.GIDTypeRoCEv2, Netdev: "net1", Usable: usable}
	}
	device := func(name string, state rdmanl.PortState, gids ...inventory.GID) inventory.Device {
		return inventory.Device{Name: name, Protocol: "roce", Ports: []inventory.Port{{State: state, Netdev: name + "0", GIDs: gids}}}
	}
	const v4, active = "::ffff:192.0.2.1", rdmanl.PortStateActive
	onFake(t, withDevices(
		device("good", active, gid(0, "fe80::1", inventory.Usable), gid(1, "::ffff:192.0.2.9", inventory.Unusable), gid(2, v4, inventory.Usable)),
		device("bare", active, gid(0, "fe80::2", inventory.Unusable)),
		device("down", rdmanl.PortStateDown, gid(0, "fe80::3", inventory.Usable)),
		device("twins", active, gid(3, v4, inventory.UsabilityUnknown), gid(4, v4, inventory.UsabilityUnknown)),
	), func(t *testing.T, h fakeHost) {
		matches(t, h.run("gids -usable").exits(exitOK, "give bare0 an IP address", "down port 1", "GID 3 or 4").stdout,
			`^DEVICE.*\ngood +1 +2 .* yes\ngood +1 +0 .* yes\n$`)
		h.run("gids -usable good").exits(exitOK)
		h.run("gids -usable good bare").exits(exitFailure, "bare0")
		matches(t, h.run("gids -usable -json down").exits(exitFailure, "is down").stdout, `"gids": \[\],\s+"note": `)
		matches(t, h.run("gids -usable -json twins").exits(exitFailure, "same name").stdout, `"number": 1,\s+"note": `)
		matches(t, h.run("gids -json good").exits(exitOK).stdout, `(?s)"usable": true.*"usable": false.*"usable": true`)
		test.Equal(t, "keys for unknown usability", strings.Count(h.run("gids -json twins").stdout, `"usable"`), 0)
		h.AddDevice(inventory.Device{Name: "switch", NodeType: rdmanl.NodeTypeCA, Ports: []inventory.Port{{GIDs: []inventory.GID{}}, {GIDs: []inventory.GID{}}}})
		test.Equal(t, "lines for a card without RoCE", strings.Count(h.run("gids -usable switch").exits(exitFailure, "switchdev").stderr, "\n"), 1)
		h.Device("good").Remove()
		h.run("gids -usable").exits(exitFailure, "bare0")
	})
}

func TestGIDsOfTwoDevicesOfOneName(t *testing.T) {
	pod := &inventory.NetNS{Inode: 7}
	snapshot := &inventory.Snapshot{Exclusive: true, Devices: []inventory.Device{{Name: "a"}, {Name: "a", NetNS: pod}}}
	onFake(t, snapshot, func(t *testing.T, h fakeHost) {
		h.Device("a").SetGIDs(1, inventory.GID{Addr: netip.MustParseAddr("fe80::1"), Usable: inventory.Usable})
		h.NetNS(pod).Device("a").SetGIDs(1, inventory.GID{Addr: netip.MustParseAddr("fe80::2"), Usable: inventory.Usable})
		matches(t, h.run("gids -netns all").exits(exitOK).stdout,
			`^DEVICE .* NETNS\na .*:0001 .* host\na .*:0002 .* `+regexp.QuoteMeta(h.NetNS(pod).Path())+`\n$`)
	})
}
