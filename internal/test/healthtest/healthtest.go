//go:build linux

// Package healthtest has healthy and faulty hosts, built by hand from the test adapter's cards,
// with the problems that each has. The command and the exporter must agree on them. It needs a
// guest of the latest kernel, with the adapter, the ip program and no other RDMA device.
package healthtest

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/internal/test"
)

// A Scene is a host that has been set up. A test reads it, and if there is a Change, calls
// that and reads it again. The last reading must find just the problems in Want.
type Scene struct {
	// Exclude names the devices that the operator leaves out, or is nil.
	Exclude []string
	// Change is nil if the host's past does not matter.
	Change func()
	// Want is nil for a healthy host.
	Want []Finding
}

// A Finding is what tests compare of a [health.Problem].
type Finding struct {
	Kind     health.Kind
	Severity health.Severity
	// Device is empty for the host, and for a card without a device.
	Device string
	// PCIAddress is compared only where a Scene gives one.
	PCIAddress string
}

// Run sets up each host in a subtest, and calls read with it. read returns the problems of its
// last reading, in any order.
func Run(t *testing.T, read func(*testing.T, Scene) []Finding) {
	for _, h := range hosts {
		t.Run(h.name, func(t *testing.T) {
			scene := h.setUp(t)
			got := read(t, scene)
			for i, f := range got {
				if !slices.Contains(scene.Want, f) && f.Device != "" {
					got[i].PCIAddress = ""
				}
			}
			test.Equal(t, "problems", sorted(got), sorted(scene.Want))
		})
	}
}

// IsUnfit reports whether one of the wanted problems is critical.
func (s Scene) IsUnfit() bool {
	return slices.ContainsFunc(s.Want, func(f Finding) bool { return f.Severity == health.Critical })
}

func sorted(findings []Finding) []Finding {
	return slices.SortedFunc(slices.Values(findings), func(a, b Finding) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
}
