package inventory

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// WaitActive returns nil once a port of the named device is active. It also
// waits for the device to appear, and goes on if it cannot be read. When ctx ends
// first, the error matches ctx's and says what was last seen. A port that the
// device does not have matches [os.ErrNotExist] at once. With [Config.AllNamespaces],
// a name that several devices have matches [os.ErrInvalid] at once.
func (h *Host) WaitActive(ctx context.Context, device string, port uint32) error {
	// The kernel does not announce every change of a port's state, so this polls. It
	// does so much faster than Watch, because the caller is blocked until the change.
	const shortest, longest = 5 * time.Millisecond, 250 * time.Millisecond
	last := "nothing was read"
	for pause := shortest; ; pause = min(2*pause, longest) {
		p, err := readPort(ctx, h, kindPortStates, device, port, locate.Options{}, func(_ stepFunc, d locate.Device) (rdmanl.Port, error) {
			return d.Sockets.Conn.Port(rdmanl.PortReq{DevIndex: d.Index, PortIndex: port})
		})
		switch state := rdmanl.PortState(p.State); {
		case errors.Is(err, errNoPort), errors.Is(err, errAmbiguousName), errors.Is(err, os.ErrClosed):
			return err // Waiting would not cure these.
		case err == nil && state == rdmanl.PortStateActive:
			return nil
		case err == nil:
			last = fmt.Sprintf("it is %v, physically %v", state, rdmanl.PhysState(p.PhysState))
		case h.ended(ctx) == nil:
			last = err.Error()
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		case <-h.lifetime.Done():
		}
		if err := h.ended(ctx); err != nil {
			return fmt.Errorf("inventory: wait for %s port %d: %w (%s)", errs.Printable(device), port, err, last)
		}
	}
}
