//go:build linux

package inventory

import (
	"context"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/internal/test"
)

// hanging returns a hook that blocks one request to one device until the test ends.
func hanging(t *testing.T, op string, device uint32) func(string, uint32) error {
	release := make(chan struct{})
	t.Cleanup(func() { close(release) })
	return func(o string, d uint32) error {
		if o == op && d == device {
			<-release
		}
		return nil
	}
}

func TestHandBuiltHungDevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, k := fakeHost(t, Config{}, roce(0, "hung", "eth0"), roce(1, "good", "eth1"))
		k.hook = hanging(t, "Counters", 0)
		for _, wait := range []time.Duration{h.config.Timeout, 0} {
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
			h, k := fakeHost(t, Config{}, roce(0, "good", "eth0"), roce(1, "slow", "eth1"))
			k.hook = hanging(t, "Port", 1)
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
	h, k := mellanox(t, Config{})
	k.hook = failing("Device", 0)
	fails(t, snapshot(t, h)[0].Err, errDriver)
}

func TestHandBuiltDriverErrnoIsNotGone(t *testing.T) {
	h, k := fakeHost(t, Config{}, roce(0, "dev0", "eth0"))
	k.hook = func(op string, _ uint32) error {
		if op == "Counters" || op == "QPs" {
			return unix.ENOENT
		}
		return nil
	}
	owners, err := h.Owners(t.Context())
	test.Check(t, err)
	for _, err := range []error{snapshot(t, h)[0].Err, owners[0].Err} {
		if errors.Is(err, os.ErrNotExist) || !errors.Is(err, unix.ENOENT) {
			t.Errorf("got %v, want an ENOENT that does not say gone", err)
		}
	}
}
