//go:build linux && integration && siw

package inventory_test

import (
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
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
