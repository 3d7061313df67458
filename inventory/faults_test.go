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
	mlx4 := withCounters(counterValues{"rq_num_lle": 0, "sq_num_lle": 0}, counterValues{"symbol_error": 0})
	mlx4.Ports[0].LinkLayer = inventory.LinkLayerEthernet
	for name, d := range map[string]inventory.Device{"symbol_error": mlx4, "vport_out_of_buffer": uplink, "link_downed": bnxt} {
		described := d.Ports[0].DescribeCounters()
		i := slices.IndexFunc(described, func(c inventory.CounterInfo) bool { return c.Name == name })
		test.Equal(t, name+" is unfilled", described[i].Unfilled, true)
		rates := inventory.RatesBetween(at(0, d), at(1, d)).Devices[0].Ports[0]
		test.Equal(t, name+" has a rate", slices.ContainsFunc(rates.Counters, func(c inventory.CounterRate) bool { return c.Name == name }), false)
		totals := new(inventory.FaultTally).Add(at(0, d))
		test.Equal(t, name+" has a total", slices.ContainsFunc(totals, func(f inventory.FaultTotal) bool { return f.Name == name }), false)
	}
}

// Any snapshot can lack the VF, its address, the representor's role or either's counters, and can come late.
func TestFaultsOfAFunctionCountOnce(t *testing.T) {
	const address = "0000:3b:00.2"
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		var all []*inventory.Snapshot
		for n := range uint64(21) {
			card, vf := withCounters(counterValues{"vport_out_of_buffer": n}, nil), withCounters(counterValues{"out_of_buffer": n, "rx_icrc_encapsulated": n}, nil)
			card.Ports[0].Represents, vf.Index, vf.PCI = address, 1, &inventory.PCI{Address: address, VF: true}
			s := at(int64(n), card, vf)
			if n%20 != 0 {
				[]func(){
					func() { s.Devices = s.Devices[:1] },
					func() { s.Devices[1].PCI = nil },
					func() {
						card.Ports[0].Represents, s.Devices[0].Unread = "", []inventory.Unread{{Part: inventory.PartNetdev}}
					},
					func() { card.Ports[0].Counters = nil },
					func() { vf.Ports[0].Counters = nil },
					func() { s = all[r.IntN(len(all))] },
				}[r.IntN(6)]()
			}
			all = append(all, s)
		}
		test.Equal(t, "total", totalOf(all...), 2*20)
	}
}

func TestRepresentorThatIsReadLateCountsFromThen(t *testing.T) {
	const address = "0000:3b:00.2"
	card := func(values counterValues) inventory.Device {
		return inventory.Device{Ports: []inventory.Port{{Number: 1, Represents: address, Counters: values}}}
	}
	vf := func(n uint64) inventory.Device {
		d := seqErrors(n)
		d.Index, d.PCI = 1, &inventory.PCI{Address: address, VF: true}
		return d
	}
	const name = "vport_packet_seq_err"
	total := totalOf(at(0, card(nil), vf(0)), at(1, card(counterValues{name: 1000}), vf(1000)), at(2, card(counterValues{name: 1800})))
	test.Equal(t, "faults since the VF left", total, 800)
}

func TestStandardCountersThatChangePortsCountOnce(t *testing.T) {
	on := func(second int64, port int, n uint64) *inventory.Snapshot {
		d := inventory.Device{Ports: []inventory.Port{{Number: 1}, {Number: 2}}}
		d.Ports[port].StandardCounters = counterValues{"symbol_error": n}
		return at(second, d)
	}
	var tally inventory.FaultTally
	for _, s := range []*inventory.Snapshot{on(0, 0, 0), on(1, 1, 0)} {
		tally.Add(s)
	}
	test.Equal(t, "on the second port", sumOf(tally.Add(on(2, 1, 100))), 100)
	test.Equal(t, "back on the first", sumOf(tally.Add(on(3, 0, 100))), 0)
}

func TestADipBesideQPSetsIsNoBurst(t *testing.T) {
	dipped := seqErrors(10)
	dipped.Ports[0].QPCounters = []inventory.QPCounter{{}}
	test.Equal(t, "total", totalOf(at(0, seqErrors(1_000_000)), at(1, dipped), at(2, seqErrors(1_000_005))), 5)
}
