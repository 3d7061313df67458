//go:build linux && integration

package main

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/holder"
	"github.com/rdmanl/rdmanl/internal/test/race"
	"github.com/rdmanl/rdmanl/internal/wire"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

const holders = 5

// deviceWithQPs returns a device whose QPs are held by five processes, in equal shares.
func deviceWithQPs(b *testing.B, qps int) *rdmatest.Device {
	dev := rdmatest.New(b)
	for i := range holders {
		holder.Start(b, dev, fmt.Sprint("holder", i), qps/holders, 1)
	}
	return dev
}

func exporterOf(b *testing.B, dev *rdmatest.Device, args ...string) *server {
	return startExporter(b, append(args, "--device.include="+dev.Name, "--device.timeout=2m", "--web.disable-exporter-metrics")...)
}

// scrapeOfOwners counts the holders whose QPs a scrape gives exactly.
func scrapeOfOwners(b *testing.B, name string, dev *rdmatest.Device, qps int) race.Contestant {
	s := exporterOf(b, dev, "--collector.owners")
	return race.Contestant{Name: name, Want: holders, Repeats: 3, Run: func() (int, error) {
		counts := s.scrape(b).values("rdma_owner_queue_pairs", "kind=process")
		return len(slices.DeleteFunc(counts, func(n float64) bool { return n != float64(qps/holders) })), nil
	}}
}

// plainDump reads one dump of the QPs, and decodes nothing.
func plainDump(b *testing.B, dev *rdmatest.Device) race.Contestant {
	pool := test.Must(nlsock.NewPool(test.Must(nlsock.NewDialer(0))(b)))(b)
	b.Cleanup(func() { test.Check(b, pool.Close()) })
	const clientNLDev = 5 << 10 // RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, 0)
	request := nlsock.Request{Type: clientNLDev | nldev.CmdResQPGet, Answer: nlsock.Dump, Attrs: wire.JoinAttrs(wire.U32(nldev.AttrDevIndex, dev.Index))}
	return race.Contestant{Name: "dump", Run: func() (int, error) {
		e := pool.Start(b.Context(), &request)
		defer e.Close()
		for e.Next() {
		}
		return 0, e.Err()
	}}
}

// BenchmarkLargeDevice scrapes a device that has 100,000 QPs.
func BenchmarkLargeDevice(b *testing.B) {
	const qps = 100_000
	large, small := deviceWithQPs(b, qps), deviceWithQPs(b, qps/10)
	b.Run("owners", func(b *testing.B) {
		race.Run(b, plainDump(b, large), scrapeOfOwners(b, "scrape", large, qps))
	})
	b.Run("scaling", func(b *testing.B) {
		race.Run(b, scrapeOfOwners(b, "10000", small, qps/10), scrapeOfOwners(b, "100000", large, qps))
	})
	b.Run("stall", func(b *testing.B) { benchmarkStall(b, large) })
}

// benchmarkStall reports the longest time that it takes to create and destroy a QP during
// a scrape, as the median over the scrapes. The exporters take turns.
func benchmarkStall(b *testing.B, dev *rdmatest.Device) {
	ctx := dev.Open(b)
	pd, cq := test.Must(ctx.AllocPD())(b), test.Must(ctx.CreateCQ(1))(b)
	longestDuring := func(s *server) time.Duration {
		stop, result := make(chan struct{}), make(chan time.Duration, 1)
		go func() {
			var longest time.Duration
			for {
				start := time.Now()
				qp, err := pd.CreateQP(verbs.QPConfig{SendCQ: cq, RecvCQ: cq, MaxSend: 1, MaxRecv: 1})
				if err == nil {
					err = qp.Close()
				}
				test.ErrorIs(b, "replace a QP", err, nil)
				longest = max(longest, time.Since(start))
				select {
				case <-stop:
					result <- longest
					return
				default:
				}
			}
		}()
		func() {
			defer close(stop)
			s.text(b, longTimeout)
		}()
		return <-result
	}
	exporters := map[string]*server{
		"default":        exporterOf(b, dev),
		"no-resources":   exporterOf(b, dev, "--no-collector.resources"),
		"no-qp-counters": exporterOf(b, dev, "--no-collector.qp-counters"),
		"owners":         exporterOf(b, dev, "--no-collector.resources", "--collector.owners"),
	}
	stalls := make(map[string][]time.Duration)
	for b.Loop() {
		for name, s := range exporters {
			stalls[name] = append(stalls[name], longestDuring(s))
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, times := range stalls {
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2].Seconds()*1000, name+"-ms")
	}
}
