//go:build linux

package inventory

import (
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

func TestHandBuiltRepeatedName(t *testing.T) {
	h, _ := fakeHost(t, Config{}, roce(0, "a", ""), roce(1, "b", ""), roce(2, "a", ""))
	s, err := h.Snapshot(t.Context())
	fails(t, err, rdmanl.ErrIncomplete)
	test.Equal(t, "names", names(s.Devices), []string{"b", "a"})
}
