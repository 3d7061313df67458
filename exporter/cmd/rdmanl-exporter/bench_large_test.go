//go:build linux && integration

package main

import (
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

const holders, share = 5, 20_000

// deviceWithQPs returns a device with 100,000 QPs in five processes. One has them on 128 SRQs,
// two have a CQ for each, and one made them on a thread that has exited.
func deviceWithQPs(b *testing.B) *rdmatest.Device {
	dev := rdmatest.New(b)
	holder.Start(b, dev, "plain", share, 1)
	srqs := holder.Start(b, dev, "srqs", share%128, 1)
	for range 128 {
		srqs.AddOnSRQ(b, share/128)
	}
	holder.Start(b, dev, "cqs1", 0, 1).AddWithOwnCQs(b, share)
	holder.Start(b, dev, "cqs2", 0, 1).AddWithOwnCQs(b, share)
	holder.Start(b, dev, "orphans", 0, 1).AddOrphans(b, share, 0)
	return dev
}

func exporterOf(b *testing.B, dev *rdmatest.Device, args ...string) *server {
	return startExporter(b, append(args, "--device.include="+dev.Name, "--device.timeout=2m", "--web.disable-exporter-metrics")...)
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
	dev := deviceWithQPs(b)
	b.Run("owners", func(b *testing.B) { benchmarkOwners(b, dev) })
	b.Run("stall", func(b *testing.B) { benchmarkStall(b, dev) })
}

// benchmarkOwners scrapes once a second, from the end of the first reading to the end of the
// second, while a short-lived program starts before each scrape. Every scrape must have the
// five holders' exact counts. It reports scrapes as multiples of a plain dump.
func benchmarkOwners(b *testing.B, dev *rdmatest.Device) {
	dump := race.Run(b, plainDump(b, dev))[0].Time
	s := exporterOf(b, dev, "--collector.owners")
	s.text(b, "300")
	var scrapes []time.Duration
	for lastAge, end := 0.0, func() {}; ; time.Sleep(time.Second) {
		end()
		end = holder.Start(b, dev, "brief", 10, 1).Kill
		start := time.Now()
		text := s.text(b, longTimeout)
		scrapes = append(scrapes, time.Since(start))
		got := parse(b, text)
		exact := slices.DeleteFunc(got.values("rdma_owner_queue_pairs", "kind=process"), func(n float64) bool { return n != share })
		if len(exact) != holders {
			b.Fatalf("scrape %d has the QPs of %d holders", len(scrapes), len(exact))
		}
		age := got.values("rdma_device_owners_age_seconds")[0]
		if age < lastAge {
			break
		}
		lastAge = age
	}
	slices.Sort(scrapes)
	b.ReportMetric(float64(len(scrapes)), "scrapes")
	b.ReportMetric(float64(scrapes[len(scrapes)/2])/float64(dump), "median/dump")
	b.ReportMetric(float64(scrapes[len(scrapes)-1])/float64(dump), "worst/dump")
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
