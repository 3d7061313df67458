package counters

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

type result struct {
	Outcome Outcome
	Rise    uint64
}

func resultOf(t *testing.T, before, after Reading, name string) result {
	t.Helper()
	for _, c := range Between(before, after, nil).Changes {
		if c.Name == name {
			return result{c.Outcome, c.Rise}
		}
	}
	t.Fatalf("no %s", name)
	return result{}
}

func TestOutcomes(t *testing.T) {
	const top = 1 << 32
	for _, c := range []struct {
		driver   driver
		name     string
		from, to uint64
		want     result
	}{
		{mlx5, "out_of_buffer", 5, 5, result{Rose, 0}},
		{mlx5, "out_of_buffer", 5, top - 1, result{Rose, top - 6}},
		{mlx5, "out_of_buffer", top - 100, 50, result{Wrapped, 150}},
		{mlx5, "out_of_buffer", top - 1<<24, 0, result{Wrapped, 1 << 24}},
		{mlx5, "out_of_buffer", top - 1<<24, 1, result{Reset, 1}},
		{mlx5, "out_of_buffer", 1000, 0, result{Reset, 0}},
		{mlx5, "out_of_buffer", top - 1, top + 9, result{Rose, 10}},
		{mlx5, "out_of_buffer", top + 9, 20, result{Reset, 0}},
		{mlx5, "rx_write_requests", top - 3e8, 1e8, result{Wrapped, 4e8}},
		{mlx5, "rx_write_requests", top / 2, 0, result{Reset, 0}},
		{mlx5, "rx_icrc_encapsulated", top - 100, 50, result{Reset, 50}},
		{bnxtRE, "out_of_buffer", top - 100, 50, result{Reset, 50}},
		{rxe, "duplicate_request", top - 100, 50, result{Reset, 50}},
		{rxe, "link_downed", 254, 255, result{Rose, 1}},
		{rxe, "sent_pkts", math.MaxUint64 - 1, 0, result{Reset, 0}},
		{rxe, "foo_err", top - 100, 50, result{Reset, 0}},
		{ionic, "tx_rdma_retx_pkts", 5, math.MaxUint64, result{Stopped, 0}},
		{ionic, "tx_rdma_retx_pkts", math.MaxUint64, 5000, result{Reset, 0}},
		{standard, "link_downed", 255, 255, result{Stopped, 0}},
		{standard, "link_downed", 250, 255, result{Stopped, 5}},
		{standard, "link_downed", 255, 1, result{Reset, 1}},
		{standard, "port_xmit_discards", 65535, 65535, result{Stopped, 0}},
		{standard, "port_xmit_discards", 254, 255, result{Rose, 1}},
		{standard, "local_link_integrity_errors", 15, 15, result{Stopped, 0}},
		{standard, "port_xmit_wait", top - 1, top - 1, result{Stopped, 0}},
		{standard, "port_xmit_wait", top - 100, 50, result{Reset, 50}},
	} {
		read := func(value uint64) Reading {
			if c.driver.name == standard.name {
				return Reading{Standard: card(standard, values{c.name: value})}
			}
			return Reading{Hardware: card(c.driver, values{c.name: value})}
		}
		if got := resultOf(t, read(c.from), read(c.to), c.name); got != c.want {
			t.Errorf("%s's %s from %d to %d: got %v, want %v", c.driver.name, c.name, c.from, c.to, got, c.want)
		}
	}
}

func TestAnotherResetRulesOutWraps(t *testing.T) {
	for other, want := range map[string]result{
		"np_cnp_sent":       {Reset, 0},
		"rx_write_requests": {Reset, 0},
		"foo_level":         {Wrapped, 10},
	} {
		before := Reading{Hardware: card(mlx5, values{"out_of_buffer": 1<<32 - 10, other: 1000})}
		after := Reading{Hardware: card(mlx5, values{other: 0})}
		test.Equal(t, other+" fell too", resultOf(t, before, after, "out_of_buffer"), want)
	}
}

