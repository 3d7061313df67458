package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

func (in *invocation) rates(ctx context.Context) error {
	host, err := in.open(ctx, inventory.PartResources|inventory.PartNodes|inventory.PartQPCounters)
	if err != nil {
		return err
	}
	defer host.Close()
	before, err := host.Snapshot(ctx)
	if before == nil {
		return err
	}
	display := in.rateDisplay()
	ticker := time.NewTicker(in.interval)
	defer ticker.Stop()
	for n := uint(0); in.count == 0 || n < in.count; n++ {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		after, err := host.Snapshot(ctx)
		if after == nil {
			return err
		}
		if err := display(measure(before, after)); err != nil {
			return err
		}
		before = after
	}
	return nil
}

// rateDisplay returns the function that prints each sample.
func (in *invocation) rateDisplay() func(sample) error {
	if in.json {
		return func(s sample) error { return writeJSON(in.stdout, s, "") }
	}
	if screen := newScreen(in.stdout); screen != nil {
		var past history
		return func(s sample) error {
			past = past.with(s)
			return screen.draw(ratesTable(s, past))
		}
	}
	return func(s sample) error { return writeLines(in.stdout, append(ratesTable(s, nil), "")...) }
}

// ratesTable returns the lines for one sample. It adds a column of graphs unless
// past is nil.
func ratesTable(s sample, past history) []string {
	if len(s.Ports) == 0 {
		return []string{"no RDMA devices"}
	}
	bits := func(bytesPerSecond float64) string { return formatBitRate(8 * bytesPerSecond) }
	return table([]column[portRates]{
		{"DEVICE", left, func(r portRates) string { return r.Device }},
		{"PORT", right, func(r portRates) string { return ifPresent(r.Port, func(n uint32) string { return fmt.Sprint(n) }) }},
		{"STATE", left, func(r portRates) string { return ifPresent(r.State, rdmanl.PortState.String) }},
		// The titles are padded so that columns do not jump as figures change.
		{"       TX", right, func(r portRates) string { return ifPresent(r.TxBytes, bits) }},
		{"       RX", right, func(r portRates) string { return ifPresent(r.RxBytes, bits) }},
		{"TX PKT/S", right, func(r portRates) string { return ifPresent(r.TxPackets, formatCount) }},
		{"RX PKT/S", right, func(r portRates) string { return ifPresent(r.RxPackets, formatCount) }},
		{"ERR/S", right, func(r portRates) string { return ifPresent(r.Errors, formatCount) }},
		{"HISTORY", optional, past.graph},
		{"NOTE", optional, portRates.note},
	}, s.Ports)
}

// note says why rates are missing, or which error counter rises fastest.
func (r portRates) note() string {
	switch {
	case r.Error != "":
		return r.Error
	case r.Reset:
		return "counters were reset"
	case len(r.Rising) > 0:
		return slices.MinFunc(slices.Collect(maps.Keys(r.Rising)), func(a, b string) int {
			return cmp.Or(cmp.Compare(r.Rising[b], r.Rising[a]), cmp.Compare(a, b))
		})
	}
	return ""
}
