package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

var ratesCommand = &command{
	name: "rates", args: deviceArgs, run: (*invocation).rates, endless: true,
	summary: "live throughput, errors and congestion",
	details: "Prints each port's rates at every interval. On a terminal it redraws them\n" +
		"in place, with a graph of recent traffic. A dash means not reported.\n\n" +
		"NOTE names the fault counter that rises fastest, and likewise for congestion\n" +
		"(CNPs, ECN marks and waits), which is no fault. The JSON has every such counter.",
	flags: intervalFlags,
}

const counterParts = inventory.PartCounters | inventory.PartStandardCounters | inventory.PartDeviceCounters

// rates takes a snapshot at every interval, and prints the rates since the last.
func (in *invocation) rates(ctx context.Context) error {
	// PartPCI and PartNetdev show when a VF and its representor count the same faults. PartQPCounters
	// shows when a counter can fall without a reset.
	const parts = counterParts | inventory.PartLink | inventory.PartPCI | inventory.PartNetdev | inventory.PartQPCounters
	before, beforeErr := in.snapshot(ctx, parts)
	if before == nil {
		return beforeErr
	}
	display := in.rateDisplay()
	return in.everyInterval(ctx, func() error {
		after, afterErr := in.snapshot(ctx, parts)
		if after == nil {
			return afterErr
		}
		s := measure(before, after)
		// The only error that comes with a snapshot says that it may lack a device.
		s.Incomplete = beforeErr != nil || afterErr != nil
		if in.config.AllNamespaces {
			s.Error = errorText(cmp.Or(afterErr, beforeErr))
		}
		before, beforeErr = after, afterErr
		return display(s)
	})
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

// A ratesRow is a line of the table: a port, a device's unused ports, or its
// device-wide counters.
type ratesRow struct {
	portRates
	port, state string
}

// ratesRows puts each device's lines together.
func ratesRows(s sample) []ratesRow {
	var rows []ratesRow
	unused := 0
	for i, r := range s.Ports {
		if r.Unused {
			unused++
		} else {
			rows = append(rows, ratesRow{r, ifPresent(r.Port, func(n uint32) string { return fmt.Sprint(n) }), ifPresent(r.State, rdmanl.PortState.String)})
		}
		if i+1 < len(s.Ports) && s.Ports[i+1].Index == r.Index {
			continue
		}
		if unused > 0 {
			rows = append(rows, ratesRow{portRates{Device: r.Device, NetNS: r.NetNS, Error: r.Error}, "", formatUnused(unused)})
			unused = 0
		}
		if j := slices.IndexFunc(s.Devices, func(d portRates) bool { return d.Index == r.Index }); j >= 0 && s.Devices[j].hasFigures() {
			rows = append(rows, ratesRow{s.Devices[j], "", "device-wide"})
		}
	}
	return rows
}

const incompleteList = "a device may be missing: "

// ratesTable returns the lines for one sample. It adds a column of graphs unless
// past is nil.
func ratesTable(s sample, past history) []string {
	var lines []string
	switch {
	case s.Incomplete:
		// It comes first, because a short screen cuts the end.
		lines = []string{incompleteList + cmp.Or(s.Error, "devices came and went too fast to be listed")}
	case len(s.Ports) == 0:
		return []string{"no RDMA devices"}
	}
	bits := func(bytesPerSecond float64) string { return formatBitRate(8 * bytesPerSecond) }
	rows := ratesRows(s)
	return slices.Concat(lines, table(append([]column[ratesRow]{
		{"DEVICE", left, func(r ratesRow) string { return r.Device }},
		{"PORT", right, func(r ratesRow) string { return r.port }},
		{"STATE", left, func(r ratesRow) string { return r.state }},
		// The titles are padded so that columns do not jump as figures change.
		{"       TX", right, func(r ratesRow) string { return ifPresent(r.TxBytes, bits) }},
		{"       RX", right, func(r ratesRow) string { return ifPresent(r.RxBytes, bits) }},
		{"TX PKT/S", right, func(r ratesRow) string { return ifPresent(r.TxPackets, formatCount) }},
		{"RX PKT/S", right, func(r ratesRow) string { return ifPresent(r.RxPackets, formatCount) }},
		{"ERR/S", right, func(r ratesRow) string { return r.formatErrors() }},
		{"HISTORY", optional, func(r ratesRow) string { return past.graph(r.portRates) }},
		{"NOTE", optional, ratesRow.note},
	}, netnsColumns(rows, func(r ratesRow) *inventory.NetNS { return r.NetNS })...), rows), s.hidden)
}

// formatErrors marks a sum that lacks some counters: "5+", or "?" if the others did not rise.
func (r portRates) formatErrors() string {
	switch {
	case r.Unread == nil:
		return ifPresent(r.Errors, formatCount)
	case r.Errors == nil:
		return "?"
	}
	return formatCount(*r.Errors) + "+"
}

// unseen says what is lost with each part that has counters.
var unseen = map[inventory.Part]string{
	inventory.PartCounters:         "the transport's faults",
	inventory.PartStandardCounters: "the link's faults",
	inventory.PartDeviceCounters:   "the device's faults",
}

// fastest returns the name with the highest rate. rates must not be empty.
func fastest(rates map[string]float64) string {
	return slices.MinFunc(slices.Collect(maps.Keys(rates)), func(a, b string) int {
		return cmp.Or(cmp.Compare(rates[b], rates[a]), cmp.Compare(a, b))
	})
}

// formatCongestion names one counter that rose, and says how many others did. It gives "" if none did.
func (r portRates) formatCongestion() string {
	rising := maps.Clone(r.Congestion)
	maps.DeleteFunc(rising, func(_ string, rate float64) bool { return rate == 0 })
	if len(rising) == 0 {
		return ""
	}
	name := fastest(rising)
	return fmt.Sprintf("congestion: %s %s/s", name, formatCount(rising[name])) + unlessZero(" and %d more", len(rising)-1)
}

// note says which counters rise fastest, and why rates are missing or too low.
func (r portRates) note() string {
	var notes []string
	if len(r.Rising) > 0 {
		notes = append(notes, fastest(r.Rising))
	}
	if congestion := r.formatCongestion(); congestion != "" {
		notes = append(notes, congestion)
	}
	if len(r.Stopped) > 0 {
		notes = append(notes, "stopped: "+strings.Join(r.Stopped, ", "))
	}
	if r.Reset {
		notes = append(notes, "counters were reset")
	}
	for _, u := range r.Unread {
		if r.Error == "" || u.Kind == inventory.UnreadHidden { // Otherwise the error says it.
			notes = append(notes, fmt.Sprintf("cannot see %s (%v: %s)", unseen[u.Part], u.Part, u.Kind))
		}
	}
	if r.Error != "" {
		notes = append(notes, r.Error)
	}
	return strings.Join(notes, "; ")
}
