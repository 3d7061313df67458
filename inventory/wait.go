package inventory

import (
	"context"
	"fmt"
	"time"

	"github.com/rdmanl/rdmanl"
)

// WaitActive returns nil once a port of the named device is active. It also
// waits for the device to appear, and goes on if it cannot be read. When ctx ends
// first, the error matches ctx's and says what was last seen. A port that the
// device does not have matches [os.ErrNotExist] at once.
func (h *Host) WaitActive(ctx context.Context, device string, port uint32) error {
	// The kernel announces no port states, and the caller has nothing else to
	// do: poll much faster than Watch.
	const shortest, longest = 5 * time.Millisecond, 250 * time.Millisecond
	last := "nothing was read"
	for pause := shortest; ; pause = min(2*pause, longest) {
		d, err := h.lookup(ctx, device)
		var p rdmanl.Port
		if err == nil {
			if err := checkPort(d, port); err != nil {
				return err
			}
			p, err = readDevice(ctx, h, jobPortStates, d, func(stepFunc, rdmanl.Device) (rdmanl.Port, error) {
				return h.kernel.Port(rdmanl.PortReq{DevIndex: d.Index, PortIndex: port})
			})
		}
		switch state := rdmanl.PortState(p.State); {
		case err == nil && state == rdmanl.PortStateActive:
			return nil
		case err == nil:
			last = fmt.Sprintf("it is %v, physically %v", state, rdmanl.PhysState(p.PhysState))
		case h.ended(ctx) == nil:
			last = err.Error()
		}
		h.sleep(ctx, pause)
		if err := h.ended(ctx); err != nil {
			return fmt.Errorf("inventory: wait for %s port %d: %w (%s)", printable(device), port, err, last)
		}
	}
}
