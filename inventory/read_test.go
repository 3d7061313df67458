//go:build linux

package inventory_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func TestHandBuiltHungDevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const timeout = 5 * time.Second
		hung := roce(0, "hung", "eth0")
		hung.Ports[0].Counters = counterValues{"tx_bytes": 0}
		h, k := fakeHost(t, inventory.Config{Timeout: timeout}, hung, roce(1, "good", "eth1"))
		k.Device("hung").Hang(rdmafake.QueryCounters)
		for _, wait := range []time.Duration{timeout, 0} {
			devices := snapshot(t, h)
			fails(t, devices[0].Err, os.ErrDeadlineExceeded, "hung", "no answer")
			test.Equal(t, "time spent on the hung device", devices[0].Duration.Truncate(time.Second), wait)
			test.Equal(t, "its identity", devices[0].NodeGUID, 0x1000)
			test.Check(t, devices[1].Err)
		}
		// Other jobs do not ask for counters, so they still get their answers.
		test.Check(t, h.WaitActive(t.Context(), "hung", 1))
		ownersOf(t, h)
	})
}

func TestHandBuiltEndOfACall(t *testing.T) {
	for _, end := range []error{context.DeadlineExceeded, context.Canceled, os.ErrClosed} {
		synctest.Test(t, func(t *testing.T) {
			h, k := fakeHost(t, inventory.Config{}, roce(0, "good", "eth0"), roce(1, "slow", "eth1"))
			k.Device("slow").Hang(rdmafake.QueryPort)
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			time.AfterFunc(time.Second, map[error]func(){
				context.DeadlineExceeded: func() {},
				context.Canceled:         cancel,
				os.ErrClosed:             func() { _ = h.Close() },
			}[end])
			s, err := h.Snapshot(ctx)
			if err == nil {
				test.Check(t, s.Devices[0].Err)
				err = s.Devices[1].Err
			}
			fails(t, err, end)
			test.Equal(t, "there is a result", s != nil, errors.Is(end, context.DeadlineExceeded))
		})
	}
}

// The files of a device that has gone are missing, so without the last question
// nothing shows that what is absent was really absent.
func TestHandBuiltFailedCheckForGone(t *testing.T) {
	h, k := mellanox(t, inventory.Config{})
	intercept(k, failing(getDevice, 0))
	fails(t, snapshot(t, h)[0].Err, errDriver)
}

func TestHandBuiltDriverErrnoIsNotGone(t *testing.T) {
	h, k := fakeHost(t, inventory.Config{}, roce(0, "dev0", "eth0"))
	intercept(k, refusing{getCounters: unix.ENOENT, listQPs: unix.ENOENT}.before)
	owners, err := h.Owners(t.Context())
	test.Check(t, err)
	for _, err := range []error{snapshot(t, h)[0].Err, owners[0].Err} {
		if errors.Is(err, os.ErrNotExist) || !errors.Is(err, unix.ENOENT) {
			t.Errorf("got %v, want an ENOENT that does not say gone", err)
		}
	}
}
