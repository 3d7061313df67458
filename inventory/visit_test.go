//go:build linux

package inventory

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
)

// A scraper's deadline can be shorter than the timeout.
func TestHandBuiltSilenceAddsUpOverCalls(t *testing.T) {
	h, k := fakeHost(t, Config{Timeout: time.Second}, roce(0, "dev0", "eth0"))
	release := make(chan struct{})
	defer close(release)
	k.hook = func(op string, _ uint32) error {
		if op == "Counters" {
			<-release
		}
		return nil
	}
	test.Eventually(t, "the device counts as hung", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), h.config.Timeout/4)
		defer cancel()
		s, err := h.Snapshot(ctx)
		return err == nil && errors.Is(s.Devices[0].Err, os.ErrDeadlineExceeded)
	})
	fails(t, snapshot(t, h)[0].Err, os.ErrDeadlineExceeded, "earlier request")
}

func TestHandBuiltHungDevices(t *testing.T) {
	// More of them than there are workers, and ahead of the healthy one.
	const hung = 3 * maxWorkers
	var devices []*fakeDevice
	for i := range uint32(hung + 1) {
		devices = append(devices, roce(i, fmt.Sprint("dev", i), "eth0"))
	}
	h, k := fakeHost(t, Config{Timeout: time.Second}, devices...)
	release := make(chan struct{})
	var stuck atomic.Int32
	k.hook = func(op string, device uint32) error {
		if op == "Counters" && device < hung {
			stuck.Add(1)
			<-release
		}
		return nil
	}
	before := runtime.NumGoroutine()
	var scrapes sync.WaitGroup
	for range 4 {
		scrapes.Go(func() {
			for range 25 {
				s, err := h.Snapshot(t.Context())
				if err != nil || s.Devices[hung].Err != nil || s.Devices[0].Err == nil {
					t.Errorf("snapshot beside hung devices: %+v, %v", s, err)
					return
				}
			}
		})
	}
	scrapes.Wait()
	fails(t, snapshot(t, h)[hung-1].Err, os.ErrDeadlineExceeded, "no answer")
	test.Equal(t, "requests stuck in the kernel", stuck.Load(), hung)
	settlesAtGoroutines(t, before+hung)

	close(release)
	settlesAtGoroutines(t, before)
	for _, d := range snapshot(t, h) {
		test.Check(t, d.Err)
	}
	test.Equal(t, "gates left", len(h.gates.byKey), 0)
}

// expiring is a context whose deadline passes when a test says so.
type expiring struct{ context.Context }

func (e expiring) Err() error {
	if e.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

func TestHandBuiltContext(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // one worker, so "good" is done before "slow" begins
	for _, end := range []string{"deadline", "cancel", "close"} {
		t.Run(end, func(t *testing.T) {
			h, k := fakeHost(t, Config{Timeout: time.Hour}, roce(0, "good", "eth0"), roce(1, "slow", "eth1"))
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			release := make(chan struct{})
			var once sync.Once
			k.hook = func(_ string, device uint32) error {
				if device == 1 {
					once.Do(func() {
						if end == "close" {
							_ = h.Close()
						} else {
							cancel()
						}
					})
					<-release
				}
				return nil
			}
			if end == "deadline" {
				ctx = expiring{ctx}
			}
			s, err := h.Snapshot(ctx)
			close(release)
			switch end {
			case "close":
				fails(t, err, os.ErrClosed)
				_, err = h.Owners(t.Context())
				fails(t, err, os.ErrClosed)
				return
			case "cancel":
				fails(t, err, context.Canceled)
			case "deadline":
				test.Check(t, err)
				test.Check(t, s.Devices[0].Err)
				fails(t, s.Devices[1].Err, context.DeadlineExceeded, "slow")
			}
			test.Check(t, snapshot(t, h)[1].Err)
		})
	}
}
