//go:build linux

package inventory_test

import (
	"context"
	"os"
	"sync/atomic"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

func TestHandBuiltWaitActive(t *testing.T) {
	d := roce(0, "late", "eth0")
	d.Ports[0].State = rdmanl.PortStateDown
	h, k := fakeHost(t, inventory.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var polls atomic.Int32
	intercept(k, func(r request, _ uint32) error {
		if r != getSys { // Each poll starts with this request.
			return nil
		}
		switch polls.Add(1) {
		case 2:
			k.AddDevice(d)
		case 3:
			cancel()
		case 6:
			k.Device("late").SetPortState(1, rdmanl.PortStateActive)
		}
		return nil
	})
	fails(t, h.WaitActive(ctx, "late", 1), context.Canceled, "late port 1", "DOWN")
	test.Check(t, h.WaitActive(t.Context(), "late", 1))
	test.Equal(t, "polls", polls.Load(), 6)
	fails(t, h.WaitActive(t.Context(), "late", 2), os.ErrNotExist, "no port 2")
}
