//go:build linux

package inventory_test

import (
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

func TestHandBuiltRepeatedName(t *testing.T) {
	h, _ := fakeHost(t, inventory.Config{}, roce(0, "a", ""), roce(1, "b", ""), roce(2, "c", ""))
	listAs(h, "c", "a")
	s, err := h.Snapshot(t.Context())
	fails(t, err, rdmanl.ErrIncomplete)
	test.Equal(t, "names", names(s.Devices), []string{"b", "a"})
}
