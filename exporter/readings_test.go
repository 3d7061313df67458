//go:build unix

package exporter

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// These tests run on synctest's clock, so their times are exact.

// A slowHost has the device "d", on which "train" holds 7 QPs.
type slowHost struct {
	*testing.T
	kernel    *rdmafake.Kernel
	collector *Collector
	// A reading takes takes, and ends with the errno in fails. spent adds up the readings.
	takes, fails, spent atomic.Int64
}

func onSlowHost(t *testing.T, takes time.Duration, f func(*slowHost)) {
	synctest.Test(t, func(t *testing.T) {
		h := &slowHost{T: t, kernel: hostOfOwners(t, process("train", 7, 0, 0))}
		h.takes.Store(int64(takes))
		hook.Intercept(h.kernel, func(r hook.Request) error {
			if r.Command != nldev.CmdResMRGet {
				return nil
			}
			h.spent.Add(h.takes.Load())
			select {
			case <-time.After(time.Duration(h.takes.Load())):
			case <-t.Context().Done():
			}
			if errno := h.fails.Load(); errno != 0 {
				return syscall.Errno(errno)
			}
			return nil
		})
		h.collector = collectorOf(t, Config{Owners: true, Timeout: DefaultTimeout, Inventory: inventory.Config{Timeout: time.Hour}}, h.kernel)
		f(h)
	})
}

func (h *slowHost) addQP() {
	h.kernel.Device("d").AddOwner(inventory.Owner{PID: 100, Command: "train", QPs: 1})
}

// scrape insists on how long a scrape takes, and on its series of train's QPs, age and errors.
func (h *slowHost) scrape(takes time.Duration, want ...string) {
	h.Helper()
	start := time.Now()
	expect(h.T, h.collector, `rdma_(owner_queue_pairs.*train|device_owners_age|device_scrape_error)`, want...)
	test.Equal(h, "duration of the scrape", time.Since(start), takes)
}

func qps(n int) string {
	return fmt.Sprint(`rdma_owner_queue_pairs{command="train",device="d",kind="process"} `, n)
}

func age(seconds float64) string {
	return fmt.Sprint(`rdma_device_owners_age_seconds{device="d"} `, seconds)
}

func failed(r reason) string {
	return `rdma_device_scrape_error{collector="owners",device="d",reason="` + string(r) + `"} 1`
}

func TestOnlyTheFirstScrapeWaitsForASlowReading(t *testing.T) {
	onSlowHost(t, 3*time.Second, func(h *slowHost) {
		h.scrape(3*time.Second, age(3), qps(7))
		h.addQP()
		time.Sleep(26 * time.Second)
		h.scrape(0, age(29), qps(7)) // The pause is not over.
		time.Sleep(time.Minute)
		test.Equal(h, "time spent without a scrape", time.Duration(h.spent.Load()), 3*time.Second)
		h.scrape(0, age(89), qps(7))
		time.Sleep(4 * time.Second)
		h.scrape(0, age(4), qps(8))
	})
}

func TestReadingOutlastsItsScrape(t *testing.T) {
	onSlowHost(t, 20*time.Second, func(h *slowHost) {
		ctx, hangUp := context.WithCancel(h.Context())
		time.AfterFunc(time.Second, hangUp)
		series(h.T, h.collector.WithContext(ctx), "")
		h.scrape(DefaultTimeout, failed(reasonPending))
		time.Sleep(8 * time.Second)
		h.scrape(2*time.Second, age(20), qps(7))
		test.Equal(h, "time spent", time.Duration(h.spent.Load()), 20*time.Second)
	})
}

func TestQuickReadingsStayFresh(t *testing.T) {
	const quick = 50 * time.Millisecond
	onSlowHost(t, quick, func(h *slowHost) {
		h.scrape(quick, age(0.05), qps(7))
		h.addQP()
		h.scrape(10*quick, age(0.05), qps(8)) // It waits for the pause too.
		time.Sleep(time.Second)
		h.addQP()
		h.scrape(quick, age(0.05), qps(9))

		// A large job starts.
		time.Sleep(time.Second)
		h.takes.Store(int64(time.Minute))
		h.scrape(2*quickReading, age(1.55), qps(9))
		h.scrape(0, age(1.55), qps(9))
	})
}

func TestReadingsTakeATenthOfTheTime(t *testing.T) {
	for _, takes := range []time.Duration{20 * time.Millisecond, 200 * time.Millisecond, 2 * time.Second} {
		onSlowHost(t, takes, func(h *slowHost) {
			start := time.Now()
			var scrapers sync.WaitGroup
			for range 3 {
				scrapers.Go(func() {
					for time.Since(start) < 100*takes {
						test.Equal(h, "series of train", len(series(h.T, h.collector, "rdma_owner_queue_pairs.*train")), 1)
						time.Sleep(takes / 2)
					}
				})
			}
			scrapers.Wait()
			if spent, tenth := time.Duration(h.spent.Load()), time.Since(start)/10; spent > tenth+takes || spent < tenth-2*takes {
				t.Errorf("readings of %v took %v of %v", takes, spent, time.Since(start))
			}
		})
	}
}

func TestWholeReadingIsServedUntilItIsTooOld(t *testing.T) {
	onSlowHost(t, 0, func(h *slowHost) {
		h.scrape(0, age(0), qps(7))
		h.addQP()
		h.fails.Store(int64(syscall.EIO))
		time.Sleep(time.Minute)
		h.scrape(0, age(60), failed(reasonOther), qps(7))
		h.fails.Store(0)
		h.kernel.Device("d").Fail(syscall.EIO, rdmafake.QueryQP)
		h.scrape(0, age(60), failed(reasonIncomplete), qps(7))
		h.kernel.Device("d").Recover()
		h.fails.Store(int64(syscall.EIO))
		time.Sleep(maxAge(0))
		h.scrape(0, failed(reasonOther))
	})
}

func TestScrapeAfterALongSilenceWaitsAgain(t *testing.T) {
	onSlowHost(t, time.Second, func(h *slowHost) {
		h.scrape(time.Second, age(1), qps(7))
		h.addQP()
		time.Sleep(time.Hour)
		h.scrape(time.Second, age(1), qps(8))
	})
}

func TestReadingStaysWithItsDevice(t *testing.T) {
	onSlowHost(t, 5*time.Second, func(h *slowHost) {
		h.scrape(5*time.Second, age(5), qps(7))
		test.Check(h, h.kernel.Conn().Rename(rdmanl.RenameReq{DevName: "new"}))
		h.kernel.AddDevice(inventory.Device{Name: "d"})
		h.scrape(0, `rdma_device_owners_age_seconds{device="new"} 5`, failed(reasonPending),
			`rdma_owner_queue_pairs{command="train",device="new",kind="process"} 7`)
		h.kernel.Device("new").Remove()
		h.scrape(0, failed(reasonPending))
		h.kernel.Device("d").Remove()
		h.scrape(0)
	})
}
