//go:build linux && integration && siw

package inventory_test

import (
	"fmt"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
)

func TestRateOfAMemberBesideSIW(t *testing.T) {
	addBond(t, "balance-xor")
	addRXE(t, "m0")
	c := guest.OpenConn(t)
	test.Check(t, c.NewLink(rdmanl.NewLinkReq{DevName: "on_m1", LinkType: "siw", NdevName: "m1"}))
	index := test.Must(c.DeviceByName("on_m1"))(t).Index
	t.Cleanup(func() { test.Check(t, c.DelLink(rdmanl.DelLinkReq{DevIndex: index})) })
	wantLink(t, "m0", "10"+allUp)
}

func TestPortOfSIW(t *testing.T) {
	addLinks(t, "near up type veth peer name far")
	c := guest.OpenConn(t)
	test.Check(t, c.NewLink(rdmanl.NewLinkReq{DevName: "siw0", LinkType: "siw", NdevName: "near"}))
	index := test.Must(c.DeviceByName("siw0"))(t).Index
	t.Cleanup(func() { test.Check(t, c.DelLink(rdmanl.DelLinkReq{DevIndex: index})) })
	// These are the steps of ib_mtu_int_to_enum.
	for netdevMTU, want := range map[int]int{9000: 4096, 4096: 4096, 4095: 2048, 1024: 1024, 68: 256} {
		guest.IP(t, fmt.Sprint("link set near mtu ", netdevMTU))
		test.Equal(t, fmt.Sprint("MTU on ", netdevMTU), netdevFacts(t, "siw0").MTU, want)
	}
	test.Equal(t, "GID table", gidTableOf(t, inventory.Config{}, "siw0"), &inventory.GIDTable{Size: 1})
}
