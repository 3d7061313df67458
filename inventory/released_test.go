package inventory

import (
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test/released"
)

func TestReleasedJSON(t *testing.T) {
	released.Check(t, "inventory", slices.Concat(
		released.JSONKeys[Snapshot](t, "Snapshot", errGone),
		released.JSONKeys[DeviceOwners](t, "DeviceOwners", errGone),
		released.JSONKeys[Event](t, "Event", errGone),
		released.JSONKeys[GID](t, "GID", nil),
	))
}
