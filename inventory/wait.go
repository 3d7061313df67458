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
		p, fatal, err := h.readPortState(ctx, device, port)
		if fatal {
			return err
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
			return fmt.Errorf("inventory: wait for %s port %d: %w (%s)", errs.Printable(device), port, err, last)
		}
	}
}

// readPortState reports an error as fatal if waiting would not cure it.
func (h *Host) readPortState(ctx context.Context, device string, port uint32) (_ rdmanl.Port, fatal bool, _ error) {
	d, done, err := h.lookup(ctx, device, locate.Options{})
	defer done()
	if err != nil {
		return rdmanl.Port{}, errors.Is(err, errAmbiguousName) || errors.Is(err, os.ErrClosed), err
	}
	if err := checkPort(d, port); err != nil {
		return rdmanl.Port{}, true, err
	}
	p, err := readDevice(ctx, h, kindPortStates, d, func(stepFunc, locate.Device) (rdmanl.Port, error) {
		return d.Sockets.Conn.Port(rdmanl.PortReq{DevIndex: d.Index, PortIndex: port})
	})
	return p, false, err
}
