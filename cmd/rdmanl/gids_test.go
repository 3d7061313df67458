//go:build unix

package main

import (
	"net/netip"
	"regexp"
	"testing"

	"github.com/rdmanl/rdmanl/inventory"
)

func TestGIDsTable(t *testing.T) {
	onFake(t, withDevices(inventory.Device{Name: "a\n", Ports: []inventory.Port{
		{LinkLayer: inventory.LinkLayerInfiniBand}, {LinkLayer: inventory.LinkLayerEthernet}, {LinkLayer: inventory.LinkLayerEthernet},
	}}), func(t *testing.T, h fakeHost) {
		d := h.Device("a\n")
		d.SetGIDs(1, inventory.GID{Addr: netip.MustParseAddr("fe80::1"), Type: inventory.GIDTypeInfiniBand})
		d.SetGIDs(3,
			inventory.GID{Index: 2, Addr: netip.MustParseAddr("::ffff:192.0.2.1"), Type: inventory.GIDTypeRoCEv1, Netdev: "\x1b"},
			inventory.GID{Index: 5, Addr: netip.MustParseAddr("2001:db8::1"), Type: inventory.GIDTypeRoCEv2, Netdev: "eth0"})
		table := []string{
			`DEVICE  PORT  INDEX  GID                                      IP           TYPE     NETDEV`,
			`a\n        1      0  fe80:0000:0000:0000:0000:0000:0000:0001  -            ib       -`,
			`a\n        3      2  0000:0000:0000:0000:0000:ffff:c000:0201  192.0.2.1    roce_v1  \x1b`,
			`a\n        3      5  2001:0db8:0000:0000:0000:0000:0000:0001  2001:db8::1  roce_v2  eth0`,
		}
		// Port 2 has no table yet, which costs the other ports nothing.
		h.run("gids").exits(exitFailure, "port 2").prints(table...)
		matches(t, h.run("gids -json").stdout, `"number": 2,\s+"error": `)
		d.SetGIDs(2)
		h.run("gids").exits(exitOK).prints(table...)
		matches(t, h.run("gids -json").exits(exitOK).stdout, `"number": 2,\s+"gids": \[\]`)
	})
}

func TestGIDsOfTwoDevicesOfOneName(t *testing.T) {
	pod := &inventory.NetNS{Inode: 7}
	snapshot := &inventory.Snapshot{Exclusive: true, Devices: []inventory.Device{{Name: "a"}, {Name: "a", NetNS: pod}}}
	onFake(t, snapshot, func(t *testing.T, h fakeHost) {
		h.Device("a").SetGIDs(1, inventory.GID{Addr: netip.MustParseAddr("fe80::1")})
		h.NetNS(pod).Device("a").SetGIDs(1, inventory.GID{Addr: netip.MustParseAddr("fe80::2")})
		matches(t, h.run("gids -netns all").exits(exitOK).stdout,
			`^DEVICE .* NETNS\na .*:0001 .* host\na .*:0002 .* `+regexp.QuoteMeta(h.NetNS(pod).Path())+`\n$`)
	})
}
