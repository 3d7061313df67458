//go:build integration && bare && linux

package kernel

import (
	"errors"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
)

// Each of these needs a guest of its own, with the modules that it names.

// rdmavm -load none
func TestBareNoCore(t *testing.T) {
	noLeaks := leakCheck(t)
	_, err := rdmanl.Open(nil)
	conntest.WantError(t, err, errors.ErrUnsupported, "load the ib_core module")
	noLeaks()
}

// rdmavm -load ib_core
func TestBareNoDrivers(t *testing.T) {
	c := guest.OpenConn(t)
	test.Equal(t, "the devices", deviceNames(t, c), nil)
	err := c.NewLink(rdmanl.NewLinkReq{DevName: "rxe0", LinkType: "rxe", NdevName: "lo"})
	conntest.WantError(t, err, errors.ErrUnsupported, `rdmanl: add link rxe0: link type "rxe" is not available (load the rdma_rxe module)`)
}
