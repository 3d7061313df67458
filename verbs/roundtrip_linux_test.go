//go:build integration

package verbs_test

import (
	"flag"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/rdmatest"
)

var yieldLibrary = flag.String("yield", "", "the shared `library` built from testdata/yield.c, for BenchmarkRoundTrip")

var microsPerRound = regexp.MustCompile(`([0-9.]+) usec/iter`)

// inC returns the round trip that ibv_rc_pingpong's client reports, in microseconds.
func (p pingpong) inC(r *rig) float64 {
	port := r.freePort()
	waitServer := p.start(r, port)
	r.awaitListener(port)
	output := p.start(r, port, r.dev.Addr.String())()
	waitServer()
	match := microsPerRound.FindStringSubmatch(output)
	if match == nil || strings.Contains(output, "LD_PRELOAD") { // The loader goes on without a library that it cannot load.
		r.Fatalf("no usable time in %q", output)
	}
	return test.Must(strconv.ParseFloat(match[1], 64))(r)
}

// inGo does the same with two goroutines, each with a context of its own. It also
// returns the number of allocations in a round trip.
func (p pingpong) inGo(r *rig) (micros, allocs float64) {
	here, there := openRig(r.TB, r.dev), openRig(r.TB, r.dev)
	defer here.ctx.Close()
	defer there.ctx.Close()
	client, server := p.newEnd(here), p.newEnd(there)
	client.connect(here, server.end)
	server.connect(there, client.end)

	ctx, served := p.deadline(r), make(chan error, 1)
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	go func() { served <- server.run(ctx, false, nil) }()
	start := time.Now()
	test.Check(r, client.run(ctx, true, nil))
	elapsed := time.Since(start)
	test.Check(r, <-served)
	runtime.ReadMemStats(&after)
	return float64(elapsed.Microseconds()) / float64(p.rounds), float64(after.Mallocs-before.Mallocs) / float64(p.rounds)
}

// BenchmarkRoundTrip alternates runs of ibv_rc_pingpong with the same in Go, one
// of each in an iteration, and reports the medians.
//
// It is for a guest with one CPU whose clock counts instructions. Both programs give up the CPU
// after an empty poll. Two ends that spin keep rxe's workers waiting for the scheduler, and
// that wait then outweighs all the work.
func BenchmarkRoundTrip(b *testing.B) {
	if *yieldLibrary == "" {
		b.Fatal("it needs -yield: run make bench")
	}
	b.Setenv("LD_PRELOAD", *yieldLibrary)
	yield := func() { _, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }
	dev := rdmatest.New(b)
	for _, mode := range []string{"poll", "events"} {
		for _, size := range []int{1, 4096} {
			b.Run(fmt.Sprintf("%s/%dB", mode, size), func(b *testing.B) {
				defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2)) // Each end has a thread, as in C.
				r, p := openRig(b, dev), pingpong{size: size, rounds: 1000, events: mode == "events", idle: yield}
				samples := map[string][]float64{}
				for b.Loop() {
					c := p.inC(r)
					micros, allocs := p.inGo(r)
					for unit, v := range map[string]float64{"c-µs/trip": c, "go-µs/trip": micros, "go/c": micros / c, "allocs/trip": allocs} {
						samples[unit] = append(samples[unit], v)
					}
				}
				b.ReportMetric(0, "ns/op")
				for unit, values := range samples {
					slices.Sort(values)
					b.ReportMetric(values[len(values)/2], unit)
				}
			})
		}
	}
}
