package main

import (
	"math"
	"slices"
)

// historyLength keeps the table within 80 columns for the usual names.
const historyLength = 12

// A portKey identifies a port by its device's index, not its name. So a graph
// continues across a rename, and a new device with an old name starts afresh.
type portKey struct{ device, port uint32 }

// A history holds each port's latest rates, oldest first.
type history map[portKey][]portRates

// with returns the history one sample later, without the ports that have gone.
func (h history) with(s sample) history {
	next := make(history, len(s.Ports))
	for _, r := range s.Ports {
		if r.Port != nil {
			key := portKey{r.Index, *r.Port}
			kept := h[key][max(0, len(h[key])-historyLength+1):]
			next[key] = append(slices.Clone(kept), r)
		}
	}
	return next
}

// graph draws a port's traffic in both directions, scaled to its own peak: in
// bytes, or in packets for a driver that counts no bytes. An interval without
// a rate is a gap.
func (h history) graph(r portRates) string {
	if r.Port == nil {
		return ""
	}
	past := h[portKey{r.Index, *r.Port}]
	inBytes := slices.ContainsFunc(past, func(r portRates) bool { return r.TxBytes != nil })
	loads, peak := make([]float64, len(past)), -1.0
	for i, r := range past {
		tx, rx := r.TxPackets, r.RxPackets
		if inBytes {
			tx, rx = r.TxBytes, r.RxBytes
		}
		loads[i] = -1
		if tx != nil && rx != nil {
			loads[i] = *tx + *rx
		}
		peak = max(peak, loads[i])
	}
	if peak < 0 {
		return ""
	}
	bars := []rune("▁▂▃▄▅▆▇█")
	graph := slices.Repeat([]rune{' '}, historyLength)
	for i, load := range loads {
		switch {
		case load == 0:
			graph[i] = bars[0]
		case load > 0:
			graph[i] = bars[int(math.Ceil(load/peak*float64(len(bars)-1)))]
		}
	}
	return string(graph)
}
