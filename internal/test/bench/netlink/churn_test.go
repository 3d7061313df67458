//go:build linux

package netlink

import (
	"testing"
	"time"

	"github.com/mdlayher/netlink"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test/churn"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/test/race"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// BenchmarkChurn lists 20,000 objects while a thousand a second are replaced at
// random. The floor is a plain dump in the same churn, and so loses some.
func BenchmarkChurn(b *testing.B) {
	const n, interval = 20_000, time.Millisecond
	listMRs := func(c *rdmanl.Conn, dev uint32) (int, error) {
		mrs, err := c.MRs(rdmanl.MRReq{DevIndex: dev})
		return len(mrs), err
	}
	listQPs := func(c *rdmanl.Conn, dev uint32) (int, error) {
		qps, err := c.QPs(rdmanl.QPReq{DevIndex: dev})
		return len(qps), err
	}
	for _, tt := range []struct {
		name string
		kind churn.Kind
		dump netlink.HeaderType
		list func(*rdmanl.Conn, uint32) (int, error)
	}{
		{"MRs", churn.MRs, typeMRGet, listMRs},
		{"QPs", churn.QPs, typeQPGet, listQPs},
		{"QPs-without-a-port", churn.ResetQPs, typeQPGet, listQPs},
	} {
		b.Run(tt.name, func(b *testing.B) {
			dev, c := rdmatest.New(b), guest.OpenConn(b)
			objects := churn.New(b, dev, tt.kind, n)
			start, longest := time.Now(), 0
			objects.ReplaceEvery(b, interval)
			// The length of a list varies, so it is checked here and not by the race.
			results := race.Run(b,
				race.Contestant{Name: "floor", Run: floor(b, request(b, tt.dump, netlink.Dump, dev.Index, 0))},
				race.Contestant{Name: "rdmanl", Run: func() (int, error) {
					before := objects.Made()
					listed, err := tt.list(c, dev.Index)
					if replaced := objects.Made() - before + 1; err == nil && listed < n-replaced {
						b.Fatalf("listed %d of %d objects, of which %d were replaced", listed, n, replaced)
					}
					longest = max(longest, listed)
					return 0, err
				}},
			)
			b.ReportMetric(float64(results[1].Allocs), "rdmanl-allocs")
			b.ReportMetric(float64(longest), "longest-list")
			b.ReportMetric(float64(objects.Made()-n)/time.Since(start).Seconds(), "replaced/s")
		})
	}
}
