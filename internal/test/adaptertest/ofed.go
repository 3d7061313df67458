package adaptertest

import "testing"

// HideForeignGIDs imitates NVIDIA's OFED until the test ends: on every device, sysfs shows a
// GID as zeros to a thread outside the network namespace of the GID's netdev.
func HideForeignGIDs(tb testing.TB) {
	tb.Helper()
	requireModule(tb)
	setKnob(tb, "hide_foreign_gids", 1)
	tb.Cleanup(func() { setKnob(tb, "hide_foreign_gids", 0) })
}
