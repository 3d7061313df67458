// Package race times contestants that take turns within one benchmark. In an
// emulated guest only the ratios between them mean anything.
package race

import (
	"runtime"
	"slices"
	"testing"
	"time"
)

// A Contestant is one way to do the work.
type Contestant struct {
	Name string
	// Run returns how many things it found, which must be Want, so that none
	// can win by doing less.
	Run  func() (int, error)
	Want int
	// Repeats is how many runs make one turn, for work too short to time.
	// Zero means one.
	Repeats int
}

// A Result is a contestant's median run.
type Result struct {
	Name   string
	Time   time.Duration
	Allocs uint64
	// Ratio is the median, over the rounds, of its time as a multiple of the
	// first contestant's in the same round.
	Ratio float64
}

func (c Contestant) turn(b *testing.B) Result {
	runtime.GC() // Nobody pays for another's garbage.
	repeats := max(c.Repeats, 1)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	for range repeats {
		if got, err := c.Run(); err != nil || got != c.Want {
			b.Fatalf("%s found %d of %d: %v", c.Name, got, c.Want, err)
		}
	}
	took := time.Since(start)
	runtime.ReadMemStats(&after)
	return Result{Time: took / time.Duration(repeats), Allocs: (after.Mallocs - before.Mallocs) / uint64(repeats)}
}

// A race of slow contestants ends after this long, but not before minRounds.
const (
	budget    = 75 * time.Second
	minRounds = 3
)

// Run gives each contestant a turn to warm up, and then one in each of b's
// iterations. It reports their times, and each as a multiple of the first's.
func Run(b *testing.B, contestants ...Contestant) []Result {
	for _, c := range contestants {
		c.turn(b)
	}
	turns := make([][]Result, len(contestants))
	start := time.Now()
	for round := 0; b.Loop(); round++ {
		if round >= minRounds && time.Since(start) > budget {
			continue
		}
		for i, c := range contestants {
			turn := c.turn(b)
			turns[i] = append(turns[i], turn)
			turns[i][round].Ratio = float64(turn.Time) / float64(turns[0][round].Time)
		}
	}
	b.ReportMetric(0, "ns/op")
	results := make([]Result, len(contestants))
	for i, c := range contestants {
		results[i] = Result{
			Name:   c.Name,
			Time:   median(turns[i], func(r Result) time.Duration { return r.Time }),
			Allocs: median(turns[i], func(r Result) uint64 { return r.Allocs }),
			Ratio:  median(turns[i], func(r Result) float64 { return r.Ratio }),
		}
		b.ReportMetric(results[i].Time.Seconds()*1000, c.Name+"-ms")
		if i > 0 {
			b.ReportMetric(results[i].Ratio, c.Name+"/"+contestants[0].Name)
		}
	}
	return results
}

func median[T time.Duration | uint64 | float64](turns []Result, field func(Result) T) T {
	values := make([]T, len(turns))
	for i, turn := range turns {
		values[i] = field(turn)
	}
	slices.Sort(values)
	return values[len(values)/2]
}
