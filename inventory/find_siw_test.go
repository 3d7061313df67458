//go:build linux && siw

package inventory_test

import (
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestFindTwoDevicesOnOneNetdev(t *testing.T) {
	rxe, conn := rdmatest.New(t), guest.OpenConn(t)
	test.Check(t, conn.NewLink(rdmanl.NewLinkReq{DevName: rxe.Name + "_siw", LinkType: "siw", NdevName: rxe.Netdev}))
	found, err := openHost(t, inventory.Config{}).Find(t.Context(), rxe.Netdev)
	test.Check(t, err)
	test.Equal(t, "devices", names(found), []string{rxe.Name, rxe.Name + "_siw"})
	test.Check(t, conn.DelLink(rdmanl.DelLinkReq{DevIndex: found[1].Index}))
}
