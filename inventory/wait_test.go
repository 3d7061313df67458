//go:build linux

package inventory

import (
	"context"
	"os"
	"sync/atomic"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

func TestHandBuiltWaitActive(t *testing.T) {
	d := roce(0, "late", "eth0")
	d.ports[0].State = uint8(rdmanl.PortStateDown)
	h, k := fakeHost(t, Config{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var lists atomic.Int32
	k.hook = func(op string, _ uint32) error {
		if op != "Devices" {
			return nil
		}
		switch lists.Add(1) {
		case 2:
			k.change(func() { k.devices = []*fakeDevice{d} })
		case 3:
			cancel()
		case 6:
			k.change(func() { d.ports[0].State = uint8(rdmanl.PortStateActive) })
		}
		return nil
	}
	fails(t, h.WaitActive(ctx, "late", 1), context.Canceled, "late port 1", "DOWN")
	test.Check(t, h.WaitActive(t.Context(), "late", 1))
	test.Equal(t, "polls", lists.Load(), 6)
	fails(t, h.WaitActive(t.Context(), "late", 2), os.ErrNotExist, "no port 2")
}
