//go:build linux

package inventory_test

// The snapshots of these tests are built by hand.

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

func seqErrors(n uint64) inventory.Device {
	return withCounters(counterValues{"packet_seq_err": n}, nil)
}

func totalOf(snapshots ...*inventory.Snapshot) (total uint64) {
	var tally inventory.FaultTally
	for _, s := range snapshots {
		total = sumOf(tally.Add(s))
	}
	return total
}

// readAfter says when the first port's counters were read.
func readAfter(s *inventory.Snapshot, after time.Duration) *inventory.Snapshot {
	s.CounterTimes = []inventory.CounterTime{{Port: test.Ptr[uint32](1), After: after}}
	return s
}

func TestFaultsAfterAResetOrAnAbsenceCount(t *testing.T) {
	test.Equal(t, "after a reset", totalOf(at(0, seqErrors(0)), at(1, seqErrors(100)), at(2, seqErrors(40))), 140)
	test.Equal(t, "after a time in a pod", totalOf(at(0, seqErrors(0)), at(1, seqErrors(100)), at(2), at(3, seqErrors(150))), 150)
	rates := inventory.RatesBetween(at(1, seqErrors(100)), at(2, seqErrors(40))).Devices[0].Ports[0]
	test.Equal(t, "the rate across the reset", rates.Faults, test.Ptr(40.0))
}

// Each scraper reads the counter at some time in its snapshot, or fails, and adds it when it ends.
func TestOverlappingSnapshotsCountExactly(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		type scrape struct {
			snapshot *inventory.Snapshot
			added    int64
		}
		var scrapes []scrape
		for range 50 {
			start, wait := 1+r.Int64N(100), r.Int64N(10)
			s := readAfter(at(start, seqErrors(uint64(start+r.Int64N(wait+1)))), time.Duration(wait)*time.Second)
			if r.IntN(4) == 0 {
				s = at(start, inventory.Device{Name: "dev0", Err: errDriver, Ports: []inventory.Port{{Number: 1}}})
			}
			scrapes = append(scrapes, scrape{s, start + wait + r.Int64N(5)})
		}
		slices.SortFunc(scrapes, func(a, b scrape) int { return int(a.added - b.added) })
		all := []*inventory.Snapshot{at(0, seqErrors(0))}
		for _, s := range scrapes {
			all = append(all, s.snapshot)
		}
		test.Equal(t, "total", totalOf(append(all, at(200, seqErrors(200)))...), 200)
	}
}

func TestRatesOfADeviceThatAnswersLate(t *testing.T) {
	first, late, last := readAfter(at(0, seqErrors(0)), 0), readAfter(at(10, seqErrors(150)), 5*time.Second), readAfter(at(20, seqErrors(200)), 0)
	for _, pair := range [][2]*inventory.Snapshot{{first, late}, {late, last}} {
		rates := inventory.RatesBetween(readBack(t, pair[0]), readBack(t, pair[1]))
		test.Equal(t, "faults per second", rates.Devices[0].Ports[0].Faults, test.Ptr(10.0))
	}
}

func TestUnfilledCountersAreNoEvidence(t *testing.T) {
	uplink := withCounters(counterValues{"vport_out_of_buffer": 0}, nil)
	uplink.Ports[0].Uplink = true
	bnxt := withCounters(
		counterValues{"active_qps": 0, "to_retransmits": 0, "seq_err_naks_rcvd": 0, "max_retry_exceeded": 0, "unrecoverable_err": 0},
		counterValues{"link_downed": 0},
	)
	for name, d := range map[string]inventory.Device{"vport_out_of_buffer": uplink, "link_downed": bnxt} {
		described := d.Ports[0].DescribeCounters()
		i := slices.IndexFunc(described, func(c inventory.CounterInfo) bool { return c.Name == name })
		test.Equal(t, name+" is unfilled", described[i].Unfilled, true)
		rates := inventory.RatesBetween(at(0, d), at(1, d)).Devices[0].Ports[0]
		test.Equal(t, name+" has a rate", slices.ContainsFunc(rates.Counters, func(c inventory.CounterRate) bool { return c.Name == name }), false)
		totals := new(inventory.FaultTally).Add(at(0, d))
		test.Equal(t, name+" has a total", slices.ContainsFunc(totals, func(f inventory.FaultTotal) bool { return f.Name == name }), false)
	}
}
