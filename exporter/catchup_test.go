//go:build unix

package exporter

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

// An expiringContext reaches its deadline when the context in it is cancelled.
type expiringContext struct{ context.Context }

func (expiringContext) Deadline() (time.Time, bool) { return time.Now().Add(time.Hour), true }

func (c expiringContext) Err() error {
	if c.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

func TestOwnersAppearThoughNoScrapeCanListTheQPs(t *testing.T) {
	job := process("train", 7, 0, 0)
	job.Contexts, job.PDs, job.CQs = 1, 1, 1
	k := hostOfOwners(t, job, inventory.Owner{Kind: inventory.OwnerKernel, Module: "mlx5_ib", PDs: 1, CQs: 1, QPs: 1})
	c := collectorOf(t, Config{Owners: true}, k)
	// scrape runs out of time as soon as the QPs are listed.
	scrape := func(want ...string) {
		t.Helper()
		ctx, expire := context.WithCancel(t.Context())
		defer expire()
		hook.Intercept(k, func(r hook.Request) error {
			if r.Command == nldev.CmdResQPGet {
				expire()
			}
			return nil
		})
		expect(t, c.WithContext(expiringContext{ctx}), `rdma_owner_queue_pairs.* [^0]`, want...)
		c.catchUp.reading.Lock() // waits for the read in the background
		defer c.catchUp.reading.Unlock()
	}
	scrape()
	scrape(`rdma_owner_queue_pairs{command="mlx5_ib",device="d",kind="kernel"} 1`,
		`rdma_owner_queue_pairs{command="train",device="d",kind="process"} 7`)
}

func TestCatchUpIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c catchUp
		reads := make(chan struct{}, 4)
		startAfter := func(wait time.Duration, want int) {
			time.Sleep(wait)
			c.start(func(ctx context.Context) {
				reads <- struct{}{}
				<-ctx.Done()
			})
			synctest.Wait()
			test.Equal(t, "reads", len(reads), want)
		}
		startAfter(0, 1)
		startAfter(time.Minute, 1) // The first is still running.
		startAfter(53*time.Minute, 1)
		startAfter(2*time.Minute, 2) // It took 5 minutes, and ended 51 ago.
		time.Sleep(catchUpTimeout + time.Second)
	})
}
