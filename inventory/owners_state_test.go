//go:build linux

package inventory_test

import (
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

func TestHandBuiltProcessStates(t *testing.T) {
	h, k := fakeHost(t, inventory.Config{}, roce(0, "dev0", "eth0"))
	for _, state := range []inventory.ProcessState{
		"", inventory.ProcessRunning, inventory.ProcessSleeping, inventory.ProcessUninterruptible,
		inventory.ProcessStopped, inventory.ProcessTraced, inventory.ProcessZombie,
	} {
		release := k.Device("dev0").AddOwner(inventory.Owner{PID: 100, Command: "train", State: state, QPs: 1})
		test.Equal(t, "state", readBack(t, ownersOf(t, h))[0].State, state)
		release()
	}
}