func TestFaultsCountOnce(t *testing.T) {
	for name, c := range map[string]struct {
		driver             driver
		hardware, standard values
		want               uint64
	}{
		"mlx5 disconnects": {driver: mlx5, hardware: values{
			"req_cqe_error": 9, "req_cqe_flush_error": 9, "resp_cqe_error": 500, "resp_cqe_flush_error": 500,
		}},
		"a VF disconnects": {driver: mlx5.withPrefix("vport_"), hardware: values{
			"vport_req_cqe_error": 9, "vport_req_cqe_flush_error": 9,
		}},
		"ionic disconnects":       {driver: ionic, hardware: values{"resp_rx_cqe_err": 9, "resp_rx_cqe_flush": 9}},
		"a stranger disconnects":  {hardware: values{"sqCqeErrors": 9, "sqCqeFlushed": 9}},
		"bnxt_re with flushes":    {driver: bnxtRE, hardware: values{"req_cqe_error": 9, "req_cqe_flush_error": 9}},
		"flushes were read later": {driver: mlx5, hardware: values{"req_cqe_error": 9, "req_cqe_flush_error": 12}},
		"mlx5 fails in two ways": {driver: mlx5, want: 3, hardware: values{
			"req_cqe_error": 12, "req_cqe_flush_error": 9, "req_remote_access_errors": 2,
		}},
		"bnxt_re's seven": {driver: bnxtRE, want: 7, hardware: values{
			"req_cqe_error": 7, "bad_resp_err": 1, "local_qp_op_err": 1, "local_protection_err": 1, "mem_mgmt_op_err": 1,
			"req_remote_invalid_request": 1, "req_remote_access_errors": 1, "remote_op_err": 1,
		}},
		"bnxt_re's responder": {driver: bnxtRE, want: 7, hardware: values{
			"resp_cqe_error": 1, "res_cmp_err": 1, "resp_remote_access_errors": 2, "res_rx_no_perm": 2,
			"resp_local_length_error": 4,
		}},
		"bnxt_re's copies": {bnxtRE, values{"tx_roce_discards": 3}, values{"port_xmit_discards": 3}, 3},
		"rxe's copy":       {rxe, values{"link_downed": 1}, values{"link_downed": 1}, 1},
		"both sets":        {mlx5, values{"out_of_buffer": 1}, values{"symbol_error": 2, "link_downed": 255}, 258},
		"EFA's bytes":      {driver: efa, want: 2, hardware: values{"retrans_pkts": 2, "retrans_bytes": 8000}},
	} {
		after := Reading{Hardware: card(c.driver, c.hardware), Standard: card(standard, c.standard)}
		before := Reading{Hardware: card(c.driver, nil), Standard: card(standard, nil)}
		for counter := range c.hardware {
			before.Hardware[counter] = 0
		}
		test.Equal(t, name, Between(before, after, nil).Faults(), &c.want)
	}
}

func TestUnknownFaultsAreNil(t *testing.T) {
	for name, c := range map[string]struct{ before, after Reading }{
		"nothing":  {},
		"stopped":  {Reading{Standard: values{"link_downed": 255}}, Reading{Standard: values{"link_downed": 255}}},
		"new":      {Reading{}, Reading{Hardware: values{"out_of_buffer": 5}}},
		"no fault": {Reading{Hardware: values{"sent_pkts": 1}}, Reading{Hardware: values{"sent_pkts": 2}}},
	} {
		test.Equal(t, name, Between(c.before, c.after, nil).Faults(), nil)
	}
}

func TestGaugesHaveNoChange(t *testing.T) {
	got := Between(Reading{Hardware: values{"active_qps": 9}}, Reading{Hardware: values{"active_qps": 1}}, nil)
	test.Equal(t, "changes", got.Changes, nil)
}

// A model of mlx5 counts random events in 32 bits, from just below a wrap.
func TestModelOfWraps(t *testing.T) {
	raises := []names{
		{"out_of_buffer"}, {"req_cqe_error"}, {"req_cqe_error", "req_remote_access_errors"},
		{"req_cqe_error", "req_rnr_retries_exceeded"}, {"resp_cqe_error", "resp_local_length_error"},
	}
	const faultEvents = 5
	raises = append(raises, names{"rx_write_requests"},
		names{"req_cqe_error", "req_cqe_flush_error"}, names{"resp_cqe_error", "resp_cqe_flush_error"})
	for seed := range test.Scale[uint64](200, 20000) {
		random := rand.New(rand.NewPCG(seed, 0))
		before := make(values)
		for _, name := range mlx5.allNames() {
			before[name] = 1<<32 - 1 - random.Uint64N(1<<21)
		}
		after := card(mlx5, before)
		var want uint64
		for event, counters := range raises {
			n := random.Uint64N(1 << 20)
			for _, name := range counters {
				after[name] = (after[name] + n) % (1 << 32)
			}
			if event < faultEvents {
				want += n
			}
		}
		if got := Between(Reading{Hardware: before}, Reading{Hardware: after}, nil).Faults(); got == nil || *got != want {
			t.Fatalf("seed %d: the faults are not %d", seed, want)
		}
	}
}

// After a busy port is reset, no counter may show more than it has counted
// since, although a third of them seem to have wrapped.
func TestModelOfResets(t *testing.T) {
	for seed := range test.Scale[uint64](200, 20000) {
		random := rand.New(rand.NewPCG(seed, 0))
		before, after := make(values), make(values)
		for _, name := range drivers[random.IntN(len(drivers))].allNames() {
			before[name] = []uint64{0, random.Uint64N(1 << 32), 1<<32 - 1 - random.Uint64N(100)}[random.IntN(3)]
			after[name] = random.Uint64N(100)
		}
		for _, c := range Between(Reading{Hardware: before}, Reading{Hardware: after}, nil).Changes {
			if c.Rise > c.Value {
				t.Fatalf("seed %d: %s went from %d to %d and rose by %d", seed, c.Name, before[c.Name], c.Value, c.Rise)
			}
		}
	}
}

// Faults returns the sum of the changes' Faults, or nil if none has any.
func (v Interval) Faults() *uint64 {
	var sum *uint64
	for _, c := range v.Changes {
		if c.Faults == nil {
			continue
		}
		if sum == nil {
			sum = new(uint64)
		}
		*sum += *c.Faults
	}
	return sum
}
